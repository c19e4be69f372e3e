//! `reeve init-program`

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Context;

use crate::failure::{Failure, Outcome};

/// Write out the static program that runs inside each sandbox, to make an image of it for Kubernetes
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  reeve init-program > reeve-init && chmod 755 reeve-init")]
pub(super) struct Args {}

impl Args {
    pub(super) fn run(self) -> Outcome {
        let mut output = io::stdout();
        if output.is_terminal() {
            return Err(Failure::input("it is a binary: redirect it to a file"));
        }
        output
            .write_all(reeve_sandbox::INIT_PROGRAM)
            .and_then(|()| output.flush())
            .context("cannot write it")?;
        Ok(ExitCode::SUCCESS)
    }
}
