//! The init's executable, which `reeve` carries inside itself and runs from memory.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

#[cfg(target_os = "linux")]
pub static BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/reeve-init"));
#[cfg(not(target_os = "linux"))]
pub static BYTES: &[u8] = &[];

static SHARED: OnceLock<Program> = OnceLock::new();

/// The init, in a sealed file in memory. The last process that has it open or runs it pays for freeing it.
pub(crate) struct Program(File);

impl Program {
    /// Takes a millisecond.
    #[cfg(target_os = "linux")]
    pub(crate) fn load() -> io::Result<Self> {
        use std::io::Write;

        use rustix::fs::{SealFlags, fcntl_add_seals};

        let mut file = memory_file("reeve-init")?;
        file.write_all(BYTES)?;
        crate::heap::release_init();
        fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL)?;
        Ok(Program(file))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn load() -> io::Result<Self> {
        memory_file("reeve-init").map(Program)
    }

    /// The one that stays open until this process ends.
    pub(crate) fn shared() -> io::Result<&'static Self> {
        SHARED.get().map_or_else(|| Program::load().map(Program::share), Ok)
    }

    pub(crate) fn share(self) -> &'static Self {
        SHARED.get_or_init(|| self)
    }

    /// Where this process and the children that it forks find it, for as long as it is open.
    pub(crate) fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    /// With nothing of this process's environment.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(self.path());
        command.arg0("reeve-init").env_clear();
        command
    }
}

/// Runs the init to its end. Returns what it printed, or why it failed.
pub(crate) fn ask(arguments: &[impl AsRef<OsStr>]) -> Result<String, String> {
    let output =
        Program::shared().and_then(|init| init.command().args(arguments).stdin(Stdio::null()).output());
    let output = output.map_err(|error| format!("cannot start the sandbox's init: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.code() {
        Some(0) => Ok(text(&output.stdout)),
        Some(_) => Err(text(&output.stderr)),
        None => Err(format!("the sandbox's init was ended by {}", output.status)),
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn memory_file(name: &str) -> io::Result<File> {
    use rustix::fs::{MemfdFlags, memfd_create};

    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    // Before Linux 6.3 there is no flag for it, and every such file can be run.
    Ok(memfd_create(name, flags | MemfdFlags::EXEC).or_else(|_| memfd_create(name, flags))?.into())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn memory_file(_: &str) -> io::Result<File> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "the native sandbox needs Linux"))
}
