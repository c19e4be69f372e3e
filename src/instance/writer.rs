//! Another process that is in the middle of writing a file. Half a policy may be a valid one that lacks its deny rules.
//!
//! Only this machine's processes show, and of those only the ones that this user may look into.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long after its last write a process that keeps the file open is waited for.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Writer {
    /// `/proc/PID/fd/NUMBER`
    descriptor: PathBuf,
    pub file: PathBuf,
}

impl Writer {
    pub(super) fn of_any<'a>(files: impl Iterator<Item = &'a Path>) -> Option<Self> {
        let fresh: Vec<_> = files.filter(|it| is_fresh(it)).filter_map(|it| it.canonicalize().ok()).collect();
        if fresh.is_empty() {
            return None;
        }
        let pids =
            fs::read_dir("/proc").ok()?.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
        let others = pids.filter(|pid: &u32| *pid != std::process::id());
        let descriptors = others.filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok()).flatten();
        descriptors.flatten().map(|it| it.path()).find_map(|descriptor| {
            let file = descriptor.read_link().ok().filter(|file| fresh.contains(file))?;
            Some(Writer { descriptor, file }).filter(Writer::is_at_work)
        })
    }

    pub(super) fn is_at_work(&self) -> bool {
        // The link's own mode is the one that the file was opened in.
        self.descriptor.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
            && self.descriptor.read_link().is_ok_and(|file| file == self.file)
            && is_fresh(&self.file)
    }
}

fn is_fresh(file: &Path) -> bool {
    let modified = file.metadata().and_then(|it| it.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < PATIENCE))
}
