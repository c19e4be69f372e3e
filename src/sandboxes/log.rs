//! What a detached sandbox has printed: `logs/NAME/` in the state folder, as it came.
//!
//! The folder is locked while its sandbox runs. Its files are numbered, and only the last two are kept.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reeve_control::StateDir;

const MAX_FILE_BYTES: usize = 16 << 20;
/// How long the log of a sandbox that has ended is kept.
const KEPT: Duration = Duration::from_secs(7 * 24 * 3600);
const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Log {
    folder: PathBuf,
    _lock: File,
    file: File,
    number: u64,
    written: usize,
}

impl Log {
    /// It takes the place of an earlier sandbox's of that name.
    pub(crate) fn create(state: &StateDir, name: &str) -> io::Result<Self> {
        let folder = state.logs().join(name);
        for other in fs::read_dir(state.logs()).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let last = numbers(&other).ok().and_then(|numbers| Some(other.join(numbers.last()?.to_string())));
            let age = last.and_then(|file| file.metadata().ok()?.modified().ok()?.elapsed().ok());
            if other == folder || age.is_some_and(|age| age > KEPT) && !is_written(&other) {
                let _ = fs::remove_dir_all(other);
            }
        }
        let file = StateDir::open_private(&folder.join("0"))?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        Ok(Log { folder, _lock: lock, file, number: 0, written: 0 })
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.written + bytes.len() > MAX_FILE_BYTES {
            self.file = StateDir::open_private(&self.folder.join((self.number + 1).to_string()))?;
            let _ = self.number.checked_sub(1).map(|old| fs::remove_file(self.folder.join(old.to_string())));
            (self.number, self.written) = (self.number + 1, 0);
        }
        self.written += bytes.len();
        self.file.write_all(bytes)
    }
}

/// Copies a log out. With `follow`, it goes on until the sandbox has ended. `missed` hears of each gap.
pub(crate) fn show(folder: &Path, follow: bool, to: &mut impl Write, missed: impl Fn()) -> io::Result<()> {
    let (mut next, mut file) = (0, None::<File>);
    loop {
        // Asked first, so that nothing is written after the last look.
        let goes_on = follow && is_written(folder);
        let later = numbers(folder)?.into_iter().find(|number| *number >= next);
        if let Some(file) = &mut file {
            io::copy(file, to)?;
            to.flush()?;
        }
        match later {
            Some(number) => {
                file = File::open(folder.join(number.to_string())).ok();
                if number > next || file.is_none() {
                    missed();
                }
                next = number + 1;
            }
            None if goes_on => std::thread::sleep(POLL),
            None => return Ok(()),
        }
    }
}

fn is_written(folder: &Path) -> bool {
    File::open(folder).is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// In order.
fn numbers(folder: &Path) -> io::Result<Vec<u64>> {
    let mut numbers: Vec<_> =
        fs::read_dir(folder)?.filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}
