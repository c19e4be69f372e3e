//! Gives a container's first process the streams of one that is started beside it.
//!
//! A cluster copies all that a first process prints into the node's logs, and the channel carries all of a workload's
//! traffic. What an `exec` prints is not logged. But the init must be the first process, so that its end is the
//! container's.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::thread;
use std::time::{Duration, Instant};

use reeve_init::descriptors;
use reeve_init::message::{self, greeting};
use rustix::net::sockopt;

use crate::Doing;

const ADDRESS: &str = "reeve-init";
/// A container counts as running a moment before its first process listens.
const LISTEN_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(10);

/// In the first process. Without a supervisor it gives up, and so the pod ends. Nothing listens once it returns.
pub(crate) fn receive(seconds: &OsStr) -> io::Result<()> {
    let patience = Duration::from_secs(seconds.to_string_lossy().parse().map_err(io::Error::other)?);
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(ADDRESS)?)?;
    sockopt::set_socket_timeout(&listener, sockopt::Timeout::Recv, Some(patience))?;
    let (giver, _) = listener.accept().map_err(|_| io::Error::other("no supervisor has come"))?;
    giver.set_read_timeout(Some(patience))?;
    let [input, output] = descriptors::receive(&giver).doing("take the supervisor's streams")?;
    rustix::stdio::dup2_stdin(input)?;
    rustix::stdio::dup2_stdout(&output)?;
    message::send_blocking(&mut File::from(output), &greeting())
}

/// In the process beside it, which then holds neither. It stays, since its end would be the end of the streams.
pub(crate) fn give() -> io::Result<()> {
    let (address, start) = (SocketAddr::from_abstract_name(ADDRESS)?, Instant::now());
    let taker = loop {
        match UnixStream::connect_addr(&address) {
            Err(_) if start.elapsed() < LISTEN_TIMEOUT => thread::sleep(RETRY),
            taker => break taker.doing("reach the container's first process")?,
        }
    };
    // It is outside the fence, and has the same user as the workload.
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    descriptors::send(taker, &[io::stdin().as_fd(), io::stdout().as_fd()])?;
    // Not standard error: containerd closes an `exec`'s input when either output ends.
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null).and_then(|()| rustix::stdio::dup2_stdout(&null))?;
    loop {
        thread::park();
    }
}
