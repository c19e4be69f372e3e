//! TCP connections. One that leaves the sandbox goes to the supervisor, if the supervisor agrees.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;

use reeve_init::message::{self, Call, DRAIN_TIMEOUT, MAX_CONNECTIONS, Refused};
use reeve_init::plan::GATEWAY_PORT;
use rustix::io::Errno;
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::TcpStream;

use super::task::Task;
use super::{Watch, fail, loopback};

const BUFFER: usize = 32 << 10;

impl Watch {
    pub(super) fn connect_tcp(
        &self,
        task: &Task<'_>,
        socket: &OwnedFd,
        address: SocketAddr,
    ) -> io::Result<()> {
        let (ip, port) = (address.ip(), address.port());
        // Some programs call `connect` again to learn how the first call went.
        if rustix::net::getpeername(socket).is_ok() {
            return fail(Errno::ISCONN);
        }
        let name = self.names.name_of(ip);
        let is_local = ip.is_loopback() || ip.is_unspecified();
        let call = if port == 53 && name.is_none() {
            tokio::spawn(super::dns::serve_tcp(self.names.clone(), self.capture(socket)?));
            return Ok(());
        } else if ip == IpAddr::V4(Ipv4Addr::LOCALHOST) && port == GATEWAY_PORT {
            Call::Gateway { program: task.still(self.identities.identify(task))? }
        } else if is_local {
            return self.loopback.connect(socket, address);
        } else {
            let program = task.still(self.identities.identify(task))?;
            Call::Connect { host: name.unwrap_or_else(|| ip.to_string()), port, program }
        };
        let verdict = match &self.lines {
            Some(lines) => lines.call(task, &call, socket)?,
            None => self.relay(&call, socket)?,
        };
        verdict.or_else(|refused| match refused {
            Refused::ByPolicy => fail(Errno::ACCESS),
            Refused::Unreachable => fail(Errno::CONNREFUSED),
            Refused::TooMany => fail(Errno::NOBUFS),
        })
    }

    fn relay(&self, call: &Call, socket: &OwnedFd) -> io::Result<Result<(), Refused>> {
        let Ok(slot) = self.connections.clone().try_acquire_owned() else { return Ok(Err(Refused::TooMany)) };
        let mut stream = self.channel.open();
        self.runtime.block_on(message::send(&mut stream, call))?;
        if let refusal @ Err(_) = self.runtime.block_on(message::receive(&mut stream))? {
            return Ok(refusal);
        }
        let mut inside = self.capture(socket)?;
        tokio::spawn(async move {
            if copy_bidirectional_with_sizes(&mut inside, &mut stream, BUFFER, BUFFER).await.is_err() {
                // A reset, so that a broken stream is not taken for a whole one.
                drop(inside.set_zero_linger());
            }
            drop(slot);
        });
        Ok(Ok(()))
    }

    fn capture(&self, socket: &OwnedFd) -> io::Result<TcpStream> {
        let stream = loopback::catch(socket)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        stream.try_into()
    }

    /// Connects to a server of the workload's.
    pub(crate) async fn dial(&self, port: u16) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(&self.loopback.addresses(port)?[..]).await?;
        stream.set_nodelay(true).map(|()| stream)
    }

    /// Waits a moment for the connections that are left to end.
    pub(crate) async fn drain(&self) {
        drop(tokio::time::timeout(DRAIN_TIMEOUT, self.connections.acquire_many(MAX_CONNECTIONS)).await);
    }
}
