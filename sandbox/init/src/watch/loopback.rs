//! The sandbox's own loopback.
//!
//! With no network device it is the real one. Otherwise it is one address of 127/8, which stands
//! for every local address that the workload names.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::time::Duration;
use std::{fs, io};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, sockopt};

use super::fail;

const ACCEPT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Loopback {
    /// `None` with no network device.
    own: Option<Ipv4Addr>,
}

impl Loopback {
    pub(super) fn new(has_device: bool) -> Self {
        // Process ids have at most 22 bits, so no two sandboxes share an address.
        Loopback { own: has_device.then(|| Ipv4Addr::from_bits(0x7f40_0000 + std::process::id())) }
    }

    /// Whether nothing but this loopback is in reach, so that IP can be left to the kernel.
    pub(super) fn is_all(&self) -> bool {
        self.own.is_none()
    }

    /// The addresses at which a port of the sandbox may be, if the workload can be listening there.
    pub(super) fn addresses(&self, port: u16) -> io::Result<Vec<SocketAddr>> {
        match self.own {
            None => Ok(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]),
            Some(own) => listener_at(own, port).map(|address| vec![address]),
        }
    }

    pub(super) fn connect(&self, socket: &OwnedFd, address: SocketAddr) -> io::Result<()> {
        connect(socket, self.own.map_or(Ok(address), |own| listener_at(own, address.port()))?)
    }

    pub(super) fn bind(&self, socket: &OwnedFd, address: SocketAddr) -> io::Result<()> {
        let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
        let is_v6_only = address.is_ipv6() && sockopt::ipv6_v6only(socket) == Ok(true);
        let Some(own) = self.own.filter(|_| is_local && !is_v6_only) else {
            return fail(Errno::ADDRNOTAVAIL);
        };
        // The init's copy of a socket that was bound and then closed must not keep the port.
        sockopt::set_socket_reuseaddr(socket, true)?;
        Ok(net::bind(socket, &for_socket(socket, (own, address.port()).into())?)?)
    }

    /// Left to itself, `listen` would bind to every address of the host.
    pub(super) fn ensure_bound(&self, socket: &OwnedFd) -> io::Result<()> {
        match local_address(socket)? {
            address if Some(address.ip()) == self.own.map(IpAddr::V4) => Ok(()),
            _ => self.bind(socket, (Ipv4Addr::UNSPECIFIED, 0).into()),
        }
    }
}

/// Connects a socket of the workload's to the init, and returns the other end.
pub(super) fn catch(socket: &OwnedFd) -> io::Result<TcpStream> {
    let is_v6_only = sockopt::ipv6_v6only(socket) == Ok(true);
    let ip: IpAddr = if is_v6_only { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.into() };
    let listener = TcpListener::bind((ip, 0))?;
    sockopt::set_socket_timeout(&listener, sockopt::Timeout::Recv, Some(ACCEPT_TIMEOUT))?;
    connect(socket, listener.local_addr()?).or_else(|error| match error.raw_os_error() {
        Some(libc::EINPROGRESS) => Ok(()),
        _ => Err(error),
    })?;
    let expected = local_address(socket)?;
    // Another process may have got to the listener first.
    loop {
        if let (stream, peer) = listener.accept()?
            && peer == expected
        {
            return Ok(stream);
        }
    }
}

/// Undoes [`catch`], so that the socket can be connected again.
pub(super) fn let_go(socket: &OwnedFd) -> io::Result<()> {
    net::connect_unspec(socket)?;
    // That leaves an error on it, which reading takes off.
    Ok(sockopt::socket_error(socket).map(drop)?)
}

fn connect(socket: &OwnedFd, address: SocketAddr) -> io::Result<()> {
    Ok(net::connect(socket, &for_socket(socket, address)?)?)
}

fn for_socket(socket: &OwnedFd, address: SocketAddr) -> io::Result<SocketAddr> {
    Ok(match (sockopt::socket_domain(socket)?, address.ip()) {
        (AddressFamily::INET6, IpAddr::V4(ip)) => (ip.to_ipv6_mapped(), address.port()).into(),
        _ => address,
    })
}

fn local_address(socket: &OwnedFd) -> io::Result<SocketAddr> {
    let address = SocketAddr::try_from(net::getsockname(socket)?)?;
    Ok((address.ip().to_canonical(), address.port()).into())
}

/// A host's server that listens on every address would answer here too, so the listener must have exactly this one.
fn listener_at(own: Ipv4Addr, port: u16) -> io::Result<SocketAddr> {
    use io::BufRead;
    const LISTENING: &str = "0A";
    let word = |bytes| format!("{:08X}", u32::from_ne_bytes(bytes));
    let v4 = format!("{}:{port:04X}", word(own.octets()));
    let v6 = format!("{:016}{}{v4}", 0, word([0, 0, 0xff, 0xff]));
    for (table, wanted) in [("/proc/net/tcp", v4), ("/proc/net/tcp6", v6)] {
        let Ok(table) = fs::File::open(table) else { continue };
        // Listeners come first, after the heading.
        let mut listeners = io::BufReader::new(table)
            .lines()
            .skip(1)
            .map_while(|line| line.ok().filter(|line| line.split_whitespace().nth(3) == Some(LISTENING)));
        if listeners.any(|line| line.split_whitespace().nth(1) == Some(&wanted)) {
            return Ok((own, port).into());
        }
    }
    fail(Errno::CONNREFUSED)
}
