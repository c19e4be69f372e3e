//! `reeve doctor`

use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;
use std::sync::Arc;

use reeve_control::StateDir;
use reeve_policies::text::printable;
use reeve_policies::{Composer, Source};
use reeve_sandbox::native::{self, Feature};
use reeve_sandbox::{
    Backend, Call, Guarded, Layout, Limits, Outside, Protection, Refused, Sandbox, Secrets, Spec, Stream,
    microvm,
};
use serde::Serialize;

use super::run::backend::BackendFlags;
use crate::failure::Outcome;
use crate::output::{self, Output};

/// Try each feature of the kernel that the sandbox uses, and then a whole sandbox
///
/// With another backend, it builds a sandbox there and lists what is in force. It exits 1 if no sandbox can start here.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    backend: BackendFlags,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
    /// For one that failed.
    fix: Option<String>,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let backend = self.backend.backend(state)?;
        let trial = try_a_sandbox(&backend, self.backend.image.clone(), state);
        let ok = trial.is_ok();
        let features = match &backend {
            Backend::Native => native::probe(),
            Backend::MicroVm(options) => {
                microvm::probe(options).into_iter().chain(trial.iter().flatten().map(feature)).collect()
            }
            // What counts there is the kernel that the engine gives it, which only a trial can show.
            _ => trial.iter().flatten().map(feature).collect(),
        };
        let whole = match trial.map_err(|error| error.to_string()) {
            Ok(protections) => {
                let in_force: Vec<_> = protections.iter().filter(|it| it.applied).map(|it| it.name).collect();
                Feature {
                    name: "sandbox",
                    outcome: Ok(format!("with {}", in_force.join(", "))),
                    advice: String::new(),
                }
            }
            Err(error) => {
                let (cause, fix) = error.split_once("\n  help: ").unwrap_or((&error, "see the lines above"));
                Feature { name: "sandbox", outcome: Err(cause.into()), advice: fix.into() }
            }
        };
        let checks =
            features.into_iter().chain([whole]).map(|Feature { name, outcome, advice }| match outcome {
                Ok(detail) => Check { name, ok: true, detail, fix: None },
                Err(detail) => Check { name, ok: false, detail, fix: Some(advice) },
            });
        let checks: Vec<_> = checks.collect();
        if self.output.is_json() {
            output::json(&serde_json::json!({ "ok": ok, "checks": checks }))?;
        } else {
            for Check { name, ok, detail, fix } in &checks {
                let line = format!("{:4}  {name:18}  {}", if *ok { "ok" } else { "FAIL" }, printable(detail));
                output::line(line.trim_end())?;
                fix.iter().try_for_each(|fix| output::line(format_args!("{:26}{fix}", "")))?;
            }
        }
        Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn feature(Protection { name, applied, detail }: &Protection) -> Feature {
    let outcome = if *applied { Ok(detail.clone()) } else { Err(detail.clone()) };
    Feature {
        name,
        outcome,
        advice: "a run goes on without it, unless its policy says `hard_requirement`".into(),
    }
}

/// Builds a sandbox with the default policy and nothing of the user's own, and runs nothing in it.
fn try_a_sandbox(
    backend: &Backend,
    image: Option<String>,
    state: &StateDir,
) -> anyhow::Result<Vec<Protection>> {
    let work = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir()?;
    let loaded = Composer::new(None).source(&Source::new("the default policy", "version: 1")).finish();
    let spec = Spec {
        policy: loaded.map_err(|_| anyhow::anyhow!("the default policy does not load"))?.policy.into(),
        image,
        workdir: work.path().canonicalize()?,
        shares_workdir: true,
        home: None,
        kept_home: None,
        scratch: state.sandboxes(),
        guarded: Guarded::default(),
        secrets: Secrets(Arc::new(|_| false)),
        env: Vec::new(),
        authority: String::new(),
        limits: Limits::default(),
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let sandbox = Sandbox::start(backend, &spec, &Layout::of(&spec)?, Arc::new(Nowhere)).await?;
        let protections = sandbox.protections.clone();
        sandbox.end().await;
        Ok(protections)
    })
}

struct Nowhere;

impl Outside for Nowhere {
    type Passage = ();

    async fn judge(&self, _: Call) -> Result<(), Refused> {
        Err(Refused::ByPolicy)
    }

    async fn carry(&self, (): (), _: Stream) {}
}
