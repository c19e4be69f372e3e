//! A folder for what a backend makes for one sandbox. It is locked while the sandbox lives, so a later run can tell
//! what a killed one has left behind.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

const ERRORS: &str = "errors";
const MAX_COMPLAINT_BYTES: u64 = 8 << 10;

/// Dropping it removes the folder.
pub(crate) struct Scratch {
    pub(crate) path: PathBuf,
    _lock: File,
    is_kept: bool,
}

impl Scratch {
    /// A new one in `parent`, and those that were abandoned there.
    pub(crate) fn make(parent: &Path) -> io::Result<(Self, Vec<Self>)> {
        DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
        let parent = parent.canonicalize()?;
        // Or a folder could be taken for abandoned between being made and being locked.
        let turn = File::open(&parent)?;
        turn.lock()?;
        let abandoned =
            fs::read_dir(&parent)?.flatten().filter_map(|entry| Scratch::claim(entry.path()).ok()).collect();
        let path = tempfile::Builder::new().prefix("reeve-").rand_bytes(12).tempdir_in(parent)?.keep();
        Ok((Scratch::claim(path)?, abandoned))
    }

    /// It is unique, and fit to name a container or a pod.
    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
    }

    /// Leaves the folder for a later run to find.
    pub(crate) fn keep(mut self) {
        self.is_kept = true;
    }

    /// To be the standard error of a program that can outlive this process. It is locked while that has it open.
    pub(crate) fn errors(&self) -> io::Result<File> {
        let file = File::create(self.path.join(ERRORS))?;
        file.lock_shared().map(|()| file)
    }

    /// The start of what that program has written.
    pub(crate) fn complaint(&self) -> String {
        let mut text = Vec::new();
        let _ = File::open(self.path.join(ERRORS))
            .and_then(|file| file.take(MAX_COMPLAINT_BYTES).read_to_end(&mut text));
        String::from_utf8_lossy(&text).into_owned()
    }

    /// Whether that program ends within `limit`, if there is one.
    pub(crate) fn its_program_ends(&self, limit: Duration) -> bool {
        let (Ok(errors), start) = (File::open(self.path.join(ERRORS)), Instant::now()) else { return true };
        while errors.try_lock().is_err() {
            if start.elapsed() > limit {
                return false;
            }
            thread::sleep(Duration::from_millis(10));
        }
        true
    }

    fn claim(path: PathBuf) -> io::Result<Self> {
        let lock = File::open(&path)?;
        lock.try_lock()?;
        Ok(Scratch { path, _lock: lock, is_kept: false })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !self.is_kept && fs::remove_dir_all(&self.path).is_err() {
            unlock(&self.path);
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

/// A workload can leave folders that are not writable, as Go's module cache does.
fn unlock(top: &Path) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        folders
            .extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
    }
}
