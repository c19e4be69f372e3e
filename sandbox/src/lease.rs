//! Whether a file is open for writing, by one question to the kernel. It is here because no other crate may hold
//! `unsafe`.

use std::path::Path;

/// False if no process has it open for writing. Only a regular file's owner can be told so, and not on every disk.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn may_have_a_writer(path: &Path) -> bool {
    use std::os::fd::AsRawFd;

    use rustix::fs::{Mode, OFlags, open};

    /// The `libc` crate lacks it for glibc.
    const F_SETSIG: libc::c_int = 10;

    let Ok(file) = open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) else {
        return true;
    };
    // SAFETY: each of these commands takes an integer and no pointer, and the descriptor is open.
    let fcntl = |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) } == 0;
    // A writer that comes during the lease causes a signal. The usual one would end this process; this one is ignored.
    !(fcntl(F_SETSIG, libc::SIGURG)
        && fcntl(libc::F_SETLEASE, libc::F_RDLCK)
        && fcntl(libc::F_SETLEASE, libc::F_UNLCK))
}

#[cfg(not(target_os = "linux"))]
pub fn may_have_a_writer(_: &Path) -> bool {
    true
}
