//! `reeve explain`

mod batch;
mod flags;

use std::path::PathBuf;
use std::process::ExitCode;

use reeve_control::StateDir;
use reeve_policies::{Decision, Origin};

use super::policy::{ApprovedArgs, FolderArgs, PolicyArgs};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};

/// Decide a request offline, and say why
///
/// Nothing is resolved or dialled. The exit code is 0 whatever the decision.
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("request").required(true).args(["http_method", "server", "connect", "file", "requests"]),
    override_usage = "reeve explain --policy <FILE> [OPTIONS] <METHOD URL|--server <NAME>|--connect <HOST:PORT>|--file <PATH>|--requests <FILE>>",
    after_help = "\
Examples:
  reeve explain --policy policy.yaml --server files --tool read_text_file --arguments '{\"path\": \"/srv/a\"}'
  reeve explain --policy policy.yaml PUT https://api.github.com/repos/acme/app/contents/docs/a.md
  reeve explain --policy policy.yaml --connect db.example.com:5432 --binary /usr/bin/psql
  reeve explain --policy policy.yaml --file /tmp/x --access write
  reeve explain --policy policy.yaml --requests requests.jsonl"
)]
pub(super) struct Args {
    /// Decide each line of this file (- for stdin), a request as JSON, and answer each with a line of JSON
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["header", "body", "raw", "binary", "ancestor", "ip", "from_server", "access"])]
    requests: Option<PathBuf>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    request: flags::RequestFlags,

    #[command(flatten)]
    policy: PolicyArgs,

    #[command(flatten)]
    approved: ApprovedArgs,

    #[command(flatten)]
    folders: FolderArgs,
}

impl Args {
    pub(super) fn run(self, state: Option<&StateDir>) -> Outcome {
        let (policy, folders) = (self.policy.load(self.approved.kept_in(state))?, self.folders.folders());
        match &self.requests {
            Some(path) => batch::answer(path, &policy, folders)?,
            None => {
                let decision = self.request.into_data().decide(&policy, folders).map_err(Failure::input)?;
                if self.output.is_json() { output::json(&decision)? } else { print(&decision)? }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(decision: &Decision<'_>) -> Result<(), Failure> {
    let audited = if decision.audited() { " (audited)" } else { "" };
    output::line(format_args!("decision: {}{audited}\nreason:   {}", decision.verdict(), decision.reason()))?;
    for (label, rule) in [("rule:", decision.origin()), ("nearest:", decision.nearest())] {
        match rule {
            Some(Origin { id, span }) if span.is_nowhere() => output::line(format_args!("{label:9} {id}"))?,
            Some(Origin { id, span }) => output::line(format_args!("{label:9} {id} at {span}"))?,
            None => {}
        }
    }
    Ok(())
}
