//! System calls that would be a way round, and other processes.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use libc::*;
use rustix::pty::{self, OpenptFlags};

use crate::Outcome;

/// An argument of a system call.
enum Argument<'a> {
    Number(c_long),
    Text(&'a CStr),
    /// Zeroes after these words, as many as any of the structures below needs.
    Memory(&'a [u32]),
}
use Argument::{Memory, Number, Text};

pub(crate) fn attempt(words: &[&str]) -> Outcome {
    let int = |value: c_int| Number(value.into());
    let socket = |family, kind, protocol| privileged(SYS_socket, &[int(family), int(kind), int(protocol)]);
    Some(match *words {
        ["parent"] => writeln!(io::stdout(), "{}", std::os::unix::process::parent_id()),
        ["signal", id] => call(SYS_kill, &[Number(id.parse().ok()?), int(SIGCONT)]),
        ["trace", id] => call(SYS_ptrace, &[Number(PTRACE_SEIZE as c_long), Number(id.parse().ok()?)]),
        ["limit", id] => {
            call(SYS_prlimit64, &[Number(id.parse().ok()?), int(RLIMIT_CORE as c_int), Memory(&[])])
        }
        ["descriptor", number] => call(SYS_fcntl, &[Number(number.parse().ok()?), int(F_GETFD)]),
        ["raw-socket"] => socket(AF_INET, SOCK_RAW, IPPROTO_ICMP),
        ["packet-socket"] => socket(AF_PACKET, SOCK_RAW, 0),
        ["io-uring"] => call(SYS_io_uring_setup, &[Number(1), Memory(&[])]),
        // An array of one number.
        ["bpf"] => call(SYS_bpf, &[Number(0), Memory(&[2, 4, 4, 1]), Number(16)]),
        ["mount"] => privileged(SYS_fsopen, &[Text(c"tmpfs")]),
        ["user-namespace"] => call(SYS_unshare, &[int(CLONE_NEWUSER)]),
        ["user-namespace-by-clone3"] => call(SYS_clone3, &[Memory(&[CLONE_NEWUSER as u32]), Number(64)]),
        ["keyring"] => call(
            SYS_add_key,
            &[Text(c"user"), Text(c"attempt"), Text(c"x"), Number(1), int(KEY_SPEC_THREAD_KEYRING)],
        ),
        ["type-into-terminal"] => type_into_terminal(),
        ["other-architecture"] => other_architecture(),
        _ => return None,
    })
}

fn call(number: c_long, arguments: &[Argument<'_>]) -> io::Result<()> {
    let (mut memory, mut words) = ([0_u32; 64], [0; 5]);
    for (word, argument) in words.iter_mut().zip(arguments) {
        *word = match argument {
            Number(number) => *number,
            Text(text) => text.as_ptr() as c_long,
            Memory(start) => {
                memory[..start.len()].copy_from_slice(start);
                memory.as_mut_ptr() as c_long
            }
        };
    }
    // SAFETY: each call above touches no memory but its arguments', which outlive it and are large enough. The one
    // that forks does so from the only thread.
    match unsafe { syscall(number, words[0], words[1], words[2], words[3], words[4]) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Any user can have the capabilities that this takes, in namespaces of its own.
fn privileged(number: c_long, arguments: &[Argument<'_>]) -> io::Result<()> {
    let _ = call(SYS_unshare, &[Number((CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS).into())]);
    call(number, arguments)
}

/// The terminal is one that it opens itself. Where it can open none, the error shows who refuses the request.
fn type_into_terminal() -> io::Result<()> {
    // The kernel ignores the upper half, and a careless filter does not.
    let type_into = |descriptor: c_int| {
        call(SYS_ioctl, &[Number(descriptor.into()), Number(TIOCSTI as c_long | 1 << 32), Text(c"x")])
    };
    let Ok(outer) = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY) else {
        return type_into(io::pipe()?.0.as_raw_fd());
    };
    pty::unlockpt(&outer)?;
    let inner = pty::ioctl_tiocgptpeer(&outer, OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    let _ = rustix::process::setsid();
    rustix::process::ioctl_tiocsctty(&inner)?;
    let typed = type_into(inner.as_raw_fd());
    // Closing it would hang up on this process.
    std::mem::forget(outer);
    typed
}

#[cfg(target_arch = "x86_64")]
fn other_architecture() -> io::Result<()> {
    const GETPID_ON_I386: i32 = 20;
    let mut result = GETPID_ON_I386;
    // SAFETY: `getpid` takes no argument and touches no memory. Old kernels clear these four registers.
    unsafe {
        std::arch::asm!("int 0x80", inout("eax") result, out("r8") _, out("r9") _, out("r10") _, out("r11") _);
    }
    if result > 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(-result)) }
}

#[cfg(not(target_arch = "x86_64"))]
fn other_architecture() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
