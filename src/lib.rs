//! The `reeve` command.

mod agents;
mod ask;
mod commands;
mod config;
mod failure;
mod instance;
mod logs;
mod output;
mod queue;
mod sandboxes;
mod setup;

use std::process::ExitCode;

fn main() -> ExitCode {
    commands::Cli::read().run().unwrap_or_else(failure::Failure::report)
}
