//! The command line: one module a command.

use std::process::ExitCode;

/// Stands between AI agents and their tools, and enforces a policy on every call.
#[derive(clap::Parser)]
#[command(name = "reeve", version, arg_required_else_help = true)]
pub(crate) struct Cli {}

impl Cli {
    pub(crate) fn run(self) -> ExitCode {
        ExitCode::SUCCESS
    }
}
