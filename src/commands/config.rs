//! `reeve config`

use std::process::ExitCode;

use crate::failure::Outcome;
use crate::{config, output};

/// Work on configs
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  reeve config schema > reeve.schema.json")]
pub(super) enum Command {
    /// Print the JSON Schema of reeve.yaml, for completion in an editor
    #[command(after_help = "\
Example:
  reeve config schema > reeve.schema.json

Then begin reeve.yaml with this line:
  # yaml-language-server: $schema=reeve.schema.json")]
    Schema,
}

impl Command {
    pub(super) fn run(self) -> Outcome {
        let Command::Schema = self;
        output::line(format_args!("{:#}", config::json_schema().as_value()))?;
        Ok(ExitCode::SUCCESS)
    }
}
