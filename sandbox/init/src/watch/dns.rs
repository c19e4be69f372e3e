//! Answers name lookups on each kind of socket that a workload may ask on.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;

use reeve_init::names::Names;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

const MAX_QUERY_BYTES: usize = 1500;

pub(super) async fn serve_udp(names: Arc<Names>, socket: UdpSocket) {
    let mut query = [0; MAX_QUERY_BYTES];
    while let Ok((count, client)) = socket.recv_from(&mut query).await {
        if let Some(reply) = names.reply(&query[..count]) {
            drop(socket.send_to(&reply, client).await);
        }
    }
}

/// Serves the other end of what a workload takes for a UDP socket, until that is closed.
pub(super) fn serve_pair(names: Arc<Names>, end: OwnedFd) -> io::Result<()> {
    let end = UnixDatagram::from(end);
    end.set_nonblocking(true)?;
    let end = tokio::net::UnixDatagram::from_std(end)?;
    tokio::spawn(async move {
        let mut query = [0; MAX_QUERY_BYTES];
        while let Ok(count @ 1..) = end.recv(&mut query).await {
            if let Some(reply) = names.reply(&query[..count]) {
                drop(end.send(&reply).await);
            }
        }
    });
    Ok(())
}

pub(super) async fn serve_tcp(names: Arc<Names>, mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = [0; MAX_QUERY_BYTES];
    loop {
        let length = stream.read_u16().await?.into();
        let query = buffer.get_mut(..length).ok_or(io::ErrorKind::InvalidData)?;
        stream.read_exact(query).await?;
        let reply = names.reply(query).ok_or(io::ErrorKind::InvalidData)?;
        stream.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).await?;
    }
}
