//! Receives a sandbox's changes into a folder of their own. Nothing else is touched until the last has come, so a copy
//! that is cut short changes nothing.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use reeve_init::carry::{self, Body, Item};
use reeve_init::message;
use ring::rand::{SystemRandom, generate};
use rustix::fs::{self, AtFlags, Mode, OFlags};

use super::Tally;
use super::bounds::{self, INCOMING};
use super::disk::{self, Content, Hasher, State};

/// While a landing has a file of this name, it may hold the only copy of something.
const PRECIOUS: &str = "precious";
const MAX_REASON_CHARS: usize = 200;
/// All the changes are held in memory, so their paths count many times toward the limit on bytes.
const PATH_WEIGHT: usize = 32;

/// By relative path, in the order that they came.
type Changes = Vec<(PathBuf, Change)>;

pub(super) enum Change {
    Gone,
    /// A file's bytes are in the [`Landing`], under the change's number.
    To(State),
    Unknown(String),
}

/// A folder in the working folder, so that a file takes its place by a rename. It is locked while it is in use, and
/// dropping it removes it, unless it is precious.
pub(super) struct Landing<'a> {
    harbour: &'a File,
    name: OsString,
    pub(super) id: String,
    pub(super) folder: File,
}

/// The landing is made when the first file or symlink comes.
pub(super) fn receive<'a>(
    from: &mut impl Read,
    harbour: Option<&'a File>,
) -> io::Result<(Changes, Option<Landing<'a>>)> {
    let (mut changes, mut landing, mut tally) = (Vec::new(), None::<Landing<'_>>, Tally::default());
    loop {
        let item = message::receive_blocking(from)?;
        if landing.is_none() && matches!(item, Item::File { .. } | Item::Link { .. }) {
            landing = Some(Landing::make(harbour.ok_or(io::Error::other("no folder is writable"))?)?);
        }
        let to = |content, mode: u32| Change::To(State { content, mode: mode & 0o777 });
        let (path, change) = match (item, &landing) {
            (Item::End, _) => return Ok((changes, landing)),
            (Item::Gone { path }, _) => (path, Change::Gone),
            (Item::Unreadable { path, why }, _) => {
                (path, Change::Unknown(why.chars().take(MAX_REASON_CHARS).collect()))
            }
            (Item::Folder { path, mode }, _) => (path, to(Content::Folder, mode)),
            (Item::Link { path, target }, _) => {
                tally.add(0, target.len() * PATH_WEIGHT)?;
                (path, to(Content::Link(target.into()), 0o777))
            }
            (Item::File { path, mode, modified }, Some(landing)) => {
                (path, to(landing.take(from, changes.len(), modified, &mut tally)?, mode))
            }
            (Item::File { .. }, None) => return Err(io::ErrorKind::NotFound.into()),
        };
        tally.add(1, path.len() * PATH_WEIGHT)?;
        let is_only_a_remark = matches!(change, Change::Unknown(_));
        if !is_only_a_remark && !bounds::is_plain(path.as_ref()) {
            return Err(io::Error::other("the sandbox has named a path that is not in the working folder"));
        }
        changes.push((path.into(), change));
    }
}

impl<'a> Landing<'a> {
    fn make(harbour: &'a File) -> io::Result<Self> {
        let random =
            generate(&SystemRandom::new()).map_err(|_| io::Error::other("there is no randomness"))?;
        let id = format!("{:08x}", u32::from_ne_bytes(random.expose()));
        let name = OsString::from(format!("{INCOMING}{id}"));
        let _turn = Turn::at(harbour);
        fs::mkdirat(harbour, &name, Mode::RWXU)?;
        let folder = disk::open_folder(harbour, &name)?;
        let _ = folder.try_lock();
        Ok(Landing { harbour, name, id, folder })
    }

    /// Call it before anything is overwritten or removed. From then on, no crash loses what has arrived.
    pub(super) fn secure(&self) -> io::Result<()> {
        fs::openat(
            &self.folder,
            PRECIOUS,
            OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
            Mode::RUSR,
        )?;
        disk::flush(&self.folder)
    }

    /// All that matters has taken its place, or has been set aside.
    pub(super) fn release(&self) {
        let _ = fs::unlinkat(&self.folder, PRECIOUS, AtFlags::empty());
    }

    fn take(
        &self,
        from: &mut impl Read,
        number: usize,
        modified: Duration,
        tally: &mut Tally,
    ) -> io::Result<Content> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file =
            File::from(fs::openat(&self.folder, number.to_string(), flags, Mode::RUSR | Mode::WUSR)?);
        let mut hasher = Hasher::new();
        let body = carry::receive_body(from, |piece| {
            tally.add(0, piece.len())?;
            hasher.update(piece);
            file.write_all(piece)
        })?;
        // The sandbox's clock may be ahead of this one.
        let now = SystemTime::now();
        file.set_modified(SystemTime::UNIX_EPOCH.checked_add(modified).map_or(now, |time| time.min(now)))?;
        if body == Body::Whole { Ok(hasher.finish()) } else { Err(io::ErrorKind::InvalidData.into()) }
    }
}

impl Drop for Landing<'_> {
    fn drop(&mut self) {
        remove(self.harbour, &self.name, &self.folder);
    }
}

/// Sandboxes that share a working folder change it one at a time, where its disk has locks.
pub(super) struct Turn<'a>(&'a File);

impl<'a> Turn<'a> {
    const PATIENCE: Duration = Duration::from_secs(60);

    /// Any process that can read the folder can hold its lock, so it is not waited for without end.
    pub(super) fn at(workdir: &'a File) -> Self {
        let start = std::time::Instant::now();
        while matches!(workdir.try_lock(), Err(std::fs::TryLockError::WouldBlock))
            && start.elapsed() < Self::PATIENCE
        {
            std::thread::sleep(Duration::from_millis(10));
        }
        Turn(workdir)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Removes the landings of supervisors that were killed. Returns those that are precious, and so stay.
pub(super) fn remove_abandoned(harbour: &File) -> Vec<OsString> {
    let mut names = disk::names(harbour).unwrap_or_default();
    names.retain(|name| {
        let turn = bounds::is_incoming(Path::new(name)).then(|| Turn::at(harbour));
        let folder = turn.as_ref().and_then(|_| disk::open_folder(harbour, name).ok());
        folder.is_some_and(|folder| folder.try_lock().is_ok() && !remove(harbour, name, &folder))
    });
    names
}

/// Only what a landing can hold is removed, and nothing if it is precious.
fn remove(harbour: &File, name: &OsStr, landing: &File) -> bool {
    if !matches!(disk::stat(landing, PRECIOUS.as_ref()), Ok(None)) {
        return false;
    }
    let is_number = |name: &&OsString| name.as_encoded_bytes().iter().all(u8::is_ascii_digit);
    for file in disk::names(landing).unwrap_or_default().iter().filter(is_number) {
        let _ = fs::unlinkat(landing, file, AtFlags::empty());
    }
    let _ = fs::unlinkat(harbour, name, AtFlags::REMOVEDIR);
    true
}
