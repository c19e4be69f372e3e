//! Calls to a supervisor on the same kernel. It takes the socket itself, so no byte of a connection passes through here.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use reeve_init::descriptors;
use reeve_init::message::{self, Call, Refused};

use super::loopback;
use super::task::Task;
use crate::lock;

/// A line carries one call at a time, so there are as many as threads have ever called at once.
pub(crate) struct Lines {
    /// Takes the far end of each new line.
    exchange: UnixStream,
    free: Mutex<Vec<UnixStream>>,
}

impl Lines {
    /// Sends the supervisor its end of the exchange.
    pub(crate) fn offer(supervisor: impl AsFd) -> io::Result<Self> {
        Ok(Lines { exchange: pair_through(supervisor)?, free: Mutex::default() })
    }

    /// If the call is allowed, the socket is connected and the supervisor gets its other end.
    pub(super) fn call(
        &self,
        task: &Task<'_>,
        call: &Call,
        socket: &OwnedFd,
    ) -> io::Result<Result<(), Refused>> {
        let free = lock(&self.free).pop();
        let mut line = free.map_or_else(|| pair_through(&self.exchange), Ok)?;
        message::send_blocking(&mut line, call)?;
        // While the supervisor judges. Whatever another thread writes meanwhile goes no further than this end.
        // But a `connect` that is restarted must not find the socket connected.
        let early = task.listener.holds_signals.then(|| loopback::catch(socket)).transpose()?;
        let verdict: Result<(), Refused> = message::receive_blocking(&mut line)?;
        if verdict.is_ok() {
            descriptors::send(&line, &[early.map_or_else(|| loopback::catch(socket), Ok)?.as_fd()])?;
        } else if early.is_some() {
            loopback::let_go(socket)?;
        }
        lock(&self.free).push(line);
        Ok(verdict)
    }
}

fn pair_through(socket: impl AsFd) -> io::Result<UnixStream> {
    let (near, far) = UnixStream::pair()?;
    descriptors::send(socket, &[far.as_fd()]).map(|()| near)
}
