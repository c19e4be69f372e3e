//! `reeve connect` and `reeve disconnect`

use std::path::PathBuf;
use std::process::ExitCode;

use reeve_control::StateDir;
use reeve_policies::text::list;
use serde_json::json;

use crate::ask;
use crate::config::Location;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::setup::client::Client;
use crate::setup::connection::{self, Action, Change, Step, Target};
use crate::setup::disk::shown;
use crate::setup::records::Records;

/// Put Reeve in a client's config, in the place of the servers that were imported
///
/// It shows the change and asks. Every other key and comment stays, and a backup is kept in the state folder.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve connect claude-code
  reeve connect cursor --dry-run
  reeve connect codex --config ~/work/reeve.yaml --yes")]
pub(super) struct Connect {
    #[command(flatten)]
    edit: Edit,

    /// The config [default: a trusted ./reeve.yaml, else ~/.config/reeve/reeve.yaml]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// Undo `reeve connect`
///
/// A file that has not changed since is restored byte for byte. In one that has, your own edits stay.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve disconnect claude-code
  reeve disconnect vscode --yes")]
pub(super) struct Disconnect {
    #[command(flatten)]
    edit: Edit,
}

#[derive(clap::Args)]
struct Edit {
    /// Whose config to change
    #[arg(value_enum)]
    client: Client,

    /// Make the change without being asked
    #[arg(long, short)]
    yes: bool,

    /// Only show the change
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,

    #[command(flatten)]
    output: Output,
}

impl Connect {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let (client, records) = (self.edit.client, Records::new(state));
        let location = Location::find(self.config.as_deref(), state).map_err(Failure::input)?;
        let target = Target::of(&location, state)?;
        let changes = connection::connect(client, &target, &records)?;
        if !client.passes_variables() && !target.launcher.variables.is_empty() {
            ask::note(format_args!(
                "warning: {} does not pass on {}, so what needs that will not work: use a `file` in the config instead",
                client.title(),
                list(target.launcher.variables.iter().map(String::as_str), "or")
            ));
        }
        let done = "is connected. Restart it, and answer its held calls in `reeve tui`.";
        self.edit.make(&changes, &records, done, "is connected already.")
    }
}

impl Disconnect {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let records = Records::new(state);
        let changes = connection::disconnect(self.edit.client, &records)?;
        let done = "is disconnected. Restart it.";
        let needless = match changes.iter().all(|change| change.steps.is_empty()) {
            true => "has no change of `reeve connect` to undo.",
            false => "is left as it is.",
        };
        self.edit.make(&changes, &records, done, needless)
    }
}

impl Edit {
    fn make(&self, changes: &[Change], records: &Records, done: &str, needless: &str) -> Outcome {
        let is_needed = changes.iter().any(Change::changes_the_file);
        let shown_changes = changes.iter().filter(|change| !change.steps.is_empty()).flat_map(describe);
        if !self.output.is_json() {
            output::lines(shown_changes)?;
        } else if !self.yes && !self.dry_run {
            shown_changes.for_each(ask::note);
        }
        let is_agreed =
            !self.dry_run && (self.yes || !is_needed || ask::agreed("Make this change?", "make it")?);
        let mut backups = vec![None; changes.len()];
        if is_agreed && !changes.is_empty() {
            let _lock = records.lock()?;
            for (change, backup) in changes.iter().zip(&mut backups) {
                *backup = change.make(records)?;
            }
        }
        if self.output.is_json() {
            let file = |(change, backup): (&Change, &Option<PathBuf>)| {
                let backup = backup.as_ref().map(|path| path.to_string_lossy());
                json!({ "path": change.file.path.to_string_lossy(), "steps": change.steps, "backup": backup })
            };
            let files: Vec<_> = changes.iter().zip(&backups).map(file).collect();
            output::json(
                &json!({ "client": self.client, "changed": is_needed && is_agreed, "files": files }),
            )?;
        } else {
            let backups = backups.iter().flatten().map(|backup| format!("Backup: {}", shown(backup)));
            let ending = match (is_needed, is_agreed) {
                (false, _) => format!("{} {needless}", self.client.title()),
                (true, true) => format!("{} {done}", self.client.title()),
                (true, false) => "Nothing was changed.".into(),
            };
            output::lines(backups.chain([ending]))?;
        }
        Ok(if is_agreed || self.dry_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// By entry and not by line, since the lines of an entry hold its secrets.
fn describe(change: &Change) -> Vec<String> {
    let line = |Step { action, table, name, detail }: &Step| {
        let sign = match action {
            Action::Add => '+',
            Action::Remove => '-',
            Action::Keep => '!',
        };
        format!("  {sign} {}.{name}  {detail}", table.join(".")).trim_end().to_owned()
    };
    let is_shared = change.file.project.is_some() && change.changes_the_file();
    let mind = if is_shared { " (a project's file: mind what you commit)" } else { "" };
    [format!("{}{mind}", shown(&change.file.path))].into_iter().chain(change.steps.iter().map(line)).collect()
}
