//! Giving memory back. It is here because no other crate may hold `unsafe`.

/// Returns this process's free heap pages to the kernel. Left to itself, glibc keeps those of its busiest moment.
#[allow(unsafe_code)]
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes the allocator's own locks, and touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
