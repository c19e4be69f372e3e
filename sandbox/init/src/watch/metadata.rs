//! Changes of mode, owner and times where there are no read-only mounts: only within the writable grants.

use std::io;
use std::path::PathBuf;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{self, AtFlags, CWD, Gid, Mode, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use super::task::{Task, path_to, place_of};
use super::{Answer, DONE, fail};

/// `libc` has it for only some architectures, and it is the same on all.
const FCHMODAT2: libc::c_long = 452;

enum Change {
    Mode(u64),
    Owner(u64, u64),
    /// The address of two `timespec`s, or 0 for now.
    Times(u64),
}

pub(super) fn change(
    task: &Task<'_>,
    call: i64,
    arguments: [u64; 6],
    writable: &[PathBuf],
) -> io::Result<Answer> {
    let [a, b, c, d, e, _] = arguments;
    let (folder, path, flags, change) = match call {
        libc::SYS_fchmod => (a as i32, None, 0, Change::Mode(b)),
        libc::SYS_fchmodat => (a as i32, Some(b), 0, Change::Mode(c)),
        FCHMODAT2 => (a as i32, Some(b), d as i32, Change::Mode(c)),
        libc::SYS_fchown => (a as i32, None, 0, Change::Owner(b, c)),
        libc::SYS_fchownat => (a as i32, Some(b), e as i32, Change::Owner(c, d)),
        libc::SYS_utimensat => (a as i32, Some(b).filter(|path| *path != 0), d as i32, Change::Times(c)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (AT_FDCWD, Some(a), 0, Change::Mode(b)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (AT_FDCWD, Some(a), 0, Change::Owner(b, c)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (AT_FDCWD, Some(a), AT_SYMLINK_NOFOLLOW, Change::Owner(b, c)),
        _ => return fail(Errno::NOSYS),
    };
    let path = path.map(|address| task.read_path(address)).transpose()?;
    if path.as_ref().is_some_and(|path| path.as_os_str().is_empty()) && flags & AT_EMPTY_PATH == 0 {
        return fail(Errno::NOENT);
    }
    let file = task.resolve(folder, &path.unwrap_or_default(), flags & AT_SYMLINK_NOFOLLOW == 0)?;
    let place = place_of(&file)?;
    if !writable.iter().any(|grant| place.starts_with(grant)) {
        return fail(Errno::ACCESS);
    }
    let (path, flags) = (path_to(&file), AtFlags::empty());
    let id = |id: u64| Some(id as u32).filter(|id| *id != u32::MAX);
    match change {
        Change::Mode(mode) if Mode::from_raw_mode(mode as u32).contains(Mode::SUID) => {
            return fail(Errno::PERM);
        }
        Change::Mode(mode) => fs::chmod(path, Mode::from_raw_mode(mode as u32))?,
        Change::Owner(user, group) => {
            fs::chown(path, id(user).map(Uid::from_raw), id(group).map(Gid::from_raw))?
        }
        Change::Times(address) => fs::utimensat(CWD, path, &times(task, address)?, flags)?,
    }
    Ok(DONE)
}

fn times(task: &Task<'_>, address: u64) -> io::Result<Timestamps> {
    let mut words = [0, fs::UTIME_NOW, 0, fs::UTIME_NOW].map(i64::to_ne_bytes);
    if address != 0 {
        task.read(address, words.as_flattened_mut())?;
    }
    let time = |at: usize| Timespec {
        tv_sec: i64::from_ne_bytes(words[at]),
        tv_nsec: i64::from_ne_bytes(words[at + 1]),
    };
    Ok(Timestamps { last_access: time(0), last_modification: time(2) })
}
