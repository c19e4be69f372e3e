//! `reeve policy schema`

use std::process::ExitCode;

use reeve_policies::schema::Document;
use reeve_policies::yaml::json_schema;

use crate::failure::Outcome;
use crate::output;

/// Print the JSON Schema of a policy file, for completion in an editor
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  reeve policy schema > policy.schema.json

Then begin the policy with this line:
  # yaml-language-server: $schema=policy.schema.json")]
pub(in crate::commands) struct Args {}

impl Args {
    pub(super) fn run(self) -> Outcome {
        output::line(format_args!("{:#}", json_schema::<Document>().as_value()))?;
        Ok(ExitCode::SUCCESS)
    }
}
