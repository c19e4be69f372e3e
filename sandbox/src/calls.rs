//! Answers an init's calls. Over the channel a connection's bytes follow its call; over a line, its socket does.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use reeve_init::channel::Incoming;
use reeve_init::descriptors;
use reeve_init::message::{self, Call, DRAIN_TIMEOUT, MAX_CALLS, MAX_CONNECTIONS, Refused};
use tokio::io::{AsyncRead, AsyncWrite, BufReader, Interest};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::lent::lend;

/// Judges what the workload asks for, and carries what it allows.
pub trait Outside: Send + Sync + 'static {
    /// What it takes to carry a connection that was allowed.
    type Passage: Send;

    fn judge(&self, call: Call) -> impl Future<Output = Result<Self::Passage, Refused>> + Send;

    /// An error says that the connection has broken off.
    fn carry(
        &self,
        passage: Self::Passage,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> impl Future<Output = io::Result<()>> + Send;
}

pub(crate) async fn answer_streams(mut calls: Incoming, outside: Arc<impl Outside>) {
    while let Some(mut stream) = calls.recv().await {
        let outside = outside.clone();
        tokio::spawn(async move {
            let call = message::receive_call(&mut stream).await?;
            let passage = outside.judge(call).await;
            message::send(&mut stream, &passage.as_ref().map(drop)).await?;
            if let Ok(passage) = passage
                && let Some(broken) = lend(stream, |it| outside.carry(passage, it)).await
            {
                broken.reset();
            }
            io::Result::Ok(())
        });
    }
}

/// The connections that were handed over. Dropping it ends them.
pub(crate) struct Handed {
    /// One permit for each.
    slots: Arc<Semaphore>,
    _lines: JoinSet<io::Result<()>>,
}

impl Handed {
    pub(crate) fn through(exchange: UnixStream, outside: Arc<impl Outside>) -> Self {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
        Handed { _lines: JoinSet::from_iter([take_lines(exchange, outside, slots.clone())]), slots }
    }

    /// Waits a moment for them to end by themselves.
    pub(crate) async fn drain(self) {
        drop(tokio::time::timeout(DRAIN_TIMEOUT, self.slots.acquire_many(MAX_CONNECTIONS)).await);
    }
}

async fn take_lines(
    exchange: UnixStream,
    outside: Arc<impl Outside>,
    slots: Arc<Semaphore>,
) -> io::Result<()> {
    let mut lines = JoinSet::new();
    loop {
        match receive_unix(&exchange).await {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            line => {
                while lines.try_join_next().is_some() {}
                // A line that is dropped fails its one call.
                if let Some(line) = line.ok().filter(|_| lines.len() < 2 * MAX_CALLS) {
                    lines.spawn(answer_line(line, outside.clone(), slots.clone()));
                }
            }
        }
    }
    while lines.join_next().await.is_some() {}
    Ok(())
}

async fn answer_line(line: UnixStream, outside: Arc<impl Outside>, slots: Arc<Semaphore>) {
    // The init sends a socket only after its verdict, so the buffer never swallows one.
    let (mut line, mut carried) = (BufReader::with_capacity(1024, line), JoinSet::new());
    while let Ok(call) = message::receive_call(&mut line).await {
        let verdict = match slots.clone().try_acquire_owned() {
            Ok(slot) => outside.judge(call).await.map(|passage| (passage, slot)),
            Err(_) => Err(Refused::TooMany),
        };
        if message::send(&mut line, &verdict.as_ref().map(drop)).await.is_err() {
            break;
        }
        let Ok((passage, slot)) = verdict else { continue };
        let socket = match receive(line.get_ref()).await {
            Ok(socket) => socket,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            // The init takes this line to be free again, so it stays open.
            Err(error) => {
                tracing::warn!("a connection was closed, most likely for want of open files: {error}");
                continue;
            }
        };
        while carried.try_join_next().is_some() {}
        let outside = outside.clone();
        carried.spawn(async move {
            let socket = std::net::TcpStream::from(socket);
            // Which also refuses whatever is not a TCP socket.
            socket.set_nodelay(true)?;
            socket.set_nonblocking(true)?;
            if let Some(broken) = lend(TcpStream::from_std(socket)?, |it| outside.carry(passage, it)).await {
                broken.set_zero_linger()?;
            }
            drop(slot);
            io::Result::Ok(())
        });
    }
    drop(line);
    while carried.join_next().await.is_some() {}
}

pub(crate) async fn receive_unix(socket: &UnixStream) -> io::Result<UnixStream> {
    let received = std::os::unix::net::UnixStream::from(receive(socket).await?);
    received.set_nonblocking(true)?;
    UnixStream::from_std(received)
}

async fn receive(socket: &UnixStream) -> io::Result<OwnedFd> {
    socket.async_io(Interest::READABLE, || descriptors::receive(socket)).await.map(|[one]| one)
}
