//! `reeve policy export`

use std::path::PathBuf;
use std::process::ExitCode;

use reeve_control::StateDir;

use super::{ApprovedArgs, PolicyArgs};
use crate::config::Config;
use crate::failure::{Failure, Outcome};
use crate::output;

/// Print the effective policy as one file
///
/// Includes, presets, providers' rules and approved rules are composed into it, and its file defaults are spelled out.
#[derive(clap::Args)]
#[command(
    mut_arg("policy", |arg| arg.required_unless_present_any(["config", "preset", "profile"])),
    after_help = "\
Examples:
  reeve policy export --config reeve.yaml > effective.yaml
  reeve policy export --policy policy.yaml --preset pypi"
)]
pub(in crate::commands) struct Args {
    /// The config whose policy to print, with its providers' rules
    #[arg(long, value_name = "FILE", conflicts_with_all = ["policy", "preset", "profile"])]
    config: Option<PathBuf>,

    /// Print this client's policy instead of the top-level one
    #[arg(long, value_name = "NAME", requires = "config")]
    client: Option<String>,

    #[command(flatten)]
    policy: PolicyArgs,

    #[command(flatten)]
    approved: ApprovedArgs,
}

impl Args {
    pub(super) fn run(self, state: Option<&StateDir>) -> Outcome {
        let state = self.approved.kept_in(state);
        let exported = match &self.config {
            Some(config) => {
                Config::policy_of(config, self.client.as_deref(), state).map_err(Failure::input)?.export()
            }
            None => self.policy.load(state)?.export(),
        };
        output::line(format_args!("{}", exported.map_err(Failure::input)?.trim_end()))?;
        Ok(ExitCode::SUCCESS)
    }
}
