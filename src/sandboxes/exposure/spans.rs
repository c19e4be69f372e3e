//! When a workload could write to each folder: a file in `trust/spans/` for each that was ever granted.
//!
//! A file's change time is the kernel's word, which no workload can set. If it falls in a span of a folder above the
//! file, a workload may have written what is there.
//!
//! A record's first line is its [`Spans`], and each further one an [`End`] since. Appending is quicker than replacing
//! the file, and sooner undone by a power cut. A span whose end is lost only covers more.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use reeve_control::StateDir;
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};

use super::{Folder, is_absence, note};
use crate::config::location;

/// Version 1 has only the first line, with no line break.
const VERSION: u32 = 2;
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

/// When, and the notes of the sandbox.
#[derive(Serialize, Deserialize)]
struct End(Time, PathBuf);

pub(super) fn open(state: &StateDir, folders: &[PathBuf], sandbox: &Folder) -> io::Result<()> {
    let now = moment(&sandbox.lock)?;
    folders.iter().try_for_each(|folder| {
        let (_lock, record) = (lock(state)?, record(state, folder));
        let (mut spans, _) = read(&record)?;
        spans.open.push((now, sandbox.path.clone()));
        spans.store(&record)
    })
}

pub(super) fn close(state: &StateDir, folders: &[PathBuf], sandbox: &Folder) -> io::Result<()> {
    let end = End(moment(&sandbox.lock)?, sandbox.path.clone());
    folders.iter().try_for_each(|folder| add(state, folder, &end))
}

/// Whether the file, or a symlink on the way to it, was last changed while a workload could do that.
pub(super) fn cover_last_change(state: &StateDir, path: &Path) -> io::Result<bool> {
    for place in reeve_sandbox::places_of(path) {
        let Ok(changed) = place.symlink_metadata().map(|it| changed_at(&it)) else { continue };
        for folder in place.ancestors() {
            let (spans, _) = read(&record(state, folder))?;
            // When a killed sandbox ended is not known, so it counts until the first look at it.
            for (_, notes) in spans.open.iter().filter(|(_, notes)| !Folder::is_locked(notes)) {
                add(state, folder, &End(clock(), notes.clone()))?;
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
    fn new() -> Self {
        Spans { version: VERSION, past: Vec::new(), open: Vec::new() }
    }

    fn cover(&self, time: Time) -> bool {
        self.open.iter().any(|(since, _)| *since < time)
            || self.past.iter().any(|(since, until)| *since < time && time <= *until)
    }

    fn store(self, record: &Path) -> io::Result<()> {
        StateDir::replace_file(record, &line(&Spans { version: VERSION, ..self })?)
    }

    fn close(&mut self, End(now, sandbox): &End) {
        let ended = self.open.extract_if(.., |(_, notes)| notes == sandbox);
        self.past.extend(ended.map(|(since, _)| (since, *now)));
        while self.past.len() > MAX_SPANS {
            let (oldest, next) = (self.past.remove(0), &mut self.past[0]);
            *next = (oldest.0.min(next.0), oldest.1.max(next.1));
        }
    }
}

fn add(state: &StateDir, folder: &Path, end: &End) -> io::Result<()> {
    let (_lock, record) = (lock(state)?, record(state, folder));
    let (mut spans, is_whole) = read(&record)?;
    if is_whole {
        return File::options().append(true).open(record)?.write_all(&line(end)?);
    }
    spans.close(end);
    spans.store(&record)
}

fn lock(state: &StateDir) -> io::Result<File> {
    let all = state.trust().join("spans");
    StateDir::make_folder(&all)?;
    let lock = File::open(all)?;
    flock(&lock, FlockOperation::LockExclusive)?;
    Ok(lock)
}

fn line(content: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok((serde_json::to_string(content)? + "\n").into())
}

/// Also says whether it ends in a line break. An end that is cut short does not count.
fn read(record: &Path) -> io::Result<(Spans, bool)> {
    let text = match fs::read(record) {
        Err(error) if is_absence(&error) => return Ok((Spans::new(), false)),
        text => text?,
    };
    let mut lines = text.split(|byte| *byte == b'\n');
    let first = lines.next().and_then(|line| serde_json::from_slice::<Spans>(line).ok());
    let mut spans = first
        .filter(|spans| (1..=VERSION).contains(&spans.version))
        .ok_or_else(|| note::unreadable(record))?;
    let is_whole = lines.next_back() == Some(b"");
    for line in lines {
        spans.close(&serde_json::from_slice(line).map_err(|_| note::unreadable(record))?);
    }
    Ok((spans, is_whole))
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
    fn an_end_is_appended_only_to_whole_lines_and_a_damaged_one_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let (state, folder) = (StateDir::new(root.path().join("state")), Path::new("/work"));
        let record = record(&state, folder);
        let after_an_end = |text: String| {
            StateDir::replace_file(&record, text.as_bytes()).unwrap();
            add(&state, folder, &End(4, "a".into())).map(|()| fs::read_to_string(&record).unwrap()).ok()
        };
        let open = |version| format!(r#"{{"version":{version},"past":[[1,2]],"open":[[3,"a"],[5,"b"]]}}"#);
        let anew = concat!(r#"{"version":2,"past":[[1,2],[3,4]],"open":[[5,"b"]]}"#, "\n");

        assert_eq!(after_an_end(open(2) + "\n"), Some(open(2) + "\n[4,\"a\"]\n"));
        assert_eq!(line(&read(&record).unwrap().0).unwrap(), anew.as_bytes());
        assert_eq!(after_an_end(open(1)).as_deref(), Some(anew));
        assert_eq!(after_an_end(open(2) + "\n[6,\"b\"]").as_deref(), Some(anew));
        assert_eq!(
            [open(2) + "\n[6,\n", open(3) + "\n", String::new()].map(after_an_end),
            [None, None, None]
        );
    }

    #[test]
    fn no_span_is_forgotten_past_the_limit() {
        let mut spans = Spans::new();
        let starts = (0..2 * MAX_SPANS as Time).map(|at| 10 * at);
        for since in starts.clone() {
            spans.open.push((since, PathBuf::new()));
            spans.close(&End(since + 2, PathBuf::new()));
        }
        assert_eq!(spans.past.len(), MAX_SPANS);
        assert!(starts.clone().all(|since| spans.cover(since + 1)));
        assert!(!spans.cover(starts.max().unwrap() - 1));
    }
}
