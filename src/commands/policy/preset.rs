//! `reeve policy preset`

use std::process::ExitCode;

use reeve_policies::Preset;
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};

/// List the policies that come with Reeve, or print one
///
/// Use one in a policy with `include: ["preset:NAME"]`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy preset
  reeve policy preset pypi
  reeve policy preset github-pull-requests:acme/app > policy.yaml")]
pub(in crate::commands) struct Args {
    /// The preset to print, with its value after a colon if it takes one
    name: Option<String>,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> Outcome {
        match &self.name {
            Some(name) => self.print(name)?,
            None => self.list()?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print(&self, name: &str) -> Result<(), Failure> {
        let text = match Preset::named(name) {
            Ok(preset) => preset.text().to_owned(),
            Err(_) => Preset::source(name).map_err(Failure::input)?.text().to_owned(),
        };
        if self.output.is_json() {
            output::json(&json!({ "name": name, "policy": text }))
        } else {
            output::line(text.trim_end())
        }
    }

    fn list(&self) -> Result<(), Failure> {
        if self.output.is_json() {
            let entry = |preset: &Preset| json!({ "name": preset.name, "parameter": preset.parameter(), "summary": preset.summary() });
            return output::json(&Preset::ALL.iter().map(entry).collect::<Vec<_>>());
        }
        let usage = |preset: &Preset| {
            preset.parameter().map_or(preset.name.into(), |value| format!("{}:{value}", preset.name))
        };
        let width = Preset::ALL.iter().map(|preset| usage(preset).len()).max().unwrap_or_default();
        Preset::ALL.iter().try_for_each(|preset| {
            output::line(format_args!("{:width$}  {}", usage(preset), preset.summary()))
        })
    }
}
