//! `socket`, `socketpair`, `connect`, `bind` and `listen`.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_CLOEXEC, SOCK_DGRAM, SOCK_NONBLOCK, SOCK_RAW};
use libc::{SOCK_SEQPACKET, SOCK_STREAM};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, ipproto, sockopt};

use super::task::Task;
use super::{Answer, DONE, Watch, fail};
use crate::{lock, sys};

/// Past it, the oldest socket that was made and never used is forgotten, and can no longer connect or listen.
const MAX_UNUSED: usize = 1024;

/// The init's own copies of sockets that do not connect or listen yet. They let it act on a workload's socket
/// where it cannot borrow descriptors.
#[derive(Default)]
pub(super) struct Made(Mutex<VecDeque<(u64, Arc<OwnedFd>, Kind)>>);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tcp,
    Unix,
    /// It looks like UDP to its owner, and reaches only the init's resolver.
    Resolver,
    /// UDP and the like, where there is no network device.
    Other,
}

impl Watch {
    pub(super) fn socket(
        &self,
        task: &Task<'_>,
        family: i32,
        kind: i32,
        protocol: i32,
    ) -> io::Result<Answer> {
        let flags = flags(kind);
        let unix = |kind| net::socket_with(AddressFamily::UNIX, kind, flags, None);
        let (socket, made) = match (family, kind & !(SOCK_CLOEXEC | SOCK_NONBLOCK), protocol) {
            (AF_UNIX, SOCK_STREAM, _) => (unix(SocketType::STREAM)?, Kind::Unix),
            // Like a datagram socket it keeps messages apart. Unlike one, it can send only to its peer.
            (AF_UNIX, SOCK_DGRAM | SOCK_RAW | SOCK_SEQPACKET, _) => {
                (unix(SocketType::SEQPACKET)?, Kind::Unix)
            }
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP) => (
                net::socket_with(AddressFamily::from_raw(family as u16), SocketType::STREAM, flags, None)?,
                Kind::Tcp,
            ),
            (AF_INET | AF_INET6, SOCK_DGRAM, 0 | libc::IPPROTO_UDP) if self.loopback.is_all() => (
                net::socket_with(AddressFamily::from_raw(family as u16), SocketType::DGRAM, flags, None)?,
                Kind::Other,
            ),
            (AF_NETLINK, _, libc::NETLINK_ROUTE) if self.loopback.is_all() => return Ok(Answer::Continue),
            (AF_INET | AF_INET6, SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => {
                let (theirs, ours) =
                    net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
                super::dns::serve_pair(self.names.clone(), ours)?;
                (theirs, Kind::Resolver)
            }
            (AF_INET | AF_INET6, SOCK_RAW, _) => return fail(Errno::PERM),
            (AF_INET | AF_INET6 | AF_NETLINK, ..) => return fail(Errno::PROTONOSUPPORT),
            _ => return fail(Errno::AFNOSUPPORT),
        };
        let number = task.give(&socket, kind & SOCK_CLOEXEC != 0)?;
        if let Some(Made(unused)) = &self.made {
            let mut unused = lock(unused);
            if unused.len() == MAX_UNUSED {
                unused.pop_front();
            }
            unused.push_back((rustix::fs::fstat(&socket)?.st_ino, Arc::new(socket), made));
        }
        Ok(Answer::Return(number.into()))
    }

    pub(super) fn connect(&self, task: &Task<'_>, descriptor: i32, address: &[u8]) -> io::Result<Answer> {
        let (socket, kind) = self.find(task, descriptor)?.ok_or(Errno::ISCONN)?;
        let outcome = match (kind, parse(address)) {
            (Kind::Unix, _) => self.connect_unix(task, &socket, address),
            (Kind::Tcp, Some(address)) => self.connect_tcp(task, &socket, address),
            (Kind::Resolver, Some(address)) if address.port() == 53 => Ok(()),
            (Kind::Resolver, _) => fail(Errno::NETUNREACH),
            (Kind::Tcp | Kind::Other, _) if self.loopback.is_all() => sys::connect(&socket, address),
            (Kind::Tcp | Kind::Other, _) => fail(Errno::AFNOSUPPORT),
        };
        if outcome.as_ref().err().is_none_or(|error| error.raw_os_error() == Some(libc::EINPROGRESS)) {
            self.release(&socket);
        }
        outcome.map(|()| DONE)
    }

