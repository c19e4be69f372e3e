//! Becomes a program that has all that its user has, except what is covered.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use reeve_init::plan::{Cover, User};
use rustix::process::{PidfdFlags, WaitOptions, getgid, getpid, getuid, pidfd_open, waitpid};
use rustix::thread::UnshareFlags;

use super::{covers, mounts, namespaces, privileges, release_streams};
use crate::{Doing, sys};

/// `list` is the supervisor's file of covers. With no command, this only shows that they can be laid.
pub(crate) fn run(list: &Path, command: &[OsString]) -> io::Result<()> {
    // From a user namespace, the supervisor's descriptors are out of reach.
    let list = File::open(list).doing("open the list of covers")?;
    let user = User { uid: getuid().as_raw(), gid: getgid().as_raw(), is_real: false };
    namespaces::enter(user, UnshareFlags::NEWNS)?;
    mounts::follow_host()?;
    covers::lay(&read(&list)?)?;
    let Some((program, arguments)) = command.split_first() else { return Ok(()) };
    // The folder that it is in may be beneath a new mount.
    std::env::current_dir().and_then(std::env::set_current_dir).doing("enter the working folder")?;
    let server = pidfd_open(getpid(), PidfdFlags::empty())?;
    // Twice, so that the program has no child that it did not start.
    match sys::fork()? {
        Some(child) => drop(waitpid(Some(child), WaitOptions::empty())?),
        None if sys::fork()?.is_some() => process::exit(0),
        None => return release_streams().and_then(|()| covers::keep(|| read(&list), &server)),
    }
    privileges::drop_all(user)?;
    Err(Command::new(program).args(arguments).exec()).doing(format_args!("start `{}`", program.display()))
}

fn read(mut list: &File) -> io::Result<Vec<(PathBuf, Cover)>> {
    let mut json = Vec::new();
    list.lock_shared()?;
    let read = list.rewind().and_then(|()| list.read_to_end(&mut json));
    list.unlock().and(read)?;
    Ok(serde_json::from_slice(&json)?)
}
