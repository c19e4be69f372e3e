//! The `check` command, which `reeve` and `reeve-prover` share.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

pub use crate::report::diff::DiffFormat;
use crate::report::{Checked, Format};
use crate::{Input, Machine, Outcome, Prover, Reason, Undecided};

const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(clap::Args)]
pub struct Check {
    /// The policies to check, each on its own
    #[arg(value_name = "CANDIDATE", required = true)]
    pub candidates: Vec<PathBuf>,

    /// The most that a policy may allow
    #[arg(long, value_name = "FILE", required = true)]
    pub boundary: Option<PathBuf>,

    /// How to print the result
    #[arg(long, short, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    pub timeout: Timeout,

    #[command(flatten)]
    machine: Machine,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Timeout {
    /// How long each proof may take, loading included: a whole number with ms, s or m
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = duration)]
    timeout: Duration,
}

/// A policy, and what a report calls it.
pub type Named = (String, Input);

impl Timeout {
    pub fn prover(self) -> Prover {
        Prover { timeout: self.timeout, ..Prover::default() }
    }
}

impl Check {
    /// Each candidate that the command line names, with the boundary.
    pub fn pairs(&self) -> Vec<(Named, Named)> {
        let named = |path: &PathBuf| (path.display().to_string(), Input::File(path.clone()));
        let against =
            |boundary| self.candidates.iter().map(move |candidate| (named(candidate), named(boundary)));
        self.boundary.iter().flat_map(against).collect()
    }

    pub fn run(&self, prover: &Prover, pairs: Vec<(Named, Named)>) -> ExitCode {
        for signal in [SIGINT, SIGTERM] {
            // Without the handler, the signal still ends the process.
            let _ = signal_hook::flag::register(signal, prover.cancelled.clone());
        }
        let check = |((candidate, policy), (boundary, limit)): (Named, Named)| Checked {
            outcome: prover.check(policy, limit, &self.machine),
            candidate,
            boundary,
        };
        self.report(&pairs.into_iter().map(check).collect::<Vec<_>>())
    }

    /// Reports that the policies could not even be found.
    pub fn fail(&self, candidate: String, reason: String) -> ExitCode {
        let outcome = Outcome::Undecided(Undecided::new(Reason::InvalidInput, reason));
        let boundary = self.boundary.iter().map(|path| path.display().to_string()).collect();
        self.report(&[Checked { candidate, boundary, outcome }])
    }

    fn report(&self, all: &[Checked]) -> ExitCode {
        let Some(worst) = Checked::worst(all) else {
            return ExitCode::from(Reason::InvalidInput.exit_code());
        };
        match io::stdout().write_all(self.output.render(worst, all).as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                let _ = writeln!(io::stderr(), "error: cannot write to stdout: {error}");
                ExitCode::from(Reason::InvalidInput.exit_code())
            }
            _ => ExitCode::from(worst.outcome.exit_code()),
        }
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let millis = [("ms", 1), ("s", 1000), ("m", 60_000)].into_iter().find(|(name, _)| *name == unit);
    let time =
        number.parse::<u64>().ok().zip(millis).and_then(|(number, (_, millis))| number.checked_mul(millis));
    time.map(Duration::from_millis)
        .filter(|time| !time.is_zero() && *time <= MAX_TIMEOUT)
        .ok_or("expected a positive whole number with ms, s or m, such as 10s, and at most a day")
}
