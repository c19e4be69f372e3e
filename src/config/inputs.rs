//! The files that a config was made from, and whether they have changed since.
//!
//! They are polled by path. That sees a write in place, a rename over the file and a swapped symlink anywhere
//! above it alike, on any file system, where a kernel watch would need a case for each.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use reeve_policies::{Source, saved};

use super::location::sha256;

/// Within this long of a write, another may leave the file's times as they are, so its content is compared.
const CLOCK_GRAIN_SECONDS: u64 = 2;

#[derive(Clone, Default)]
pub(crate) struct Inputs(BTreeMap<PathBuf, Seen>);

#[derive(Clone)]
struct Seen {
    stamp: Option<Stamp>,
    /// Whether the same stamp will mean the same content.
    is_vouched_for: bool,
    /// A hash of the content.
    content: Result<String, io::ErrorKind>,
}

type Stamp = (u64, u64, u64, i64, i64);

impl Inputs {
    /// Reads a regular file, and watches it from then on even if it could not be read.
    pub(super) fn read(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        let (seen, bytes) = Seen::now(path);
        // Of two readings the first is kept, so that a change between them is noticed.
        self.0.entry(path.to_owned()).or_insert(seen);
        bytes
    }

    /// Watches a file that something else is about to read. False if it was watched already.
    pub(super) fn watch(&mut self, path: &Path) -> bool {
        let is_new = !self.0.contains_key(path);
        if is_new {
            self.0.insert(path.to_owned(), Seen::now(path).0);
        }
        is_new
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    /// Each file, and the SHA-256 of what it held if it could be read.
    pub(super) fn hashes(&self) -> impl Iterator<Item = (&Path, Option<&str>)> {
        self.0.iter().map(|(path, seen)| (path.as_path(), seen.content.as_deref().ok()))
    }

    /// Whether any file differs from when it was last looked at.
    pub(crate) fn changed(&mut self) -> bool {
        let mut changed = false;
        for (path, seen) in &mut self.0 {
            if !seen.is_vouched_for || seen.stamp != stamp(path) {
                let (now, _) = Seen::now(path);
                changed |= now.content != seen.content;
                *seen = now;
            }
        }
        changed
    }

    /// Whether each file has the metadata that it had. No file is read, so a second write within one tick of the
    /// disk's clock is left for [`Self::changed`] to find.
    pub(crate) fn are_current(&self) -> bool {
        self.0.iter().all(|(path, seen)| seen.stamp == stamp(path))
    }
}

impl Seen {
    fn now(path: &Path) -> (Self, io::Result<Vec<u8>>) {
        let stamp = stamp(path);
        let is_settled =
            stamp.zip(SystemTime::UNIX_EPOCH.elapsed().ok()).is_some_and(|((.., seconds, _), now)| {
                now.as_secs().abs_diff(seconds.unsigned_abs()) > CLOCK_GRAIN_SECONDS
            });
        let bytes = saved::read(path, Source::MAX_BYTES);
        let content = bytes.as_ref().map(|bytes| sha256(bytes)).map_err(io::Error::kind);
        (Seen { stamp, is_vouched_for: is_settled && content.is_ok(), content }, bytes)
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    Some((file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_content_or_existence_counts() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        let mut inputs = Inputs::default();
        assert!(inputs.read(&path).is_err() && !inputs.changed());
        for (content, changed) in [("one", true), ("one", false), ("two", true)] {
            fs::write(&path, content).unwrap();
            assert_eq!((inputs.changed(), inputs.changed()), (changed, false));
        }
        assert!(inputs.are_current());
        fs::remove_file(&path).unwrap();
        assert!(!inputs.are_current());
        assert!(inputs.changed());
    }
}
