//! `reeve stop`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use reeve_control::{Mode, StateDir};
use reeve_sandbox::{COPY_TIMEOUT, with_progress};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::run::flags;
use super::running::{self, Listed};
use crate::config::Interval;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::sandboxes::door;

/// How long an instance may take to end, on top of the command's grace and a pod's copying back.
const END_TIMEOUT: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(25);

/// End a sandbox or another instance, and wait until it is gone
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve stop app
  reeve stop --grace 1min app")]
pub(super) struct Args {
    /// The sandbox's name, or an instance's id, as `reeve ps` shows them
    name: String,

    /// How long a sandbox's command gets between SIGTERM and SIGKILL
    #[arg(long, default_value = "5s", value_name = "TIME", value_parser = flags::time)]
    grace: Interval,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let runtime = crate::runtime::on_this_thread()?;
        let instance = runtime.block_on(running::find(state, &self.name))?;
        let is_pod = instance.status.sandboxes.iter().any(|sandbox| sandbox.backend == "kubernetes");
        let limit = self.grace.0 + END_TIMEOUT + if is_pod { COPY_TIMEOUT } else { Duration::ZERO };
        let stopping = with_progress(format!("{} to end", self.name), limit, self.stop(&instance, state));
        runtime.block_on(stopping).map_err(Failure::runtime)?.context("cannot stop it")?;
        match self.output.is_json() {
            true => output::json(&json!({ "id": instance.status.id, "stopped": true }))?,
            false => output::line(format_args!("{} has stopped", self.name))?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn stop(&self, Listed { status, socket }: &Listed, state: &StateDir) -> anyhow::Result<()> {
        if status.mode == Mode::Run {
            reeve_sandbox::request_stop(door::enter(state, &status.id, &[]).await?, self.grace.0).await?;
        } else {
            kill_process(
                Pid::from_raw(status.pid.try_into()?).context("it has no process id")?,
                Signal::TERM,
            )?;
        }
        while reeve_control::socket::list(state).await?.iter().any(|live| live == socket) {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }
}
