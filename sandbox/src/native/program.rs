//! The init's executable, which `reeve` carries inside itself and runs from memory.

use std::io;
use std::path::PathBuf;

pub(super) const NAME: &str = "reeve-init";

/// A path at which this process and the children that it forks find the init.
#[cfg(target_os = "linux")]
pub(super) fn path() -> io::Result<PathBuf> {
    use std::fs::File;
    use std::io::Write;
    use std::os::fd::AsRawFd;
    use std::sync::OnceLock;

    use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

    static LOADED: OnceLock<File> = OnceLock::new();
    let file = match LOADED.get() {
        Some(file) => file,
        None => {
            let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
            // Before Linux 6.3 there is no flag for it, and every such file can be run.
            let made = memfd_create(NAME, flags | MemfdFlags::EXEC).or_else(|_| memfd_create(NAME, flags));
            let mut file = File::from(made?);
            file.write_all(include_bytes!(concat!(env!("OUT_DIR"), "/reeve-init")))?;
            fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL)?;
            LOADED.get_or_init(|| file)
        }
    };
    Ok(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn path() -> io::Result<PathBuf> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "the native sandbox needs Linux"))
}
