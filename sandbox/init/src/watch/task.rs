//! The thread that waits in a system call.
//!
//! It is known only by its id, which another could have by now. So whatever is opened by that id counts only once
//! the call is seen to be waiting still.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::fail;
use crate::Doing;
use crate::sys::Listener;

pub(super) struct Task<'a> {
    pub(super) listener: &'a Listener,
    pub(super) proc: &'a OwnedFd,
    pub(super) id: u64,
    pub(super) thread: i32,
}

impl Task<'_> {
    pub(super) fn still<T>(&self, found: T) -> io::Result<T> {
        if self.listener.is_waiting(self.id) { Ok(found) } else { fail(Errno::SRCH) }
    }

    pub(super) fn proc(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    pub(super) fn process(&self) -> io::Result<i32> {
        // Only the first thread of a process can be opened so, and most callers are one.
        if Pid::from_raw(self.thread).is_some_and(|thread| pidfd_open(thread, PidfdFlags::empty()).is_ok()) {
            return Ok(self.thread);
        }
        let status = fs::read(self.proc("status"))?;
        let status = String::from_utf8_lossy(&status);
        let id = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        id.ok_or(Errno::SRCH.into())
    }

    fn memory(&self, access: OFlags) -> io::Result<File> {
        let path = format!("{}/mem", self.thread);
        self.still(rustix::fs::openat(self.proc, path, access | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    pub(super) fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.memory(OFlags::RDONLY)?.read_exact_at(buffer, address).or(fail(Errno::FAULT))
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory(OFlags::WRONLY)?.write_all_at(bytes, address).or(fail(Errno::FAULT))
    }

    pub(super) fn read_address(&self, address: u64, length: i32) -> io::Result<Vec<u8>> {
        let Ok(length @ 2..=128) = usize::try_from(length) else { return fail(Errno::INVAL) };
        let mut bytes = vec![0; length];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    pub(super) fn read_path(&self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        let count = self.memory(OFlags::RDONLY)?.read_at(&mut bytes, address).or(fail(Errno::FAULT))?;
        bytes.truncate(bytes[..count].iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(OsString::from_vec(bytes).into())
    }

    /// The file that the caller means by a path, as a handle that no later rename or link can redirect.
    pub(super) fn resolve(&self, folder: i32, path: &Path, follow: bool) -> io::Result<OwnedFd> {
        let base = self.proc(if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") });
        let (path, follow) = match path.strip_prefix("/proc/self") {
            Ok(rest) => (self.proc("").join(rest), follow),
            Err(_) if path.as_os_str().is_empty() => (base, true),
            Err(_) => (base.join(path), follow),
        };
        let flags = OFlags::PATH | OFlags::CLOEXEC | if follow { OFlags::empty() } else { OFlags::NOFOLLOW };
        self.still(rustix::fs::open(path, flags, Mode::empty())?)
    }

    /// A copy of one of the caller's descriptors. Containers refuse this.
    pub(super) fn borrow(&self, descriptor: i32) -> io::Result<OwnedFd> {
        let open =
            |id| io::Result::Ok(pidfd_open(Pid::from_raw(id).ok_or(Errno::SRCH)?, PidfdFlags::empty())?);
        let process = open(self.thread).or_else(|_| open(self.process()?))?;
        self.still(pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())?)
    }

    pub(super) fn give(&self, descriptor: impl AsFd, close_on_exec: bool) -> io::Result<i32> {
        self.listener.give(self.id, descriptor.as_fd(), close_on_exec)
    }
}

/// Above 1, Yama keeps even a parent from a process's memory.
pub(crate) fn can_read_callers() -> io::Result<()> {
    match fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default().trim() {
        "" | "0" | "1" => Ok(()),
        _ => Err(io::Error::other(
            "cannot read where a program connects to: lower kernel.yama.ptrace_scope to 1",
        )),
    }
}

pub(crate) fn can_borrow_descriptors() -> io::Result<()> {
    let copy = pidfd_open(getpid(), PidfdFlags::empty())
        .and_then(|own| pidfd_getfd(own, 1, PidfdGetfdFlags::empty()));
    copy.map(drop).doing("copy a descriptor with pidfd_getfd")
}

/// A path that leads to exactly this file.
pub(super) fn path_to(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Where the file really is.
pub(super) fn place_of(file: &OwnedFd) -> io::Result<PathBuf> {
    fs::read_link(path_to(file))
}
