//! Calls to a supervisor on the same kernel. It takes the socket itself, so no byte of a connection passes through here.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use reeve_init::descriptors;
use reeve_init::message::{self, Call, Refused};

use super::loopback;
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
    pub(super) fn call(&self, call: &Call, socket: &OwnedFd) -> io::Result<Result<(), Refused>> {
        let free = lock(&self.free).pop();
        let mut line = free.map_or_else(|| pair_through(&self.exchange), Ok)?;
        message::send_blocking(&mut line, call)?;
        // While the supervisor judges. Whatever another thread writes meanwhile goes no further than this end.
        let caught = loopback::catch(socket)?;
        let verdict: Result<(), Refused> = message::receive_blocking(&mut line)?;
        match verdict {
            Ok(()) => descriptors::send(&line, &[caught.as_fd()])?,
            Err(_) => loopback::let_go(socket)?,
        }
        lock(&self.free).push(line);
        Ok(verdict)
    }
}

fn pair_through(socket: impl AsFd) -> io::Result<UnixStream> {
    let (near, far) = UnixStream::pair()?;
    descriptors::send(socket, &[far.as_fd()]).map(|()| near)
}
