//! `reeve check`

use std::path::PathBuf;

use reeve_control::StateDir;
use reeve_proof::command::Check;

use crate::config::Config;
use crate::failure::Outcome;

/// Prove that policies stay inside a boundary
///
/// Exits 0 if all are within it, 1 if one exceeds it, 2 on bad input, and 3 if there is no answer.
#[derive(clap::Args)]
#[command(
    mut_arg("candidates", |arg| arg.required(false).required_unless_present("config")),
    mut_arg("boundary", |arg| arg.required(false).required_unless_present("config")),
    after_help = "\
Examples:
  reeve check policy.yaml --boundary boundary.yaml
  reeve check policies/*.yaml --boundary boundary.yaml --output github
  reeve check --config reeve.yaml --rootfs /"
)]
pub(super) struct Args {
    #[command(flatten)]
    check: Check,

    /// Check this config's policies as they would run, against its boundaries and any --boundary
    #[arg(long, value_name = "FILE", conflicts_with = "candidates")]
    config: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self, state: Option<&StateDir>) -> Outcome {
        let Args { check, config } = self;
        let Some(config) = config else { return Ok(check.run(&check.timeout.prover(), check.pairs())) };
        Ok(match Config::proofs(&config, check.boundary.as_deref(), state) {
            Ok(pairs) => check.run(&check.timeout.prover(), pairs),
            Err(errors) => check.fail(config.display().to_string(), errors.one_line()),
        })
    }
}
