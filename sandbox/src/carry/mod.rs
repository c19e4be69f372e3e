//! Folders for a sandbox that shares no disk with this machine. They are copied in by [`send`], and what the workload
//! changed in the working folder comes back by [`incoming`] and [`apply`], within its [`bounds`].
//!
//! Every path on this side is walked a step at a time from an open folder, and no symlink is followed.

mod apply;
mod bounds;
mod disk;
mod incoming;
mod send;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};

use self::bounds::Bounds;
use self::disk::State;
pub(crate) use self::send::Cargo;

/// The most that is copied, each way.
const MAX_BYTES: u64 = 8 << 30;
const MAX_ITEMS: u64 = 1_000_000;
/// How long a copy may make no progress.
const STALL: Duration = Duration::from_secs(300);
/// One that stalls fails long before this.
pub const COPY_TIMEOUT: Duration = Duration::from_secs(6 * 3600);
const BUFFER: usize = 64 << 10;
/// The most files that are named, of those that one copy leaves out.
const MAX_NAMED: usize = 20;

/// The working folder as it was sent.
pub(crate) struct Original {
    folder: File,
    /// Where changes arrive and are set aside, by its relative path. `None` if no folder is writable.
    harbour: Option<(PathBuf, File)>,
    bounds: Bounds,
    /// By relative path.
    sent: BTreeMap<PathBuf, State>,
}

/// What the operator is to be told of a copy.
#[derive(Default)]
struct Remarks {
    lines: Vec<String>,
    more: usize,
}

#[derive(Default)]
struct Tally {
    bytes: u64,
    items: u64,
}

/// Does a copy on a thread of its own, joined to `stream`. Giving up cuts the stream, and waits for the thread.
pub(crate) async fn over<T: Send + 'static>(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    given_up: impl Future<Output = ()>,
    copy: impl FnOnce(&UnixStream) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (near, far) = UnixStream::pair()?;
    near.set_read_timeout(Some(STALL))?;
    near.set_write_timeout(Some(STALL))?;
    far.set_nonblocking(true)?;
    let mut far = tokio::net::UnixStream::from_std(far)?;
    let mut copying = tokio::task::spawn_blocking(move || copy(&near));
    tokio::select! {
        copied = &mut copying => return copied?,
        _ = copy_bidirectional_with_sizes(&mut far, stream, BUFFER, BUFFER) => {}
        () = given_up => {}
    }
    drop(far);
    copying.await?
}

/// In the words of a copy, for the errors of its stream.
pub(crate) fn explained(error: io::Error) -> io::Error {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof, WouldBlock};
    match error.kind() {
        WouldBlock => io::Error::other(format!("nothing has moved for {} s", STALL.as_secs())),
        BrokenPipe | ConnectionReset | UnexpectedEof => io::Error::other("the copy was cut short"),
        _ => error,
    }
}

impl Remarks {
    fn add(&mut self, line: String) {
        if self.lines.len() < MAX_NAMED { self.lines.push(line) } else { self.more += 1 }
    }

    fn finish(mut self) -> Vec<String> {
        self.lines.extend((self.more > 0).then(|| format!("and so it is for {} more", self.more)));
        self.lines
    }
}

impl Tally {
    fn add(&mut self, items: u64, bytes: usize) -> io::Result<()> {
        self.items += items;
        self.bytes += bytes as u64;
        match self.items <= MAX_ITEMS && self.bytes <= MAX_BYTES {
            true => Ok(()),
            false => {
                Err(io::Error::other(format!("it is over {} GiB or {MAX_ITEMS} files", MAX_BYTES >> 30)))
            }
        }
    }
}
