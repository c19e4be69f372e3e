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

use clap::Parser;

fn main() -> ExitCode {
    commands::Cli::parse().run().unwrap_or_else(failure::Failure::report)
}
