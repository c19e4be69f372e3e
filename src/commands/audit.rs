//! `reeve audit`

use std::process::ExitCode;

use reeve_control::StateDir;
use reeve_control::audit::{self, Report};
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};

/// Work on the audit log
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  reeve audit verify")]
pub(super) enum Command {
    Verify(Verify),
}

/// Check the hash chain of every instance's records; exit 1 names the first bad record
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve audit verify
  reeve audit verify --state-dir /var/lib/reeve --pruned --output json")]
pub(super) struct Verify {
    /// Accept that a chain's oldest files are gone, as they are where old files are archived
    #[arg(long)]
    pruned: bool,

    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Answer<'a> {
    ok: bool,
    #[serde(flatten)]
    report: &'a Report,
}

impl Command {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let Command::Verify(Verify { pruned, output }) = self;
        // A mistyped folder, or one that was deleted whole, must not pass for a sound log.
        if !state.audit().is_dir() {
            return Err(Failure::input(format_args!("there is no audit log at {}", state.audit().display())));
        }
        let report = audit::verify(state, pruned).map_err(Failure::runtime)?;
        let ok = report.faults.is_empty();
        let printed =
            if output.is_json() { output::json(&Answer { ok, report: &report }) } else { print(&report) };
        // The verdict stands whether or not anyone read it.
        if ok { printed.map(|()| ExitCode::SUCCESS) } else { Ok(ExitCode::FAILURE) }
    }
}

fn print(report: &Report) -> Result<(), Failure> {
    report.faults.iter().try_for_each(|fault| output::line(format_args!("bad: {fault}")))?;
    report.warnings.iter().try_for_each(|warning| output::line(format_args!("warning: {warning}")))?;
    let Report { records, files, instances, .. } = report;
    let verdict = if report.faults.is_empty() { "intact" } else { "NOT intact" };
    output::line(format_args!(
        "the audit log is {verdict} (sound records: {records}, files: {files}, instances: {instances})"
    ))
}
