//! `reeve microvm`

use std::path::PathBuf;
use std::process::ExitCode;

use reeve_control::StateDir;
use reeve_policies::text::printable;
use reeve_sandbox::microvm;

use crate::failure::{Failure, Outcome};
use crate::output;

/// Get ready for `reeve run --backend microvm`
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  reeve microvm prepare")]
pub(super) enum Command {
    /// Take a guest's kernel from the distribution's packages, and keep it in the state folder
    ///
    /// It installs nothing and needs no root. Run it again for a newer kernel.
    #[command(after_help = "Examples:\n  reeve microvm prepare\n  reeve microvm prepare --from /")]
    Prepare {
        /// A kernel's .deb, a folder that one is unpacked in, or / for the installed one [default: download with apt]
        #[arg(long, value_name = "PATH")]
        from: Vec<PathBuf>,
    },
}

impl Command {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let Command::Prepare { from } = self;
        if let Some((path, error)) = from.iter().find_map(|path| Some((path, path.metadata().err()?))) {
            return Err(Failure::input(format_args!("cannot read {}: {error}", path.display())));
        }
        let folder = state.microvm();
        let kernel = microvm::prepare(&folder, &from, |step| tracing::info!("{}", printable(step)))
            .map_err(Failure::runtime)?;
        output::line(format_args!("Linux {} is ready in {}", printable(&kernel.release), folder.display()))?;
        Ok(ExitCode::SUCCESS)
    }
}
