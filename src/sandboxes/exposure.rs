//! Policies and configs that lie where a workload can write.
//!
//! A cover keeps such a file read-only, but falls away for a moment when an editor replaces the file. So its text is
//! noted before the workload starts, and no other text is loaded until the operator has accepted it.
//!
//! Each sandbox has a folder in `trust/exposed/`, locked while it lives, with a note for each file. A note goes
//! once its sandbox has ended and the file is as noted.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reeve_control::StateDir;
use reeve_policies::Source;
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};

use crate::config::location::{self, Trust, sha256};

const VERSION: u32 = 1;
/// Past it, the diff is still right, and no longer the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    version: u32,
    /// As Reeve was given it, with its symlinks.
    pub path: PathBuf,
    /// `None` if there is to be no such file.
    pub content: Option<Content>,
    /// Where the note itself is.
    #[serde(skip)]
    pub stored_at: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub sha256: String,
    /// Decoded as a policy is.
    pub text: String,
}

/// A file that is not as it was noted.
pub(crate) struct Change {
    pub path: PathBuf,
    pub accepted: Option<Content>,
    pub current: Option<Content>,
}

/// One sandbox's notes.
pub(super) struct Exposure(Option<(PathBuf, File)>);

impl Exposure {
    pub(super) fn begin<'a>(state: &StateDir, files: impl Iterator<Item = &'a PathBuf>) -> io::Result<Self> {
        let notes: Vec<_> = files.map(|path| (path.clone(), content_of(path))).collect();
        if notes.is_empty() {
            return Ok(Exposure(None));
        }
        // It has its real name only once it is locked, or it could be taken for that of a sandbox that has ended.
        StateDir::make_folder(&folder(state))?;
        let draft = tempfile::Builder::new().suffix(".new").tempdir_in(folder(state))?;
        let lock = File::open(draft.path())?;
        flock(&lock, FlockOperation::LockExclusive)?;
        for (at, (path, content)) in notes.into_iter().enumerate() {
            Note { version: VERSION, path, content, stored_at: draft.path().join(format!("{at}.json")) }
                .store()?;
        }
        let own = draft.path().with_extension("notes");
        fs::rename(draft.path(), &own)?;
        Ok(Exposure(Some((own, lock))))
    }

    /// Call it once the workload is gone. Returns the files that await the operator.
    pub(super) fn end(self) -> Vec<PathBuf> {
        let Some((own, _lock)) = self.0 else { return Vec::new() };
        notes_in(&own, true).unwrap_or_default().into_iter().map(|note| note.path).collect()
    }
}

impl Note {
    /// Whether `path` leads to the same file now, however it is spelled.
    pub(crate) fn is_about(&self, path: &Path) -> bool {
        self.path == path
            || self.path.canonicalize().is_ok_and(|own| path.canonicalize().is_ok_and(|other| own == other))
    }

    fn store(&self) -> io::Result<()> {
        StateDir::replace_file(&self.stored_at, &serde_json::to_vec(self)?)
    }
}

/// Every note that still counts.
pub(crate) fn notes(state: &StateDir) -> io::Result<Vec<Note>> {
    let mut all = Vec::new();
    for own in listed(&folder(state), "notes")? {
        let has_ended =
            File::open(&own).is_ok_and(|own| flock(own, FlockOperation::NonBlockingLockShared).is_ok());
        all.extend(notes_in(&own, has_ended)?);
    }
    Ok(all)
}

pub(crate) fn awaiting(state: &StateDir) -> io::Result<Vec<Change>> {
    let mut changes: Vec<Change> = Vec::new();
    for note in notes(state)? {
        let current = content_of(&note.path);
        if current != note.content && !changes.iter().any(|change| note.is_about(&change.path)) {
            changes.push(Change { path: note.path, accepted: note.content, current });
        }
    }
    Ok(changes)
}

impl Change {
    /// Lets the file be loaded as it was when this was made, which is what the operator has been shown.
    pub(crate) fn accept(&self, state: &StateDir) -> io::Result<()> {
        // A config that was trusted in its folder stays so.
        if let (Ok(real), Some(content)) = (location::real(&self.path), &self.current) {
            let record = location::trust_record(&real, state);
            if record.exists() {
                Trust::with_hash(&real, content.sha256.clone()).store(&record)?;
            }
        }
        let about = notes(state)?.into_iter().filter(|note| note.is_about(&self.path));
        about.map(|note| Note { content: self.current.clone(), ..note }).try_for_each(|note| note.store())?;
        // Those of a sandbox that has ended can go now.
        notes(state).map(drop)
    }

    /// A unified diff. Its lines are the workload's own text.
    pub(crate) fn diff(&self) -> String {
        let [old, new] =
            [&self.accepted, &self.current].map(|it| it.as_ref().map_or("", |it| it.text.as_str()));
        let diff = similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
        diff.unified_diff().header("accepted", &self.path.to_string_lossy()).to_string()
    }
}

fn folder(state: &StateDir) -> PathBuf {
    state.trust().join("exposed")
}

fn notes_in(own: &Path, has_ended: bool) -> io::Result<Vec<Note>> {
    let mut notes = Vec::new();
    for stored_at in listed(own, "json")? {
        let json = match fs::read(&stored_at) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            json => json?,
        };
        let Some(note) = serde_json::from_slice(&json).ok().filter(|note: &Note| note.version == VERSION)
        else {
            return Err(io::Error::other(format!(
                "{} is damaged, or of a later version",
                stored_at.display()
            )));
        };
        if has_ended && content_of(&note.path) == note.content {
            let _ = fs::remove_file(&stored_at);
        } else {
            notes.push(Note { stored_at, ..note });
        }
    }
    if has_ended && notes.is_empty() {
        let _ = fs::remove_dir(own);
    }
    Ok(notes)
}

fn listed(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    let paths = entries.map(|entry| entry.map(|entry| entry.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|own| own == extension)).collect())
}

/// A workload may have put a pipe or a huge file there.
fn content_of(path: &Path) -> Option<Content> {
    let file = File::options()
        .read(true)
        .custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed())
        .open(path)
        .ok()?;
    let mut bytes = Vec::new();
    file.metadata().ok().filter(fs::Metadata::is_file)?;
    file.take(Source::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
    let text = Source::decode("", &bytes)
        .map_or_else(|_| String::from_utf8_lossy(&bytes).into(), |it| it.text().into());
    Some(Content { sha256: sha256(&bytes), text })
}
