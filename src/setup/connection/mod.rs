//! Changes to a client's files: worked out first, so that they can be shown, and then made.

mod connect;
mod own_entry;
mod standing;
mod undo;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::Serialize;

pub(crate) use connect::{Target, connect};
pub(crate) use standing::{Standing, is_broken, standing};
pub(super) use undo::unconnected;
pub(crate) use undo::{disconnect, is_taken_out};

use super::client::{Client, ClientFile};
use super::disk::{self, shown};
use super::document::Document;
use super::records::{Connected, Records};
use crate::failure::Failure;

/// What is to become of one file.
pub(crate) struct Change {
    pub file: ClientFile,
    pub steps: Vec<Step>,
    /// `None` where there is no file.
    before: Option<String>,
    after: Option<String>,
    /// What undoes it. `None` if it is itself an undoing, after which none is needed.
    record: Option<Connected>,
    /// To be removed, if they are empty by then.
    folders: Vec<PathBuf>,
}

#[derive(Serialize)]
pub(crate) struct Step {
    pub action: Action,
    pub table: Vec<String>,
    pub name: String,
    /// Never a value of the client's own.
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Add,
    Remove,
    /// An entry that stays, though the user might expect otherwise.
    Keep,
}

impl Step {
    fn new(action: Action, table: &[String], name: &str, detail: impl Into<String>) -> Self {
        Step { action, table: table.into(), name: name.into(), detail: detail.into() }
    }
}

impl Change {
    pub(crate) fn changes_the_file(&self) -> bool {
        self.before != self.after
    }

    /// Returns where the backup is, if there was anything to keep.
    ///
    /// A record is written before the change that it undoes and removed after the undoing, so a crash loses nothing.
    pub(crate) fn make(&self, records: &Records) -> anyhow::Result<Option<PathBuf>> {
        let (path, mut backup) = (&self.file.path, None);
        if self.changes_the_file() {
            if disk::read(path).with_context(|| format!("cannot read {}", shown(path)))? != self.before {
                let client = self.file.client.title();
                bail!(
                    "{} has changed meanwhile, and is left alone: close {client}, and try again",
                    shown(path)
                );
            }
            backup = self.before.as_ref().map(|text| records.back_up(&self.file, text)).transpose()?;
            if self.record.is_some() {
                records.set_connected(&self.file, self.record.as_ref())?;
            }
            let written =
                self.after.as_ref().map_or_else(|| fs::remove_file(path), |text| disk::write(path, text));
            written.with_context(|| format!("cannot write {}", shown(path)))?;
        }
        if self.record.is_none() {
            records.set_connected(&self.file, None)?;
            self.folders.iter().for_each(|folder| drop(fs::remove_dir(folder)));
        }
        Ok(backup)
    }
}

/// The file's text if there is one, and that parsed.
fn open(file: &ClientFile) -> Result<(Option<String>, Document), Failure> {
    let text = disk::read(&file.path).map_err(|error| unusable(&file.path, error))?;
    let document = parse(file.client, &file.path, text.as_deref())?;
    Ok((text, document))
}

fn parse(client: Client, path: &Path, text: Option<&str>) -> Result<Document, Failure> {
    Document::parse(client.format(), text.unwrap_or_default()).map_err(|fault| unusable(path, fault))
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::input(format_args!("{}: {cause}", shown(path)))
}
