//! `reeve ca`

use std::process::ExitCode;

use reeve_control::StateDir;
use reeve_proxy::Authority;

use crate::failure::{Failure, Outcome};
use crate::output;

/// Print the certificate that clients of the proxy must trust
///
/// The authority is made at first need, and its key never leaves the state folder.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve ca > reeve-ca.pem
  curl --proxy http://127.0.0.1:7411 --cacert reeve-ca.pem https://api.github.com/zen")]
pub(super) struct Args {}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let certificate = Authority::new(state).certificate().map_err(Failure::runtime)?;
        output::line(certificate.trim_end())?;
        Ok(ExitCode::SUCCESS)
    }
}
