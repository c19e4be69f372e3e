//! Finding a command on `PATH`. `execvp` tries each folder, and each try is a call that the init has to answer.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;

/// The file that `execvp` would start, where it has only one to choose from. Otherwise it takes the first that
/// starts, and only trying shows which that is.
pub(super) fn find(name: &OsStr, path: &str) -> Option<PathBuf> {
    // A relative folder depends on where the command starts.
    if name.as_encoded_bytes().contains(&b'/') || env::split_paths(path).any(|folder| folder.is_relative()) {
        return None;
    }
    let mut files = env::split_paths(path).map(|folder| folder.join(name)).filter(|file| file.exists());
    let first = files.next()?;
    // `/bin` is often a link to `/usr/bin`.
    let real = first.canonicalize().ok()?;
    files.all(|other| other.canonicalize().is_ok_and(|other| other == real)).then_some(first)
}
