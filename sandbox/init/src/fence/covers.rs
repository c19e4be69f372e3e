//! Mounts that hide a path, make it read-only or hold it in place.
//!
//! A mount is on a file and not on its name, so it falls away when the file is replaced from outside.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_RDONLY};
use reeve_init::plan::Cover;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};

use super::mounts;
use crate::{Doing, sys};

/// For when the user has run out of inotify watches, or the file system tells of no changes.
const LOOK_AGAIN: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// Closing an inotify watch takes up to 20 ms, more than a brief command does. So at first there are only looks.
const EARLY_LOOKS: u32 = 25;
const LOOK_SOON: Timespec = Timespec { tv_sec: 0, tv_nsec: 4_000_000 };

pub(crate) fn lay(covers: &[(PathBuf, Cover)]) -> io::Result<()> {
    covers.iter().try_for_each(|(path, cover)| lay_one(path, *cover, false))
}

/// Puts back each cover that falls away, until the process behind `watched` ends.
pub(super) fn keep(
    wanted: impl Fn() -> io::Result<Vec<(PathBuf, Cover)>>,
    watched: &OwnedFd,
) -> io::Result<()> {
    let (mut covers, mut changes, mut is_stale) = (Vec::new(), None, true);
    let mut early_looks = 0..EARLY_LOOKS;
    loop {
        let is_early = early_looks.next().is_some();
        if !is_early && changes.is_none() {
            changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        if is_stale {
            covers = wanted()?;
        }
        for (path, cover) in covers.iter().filter(|_| is_stale) {
            if let Some((changes, folder)) = changes.as_ref().zip(path.parent()) {
                // A folder that is missing is watched once its own parent tells of it.
                let _ = inotify::add_watch(changes, folder, WatchFlags::CREATE | WatchFlags::MOVED_TO);
            }
            // It can fail only if the path has changed yet again, and then so does this loop.
            let _ = lay_one(path, *cover, true);
        }
        let mut waits: Vec<_> =
            [watched].into_iter().chain(&changes).map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let ready = rustix::io::retry_on_intr(|| {
            poll(&mut waits, Some(if is_early { &LOOK_SOON } else { &LOOK_AGAIN }))
        })?;
        if !waits[0].revents().is_empty() {
            return Ok(());
        }
        is_stale = ready == 0 || changes.as_ref().is_some_and(|changes| touch(changes, &covers));
    }
}

/// Whether any waiting event may be about a covered path.
fn touch(changes: &OwnedFd, covers: &[(PathBuf, Cover)]) -> bool {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(changes, &mut buffer);
    while let Ok(event) = events.next() {
        let name = event.file_name().map(|name| name.to_bytes());
        let is_named =
            |(path, _): &(PathBuf, _)| path.file_name().map(|name| name.as_encoded_bytes()) == name;
        if event.events().contains(ReadFlags::QUEUE_OVERFLOW) || covers.iter().any(is_named) {
            return true;
        }
    }
    false
}

fn lay_one(path: &Path, cover: Cover, unless_covered: bool) -> io::Result<()> {
    let laid = mounts::open(path).and_then(|place| {
        let attributes = statx(&place, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?.stx_attributes;
        let mount = match cover {
            _ if attributes.contains(StatxAttributes::MOUNT_ROOT)
                && (unless_covered || cover == Cover::Pin) =>
            {
                return Ok(());
            }
            Cover::Pin => mounts::copy(&place, 0)?,
            Cover::ReadOnly => mounts::copy(&place, MOUNT_ATTR_RDONLY)?,
            Cover::Hide if mounts::is_folder(&place)? => {
                let empty = mounts::file_system("tmpfs", &[("mode", "0")])?;
                sys::restrict_mount(&empty, MOUNT_ATTR_RDONLY, false)?;
                empty
            }
            // A device on a mount that allows none cannot be opened at all.
            Cover::Hide => {
                mounts::copy(mounts::open(Path::new("/dev/null"))?, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV)?
            }
        };
        mounts::attach(mount, place)
    });
    match laid {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(())
        }
        laid => laid.doing(format_args!("cover {}", path.display())),
    }
}
