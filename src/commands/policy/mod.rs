//! `reeve policy`

mod diff;
mod export;
mod history;
mod learn;
mod preset;
mod schema;
mod test;
mod validate;

use std::path::{self, Path, PathBuf};

use jiff::Timestamp;
use reeve_advisor::approved_rules;
use reeve_control::StateDir;
use reeve_policies::files::Folders;
use reeve_policies::schema::Profile;
use reeve_policies::{Composer, Diagnostic, Policy, Source};

use crate::config::name_of_file;
use crate::failure::{Failure, Outcome};

/// Work on policies
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  reeve policy validate policy.yaml
  reeve policy diff old.yaml policy.yaml")]
pub(super) enum Command {
    Validate(validate::Args),
    Test(test::Args),
    Diff(diff::Args),
    Export(export::Args),
    Preset(preset::Args),
    Schema(schema::Args),
    Learn(learn::Args),
    History(history::Args),
    Rollback(history::Rollback),
}

impl Command {
    /// Most need no state folder, and so run where there is none.
    pub(super) fn run(self, state: Result<StateDir, Failure>) -> Outcome {
        match self {
            Command::Validate(args) => args.run(),
            Command::Test(args) => args.run(),
            Command::Diff(args) => args.run(),
            Command::Export(args) => args.run(state.ok().as_ref()),
            Command::Preset(args) => args.run(),
            Command::Schema(args) => args.run(),
            Command::Learn(args) => args.run(&state?),
            Command::History(args) => args.run(&state?),
            Command::Rollback(args) => args.run(&state?),
        }
    }
}

/// The policy that an offline command decides with.
#[derive(clap::Args)]
#[command(next_help_heading = "The policy")]
pub(super) struct PolicyArgs {
    /// The policy file
    #[arg(long, value_name = "FILE", required_unless_present_any = ["preset", "profile"])]
    policy: Option<PathBuf>,

    /// Add a preset (repeatable)
    #[arg(long, value_name = "NAME")]
    preset: Vec<String>,

    /// Add the rule of an OpenShell provider profile (repeatable)
    #[arg(long, value_name = "FILE")]
    profile: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct ApprovedArgs {
    /// Leave out the rules that have been approved for the policy
    #[arg(long)]
    no_approved: bool,
}

#[derive(clap::Args)]
pub(super) struct FolderArgs {
    /// What ${workdir} stands for in file grants [default: it stays a symbol]
    #[arg(long, value_name = "FOLDER", value_parser = absolute)]
    workdir: Option<String>,

    /// What ~ stands for in file grants [default: it stays a symbol]
    #[arg(long, value_name = "FOLDER", value_parser = absolute)]
    home: Option<String>,
}

impl PolicyArgs {
    /// With the approved rules that `state` has for the policy file.
    pub(super) fn load(&self, state: Option<&StateDir>) -> Result<Policy, Failure> {
        let approved = state
            .zip(self.policy.as_ref())
            .map(|(state, path)| approved_rules(state, &name_of_file(path), ""));
        let approved = approved.transpose().map_err(Failure::runtime)?.flatten();
        let mut composer = Composer::new(Some(Timestamp::now())).approved(approved.as_ref());
        composer = self.policy.iter().fold(composer, |composer, path| composer.file(path));
        composer = self.preset.iter().fold(composer, |composer, name| composer.preset(name));
        for path in &self.profile {
            composer = with_profile(composer, path).map_err(Failure::input)?;
        }
        Ok(composer.finish().map_err(Failure::input)?.policy)
    }
}

impl ApprovedArgs {
    pub(super) fn kept_in<'s>(&self, state: Option<&'s StateDir>) -> Option<&'s StateDir> {
        state.filter(|_| !self.no_approved)
    }
}

impl FolderArgs {
    pub(super) fn folders(&self) -> Folders<'_> {
        Folders { workdir: self.workdir.as_deref(), home: self.home.as_deref() }
    }
}

fn with_profile(composer: Composer, path: &Path) -> Result<Composer, Diagnostic> {
    let profile = Profile::parse(&Source::read(path)?)?;
    Ok(composer.profile(&profile.id, &profile))
}

fn absolute(folder: &str) -> std::io::Result<String> {
    Ok(path::absolute(folder)?.display().to_string())
}
