//! Puts a new thread on a core of its own.

use std::thread::JoinHandle;

/// See [`reeve_init::cores::move_away`].
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(super) fn move_away<T>(thread: &JoinHandle<T>) {
    use std::io;
    use std::os::unix::thread::JoinHandleExt;

    let thread = thread.as_pthread_t() as libc::pthread_t;
    reeve_init::cores::move_away(|&(mut cores)| {
        let (size, mask) = (size_of_val(&cores), (&raw mut cores).cast());
        // SAFETY: a thread's id is valid while its handle is, and a `CpuSet` is the kernel's mask of `size` bytes.
        let failures = unsafe {
            [
                libc::pthread_setaffinity_np(thread, size, mask),
                libc::pthread_getaffinity_np(thread, size, mask),
            ]
        };
        failures.into_iter().find(|&it| it != 0).map_or(Ok(cores), |it| Err(io::Error::from_raw_os_error(it)))
    });
}

#[cfg(not(target_os = "linux"))]
pub(super) fn move_away<T>(_: &JoinHandle<T>) {}
