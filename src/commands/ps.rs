//! `reeve ps`

use std::process::ExitCode;

use reeve_control::{Coverage, InstanceStatus, Mode, SandboxStatus, ServerState, ServerStatus, StateDir};
use reeve_policies::text::printable;

use super::running::ask_all;
use crate::failure::Outcome;
use crate::output::{self, Output};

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

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let instances = crate::runtime::block_on(ask_all(state))??;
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
