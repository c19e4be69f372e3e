//! Policies, configs and secret files that lie where a workload can write.
//!
//! A cover keeps such a file from the workload, but falls away for a moment when an editor replaces the file. So its
//! content is noted before the workload starts, and no other is loaded until the operator has accepted it. A file
//! that the sandbox did not know of, such as another instance's config, is caught by [`spans`] instead.
//!
//! Each sandbox has a folder in `trust/exposed/`, locked while it lives, with a [`Note`] for each file. A note goes
//! once its sandbox has ended and the file is as noted.

mod note;
mod spans;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reeve_control::StateDir;
use rustix::fs::{FlockOperation, flock};

pub(crate) use self::note::{Content, Kind, Note};
use crate::config::Trust;
use crate::config::location;

/// Past it, the diff is still right, and no longer the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

/// A file that is not as it was noted.
pub(crate) struct Change {
    pub path: PathBuf,
    pub accepted: Option<Content>,
    pub current: Option<Content>,
    pub kind: Kind,
}

/// One sandbox's notes, and the folders that it can write to.
pub(super) struct Exposure {
    state: StateDir,
    own: Folder,
    writable: Vec<PathBuf>,
}

/// A folder of notes, locked until it is dropped. With no notes it is an empty file, which takes no block of the disk.
struct Folder {
    path: PathBuf,
    lock: File,
}

impl Exposure {
    pub(super) fn begin<'a>(
        state: &StateDir,
        files: impl Iterator<Item = (&'a Path, Kind)>,
        writable: Vec<PathBuf>,
    ) -> io::Result<Self> {
        let (known, mut own) = (notes(state)?, Vec::new());
        for (path, kind) in files {
            let note = Note::of(path, kind);
            // Another workload may have changed it since it was loaded.
            if !known.iter().any(|known| known.is_about(path)) && !suspect(state, path, kind)? {
                note.vouch(state)?;
            }
            own.push(note);
        }
        let own = Folder::with(state, own)?;
        spans::open(state, &writable, &own)?;
        Ok(Exposure { state: state.clone(), own, writable })
    }

    /// Returns the files that await the operator. Unless the workload is gone for certain, it counts as killed.
    pub(super) fn end(self, is_gone: bool) -> io::Result<Vec<Note>> {
        if !is_gone {
            let notes = notes_in(&self.own.path, false)?;
            return Ok(notes.into_iter().filter(|note| !note.is_as_noted()).collect());
        }
        spans::close(&self.state, &self.writable, &self.own)?;
        notes_in(&self.own.path, true)
    }
}

impl Folder {
    fn with(state: &StateDir, notes: Vec<Note>) -> io::Result<Self> {
        // It has its real name only once it is locked, or it could be taken for that of a sandbox that has ended.
        StateDir::make_folder(&folder(state))?;
        let mut drafts = tempfile::Builder::new();
        match notes.is_empty() {
            true => Folder::from_draft(drafts.suffix(".new").tempfile_in(folder(state))?.path(), notes),
            false => Folder::from_draft(drafts.suffix(".new").tempdir_in(folder(state))?.path(), notes),
        }
    }

    fn from_draft(draft: &Path, notes: Vec<Note>) -> io::Result<Self> {
        let lock = File::open(draft)?;
        flock(&lock, FlockOperation::LockExclusive)?;
        for (at, note) in notes.iter().enumerate() {
            note.store(&draft.join(format!("{at}.json")))?;
        }
        let path = draft.with_extension("notes");
        fs::rename(draft, &path)?;
        Ok(Folder { path, lock })
    }

    fn is_locked(path: &Path) -> bool {
        File::open(path).is_ok_and(|own| flock(own, FlockOperation::NonBlockingLockShared).is_err())
    }
}

/// Makes a file await the operator if it was last changed while some workload could write there, and says if so.
pub(crate) fn suspect(state: &StateDir, path: &Path, kind: Kind) -> io::Result<bool> {
    let vouched = Note::vouched(state, path)?;
    // A file keeps its change time when a folder above it is renamed.
    let has_moved = |vouched: &Note| vouched.folders != Note::of(path, kind).folders;
    let is_in_doubt = spans::cover_last_change(state, path)?
        || vouched.as_ref().is_some_and(has_moved) && spans::were_above(state, path);
    if !is_in_doubt {
        return Ok(false);
    }
    let (mut note, vouched) = (Note::of(path, kind), vouched.and_then(|it| it.content));
    if note.content == vouched {
        return Ok(false);
    }
    note.content = vouched;
    Folder::with(state, vec![note]).map(|_| true)
}

/// Every note that still counts.
pub(crate) fn notes(state: &StateDir) -> io::Result<Vec<Note>> {
    let mut all = Vec::new();
    for own in listed(&folder(state), "notes")? {
        all.extend(notes_in(&own, !Folder::is_locked(&own))?);
    }
    Ok(all)
}

pub(crate) fn awaiting(state: &StateDir) -> io::Result<Vec<Change>> {
    let mut changes: Vec<Change> = Vec::new();
    for note in notes(state)? {
        let current = note.current();
        if current != note.content && !changes.iter().any(|change| note.is_about(&change.path)) {
            changes.push(Change { path: note.path, accepted: note.content, current, kind: note.kind });
        }
    }
    Ok(changes)
}

impl Change {
    /// Lets the file be loaded as it was when this was made, which is what the operator has been shown.
    pub(crate) fn accept(&self, state: &StateDir) -> io::Result<()> {
        // A config that was trusted in its folder stays so.
        if let (Ok(real), Some(content)) = (location::real(&self.path), &self.current) {
            let record = Trust::record(&real, state);
            if record.exists() {
                Trust::with_hash(&real, content.sha256.clone()).store(&record)?;
            }
        }
        for mut note in notes(state)?.into_iter().filter(|note| note.is_about(&self.path)) {
            note.content = self.current.clone();
            note.folders = Note::of(&note.path, note.kind).folders;
            note.vouch(state)?;
            note.store(&note.stored_at)?;
        }
        // Those of a sandbox that has ended can go now.
        notes(state).map(drop)
    }

    /// A unified diff. Its lines are the workload's own text.
    pub(crate) fn diff(&self) -> String {
        if self.kind == Kind::Secret {
            return "It holds a secret, so the change is not shown. A workload may have read or written it."
                .into();
        }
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
        match Note::read(&stored_at)? {
            Some(note) if has_ended && note.is_as_noted() => drop(fs::remove_file(&stored_at)),
            note => notes.extend(note),
        }
    }
    if has_ended && notes.is_empty() {
        let _ = fs::remove_dir(own).or_else(|_| fs::remove_file(own));
    }
    Ok(notes)
}

fn listed(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if is_absence(&error) => return Ok(Vec::new()),
        entries => entries?,
    };
    let paths = entries.map(|entry| entry.map(|entry| entry.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|own| own == extension)).collect())
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
