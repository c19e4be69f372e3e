//! `reeve doctor`

use std::process::{Command, ExitCode, Stdio};

use reeve_policies::text::printable;
use reeve_sandbox::native::{self, Feature};
use serde::Serialize;

use crate::failure::Outcome;
use crate::output::{self, Output};

/// Try each feature of the kernel that the sandbox uses, and then a whole sandbox
///
/// It exits 1 if no sandbox can start here.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    output: Output,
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
    pub(super) fn run(self) -> Outcome {
        let whole =
            Feature { name: "sandbox", outcome: try_a_sandbox(), advice: "see the lines above".into() };
        let ok = whole.outcome.is_ok();
        let checks =
            native::probe().into_iter().chain([whole]).map(
                |Feature { name, outcome, advice }| match outcome {
                    Ok(detail) => Check { name, ok: true, detail, fix: None },
                    Err(detail) => Check { name, ok: false, detail, fix: Some(advice) },
                },
            );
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

/// Runs `reeve run -- true`, with nothing of the user's own.
fn try_a_sandbox() -> Result<String, String> {
    let run = || {
        let (own, work) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["run", "--log=warn", "--", "/bin/sh", "-c", ":"])
            .current_dir(work.path())
            .stdin(Stdio::null());
        command.env("REEVE_STATE_DIR", own.path()).env("XDG_CONFIG_HOME", own.path()).output()
    };
    let output = run().map_err(|error| format!("cannot try one: {error}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    match output.status.success() {
        true if said.contains("`namespaces`") => Ok("with seccomp and Landlock alone".into()),
        true => Ok("with namespaces".into()),
        false => Err(said.split_whitespace().collect::<Vec<_>>().join(" ")),
    }
}
