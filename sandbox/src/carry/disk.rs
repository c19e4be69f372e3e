//! One name in an open folder. Nothing here follows a symlink.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use ring::digest::{Context, SHA256};
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

#[cfg(target_os = "linux")]
const HANDLE: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const HANDLE: OFlags = OFlags::RDONLY;

/// What is at a path, as far as a copy keeps it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct State {
    pub(super) content: Content,
    pub(super) mode: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Content {
    Folder,
    /// By its SHA-256.
    File(Vec<u8>),
    Link(PathBuf),
    /// A socket, a pipe or a device.
    Other,
}

pub(super) struct Hasher(Context);

impl Hasher {
    pub(super) fn new() -> Self {
        Hasher(Context::new(&SHA256))
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(super) fn finish(self) -> Content {
        Content::File(self.0.finish().as_ref().into())
    }
}

pub(super) fn open_folder(parent: &File, name: &OsStr) -> io::Result<File> {
    Ok(fs::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?
        .into())
}

pub(super) fn open_file(parent: &File, name: &OsStr) -> io::Result<File> {
    // It may have become a pipe since it was looked at.
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(fs::openat(parent, name, flags, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(Errno::INVAL.into()) }
}

pub(super) fn stat(parent: &File, name: &OsStr) -> io::Result<Option<Stat>> {
    match fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// Whether nothing has touched a file between two looks.
pub(super) fn is_same(before: &Stat, after: &Stat) -> bool {
    let stamp = |it: &Stat| (it.st_ino, it.st_size, it.st_ctime, it.st_ctime_nsec);
    stamp(before) == stamp(after)
}

pub(super) fn kind(file: &Stat) -> FileType {
    FileType::from_raw_mode(file.st_mode)
}

pub(super) fn mode(file: &Stat) -> u32 {
    (file.st_mode & 0o777) as _
}

/// The system's own type for them is narrower on some.
pub(super) fn permissions(mode: u32) -> Mode {
    Mode::from_raw_mode(mode as _)
}

/// Writes out all that the disk of this folder has yet to write.
#[cfg(target_os = "linux")]
pub(super) fn flush(folder: &File) -> io::Result<()> {
    Ok(fs::syncfs(folder)?)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn flush(_: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn link(parent: &File, name: &OsStr) -> io::Result<PathBuf> {
    Ok(OsString::from_vec(fs::readlinkat(parent, name, Vec::new())?.into_bytes()).into())
}

/// Sorted.
pub(super) fn names(folder: &File) -> io::Result<Vec<OsString>> {
    let entries =
        Dir::read_from(folder)?.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).into()));
    let mut names = entries.collect::<io::Result<Vec<OsString>>>()?;
    names.retain(|name| name != "." && name != "..");
    names.sort_unstable();
    Ok(names)
}

pub(super) fn state(parent: &File, name: &OsStr, found: &Stat) -> io::Result<State> {
    let content = match kind(found) {
        FileType::Directory => Content::Folder,
        FileType::Symlink => Content::Link(link(parent, name)?),
        FileType::RegularFile => {
            let (mut file, mut hasher, mut buffer) =
                (open_file(parent, name)?, Hasher::new(), vec![0; 64 << 10]);
            while let count @ 1.. = file.read(&mut buffer)? {
                hasher.update(&buffer[..count]);
            }
            hasher.finish()
        }
        _ => Content::Other,
    };
    Ok(State { content, mode: mode(found) })
}

/// A handle on a folder, by an absolute path that has no symlink in it. The folders need not be readable.
pub(super) fn reach(path: &std::path::Path) -> io::Result<File> {
    let flags = HANDLE | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let root = fs::open("/", flags, Mode::empty())?;
    Ok(path
        .iter()
        .skip(1)
        .try_fold(root, |folder, name| fs::openat(folder, name, flags, Mode::empty()))?
        .into())
}
