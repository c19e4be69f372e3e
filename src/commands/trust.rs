//! `reeve trust`

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

use reeve_control::StateDir;
use reeve_policies::text::printable;
use serde_json::json;

use crate::config::location::{self, FILE_NAME, Trust};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};

/// Let a folder's reeve.yaml, as it is now, be used there without --config
///
/// A config can run commands and read secrets, and an agent or a cloned repository could have planted this one.
/// Read it first. Any change to it needs trusting again.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve trust
  reeve trust --revoke ~/work/app")]
pub(super) struct Args {
    /// The reeve.yaml, or its folder
    #[arg(default_value = ".")]
    path: PathBuf,

    /// Take the trust back
    #[arg(long)]
    revoke: bool,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let named = if self.path.is_dir() { self.path.join(FILE_NAME) } else { self.path };
        let path = location::real(&named)
            .map_err(|error| Failure::input(format_args!("cannot find {}: {error}", named.display())))?;
        if !path.ends_with(FILE_NAME) {
            return Err(Failure::input(format_args!(
                "only a {FILE_NAME} needs trust: pass any other config with --config"
            )));
        }
        let record = location::trust_record(&path, state);
        let (stored, sha256) = if self.revoke {
            (fs::remove_file(&record).or_else(ignore_absence), None)
        } else {
            let trust = Trust::of(&path).map_err(Failure::input)?;
            let json = serde_json::to_vec(&trust).map_err(Failure::runtime)?;
            (StateDir::replace_file(&record, &json), Some(trust.sha256))
        };
        stored
            .map_err(|error| Failure::runtime(format_args!("cannot write {}: {error}", record.display())))?;
        let path = path.display().to_string();
        if self.output.is_json() {
            output::json(&json!({ "path": path, "trusted": !self.revoke, "sha256": sha256 }))?;
        } else {
            output::line(format_args!(
                "{} is {}",
                printable(&path),
                if self.revoke { "not trusted" } else { "trusted" }
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn ignore_absence(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}
