//! The kernel, and the backends.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use reeve_control::StateDir;
use reeve_policies::{Composer, Source};
use reeve_sandbox::native::{self, Feature};
use reeve_sandbox::{
    Backend, Call, Guarded, Layout, Limits, Outside, Protection, Refused, Sandbox, Secrets, Spec, microvm,
};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Check, Group};
use crate::setup::disk::shown;

/// Tries each feature, and then a whole sandbox. Only that has to work.
pub(super) fn kernel(backend: &Backend, image: Option<String>, state: &StateDir) -> Vec<Check> {
    let trial = try_a_sandbox(backend, image, state);
    let features = match backend {
        Backend::Native => native::probe(),
        Backend::MicroVm(options) => {
            microvm::probe(options).into_iter().chain(trial.iter().flatten().map(feature)).collect()
        }
        // What counts there is the kernel that the engine gives it, which only a trial can show.
        _ => trial.iter().flatten().map(feature).collect(),
    };
    let features = features.into_iter().map(|Feature { name, outcome, advice }| match outcome {
        Ok(detail) => Group::Kernel.passes(name, detail),
        Err(detail) => Group::Kernel.warns(name, detail, advice),
    });
    let whole = match trial.map_err(|error| error.to_string()) {
        Ok(protections) => {
            let in_force: Vec<_> = protections.iter().filter(|it| it.applied).map(|it| it.name).collect();
            Group::Kernel.passes("sandbox", format!("with {}", in_force.join(", ")))
        }
        Err(error) => {
            let (cause, fix) = error.split_once("\n  help: ").unwrap_or((&error, "see the lines above"));
            Group::Kernel.fails("sandbox", cause, fix)
        }
    };
    features.chain([whole]).collect()
}

/// What each of the other backends has on this machine. No engine or cluster is contacted unless it is asked for.
pub(super) fn backends(state: &StateDir) -> Vec<Check> {
    let check = |name: &str, flags: &str, found: Result<String, (String, String)>| match found {
        Ok(what) => {
            Group::Backends.passes(name, format!("{what}; try it: reeve doctor --backend {name}{flags}"))
        }
        Err((cause, fix)) => Group::Backends.warns(name, cause, fix),
    };
    let engine = |name: &str| {
        let path = env::var_os("PATH").unwrap_or_default();
        let program = env::split_paths(&path).map(|folder| folder.join(name)).find(|it| it.is_file());
        let missing =
            || (format!("`{name}` is not on the PATH"), "install it, if you want this backend".into());
        check(name, " --image IMAGE", program.map(|program| shown(&program)).ok_or_else(missing))
    };
    let kubeconfig = match env::var_os("KUBECONFIG") {
        Some(paths) => env::split_paths(&paths).find(|path| path.is_file()),
        None => env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.is_file()),
    };
    let in_a_pod = || env::var_os("KUBERNETES_SERVICE_HOST").map(|_| "this pod's own account".into());
    let no_cluster = || ("there is no kubeconfig".into(), "set KUBECONFIG, if you want this backend".into());
    let cluster = kubeconfig.map(|path| shown(&path)).or_else(in_a_pod).ok_or_else(no_cluster);
    let needs = microvm::probe(&microvm::Options { folder: state.microvm() }).into_iter();
    let guest: Result<Vec<_>, _> = (needs.filter(|need| need.name != "kvm"))
        .map(|Feature { outcome, advice, .. }| outcome.map_err(|cause| (cause, advice)))
        .collect();
    vec![
        engine("docker"),
        engine("podman"),
        check("kubernetes", " --image IMAGE", cluster),
        check("microvm", "", guest.map(|parts| parts.join(", "))),
    ]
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
    crate::runtime::on_this_thread()?.block_on(async {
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

    async fn carry(
        &self,
        (): (),
        _: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> std::io::Result<()> {
        Ok(())
    }
}
