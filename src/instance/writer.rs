//! Another process that is in the middle of writing a file. Half a policy may be a valid one that lacks its deny rules.
//!
//! Only this machine's processes show, and of those only the ones that this user may look into.

use std::cell::LazyCell;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, fs, iter, thread};

use reeve_sandbox::may_have_a_writer;

/// How long after its last write a process that keeps the file open is waited for.
const PATIENCE: Duration = Duration::from_secs(10);
/// A program that keeps a token's file open and fresh must not keep a change of policy out for ever.
const MAX_WAIT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(20);

/// The wait for writers before one reading of the files counts.
#[derive(Default)]
pub(super) struct Wait {
    /// Whoever started this process had finished by then, though it may keep a temporary file open.
    is_the_start: bool,
    writer: Option<Writer>,
    since: Option<Instant>,
}

pub(super) struct Writer {
    /// `/proc/PID/fd/NUMBER`
    descriptor: PathBuf,
    file: PathBuf,
}

impl Wait {
    pub(super) fn at_the_start() -> Self {
        Wait { is_the_start: true, ..Wait::default() }
    }

    /// Who is to be waited for, of files that have just been read. Ask before looking for changes to them, which then
    /// sees all that a writer did before it left.
    pub(super) fn find<'a>(&mut self, files: impl Iterator<Item = &'a Path>) -> Option<&Writer> {
        let (own, is_the_start) = (std::process::id(), self.is_the_start);
        let finished = LazyCell::new(|| {
            Vec::from_iter(iter::successors(Some(own), |pid| parent_of(pid).filter(|_| is_the_start)))
        });
        self.writer = Writer::among(files, |pid| !finished.contains(&pid)).filter(|_| self.has_time());
        let writer = self.writer.as_ref()?;
        self.since.get_or_insert_with(Instant::now);
        tracing::info!("{writer}");
        Some(writer)
    }

    pub(super) fn goes_on(&self) -> bool {
        self.has_time() && self.writer.as_ref().is_some_and(Writer::is_at_work)
    }

    pub(super) fn sit_out(&self) {
        while self.goes_on() {
            thread::sleep(POLL);
        }
    }

    fn has_time(&self) -> bool {
        self.since.is_none_or(|since| since.elapsed() < MAX_WAIT)
    }
}

impl Writer {
    fn among<'a>(files: impl Iterator<Item = &'a Path>, may_be_it: impl Fn(u32) -> bool) -> Option<Self> {
        // A search of every process's descriptors takes longer than a sandbox's start.
        let fresh = files.filter(|it| is_fresh(it) && may_have_a_writer(it));
        let fresh: Vec<_> = fresh.filter_map(|it| it.canonicalize().ok()).collect();
        if fresh.is_empty() {
            return None;
        }
        let pids =
            fs::read_dir("/proc").ok()?.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
        let others = pids.filter(|pid| may_be_it(*pid));
        let descriptors = others.filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok()).flatten();
        descriptors.flatten().map(|it| it.path()).find_map(|descriptor| {
            let file = descriptor.read_link().ok().filter(|file| fresh.contains(file))?;
            Some(Writer { descriptor, file }).filter(Writer::is_at_work)
        })
    }

    fn is_at_work(&self) -> bool {
        // The link's own mode is the one that the file was opened in.
        self.descriptor.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
            && self.descriptor.read_link().is_ok_and(|file| file == self.file)
            && is_fresh(&self.file)
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "waiting for {}, which another process is still writing", self.file.display())
    }
}

fn parent_of(pid: &u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
}

fn is_fresh(file: &Path) -> bool {
    let modified = file.metadata().and_then(|it| it.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < PATIENCE))
}
