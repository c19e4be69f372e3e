//! `reeve ps`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use reeve_control::{
    ControlClient, Coverage, InstanceStatus, Mode, SandboxStatus, ServerState, ServerStatus, StateDir, socket,
};
use reeve_policies::text::{Quoted, closest, printable};
use serde::Serialize;
use tokio::net::UnixStream;
use tokio::task::JoinSet;

use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::sandboxes::door;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// List the running instances, with the state of each one's sandboxes and servers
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
pub(super) struct Listed {
    #[serde(flatten)]
    pub status: InstanceStatus,
    pub socket: String,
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

/// The instance with this id, or the `reeve run` whose sandbox has this name.
pub(super) async fn find(state: &StateDir, name: &str) -> Result<Listed, Failure> {
    let names = |Listed { status, .. }: &Listed| {
        let own = status
            .sandboxes
            .iter()
            .map(|sandbox| sandbox.name.clone())
            .filter(|name| !name.starts_with("server:"));
        own.chain([status.id.clone()]).collect::<Vec<_>>()
    };
    let instances = ask_all(state).await?;
    let known: Vec<String> = instances.iter().flat_map(names).collect();
    instances.into_iter().find(|listed| names(listed).iter().any(|own| own == name)).ok_or_else(|| {
        let help = closest(name, known.iter().map(String::as_str))
            .map_or("see `reeve ps`".into(), |it| format!("did you mean `{it}`?"));
        Failure::input(format_args!("nothing named {} is running: {help}", Quoted(name)))
    })
}

pub(super) async fn enter_sandbox(
    state: &StateDir,
    name: &str,
    variables: &[(String, String)],
) -> Result<UnixStream, Failure> {
    let Listed { status, .. } = find(state, name).await?;
    if status.mode != Mode::Run {
        return Err(Failure::input(format_args!("{} is not a sandbox of `reeve run`", Quoted(name))));
    }
    let entered = door::enter(state, &status.id, variables).await;
    entered.map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidInput => Failure::input(error),
        _ => Failure::runtime(format_args!("cannot reach the sandbox: {error}")).unconfined(),
    })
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
    let (mode, door) = match status.mode {
        Mode::Serve => ("serve", status.url.as_deref().unwrap_or_default()),
        Mode::Mcp => ("mcp", "stdio"),
        Mode::Run => ("run", "sandbox"),
    };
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
    lines.extend(status.sandboxes.iter().flat_map(describe_sandbox));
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

fn describe_sandbox(SandboxStatus { name, backend, command, protections }: &SandboxStatus) -> Vec<String> {
    let (whole, lacking): (Vec<_>, Vec<_>) = protections.iter().partition(|it| it.enforced == Coverage::Full);
    let whole: Vec<_> = whole.iter().map(|protection| protection.name.as_str()).collect();
    let mut lines = vec![
        format!("  sandbox {name} ({backend}): {}", command.join(" ")),
        format!("    in force: {}", whole.join(", ")),
    ];
    lines.extend(
        lacking.iter().map(|protection| format!("    WITHOUT {}: {}", protection.name, protection.detail)),
    );
    lines
}
