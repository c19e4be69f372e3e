//! `reeve trust`

use std::io;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use reeve_control::StateDir;
use reeve_policies::text::printable;
use serde_json::json;

use crate::ask;
use crate::config::Trust;
use crate::config::location::{self, FILE_NAME, is_same};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::sandboxes::exposure::{self, Change, Kind, Note};

/// Accept a policy or config that changed while a workload could write there, or trust a folder's reeve.yaml
///
/// A file that changed is shown as a diff, and you are asked first. Where none has changed, this lets
/// the folder's reeve.yaml, as it is now, be used there without --config. A config can run commands and read
/// secrets, and an agent or a cloned repository could have planted this one, so read it first.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve trust
  reeve trust --dry-run policy.yaml
  reeve trust --revoke ~/work/app")]
pub(super) struct Args {
    /// The file, or a folder above it
    #[arg(default_value = ".")]
    path: PathBuf,

    /// Only show what has changed
    #[arg(long, conflicts_with_all = ["revoke", "yes"])]
    dry_run: bool,

    /// Accept what has changed without being asked
    #[arg(long, short, conflicts_with = "revoke")]
    yes: bool,

    /// Take the trust back
    #[arg(long)]
    revoke: bool,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let above = self.path.canonicalize().or_else(|_| location::real(&self.path)).unwrap_or_default();
        let is_meant = |path: &Path| {
            [location::real(path), path.canonicalize()]
                .into_iter()
                .flatten()
                .any(|path| above.is_absolute() && path.starts_with(&above))
        };
        let mut changes = exposure::awaiting(state).map_err(Failure::runtime)?;
        // No instance need have tried to load it yet.
        let named = location::real(&self.named()).ok().filter(|named| named.is_file());
        if let Some(named) = named.filter(|named| !changes.iter().any(|it| is_same(&it.path, named))) {
            let suspected = exposure::suspect(state, &named, Kind::Rules);
            changes = suspected.and_then(|_| exposure::awaiting(state)).map_err(Failure::runtime)?;
        }
        changes.retain(|change| {
            is_meant(&change.path) || path::absolute(&self.path).is_ok_and(|it| it == change.path)
        });
        if self.dry_run || !(self.revoke || changes.is_empty()) {
            self.review(&changes, state)
        } else {
            self.trust_config(state)
        }
    }

    fn review(&self, changes: &[Change], state: &StateDir) -> Outcome {
        let (mut reviewed, mut status) = (Vec::new(), ExitCode::SUCCESS);
        for change in changes {
            let (path, diff) = (change.path.to_string_lossy(), change.diff());
            if !self.output.is_json() {
                diff.lines().try_for_each(|line| output::line(printable(line)))?;
            }
            let trusted = !self.dry_run
                && (self.yes || !self.output.is_json() && ask::agreed("Accept this change?", "accept it")?);
            if trusted {
                crate::queue::files::record_acceptance(state, change)
                    .map_err(|why| Failure::runtime(format_args!("cannot accept {path}: {why}")))?;
                change
                    .accept(state)
                    .and_then(|()| self.trust_as_shown(change, state))
                    .map_err(|error| Failure::runtime(format_args!("cannot accept {path}: {error}")))?;
            } else {
                status = ExitCode::FAILURE;
            }
            if !self.output.is_json() {
                output::line(format_args!(
                    "{} is {}",
                    printable(&path),
                    if trusted { "trusted" } else { "not trusted" }
                ))?;
            }
            reviewed.push(json!({ "path": path, "trusted": trusted, "diff": diff }));
        }
        if self.output.is_json() {
            output::json(&json!({ "changes": reviewed }))?;
        } else if changes.is_empty() {
            output::line("no file there awaits your trust")?;
        }
        Ok(status)
    }

    fn named(&self) -> PathBuf {
        if self.path.is_dir() { self.path.join(FILE_NAME) } else { self.path.clone() }
    }

    /// If the change is to the config that was named, accepting it lets that be used without --config too.
    fn trust_as_shown(&self, change: &Change, state: &StateDir) -> io::Result<()> {
        match (location::real(&self.named()), &change.current) {
            (Ok(path), Some(content)) if path.ends_with(FILE_NAME) && is_same(&change.path, &path) => {
                Trust::with_hash(&path, content.sha256.clone()).store(&Trust::record(&path, state))
            }
            _ => Ok(()),
        }
    }

    fn trust_config(self, state: &StateDir) -> Outcome {
        let named = self.named();
        let path = location::real(&named)
            .map_err(|error| Failure::input(format_args!("cannot find {}: {error}", named.display())))?;
        if !path.ends_with(FILE_NAME) {
            return Err(Failure::input(format_args!(
                "no workload has changed this file, and otherwise only a {FILE_NAME} needs trust: pass any other config with --config"
            )));
        }
        let record = Trust::record(&path, state);
        let (stored, sha256) = if self.revoke {
            (Trust::revoke(&record).or_else(ignore_absence), None)
        } else {
            let trust = Trust::of(&path).map_err(Failure::input)?;
            (
                Note::of(&path, Kind::Rules).vouch(state).and_then(|()| trust.store(&record)),
                Some(trust.sha256),
            )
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
