//! The command line: one module a command.

use tracing::level_filters::LevelFilter;

use crate::failure::Outcome;
use crate::output;

/// Stands between AI agents and their tools, and enforces a policy on every call.
#[derive(clap::Parser)]
#[command(name = "reeve", version, arg_required_else_help = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,

    /// How much to log on stderr: off, error, warn, info, debug or trace
    #[arg(long, global = true, env = "REEVE_LOG", default_value = "info", value_name = "LEVEL")]
    log: LevelFilter,
}

#[derive(clap::Subcommand)]
enum Command {}

impl Cli {
    pub(crate) fn run(self) -> Outcome {
        output::start_logging(self.log);
        match self.command {}
    }
}
