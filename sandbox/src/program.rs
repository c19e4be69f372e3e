//! The init's executable, which `reeve` carries inside itself and runs from memory.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

#[cfg(target_os = "linux")]
pub static BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/reeve-init"));
#[cfg(not(target_os = "linux"))]
pub static BYTES: &[u8] = &[];

/// The init, with nothing of this process's environment.
pub(crate) fn command() -> io::Result<Command> {
    let mut command = Command::new(path()?);
    command.arg0("reeve-init").env_clear();
    Ok(command)
}

/// Runs the init to its end. Returns what it printed, or why it failed.
pub(crate) fn ask(arguments: &[impl AsRef<OsStr>]) -> Result<String, String> {
    let output = command().and_then(|mut init| init.args(arguments).stdin(Stdio::null()).output());
    let output = output.map_err(|error| format!("cannot start the sandbox's init: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.code() {
        Some(0) => Ok(text(&output.stdout)),
        Some(_) => Err(text(&output.stderr)),
        None => Err(format!("the sandbox's init was ended by {}", output.status)),
    }
}

/// A path at which this process and the children that it forks find the init.
#[cfg(target_os = "linux")]
pub(crate) fn path() -> io::Result<PathBuf> {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use parking_lot::Mutex;
    use rustix::fs::{SealFlags, fcntl_add_seals};

    static LOADED: Mutex<Option<File>> = Mutex::new(None);
    let mut loaded = LOADED.lock();
    let file = match &*loaded {
        Some(file) => file,
        None => {
            let mut file = memory_file("reeve-init")?;
            file.write_all(BYTES)?;
            crate::heap::release_init();
            fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL)?;
            loaded.insert(file)
        }
    };
    Ok(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
}

#[cfg(target_os = "linux")]
pub(crate) fn memory_file(name: &str) -> io::Result<File> {
    use rustix::fs::{MemfdFlags, memfd_create};

    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    // Before Linux 6.3 there is no flag for it, and every such file can be run.
    Ok(memfd_create(name, flags | MemfdFlags::EXEC).or_else(|_| memfd_create(name, flags))?.into())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn path() -> io::Result<PathBuf> {
    memory_file("").map(|_| PathBuf::new())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn memory_file(_: &str) -> io::Result<File> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "the native sandbox needs Linux"))
}
