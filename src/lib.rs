//! The `reeve` command. It is a library only so that `fuzz/` can reach its parsers.

mod agents;
mod ask;
mod commands;
mod config;
mod failure;
mod instance;
mod logs;
mod output;
mod queue;
mod runtime;
mod sandboxes;
mod setup;

use std::process::ExitCode;

#[cfg(feature = "fuzzing")]
pub use config::fuzzing::check_config;

/// Reads the command line and does what it says.
pub fn run() -> ExitCode {
    // With a handler, a write past `ulimit -f` fails as on a full disk. Without one it would end the process.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
    commands::Cli::read().run().unwrap_or_else(failure::Failure::report)
}
