//! The init as a child of this process.

use std::os::fd::OwnedFd;
use std::os::unix::net;
use std::process::Stdio;
use std::{io, thread};

use parking_lot::Mutex;
use reeve_init::message::{self, Started};
use reeve_init::plan::Plan;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::{END_TIMEOUT, START_TIMEOUT};
use crate::{Refusal, program};

/// An init that has no plan yet.
type Waiting = (Child, net::UnixStream);

static AHEAD: Mutex<Option<thread::JoinHandle<io::Result<Waiting>>>> = Mutex::new(None);

pub(crate) struct Init {
    pub(crate) process: Child,
    pub(crate) stream: UnixStream,
}

/// Starts the next sandbox's init now, on another thread. It waits for its plan, and ends if this process does.
pub fn start_ahead(runtime: Handle) {
    let spawning = thread::Builder::new().spawn(move || {
        let _runtime = runtime.enter();
        spawn()
    });
    *AHEAD.lock() = spawning.ok();
}

impl Init {
    pub(crate) async fn start(plan: &Plan) -> Result<(Self, Started), Refusal> {
        let started = async {
            let ahead = AHEAD.lock().take().and_then(|spawning| spawning.join().ok());
            let (process, mut stream) = ahead.unwrap_or_else(spawn)?;
            // A plan fits the socket's buffer as a rule, and the init should have it before any other task runs.
            stream.set_write_timeout(Some(START_TIMEOUT))?;
            message::send_blocking(&mut stream, plan)?;
            stream.set_nonblocking(true)?;
            let mut stream = UnixStream::from_std(stream)?;
            message::receive(&mut stream).await.map(|started| (Init { process, stream }, started))
        };
        let started = timeout(START_TIMEOUT, started).await.map_err(io::Error::from).flatten();
        started.map_err(Refusal::cannot("start the sandbox's init"))
    }

    pub(super) async fn end(mut self) {
        drop(self.stream);
        let _ = timeout(END_TIMEOUT, self.process.wait()).await;
    }
}

fn spawn() -> io::Result<Waiting> {
    let (ours, theirs) = net::UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs);
    let mut command = Command::from(program::command()?);
    Ok((command.stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::null()).spawn()?, ours))
}
