//! `reeve logs`

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use reeve_control::StateDir;

use super::run::flags;
use crate::failure::{Failure, Outcome};
use crate::sandboxes::log;

/// Show what a sandbox that was started with --detach has printed, and how it ended
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve logs app
  reeve logs --follow app")]
pub(super) struct Args {
    /// The sandbox's name, as `reeve run --detach` printed it
    #[arg(value_parser = flags::name)]
    name: String,

    /// Go on until the sandbox has ended
    #[arg(long, short)]
    follow: bool,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let Args { name, follow } = self;
        let missed = || tracing::warn!("some of the output is missing here: only the latest is kept");
        match log::show(&state.logs().join(&name), follow, &mut io::stdout().lock(), missed) {
            Ok(()) => Ok(ExitCode::SUCCESS),
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Failure::StdoutClosed),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Failure::input(format_args!(
                "there is no log of `{name}`: only a sandbox that is started with --detach has one"
            ))),
            Err(error) => Err(Failure::runtime(format_args!("cannot show the log of `{name}`: {error}"))),
        }
    }
}
