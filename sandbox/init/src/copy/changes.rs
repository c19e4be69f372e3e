//! What the workload has done to its copy of the working folder. The supervisor decides what to make of it.

use std::collections::BTreeMap;
use std::fs::{self, File, FileType, Metadata, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reeve_init::carry::{self, Body, Item, MAX_PIECE};
use reeve_init::channel::Stream;
use reeve_init::message::send_blocking;
use tokio::io::BufReader;

const BUFFER: usize = 64 << 10;

/// A folder at one moment.
pub(crate) struct Snapshot {
    root: PathBuf,
    stamps: BTreeMap<PathBuf, Stamp>,
    /// What could not be looked at or into, and why.
    unread: BTreeMap<PathBuf, String>,
}

/// No process can set a file's time of change, so while this is the same, the file is.
#[derive(PartialEq)]
struct Stamp {
    kind: FileType,
    mode: u32,
    /// For all but a folder: the inode, the size, and when it last changed.
    version: Option<(u64, u64, i64, i64)>,
}

impl Snapshot {
    pub(crate) fn of(root: &Path) -> Self {
        Snapshot::take(root, |_, _| {})
    }

    /// Call it once the workload is gone.
    pub(crate) async fn report(self: Arc<Self>, stream: &mut Stream) -> io::Result<()> {
        let (near, far) = UnixStream::pair()?;
        near.set_nonblocking(true)?;
        std::thread::Builder::new()
            .spawn(move || self.send_changes(&mut BufWriter::with_capacity(BUFFER, far)))?;
        let mut changes = BufReader::with_capacity(BUFFER, tokio::net::UnixStream::from_std(near)?);
        tokio::io::copy_buf(&mut changes, stream).await.map(drop)
    }

    fn take(root: &Path, mut before_listing: impl FnMut(&Path, u32)) -> Self {
        let mut snapshot = Snapshot { root: root.into(), stamps: BTreeMap::new(), unread: BTreeMap::new() };
        let mut folders = vec![(PathBuf::new(), root.metadata().map_or(0, |it| it.mode()))];
        while let Some((folder, mode)) = folders.pop() {
            before_listing(&root.join(&folder), mode);
            let mut list = || {
                for entry in fs::read_dir(root.join(&folder))? {
                    let entry = entry?;
                    let (path, found) = (folder.join(entry.file_name()), entry.metadata()?);
                    folders.extend(found.is_dir().then(|| (path.clone(), found.mode())));
                    snapshot.stamps.extend(Stamp::of(&found).map(|stamp| (path, stamp)));
                }
                io::Result::Ok(())
            };
            if let Err(error) = list() {
                snapshot.unread.insert(folder, error.to_string());
            }
        }
        snapshot
    }

    fn send_changes(&self, to: &mut impl Write) -> io::Result<()> {
        let now = Snapshot::take(&self.root, |folder, mode| open_up(folder, mode, 0o500));
        for (path, was) in self.stamps.iter().rev() {
            let is_unknown = path.ancestors().skip(1).any(|above| now.unread.contains_key(above));
            if !is_unknown && now.stamps.get(path).is_none_or(|now| now.kind.is_dir() != was.kind.is_dir()) {
                send_blocking(to, &Item::Gone { path: path.into() })?;
            }
        }
        for (path, stamp) in now.stamps.iter().filter(|(path, stamp)| self.stamps.get(*path) != Some(stamp)) {
            let (place, path, mode) = (self.root.join(path), path.as_os_str().to_owned(), stamp.mode);
            let sent = if stamp.kind.is_dir() {
                Ok(send_blocking(to, &Item::Folder { path: path.clone(), mode }))
            } else if stamp.kind.is_symlink() {
                fs::read_link(place)
                    .map(|it| send_blocking(to, &Item::Link { path: path.clone(), target: it.into() }))
            } else {
                open_up(&place, mode, 0o400);
                File::open(place).map(|file| send_file(to, path.as_ref(), mode, file))
            };
            sent.unwrap_or_else(|error| {
                send_blocking(to, &Item::Unreadable { path, why: error.to_string() })
            })?;
        }
        for (path, why) in now.unread.iter().filter(|(path, _)| !self.unread.contains_key(*path)) {
            send_blocking(to, &Item::Unreadable { path: path.into(), why: why.clone() })?;
        }
        send_blocking(to, &Item::End)?;
        to.flush()
    }
}

impl Stamp {
    /// Sockets, pipes and devices are not carried.
    fn of(file: &Metadata) -> Option<Self> {
        let version = (!file.is_dir()).then(|| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        let stamp = Stamp { kind: file.file_type(), mode: file.mode() & 0o777, version };
        (file.is_dir() || file.is_file() || file.is_symlink()).then_some(stamp)
    }
}

/// The workload may have closed a file to its own user, who is the init's too.
fn open_up(path: &Path, mode: u32, needed: u32) {
    if mode & needed != needed {
        let _ = fs::set_permissions(path, Permissions::from_mode(mode | needed));
    }
}

fn send_file(to: &mut impl Write, path: &Path, mode: u32, mut file: File) -> io::Result<()> {
    let about = file.metadata()?;
    send_blocking(
        to,
        &Item::File { path: path.into(), mode, modified: carry::since_1970(about.modified()) },
    )?;
    let mut piece = vec![0; (about.len() as usize).clamp(1, MAX_PIECE)];
    while let count @ 1.. = file.read(&mut piece)? {
        carry::send_bytes(to, &piece[..count])?;
    }
    carry::end_body(to, Body::Whole)
}
