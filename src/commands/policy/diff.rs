//! `reeve policy diff`

use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;
use reeve_policies::Policy;
use reeve_proof::command::{DiffFormat, Timeout};

use crate::failure::{Failure, Outcome};
use crate::output;

/// Show what became possible, and what stopped being possible
///
/// Each change comes with a request that shows it. Exits 3 if there may be more than are shown.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy diff old.yaml policy.yaml
  reeve policy diff old.yaml policy.yaml --output markdown")]
pub(in crate::commands) struct Args {
    /// The policy as it was
    old: PathBuf,

    /// The policy as it is to be
    new: PathBuf,

    /// How to print the result
    #[arg(long, short, value_enum, default_value_t, value_name = "FORMAT")]
    output: DiffFormat,

    /// Exit 1 if the two differ
    #[arg(long)]
    exit_code: bool,

    #[command(flatten)]
    timeout: Timeout,
}

impl Args {
    pub(super) fn run(self) -> Outcome {
        let load = |path| Policy::load(path, Timestamp::now()).map_err(Failure::input);
        let (old, new) = (load(&self.old)?.policy, load(&self.new)?.policy);
        let diff = self.timeout.prover().diff(&old, &new).unwrap_or_else(Into::into);
        let printed = output::line(format_args!("{}", self.output.render(&diff).trim_end()));
        let sides = [&diff.gained, &diff.lost];
        if self.exit_code && sides.iter().any(|side| !side.examples.is_empty()) {
            Ok(ExitCode::FAILURE)
        } else if sides.iter().any(|side| side.incomplete.is_some()) {
            Ok(ExitCode::from(3))
        } else {
            printed.map(|()| ExitCode::SUCCESS)
        }
    }
}
