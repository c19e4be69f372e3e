//! Connections to Unix sockets: only to the workload's own, and to those that the policy lists.
//!
//! A socket file in a shared folder looks the same whoever made it, so the kernel is asked who listens there.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use reeve_init::message::{self, Call};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType, netlink,
};

use super::task::{Task, path_to, place_of};
use super::{Watch, fail};
use crate::{lock, sys};

/// When this many are remembered, those that have closed are forgotten.
const PRUNE_EVERY: usize = 1024;

/// A listening socket of this network namespace.
struct Listening {
    inode: u32,
    /// The device and the low half of the inode of its file.
    file: Option<(u32, u32)>,
}

impl Watch {
    pub(super) fn connect_unix(&self, task: &Task<'_>, socket: &OwnedFd, address: &[u8]) -> io::Result<()> {
        let path = address[2..].split(|byte| *byte == 0).next().unwrap_or_default();
        // An abstract name. The network namespace, or else Landlock, keeps the init from the host's.
        if path.is_empty() {
            return sys::connect(socket, address);
        }
        let file = task.resolve(libc::AT_FDCWD, OsStr::from_bytes(path).as_ref(), true)?;
        let (file, place) = self.renewed(file)?;
        if !self.unix_sockets.iter().any(|listed| place.starts_with(listed)) && !self.is_inside(&file)? {
            let refusal = Call::RefusedSocket { path: place.to_string_lossy().into() };
            self.runtime.block_on(message::send(&mut self.channel.open(), &refusal))?;
            // As for a socket that its server has left behind, which this may well be.
            return fail(Errno::CONNREFUSED);
        }
        Ok(net::connect(socket, &SocketAddrUnix::new(path_to(&file))?)?)
    }

    /// The file and its place. The mount of a listed socket stays on the old file when its server restarts.
    fn renewed(&self, file: OwnedFd) -> io::Result<(OwnedFd, PathBuf)> {
        let place = place_of(&file)?;
        let was = place.as_os_str().as_bytes().strip_suffix(b" (deleted)");
        let listed = self.socket_folders.iter().find(|(path, _)| Some(path.as_os_str().as_bytes()) == was);
        let Some((path, folder)) = listed else { return Ok((file, place)) };
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok((
            rustix::fs::openat(folder, path.file_name().unwrap_or_default(), flags, Mode::empty())?,
            path.clone(),
        ))
    }

    pub(super) fn note_listener(&self, socket: &OwnedFd) -> io::Result<()> {
        let mut listening = lock(&self.listening);
        if listening.len() % PRUNE_EVERY == PRUNE_EVERY - 1 {
            let open = listeners()?;
            listening.retain(|inode| open.iter().any(|open| open.inode == *inode));
        }
        listening.insert(rustix::fs::fstat(socket)?.st_ino as u32);
        Ok(())
    }

    fn is_inside(&self, file: &OwnedFd) -> io::Result<bool> {
        let wanted = Some((device_of(file)?, rustix::fs::fstat(file)?.st_ino as u32));
        let is_own =
            |listener: &Listening| self.made.is_none() || lock(&self.listening).contains(&listener.inode);
        Ok(listeners()?.iter().any(|listener| listener.file == wanted && is_own(listener)))
    }
}

/// The kernel's own number for the file system, which on btrfs and overlays is not the one that `stat` gives.
fn device_of(file: &OwnedFd) -> io::Result<u32> {
    let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
    let mounts = fs::read("/proc/self/mountinfo")?;
    let device = || {
        let mount = about.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim();
        let mounts = String::from_utf8_lossy(&mounts);
        let line = mounts.lines().find(|line| line.split(' ').next() == Some(mount))?;
        let (major, minor) = line.split(' ').nth(2)?.split_once(':')?;
        Some(major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?)
    };
    device().ok_or(Errno::ACCESS.into())
}

pub(crate) fn can_list_sockets() -> io::Result<()> {
    listeners().map(drop)
}

/// See sock_diag(7).
fn listeners() -> io::Result<Vec<Listening>> {
    const BY_FAMILY: u16 = 20;
    const LISTENING: u32 = 1 << 10;
    const SHOW_FILE: u32 = 2;
    let (family, kind) = (AddressFamily::NETLINK, SocketType::DGRAM);
    let socket = net::socket_with(family, kind, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
    let mut request = 40u32.to_ne_bytes().to_vec();
    request.extend(
        [BY_FAMILY, (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16].map(u16::to_ne_bytes).as_flattened(),
    );
    request.extend([0; 8].into_iter().chain([libc::AF_UNIX as u8, 0, 0, 0]));
    request.extend([LISTENING, 0, SHOW_FILE, 0, 0].map(u32::to_ne_bytes).as_flattened());
    net::send(&socket, &request, SendFlags::empty())?;

    let (mut found, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
    loop {
        let (count, _) = net::recv(&socket, &mut buffer[..], RecvFlags::empty())?;
        let mut rest = &buffer[..count];
        while let Some(length) = word(rest, 0).map(|length| length as usize) {
            let message = rest.get(..length).filter(|message| message.len() >= 20).ok_or(Errno::PROTO)?;
            match u16::from_ne_bytes([message[4], message[5]]) {
                BY_FAMILY => found.extend(parse(&message[16..])),
                // The last message holds an error number, which is 0 after a whole list.
                _ if word(message, 16) == Some(0) => return Ok(found),
                _ => return fail(Errno::OPNOTSUPP),
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

/// A `unix_diag_msg`. The file, if there is one, is its first attribute.
fn parse(message: &[u8]) -> Option<Listening> {
    const FILE: u16 = 1;
    let has_file = message.get(18..20) == Some(&FILE.to_ne_bytes());
    let file = word(message, 24).zip(word(message, 20)).filter(|_| has_file);
    Some(Listening { inode: word(message, 4)?, file })
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_ne_bytes)
}
