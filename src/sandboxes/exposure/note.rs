//! What a file held when the operator last stood behind it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use reeve_control::StateDir;
use reeve_policies::Source;
use serde::{Deserialize, Serialize};

use super::is_absence;
use crate::config::location::{self, sha256};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    version: u32,
    /// As Reeve was given it, with its symlinks.
    pub path: PathBuf,
    pub kind: Kind,
    /// `None` if there is to be no such file.
    pub content: Option<Content>,
    /// The inodes of the folders above it.
    pub(super) folders: Vec<u64>,
    /// Where the note itself is.
    #[serde(skip)]
    pub stored_at: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Rules,
    /// Its text is never kept.
    Secret,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub sha256: String,
    /// Decoded as a policy is.
    pub text: String,
}

impl Note {
    /// Of the file as it is now.
    pub(crate) fn of(path: &Path, kind: Kind) -> Self {
        let content = content_of(path, kind);
        let folders = location::real(path)
            .unwrap_or_default()
            .ancestors()
            .skip(1)
            .filter_map(|it| Some(it.metadata().ok()?.ino()))
            .collect();
        Note { version: VERSION, path: path.into(), kind, content, folders, stored_at: PathBuf::new() }
    }

    /// `None` if there is no such file.
    pub(super) fn read(stored_at: &Path) -> io::Result<Option<Self>> {
        let json = match fs::read(stored_at) {
            Err(error) if is_absence(&error) => return Ok(None),
            json => json?,
        };
        let note = serde_json::from_slice::<Note>(&json).ok().filter(|note| note.version == VERSION);
        Ok(Some(Note { stored_at: stored_at.into(), ..note.ok_or_else(|| unreadable(stored_at))? }))
    }

    /// What was last vouched for at this path.
    pub(super) fn vouched(state: &StateDir, path: &Path) -> io::Result<Option<Self>> {
        Note::read(&vouched_at(state, path))
    }

    /// Lets this content be loaded, whenever it was written.
    pub(crate) fn vouch(&self, state: &StateDir) -> io::Result<()> {
        match Note::vouched(state, &self.path)?
            .is_some_and(|it| it.content == self.content && it.folders == self.folders)
        {
            true => Ok(()),
            false => self.store(&vouched_at(state, &self.path)),
        }
    }

    /// Whether `path` leads to the same file now, however it is spelled.
    pub(crate) fn is_about(&self, path: &Path) -> bool {
        self.path == path || location::is_same(&self.path, path)
    }

    pub(super) fn current(&self) -> Option<Content> {
        content_of(&self.path, self.kind)
    }

    pub(super) fn is_as_noted(&self) -> bool {
        self.current() == self.content
    }

    pub(super) fn store(&self, at: &Path) -> io::Result<()> {
        StateDir::replace_file(at, &serde_json::to_vec(self)?)
    }
}

fn vouched_at(state: &StateDir, path: &Path) -> PathBuf {
    location::record_in(&state.trust().join("accepted"), &location::real(path).unwrap_or(path.into()))
}

pub(super) fn unreadable(path: &Path) -> io::Error {
    io::Error::other(format!("{} is damaged, or of a later version", path.display()))
}

/// A workload may have put a pipe or a huge file there.
fn content_of(path: &Path, kind: Kind) -> Option<Content> {
    let flags = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    file.metadata().ok().filter(fs::Metadata::is_file)?;
    let mut bytes = Vec::new();
    file.take(Source::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
    let text = match kind {
        Kind::Secret => String::new(),
        Kind::Rules => Source::decode("", &bytes)
            .map_or_else(|_| String::from_utf8_lossy(&bytes).into(), |it| it.text().into()),
    };
    Some(Content { sha256: sha256(&bytes), text })
}
