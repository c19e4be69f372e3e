//! `reeve ps`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use reeve_control::{ControlClient, InstanceStatus, Mode, ServerState, ServerStatus, StateDir, socket};
use reeve_policies::text::printable;
use serde::Serialize;
use tokio::task::JoinSet;

use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// List the running instances, with the state of each one's servers
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve ps
  reeve ps --output json | jq -r '.[0].url'")]
pub(super) struct Args {
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    status: InstanceStatus,
    socket: String,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::runtime)?;
        let instances = runtime.block_on(ask_all(state))?;
        if self.output.is_json() {
            output::json(&instances)?;
        } else if instances.is_empty() {
            output::line("no instance is running")?;
        } else {
            let mut lines = instances.iter().flat_map(|listed| describe(&listed.status));
            lines.try_for_each(|line| output::line(printable(line.trim_end())))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Oldest first. One that does not answer is logged and left out.
async fn ask_all(state: &StateDir) -> anyhow::Result<Vec<Listed>> {
    let sockets =
        socket::list(state).await.with_context(|| format!("cannot list {}", state.run().display()))?;
    let answers: JoinSet<_> = sockets.into_iter().map(ask).collect();
    let mut instances: Vec<Listed> = answers.join_all().await.into_iter().flatten().collect();
    instances.sort_by_key(|listed| listed.status.started);
    Ok(instances)
}

async fn ask(path: PathBuf) -> Option<Listed> {
    let status = async { anyhow::Ok(socket::connect(&path).await?.status().await?) };
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, status).await.map_err(anyhow::Error::from).flatten();
    let socket = path.display().to_string();
    let status = answer
        .inspect_err(|error| tracing::warn!("the instance at {socket} does not answer: {error}"))
        .ok()?;
    Some(Listed { status, socket })
}

fn describe(status: &InstanceStatus) -> Vec<String> {
    let InstanceStatus { id, pid, started, config, policy_revision, .. } = status;
    let mode = if status.mode == Mode::Serve { "serve" } else { "mcp" };
    let door = status.url.as_deref().unwrap_or("stdio");
    let mut lines = vec![
        format!("{id}  reeve {mode}  {door}  pid {pid}  since {started:.0}"),
        format!("  config {config}, policy revision {policy_revision}"),
    ];
    lines.extend(
        status
            .reload_error
            .iter()
            .map(|error| format!("  RELOAD REFUSED, the last good config is in force: {error}")),
    );
    lines.extend(status.audit_error.iter().map(|error| format!("  REFUSING EVERY REQUEST: {error}")));
    let width = status.servers.iter().map(|server| server.name.len()).fold("SERVER".len(), usize::max);
    let row = |[name, transport, state, connections, restarts, revision, error]: [&str; 7]| {
        format!(
            "  {name:width$}  {transport:9}  {state:8}  {connections:11}  {restarts:8}  {revision:10}  {error}"
        )
    };
    if !status.servers.is_empty() {
        lines.push(row(["SERVER", "TRANSPORT", "STATE", "CONNECTIONS", "RESTARTS", "MCP", "ERROR"]));
    }
    for ServerStatus { name, transport, state, connections, restarts, revision, error } in &status.servers {
        let state = match state {
            ServerState::Idle => "idle",
            ServerState::Starting => "starting",
            ServerState::Running => "running",
            ServerState::Failed => "failed",
        };
        let [revision, error] = [revision, error].map(|text| text.as_deref().unwrap_or("-"));
        lines.push(row([
            name,
            transport,
            state,
            &connections.to_string(),
            &restarts.to_string(),
            revision,
            error,
        ]));
    }
    lines
}
