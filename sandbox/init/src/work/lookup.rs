//! Finding a command on `PATH`. `execvp` tries each folder, and each try is a call that the init has to answer.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

/// The file that `execvp` would start, where that is plain to see. Call it under the workload's own confinement.
pub(super) fn find(name: &OsStr, path: &str) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return None;
    }
    // A relative folder depends on where the command starts.
    let folders = env::split_paths(path).take_while(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(|file| file.exists()).filter(|file| can_run(file))
}

/// `access` knows nothing of Landlock, which lets be run whatever it lets be read.
fn can_run(file: &Path) -> bool {
    file.is_file() && access(file, Access::EXEC_OK).is_ok() && File::open(file).is_ok()
}
