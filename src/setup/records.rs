//! What the state folder keeps about clients: what was imported, how to undo a `connect`, and backups.
//!
//! These hold whole files of the clients', secrets included, which is why they are not kept beside those files.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use reeve_control::StateDir;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::{Client, ClientFile};
use super::disk::shown;
use crate::config::location::{real, record_in, sha256};

const VERSION: u32 = 1;
const MAX_BACKUPS: usize = 20;

pub(crate) struct Records(PathBuf);

/// An entry of a client's, and the server that `init` made of it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Imported {
    pub client: Client,
    pub project: Option<PathBuf>,
    pub table: Vec<String>,
    pub name: String,
    /// Of the entry as it was then.
    pub sha256: String,
    pub server: String,
}

impl Imported {
    /// Whether both stand in one place under one name, whatever they hold.
    pub(crate) fn has_place_of(&self, other: &Imported) -> bool {
        (self.client, &self.project, &self.table, &self.name)
            == (other.client, &other.project, &other.table, &other.name)
    }

    /// `None` if it is in the user's own file, as Claude Code's entries for one project are too.
    pub(super) fn folder_of_file(&self) -> Option<&Path> {
        self.project.as_deref().filter(|_| self.table.len() == 1)
    }
}

/// A file that `connect` has changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Connected {
    pub path: PathBuf,
    pub project: Option<PathBuf>,
    /// `None` if there was no file.
    pub original: Option<String>,
    pub written: String,
    /// Those that were made for it, innermost first.
    pub folders: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    record: T,
}

impl Records {
    pub(crate) fn new(state: &StateDir) -> Self {
        Records(state.path().join("clients"))
    }

    /// Only its owner can read it, and no server or workload.
    pub(crate) fn folder(&self) -> anyhow::Result<&Path> {
        StateDir::make_folder(&self.0).with_context(|| format!("cannot make {}", shown(&self.0)))?;
        Ok(&self.0)
    }

    /// Keeps other commands from changing a client's file or these records, for as long as it is held.
    pub(crate) fn lock(&self) -> anyhow::Result<File> {
        let file = StateDir::open_private(&self.folder()?.join("lock"));
        file.and_then(|file| file.lock().map(|()| file))
            .with_context(|| format!("cannot lock {}", shown(&self.0)))
    }

    pub(crate) fn imports(&self, config: &Path) -> anyhow::Result<Vec<Imported>> {
        Ok(read(&self.imports_at(config))?.unwrap_or_default())
    }

    pub(crate) fn set_imports(&self, config: &Path, imports: &[Imported]) -> anyhow::Result<()> {
        write(&self.imports_at(config), imports)
    }

    fn imports_at(&self, config: &Path) -> PathBuf {
        record_in(&self.0.join("imports"), &real(config).unwrap_or(config.into()))
    }

    pub(super) fn connected(&self, file: &ClientFile) -> anyhow::Result<Option<Connected>> {
        read(&self.connected_at(file))
    }

    pub(super) fn all_connected(&self, client: Client) -> anyhow::Result<Vec<Connected>> {
        let files = files_in(&self.0.join("connected").join(client.to_string()))?;
        let files = files.iter().filter(|path| path.extension().is_some_and(|end| end == "json"));
        files.filter_map(|path| read(path).transpose()).collect()
    }

    pub(super) fn set_connected(&self, file: &ClientFile, record: Option<&Connected>) -> anyhow::Result<()> {
        let path = self.connected_at(file);
        match record {
            Some(record) => write(&path, record),
            None => fs::remove_file(&path).with_context(|| format!("cannot remove {}", shown(&path))),
        }
    }

    fn connected_at(&self, file: &ClientFile) -> PathBuf {
        record_in(&self.0.join("connected").join(file.client.to_string()), &file.path)
    }

    /// Returns where the copy is.
    pub(super) fn back_up(&self, file: &ClientFile, text: &str) -> anyhow::Result<PathBuf> {
        let folder = self.0.join("backups").join(file.client.to_string());
        let name = file.path.file_name().unwrap_or_default().display();
        let path = folder.join(format!("{}-{name}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ")));
        StateDir::replace_file_durably(&path, text.as_bytes())
            .with_context(|| format!("cannot keep a backup in {}", shown(&folder)))?;
        for old in files_in(&folder)?.iter().rev().filter(|old| **old != path).skip(MAX_BACKUPS - 1) {
            fs::remove_file(old).with_context(|| format!("cannot remove {}", shown(old)))?;
        }
        Ok(path)
    }
}

/// The same however the entry is laid out or ordered.
pub(super) fn fingerprint(entry: &Value) -> String {
    let mut entry = entry.clone();
    entry.sort_all_objects();
    sha256(entry.to_string().as_bytes())
}

fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes.with_context(|| format!("cannot read {}", shown(path)))?,
    };
    let version = serde_json::from_slice::<Value>(&bytes).ok().and_then(|it| it["version"].as_u64());
    if version > Some(VERSION.into()) {
        bail!("{} was written by a later version of Reeve: upgrade", shown(path));
    }
    // The parser's own message could quote a secret.
    let stored = serde_json::from_slice::<Stored<T>>(&bytes).ok();
    let stored =
        stored.with_context(|| format!("{} is damaged: remove it, and use the backups", shown(path)))?;
    Ok(Some(stored.record))
}

fn write(path: &Path, record: impl Serialize) -> anyhow::Result<()> {
    let json = serde_json::to_vec(&Stored { version: VERSION, record });
    let written = json.map_err(Into::into).and_then(|json| StateDir::replace_file_durably(path, &json));
    written.with_context(|| format!("cannot write {}", shown(path)))
}

/// Sorted. A folder that does not exist is empty.
fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let files: io::Result<Vec<_>> = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    };
    let mut files = files.with_context(|| format!("cannot read {}", shown(folder)))?;
    files.sort();
    Ok(files)
}
