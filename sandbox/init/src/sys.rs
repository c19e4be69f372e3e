//! The system calls that no crate offers safely. This is all the `unsafe` in the init.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use libc::{c_int, c_long};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::thread::UnshareFlags;
use tokio::io::unix::AsyncFd;

fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

/// Call it first of all, before anything has been opened.
pub(crate) fn close_inherited_descriptors() -> io::Result<()> {
    // SAFETY: nothing in this process owns a descriptor above standard error yet.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: the hazard is a descriptor table that threads no longer share, and that flag is taken out.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// Returns the child's id in the parent. Call it only while the process has one thread.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: each caller does this during start-up, before any thread is spawned.
    // With one thread, the child inherits no lock that is held.
    Ok(Pid::from_raw(checked(unsafe { libc::fork() })? as i32))
}

/// Adds `MOUNT_ATTR_*` flags to a mount, and with `recursive` to all below it.
pub(crate) fn restrict_mount(mount: impl AsFd, attributes: u64, recursive: bool) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (mount, size) = (mount.as_fd().as_raw_fd(), size_of_val(&change));
    // SAFETY: the kernel only reads the path, which ends in a NUL, and `size` bytes of `change`.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &change, size) })
        .map(drop)
}

pub(crate) fn raise_loopback(socket: impl AsFd) -> io::Result<()> {
    let mut ifr_name = [0; libc::IFNAMSIZ];
    (ifr_name[0], ifr_name[1]) = (b'l' as _, b'o' as _);
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ };
    let request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: SIOCSIFFLAGS only reads an `ifreq`, and of its union only the flags.
    checked(unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// 0 when the kernel has no Landlock, or has it switched off.
pub(crate) fn landlock_abi() -> u32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the kernel takes a null pointer, and touches no memory.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0, VERSION) };
    abi.try_into().unwrap_or(0)
}

/// Where the notifications of a seccomp filter arrive.
pub(crate) struct Listener {
    calls: OwnedFd,
    /// Before Linux 5.19, a signal can restart a call that is being answered.
    pub(crate) holds_signals: bool,
}

impl Listener {
    /// Puts the calling thread, and all that it starts, under a BPF program.
    pub(crate) fn install(program: &[u8]) -> io::Result<Self> {
        let len = (program.len() / size_of::<libc::sock_filter>()).try_into().map_err(io::Error::other)?;
        let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut().cast() };
        let load = |flags: libc::c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: the kernel only copies `len` instructions, which the slice holds, and needs no alignment.
            checked(unsafe {
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
            })
        };
        let holding = load(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
        let (holds_signals, calls) = (holding.is_ok(), holding.or_else(|_| load(0))?);
        // SAFETY: the call returned a new descriptor, which nothing else owns.
        let listener = Listener { calls: unsafe { OwnedFd::from_raw_fd(calls as c_int) }, holds_signals };
        const SET_FLAGS: u32 = 0x4008_2104;
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // SAFETY: the argument is a number. Before Linux 6.6 this fails, and answers are only slower.
        unsafe { libc::ioctl(listener.calls.as_raw_fd(), SET_FLAGS as _, SYNC_WAKE_UP) };
        Ok(listener)
    }

    pub(crate) fn receive(&self) -> io::Result<libc::seccomp_notif> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut notification = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: this request writes one `seccomp_notif`, whose size is part of the request's number.
        checked(unsafe {
            libc::ioctl(self.calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification)
        })?;
        Ok(notification)
    }

    /// Whether the caller still waits, so that its process id has meant the same process until now.
    pub(crate) fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: this request only reads one `u64`.
        unsafe { libc::ioctl(self.calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0 }
    }

    pub(crate) fn respond(&self, response: libc::seccomp_notif_resp) -> io::Result<()> {
        // SAFETY: this request only reads one `seccomp_notif_resp`.
        checked(unsafe { libc::ioctl(self.calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) })
            .map(drop)
    }

    /// Gives the caller a copy of a descriptor, and returns its number there.
    pub(crate) fn give(&self, id: u64, descriptor: BorrowedFd<'_>, close_on_exec: bool) -> io::Result<i32> {
        let (srcfd, newfd_flags) =
            (descriptor.as_raw_fd() as u32, u32::from(close_on_exec) * libc::O_CLOEXEC as u32);
        let request = libc::seccomp_notif_addfd { id, flags: 0, srcfd, newfd: 0, newfd_flags };
        // SAFETY: this request only reads one `seccomp_notif_addfd`. It changes no descriptor of this process.
        Ok(
            checked(unsafe {
                libc::ioctl(self.calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request)
            })? as i32,
        )
    }
}

/// `connect`, with the address as the bytes that a workload gave.
pub(crate) fn connect(socket: impl AsFd, address: &[u8]) -> io::Result<()> {
    let length = address.len() as libc::socklen_t;
    // SAFETY: the kernel only copies `length` bytes, which the slice holds, and needs no alignment.
    checked(unsafe { libc::connect(socket.as_fd().as_raw_fd(), address.as_ptr().cast(), length) }).map(drop)
}

pub(crate) fn register(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}

/// Keeps the hang-up of its terminal from ending the init.
pub(crate) fn ignore_hangup() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
}

/// What a new process does before it runs its program.
#[derive(Clone)]
pub(crate) struct Prelude {
    pub(crate) group: Group,
    pub(crate) cgroups: Arc<[File]>,
    pub(crate) limits: Vec<(Resource, Rlimit)>,
    /// A Landlock ruleset that parts the process from the thread that starts it.
    pub(crate) domain: Option<Arc<OwnedFd>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Group {
    /// A session of its own, with no terminal.
    Detached,
    /// A session of its own, whose terminal is its standard output.
    Leader,
    /// The foreground job of the init's session. Unlike a session's leader, it can be suspended.
    Foreground,
}

impl Prelude {
    pub(crate) fn attach(self, command: &mut Command) {
        // SAFETY: `run` makes only system calls: it takes no lock and allocates nothing.
        unsafe { command.pre_exec(move || self.run()) };
    }

    fn run(&self) -> io::Result<()> {
        // SAFETY: no handler is installed. A background process may take the terminal only while it ignores this.
        unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
        match self.group {
            Group::Detached => drop(process::setsid()?),
            Group::Leader => {
                process::setsid().and_then(|_| process::ioctl_tiocsctty(rustix::stdio::stdout()))?
            }
            Group::Foreground => {
                process::setpgid(None, None)?;
                rustix::termios::tcsetpgrp(rustix::stdio::stdout(), process::getpid())?;
            }
        }
        for signal in 1..32 {
            // SAFETY: no handler is installed. A signal that is ignored here would stay so in the program.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        self.cgroups.iter().try_for_each(|mut cgroup| cgroup.write_all(b"0"))?;
        self.limits.iter().try_for_each(|(resource, limit)| process::setrlimit(*resource, *limit))?;
        if let Some(domain) = &self.domain {
            // SAFETY: the call takes a descriptor and flags, and touches no memory.
            checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, domain.as_raw_fd(), 0) })?;
        }
        Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
    }
}
