//! The workload's file tree. Every mount goes from descriptor to descriptor, and no symlink is followed.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use libc::{MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use reeve_init::plan::{DEVICES, Entry, User, View};
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::io::Errno;
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags,
};

use crate::{Doing, sys};

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];

/// The file systems that every sandbox has to itself, not yet attached.
pub(crate) struct Own {
    root: OwnedFd,
    dev: OwnedFd,
    others: Vec<(&'static str, OwnedFd)>,
}

impl Own {
    /// A host that restricts namespaces fails here at the latest.
    pub(super) fn new() -> io::Result<Self> {
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .doing("part the mounts from the host's")?;
        let proc = file_system("proc", &[])?;
        // Root's files in it are writable by their owner, with no capability.
        sys::restrict_mount(&proc, MOUNT_ATTR_RDONLY, false).doing("make /proc read-only")?;
        let mut others = vec![
            ("/proc", proc),
            ("/dev/pts", file_system("devpts", &[("ptmxmode", "0666"), ("mode", "0620")])?),
            ("/dev/shm", file_system("tmpfs", &[("mode", "1777")])?),
        ];
        for device in DEVICES {
            others.push((device, copy(open(Path::new(device))?, MOUNT_ATTR_RDONLY)?));
        }
        Ok(Own { root: empty_folder()?, dev: empty_folder()?, others })
    }

    /// Makes the view this namespace's root, and lets go of the host's. Returns a writable `/proc` that is mounted
    /// nowhere.
    pub(crate) fn enter(self, view: &View, user: User) -> io::Result<OwnedFd> {
        let (proc, mut sources) = (file_system("proc", &[])?, Vec::new());
        for (_, entry) in &view.entries {
            let Entry::Bind { source, writable } = entry else { continue };
            let attributes = MOUNT_ATTR_NOSUID | if *writable { 0 } else { MOUNT_ATTR_RDONLY };
            let copied = open(source).and_then(|source| copy(source, attributes));
            sources.push(copied.doing(format_args!("share {}", source.display()))?);
        }
        let mut sources = sources.into_iter();
        let mut extended = view.extended.as_ref().and_then(|path| Some((path, File::open(path).ok()?)));
        pivot(&self.root).doing("change the root")?;

        let mask = rustix::process::umask(Mode::from_raw_mode(0o022));
        place(&self.dev, Path::new("/dev"))?;
        self.others.iter().try_for_each(|(path, mount)| place(mount, Path::new(path)))?;
        DEVICE_LINKS.iter().try_for_each(|(path, target)| fs::symlink(*target, *path))?;
        let mut sealed = vec![self.dev];
        for (path, entry) in &view.entries {
            match entry {
                Entry::Sealed => place(sealed.push_mut(empty_folder()?), path)?,
                Entry::Bind { .. } => sources.next().map_or(Ok(()), |source| place(&source, path))?,
                Entry::Scratch { mode } => place(&scratch(*mode, user)?, path)?,
                Entry::File(text) => {
                    let start = extended.take_if(|(at, _)| *at == path).map(|(_, file)| file);
                    place(&file_with(start, text, &self.root).doing("write a file")?, path)?
                }
                Entry::Link(target) => link(path, target).doing(format_args!("link {}", path.display()))?,
                Entry::Folder => drop(make(path, true).doing(format_args!("make {}", path.display()))?),
            }
        }
        rustix::process::umask(mask);
        for mount in sealed.iter().chain([&self.root]) {
            sys::restrict_mount(mount, MOUNT_ATTR_RDONLY, false)?;
        }
        Ok(proc)
    }
}

/// The host's later mounts still appear here, and none made here appears there.
pub(crate) fn follow_host() -> io::Result<()> {
    mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
        .doing("part the mounts from the host's")
}

fn empty_folder() -> io::Result<OwnedFd> {
    file_system("tmpfs", &[("mode", "0755")])
}

fn scratch(mode: u32, user: User) -> io::Result<OwnedFd> {
    let (mode, uid, gid) = (format!("{mode:o}"), user.uid.to_string(), user.gid.to_string());
    file_system("tmpfs", &[("mode", &mode), ("uid", &uid), ("gid", &gid)])
}

/// A read-only mount of a new file. The file keeps its name: the kernel mounts none that has been removed.
fn file_with(start: Option<File>, text: &str, root: &OwnedFd) -> io::Result<OwnedFd> {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let name = format!(".reeve/files/{}", MADE.fetch_add(1, Ordering::Relaxed));
    make(&Path::new("/").join(&name), false)?;
    let mut file = File::from(fs::openat(root, name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?);
    start.map(|mut start| io::copy(&mut start, &mut file)).transpose()?;
    file.write_all(text.as_bytes())?;
    copy(file, MOUNT_ATTR_RDONLY)
}

fn pivot(root: &OwnedFd) -> io::Result<()> {
    // Any folder will do, since the old tree goes.
    attach(root, open(Path::new("/dev"))?)?;
    rustix::process::fchdir(root)?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(rustix::process::chdir("/")?)
}

pub(super) fn file_system(kind: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let mounted = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC).and_then(|context| {
        options.iter().try_for_each(|(key, value)| mount::fsconfig_set_string(&context, *key, *value))?;
        mount::fsconfig_create(&context)?;
        mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)
    });
    mounted.doing(format_args!("mount a {kind}"))
}

/// A symlink at the end is opened itself.
pub(crate) fn open(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// A new mount of a file or folder, with all that is mounted below it.
pub(super) fn copy(source: impl AsFd, attributes: u64) -> io::Result<OwnedFd> {
    use OpenTreeFlags as Flags;
    let flags =
        Flags::OPEN_TREE_CLONE | Flags::OPEN_TREE_CLOEXEC | Flags::AT_EMPTY_PATH | Flags::AT_RECURSIVE;
    let mount = mount::open_tree(source, "", flags)?;
    sys::restrict_mount(&mount, attributes, true)?;
    Ok(mount)
}

pub(super) fn attach(mount: impl AsFd, place: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(mount, "", place, "", flags)?)
}

pub(super) fn is_folder(file: impl AsFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(fs::fstat(file)?.st_mode).is_dir())
}

fn place(mount: &OwnedFd, path: &Path) -> io::Result<()> {
    let placed = make(path, is_folder(mount)?).and_then(|place| attach(mount, place));
    placed.doing(format_args!("mount {}", path.display()))
}

/// Opens a path, after making it and its parents if they are missing.
fn make(path: &Path, is_folder: bool) -> io::Result<OwnedFd> {
    match (open(path), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            let parent = make(parent, true)?;
            let made = match is_folder {
                true => fs::mkdirat(&parent, name, Mode::from_raw_mode(0o755)),
                false => fs::mknodat(&parent, name, FileType::RegularFile, Mode::from_raw_mode(0o644), 0),
            };
            unless_there(made)?;
            // In the private home of a user that root has named, it must be that user's.
            let owner = fs::fstat(&parent)?;
            let (uid, gid) = (Uid::from_raw(owner.st_uid), Gid::from_raw(owner.st_gid));
            let _ = fs::chownat(&parent, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW);
            open(path)
        }
        (opened, _) => opened,
    }
}

fn link(path: &Path, target: &PathBuf) -> io::Result<()> {
    let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
    unless_there(fs::symlinkat(target, make(parent, true)?, name))
}

fn unless_there(made: rustix::io::Result<()>) -> io::Result<()> {
    if made == Err(Errno::EXIST) { Ok(()) } else { Ok(made?) }
}
