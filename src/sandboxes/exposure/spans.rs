//! When a workload could write to each folder: a file in `trust/spans/` for each that was ever granted.
//!
//! A file's change time is the kernel's word, which no workload can set. If it falls in a span of a folder above the
//! file, a workload may have written what is there.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use reeve_control::StateDir;
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};

use super::Folder;
use super::note::{self, VERSION};
use crate::config::location;

/// Past it, a folder's two oldest spans become one, along with the time between them.
const MAX_SPANS: usize = 256;
/// A file system's clock ticks every 10 ms at the slowest.
const TICK_WAITS: u32 = 40;
const TICK_WAIT: Duration = Duration::from_micros(500);

/// Nanoseconds since 1970.
type Time = i64;

#[derive(Serialize, Deserialize)]
struct Spans {
    version: u32,
    /// Each is after its first time, and up to its second.
    past: Vec<(Time, Time)>,
    /// Since when, and the notes of the sandbox.
    open: Vec<(Time, PathBuf)>,
}

pub(super) fn open(state: &StateDir, folders: &[PathBuf], sandbox: &Folder) -> io::Result<()> {
    let now = moment(&sandbox.lock)?;
    let open = |spans: &mut Spans| spans.open.push((now, sandbox.path.clone()));
    folders.iter().try_for_each(|folder| change(state, folder, open))
}

pub(super) fn close(state: &StateDir, folders: &[PathBuf], sandbox: &Folder) -> io::Result<()> {
    let now = moment(&sandbox.lock)?;
    let close = |spans: &mut Spans| spans.close(now, |notes| notes == sandbox.path);
    folders.iter().try_for_each(|folder| change(state, folder, close))
}

/// Whether the file, or a symlink on the way to it, was last changed while a workload could do that.
pub(super) fn cover_last_change(state: &StateDir, path: &Path) -> io::Result<bool> {
    for place in reeve_sandbox::places_of(path) {
        let Ok(changed) = place.symlink_metadata().map(|it| changed_at(&it)) else { continue };
        for folder in place.ancestors() {
            let Some(spans) = note::read::<Spans>(&record(state, folder))? else { continue };
            // When a killed sandbox ended is not known, so it counts until the first look at it.
            let is_dead = |notes: &Path| !Folder::is_locked(notes);
            if spans.open.iter().any(|(_, notes)| is_dead(notes)) {
                change(state, folder, |spans| spans.close(clock(), is_dead))?;
            }
            if spans.cover(changed) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether a workload has ever been able to rename a folder on the way to the file.
pub(super) fn were_above(state: &StateDir, path: &Path) -> bool {
    let places = reeve_sandbox::places_of(path);
    places.iter().flat_map(|place| place.ancestors().skip(2)).any(|folder| record(state, folder).exists())
}

impl Spans {
    fn cover(&self, time: Time) -> bool {
        self.open.iter().any(|(since, _)| *since < time)
            || self.past.iter().any(|(since, until)| *since < time && time <= *until)
    }

    fn close(&mut self, now: Time, has_ended: impl Fn(&Path) -> bool) {
        self.past
            .extend(self.open.extract_if(.., |(_, notes)| has_ended(notes)).map(|(since, _)| (since, now)));
        while self.past.len() > MAX_SPANS {
            let (oldest, next) = (self.past.remove(0), &mut self.past[0]);
            *next = (oldest.0.min(next.0), oldest.1.max(next.1));
        }
    }
}

fn change(state: &StateDir, folder: &Path, edit: impl FnOnce(&mut Spans)) -> io::Result<()> {
    let (all, record) = (state.trust().join("spans"), record(state, folder));
    StateDir::make_folder(&all)?;
    let lock = File::open(all)?;
    flock(&lock, FlockOperation::LockExclusive)?;
    let mut spans =
        note::read(&record)?.unwrap_or(Spans { version: VERSION, past: Vec::new(), open: Vec::new() });
    edit(&mut spans);
    StateDir::replace_file(&record, &serde_json::to_vec(&spans)?)
}

fn record(state: &StateDir, folder: &Path) -> PathBuf {
    location::record_in(&state.trust().join("spans"), folder)
}

/// A time that no earlier change of a file is after, and that every later one is.
///
/// Files are stamped by a clock that lags behind the real one, so a file is asked, until its answer moves on.
fn moment(file: &File) -> io::Result<Time> {
    let stamp =
        || file.set_modified(SystemTime::now()).and_then(|()| file.metadata()).map(|it| changed_at(&it));
    // Since Linux 6.13, a file whose time has been read gets an exact one next, and nothing is waited for.
    let now = stamp().and_then(|_| stamp())?;
    for _ in 0..TICK_WAITS {
        if stamp()? > now {
            return Ok(now);
        }
        thread::sleep(TICK_WAIT);
    }
    Ok(clock())
}

fn clock() -> Time {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .ok()
        .and_then(|time| time.as_nanos().try_into().ok())
        .unwrap_or(Time::MAX)
}

fn changed_at(file: &Metadata) -> Time {
    file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_inside_a_span_is_covered_however_close_to_its_ends() {
        let root = tempfile::tempdir().unwrap();
        let (state, work) = (StateDir::new(root.path().join("state")), root.path().canonicalize().unwrap());
        let write = |name: &str| std::fs::write(work.join(name), name).unwrap();
        for round in 0..20 {
            let sandbox = Folder::with(&state, Vec::new()).unwrap();
            let [before, during, after] = ["before", "during", "after"].map(|name| format!("{name}{round}"));
            write(&before);
            open(&state, std::slice::from_ref(&work), &sandbox).unwrap();
            write(&during);
            close(&state, std::slice::from_ref(&work), &sandbox).unwrap();
            write(&after);
            let covered =
                [before, during, after].map(|name| cover_last_change(&state, &work.join(name)).unwrap());
            assert_eq!(covered, [false, true, false]);
        }
    }

    #[test]
    fn no_span_is_forgotten_past_the_limit() {
        let mut spans = Spans { version: VERSION, past: Vec::new(), open: Vec::new() };
        let starts = (0..2 * MAX_SPANS as Time).map(|at| 10 * at);
        for since in starts.clone() {
            spans.open.push((since, PathBuf::new()));
            spans.close(since + 2, |_| true);
        }
        assert_eq!(spans.past.len(), MAX_SPANS);
        assert!(starts.clone().all(|since| spans.cover(since + 1)));
        assert!(!spans.cover(starts.max().unwrap() - 1));
    }
}
