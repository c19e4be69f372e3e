//! In a virtual machine, the kernel often queues a new thread behind its parent while other cores sleep.

use std::io;
use std::thread::JoinHandle;

/// The thread is free to move again once this returns, and must start nothing until then.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(super) fn move_to_another<T>(thread: &JoinHandle<T>) -> io::Result<()> {
    use std::os::unix::thread::JoinHandleExt;

    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};

    let hold_to = |cores: &CpuSet| {
        // SAFETY: a thread's id is valid while its handle is. A `CpuSet` is the kernel's mask, which is only read.
        unsafe {
            libc::pthread_setaffinity_np(
                thread.as_pthread_t(),
                size_of::<CpuSet>(),
                (&raw const *cores).cast(),
            )
        }
    };
    let Ok(all) = sched_getaffinity(None) else { return Ok(()) };
    let mut others = all;
    others.unset(sched_getcpu());
    match (hold_to(&others), hold_to(&all)) {
        (0, error @ 1..) => Err(io::Error::from_raw_os_error(error)),
        _ => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn move_to_another<T>(_: &JoinHandle<T>) -> io::Result<()> {
    Ok(())
}