    pub(super) fn bind(&self, task: &Task<'_>, descriptor: i32, address: &[u8]) -> io::Result<Answer> {
        match (self.find(task, descriptor)?, parse(address)) {
            // The init's copy of a socket that is bound and then closed must not keep the port.
            (Some((socket, kind)), Some(address)) if self.loopback.is_all() => {
                if kind == Kind::Tcp {
                    sockopt::set_socket_reuseaddr(&socket, true)?;
                } else if address.port() != 0 {
                    self.release(&socket);
                }
                Ok(Answer::Continue)
            }
            (Some((socket, Kind::Tcp)), Some(address)) => self.loopback.bind(&socket, address).map(|()| DONE),
            (Some((_, Kind::Resolver)), Some(address)) if address.port() == 0 => Ok(DONE),
            (Some((_, Kind::Resolver)), _) => fail(Errno::ACCESS),
            // Landlock judges a Unix socket's path, and refuses any TCP socket that is slipped in.
            _ => Ok(Answer::Continue),
        }
    }

    pub(super) fn listen(&self, task: &Task<'_>, descriptor: i32, backlog: i32) -> io::Result<Answer> {
        // One that is not found listens already, or is connected.
        let Some((socket, kind)) = self.find(task, descriptor)? else { return Ok(DONE) };
        match kind {
            Kind::Tcp if self.loopback.is_all() => {}
            Kind::Tcp => self.loopback.ensure_bound(&socket)?,
            Kind::Unix => self.note_listener(&socket)?,
            Kind::Resolver | Kind::Other => return fail(Errno::OPNOTSUPP),
        }
        net::listen(&socket, backlog)?;
        self.release(&socket);
        Ok(DONE)
    }

    fn find(&self, task: &Task<'_>, descriptor: i32) -> io::Result<Option<(Arc<OwnedFd>, Kind)>> {
        let Some(Made(unused)) = &self.made else {
            let socket = task.borrow(descriptor)?;
            let kind = match (sockopt::socket_domain(&socket)?, sockopt::socket_protocol(&socket)?) {
                (AddressFamily::UNIX, _) => Kind::Unix,
                (AddressFamily::INET | AddressFamily::INET6, Some(ipproto::TCP | ipproto::MPTCP)) => {
                    Kind::Tcp
                }
                _ => Kind::Other,
            };
            return Ok(Some((Arc::new(socket), kind)));
        };
        let file =
            task.still(fs::metadata(task.proc(format_args!("fd/{descriptor}"))).or(fail(Errno::BADF))?)?;
        if !rustix::fs::FileType::from_raw_mode(file.mode()).is_socket() {
            return fail(Errno::NOTSOCK);
        }
        let unused = lock(unused);
        Ok(unused
            .iter()
            .rfind(|(inode, ..)| *inode == file.ino())
            .map(|(_, socket, kind)| (socket.clone(), *kind)))
    }

    /// From now on the socket closes when the workload closes it.
    fn release(&self, socket: &Arc<OwnedFd>) {
        if let Some(Made(unused)) = &self.made {
            lock(unused).retain(|(_, other, _)| !Arc::ptr_eq(socket, other));
        }
    }
}

/// Stands in for a pair of datagram sockets.
pub(super) fn pair(task: &Task<'_>, family: i32, kind: i32, numbers_at: u64) -> io::Result<Answer> {
    if family != AF_UNIX {
        return fail(Errno::OPNOTSUPP);
    }
    let ends = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags(kind), None)?;
    let give = |end| task.give(end, kind & SOCK_CLOEXEC != 0).map(i32::to_ne_bytes);
    task.write(numbers_at, [give(&ends.0)?, give(&ends.1)?].as_flattened()).map(|()| DONE)
}

fn flags(kind: i32) -> SocketFlags {
    SocketFlags::CLOEXEC | SocketFlags::from_bits_retain((kind & SOCK_NONBLOCK) as u32)
}

/// A `sockaddr_in` or `sockaddr_in6`, with an IPv4-mapped address as the IPv4 one.
fn parse(address: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = address.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let ip = match u16::from_ne_bytes(*family).into() {
        AF_INET => Ipv4Addr::from(*rest.first_chunk::<4>()?).into(),
        AF_INET6 => Ipv6Addr::from(*rest.get(4..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(*port)))
}
