//! Where a backend looks for the programs that it runs outside the sandbox.
//!
//! An active virtual environment puts a folder of the workload's first on `PATH`, and a `docker` there would be run.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;

use parking_lot::{Mutex, MutexGuard};

use crate::Layout;

/// One for the whole process, since one sandbox's workload could plant the engine of another.
fn folders() -> MutexGuard<'static, Vec<PathBuf>> {
    static FOLDERS: LazyLock<Mutex<Vec<PathBuf>>> = LazyLock::new(|| {
        let all = env::var_os("PATH").unwrap_or_default();
        Mutex::new(env::split_paths(&all).filter(|folder| folder.is_absolute()).collect())
    });
    FOLDERS.lock()
}

pub(crate) fn leave_out_what_is_writable(layout: &Layout) {
    folders().retain(|folder| !layout.exposes(folder));
}

/// `PATH`, without what a workload can write to. It is never empty, which would mean the working folder.
pub(crate) fn path() -> OsString {
    env::join_paths(folders().iter()).ok().filter(|path| !path.is_empty()).unwrap_or("/nonexistent".into())
}
