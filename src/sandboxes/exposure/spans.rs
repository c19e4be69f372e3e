//! When a workload could write to each folder: a file in `trust/spans/` for each that was ever granted.
//!
//! A file's change time is the kernel's word, which no workload can set. If it falls in a span of a folder above the
//! file, a workload may have written what is there.
//!
//! A record's first line is its [`Spans`], and each further one a [`Step`] since. Replacing a file would make a run a
//! twentieth slower, so that is done only now and then.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use reeve_control::StateDir;
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};

use super::note::{self, VERSION};
use super::{Folder, is_absence};
use crate::config::location;

/// Past it, a folder's two oldest spans become one, along with the time between them.
const MAX_SPANS: usize = 256;
/// Past it, a record is written anew as one line.
const MAX_STEPS: usize = 32;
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

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Open(Time, PathBuf),
    Close(Time, PathBuf),
}

pub(super) fn open(state: &StateDir, folders: &[PathBuf], sandbox: &Folder) -> io::Result<()> {
    let step = Step::Open(moment(&sandbox.lock)?, sandbox.path.clone());
    folders.iter().try_for_each(|folder| add(state, folder, &step))
}

pub(super) fn close(state: &StateDir, folders: &[PathBuf], sandbox: &Folder) -> io::Result<()> {
    let step = Step::Close(moment(&sandbox.lock)?, sandbox.path.clone());
    folders.iter().try_for_each(|folder| add(state, folder, &step))
}

/// Whether the file, or a symlink on the way to it, was last changed while a workload could do that.
pub(super) fn cover_last_change(state: &StateDir, path: &Path) -> io::Result<bool> {
    for place in reeve_sandbox::places_of(path) {
        let Ok(changed) = place.symlink_metadata().map(|it| changed_at(&it)) else { continue };
        for folder in place.ancestors() {
            let (spans, _) = read(&record(state, folder))?;
            // When a killed sandbox ended is not known, so it counts until the first look at it.
            for (_, notes) in spans.open.iter().filter(|(_, notes)| !Folder::is_locked(notes)) {
                add(state, folder, &Step::Close(clock(), notes.clone()))?;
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

    fn take(&mut self, step: &Step) {
        match step {
            Step::Open(now, sandbox) => self.open.push((*now, sandbox.clone())),
            Step::Close(now, sandbox) => {
                let ended = self.open.extract_if(.., |(_, notes)| notes == sandbox);
                self.past.extend(ended.map(|(since, _)| (since, *now)));
            }
        }
        while self.past.len() > MAX_SPANS {
            let (oldest, next) = (self.past.remove(0), &mut self.past[0]);
            *next = (oldest.0.min(next.0), oldest.1.max(next.1));
        }
    }
}

fn add(state: &StateDir, folder: &Path, step: &Step) -> io::Result<()> {
    let (all, record) = (state.trust().join("spans"), record(state, folder));
    StateDir::make_folder(&all)?;
    let lock = File::open(all)?;
    flock(&lock, FlockOperation::LockExclusive)?;
    let (mut spans, takes_a_line) = read(&record)?;
    if takes_a_line {
        return File::options().append(true).open(record)?.write_all(&line(step)?);
    }
    spans.take(step);
    StateDir::replace_file(&record, &line(&spans)?)
}

fn line(content: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok((serde_json::to_string(content)? + "\n").into())
}

/// Also says whether a step may be appended. One that is cut short does not count: no workload starts before its span
/// is open, and a span that is not closed covers more.
fn read(record: &Path) -> io::Result<(Spans, bool)> {
    let text = match fs::read(record) {
        Err(error) if is_absence(&error) => return Ok((Spans::new(), false)),
        text => text?,
    };
    let mut lines = text.split(|byte| *byte == b'\n');
    let first = lines.next().and_then(|line| serde_json::from_slice::<Spans>(line).ok());
    let mut spans = first.filter(|spans| spans.version == VERSION).ok_or_else(|| note::unreadable(record))?;
    let (is_whole, mut steps) = (lines.next_back() == Some(b""), 0);
    for line in lines {
        spans.take(&serde_json::from_slice(line).map_err(|_| note::unreadable(record))?);
        steps += 1;
    }
    Ok((spans, is_whole && steps < MAX_STEPS))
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
    fn a_record_keeps_every_step_but_one_that_was_cut_short_and_a_damaged_one_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let (state, folder) = (StateDir::new(root.path().join("state")), Path::new("/work"));
        let (record, rounds) = (record(&state, folder), 0..MAX_STEPS as Time + 1);
        let append =
            |text: &str| File::options().append(true).open(&record).unwrap().write_all(text.as_bytes());
        for round in rounds.clone() {
            add(&state, folder, &Step::Open(10 * round, "a".into())).unwrap();
            add(&state, folder, &Step::Close(10 * round + 2, "a".into())).unwrap();
        }
        assert_eq!(fs::read_to_string(&record).unwrap().lines().count(), 1 + MAX_STEPS);
        add(&state, folder, &Step::Open(1000, "b".into())).unwrap();
        assert_eq!(fs::read_to_string(&record).unwrap().lines().count(), 1);

        append(r#"{"close":[10"#).unwrap();
        add(&state, folder, &Step::Open(1001, "c".into())).unwrap();
        let (spans, _) = read(&record).unwrap();
        assert_eq!(spans.past, Vec::from_iter(rounds.map(|round| (10 * round, 10 * round + 2))));
        assert_eq!(spans.open, [(1000, "b".into()), (1001, "c".into())]);

        append("{\"open\":[10\n").unwrap();
        assert!(read(&record).is_err() && add(&state, folder, &Step::Close(1002, "c".into())).is_err());
    }

    #[test]
    fn no_span_is_forgotten_past_the_limit() {
        let mut spans = Spans::new();
        let starts = (0..2 * MAX_SPANS as Time).map(|at| 10 * at);
        for since in starts.clone() {
            spans.take(&Step::Open(since, PathBuf::new()));
            spans.take(&Step::Close(since + 2, PathBuf::new()));
        }
        assert_eq!(spans.past.len(), MAX_SPANS);
        assert!(starts.clone().all(|since| spans.cover(since + 1)));
        assert!(!spans.cover(starts.max().unwrap() - 1));
    }
}
