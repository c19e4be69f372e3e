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

/// Unmaps the pages of the init that this program carries. If they are needed again, they come from its file again.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(crate) fn release_init() {
    /// Every size of page divides it.
    const PAGE: usize = 64 << 10;
    let bytes = crate::program::BYTES;
    let pages = bytes.get(bytes.as_ptr().align_offset(PAGE)..).unwrap_or_default();
    // SAFETY: these are whole pages of a constant, which are mapped from the program's file and never written.
    unsafe {
        libc::madvise(pages.as_ptr().cast_mut().cast(), pages.len() / PAGE * PAGE, libc::MADV_DONTNEED)
    };
}
