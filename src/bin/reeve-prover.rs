//! The `reeve-prover` command: the boundary check alone, and the process in which `reeve` has everything proved.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use reeve_proof::Prover;
use reeve_proof::command::Check;

/// Proves that a policy stays inside a boundary, or finds a request that leaves it.
#[derive(Parser)]
#[command(name = "reeve-prover", version)]
enum Command {
    /// Check policies against a boundary
    ///
    /// Exits 0 if all are within it, 1 if one exceeds it, 2 on bad input, and 3 if there is no answer.
    #[command(after_help = "Example:\n  reeve-prover check policy.yaml --boundary boundary.yaml")]
    Check(Box<Check>),
    #[command(hide = true)]
    Answer,
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Check(check) => {
            let prover = Prover { program: std::env::current_exe().ok(), ..check.timeout.prover() };
            check.run(&prover, check.pairs())
        }
        Command::Answer => match reeve_prover::answer() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                let _ = writeln!(io::stderr(), "error: {error}");
                ExitCode::FAILURE
            }
        },
    }
}
