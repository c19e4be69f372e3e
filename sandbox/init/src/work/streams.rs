//! The standard streams of a session: pipes, or a pseudo-terminal.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use reeve_init::message::{Launch, Size, Terminal};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes, Winsize};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::{Doing, sys};

/// One end of a pipe, a socket or a terminal.
pub(super) struct Pipe(AsyncFd<OwnedFd>);

/// The init's ends.
pub(super) struct Streams {
    pub(super) input: Pipe,
    pub(super) output: Pipe,
    pub(super) errors: Option<Pipe>,
    pub(super) terminal: Option<OwnedFd>,
}

impl Streams {
    /// Gives the command's ends too. With `is_controlling`, a terminal becomes that of the init's own session.
    pub(super) fn open(launch: &Launch, is_controlling: bool) -> io::Result<(Self, [OwnedFd; 3])> {
        let (output, written) = match launch.terminal {
            Some(terminal) => open_terminal(terminal, is_controlling).doing("open a terminal")?,
            None => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        let (read, input) = match launch.terminal {
            Some(Terminal { is_input: true, .. }) => (written.try_clone()?, output.try_clone()?),
            _ => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        let (errors, complained) = match launch.merge_errors {
            true => (None, written.try_clone()?),
            false => io::pipe().map(|(reader, writer)| (Some(reader), writer.into()))?,
        };
        let streams = Streams {
            terminal: launch.terminal.map(|_| output.try_clone()).transpose()?,
            input: Pipe::new(input)?,
            output: Pipe::new(output)?,
            errors: errors.map(Pipe::new).transpose()?,
        };
        Ok((streams, [read, written, complained]))
    }
}

fn open_terminal(terminal: Terminal, is_controlling: bool) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let outer = pty::openpt(flags)?;
    pty::unlockpt(&outer)?;
    let inner = pty::ioctl_tiocgptpeer(&outer, flags)?;
    resize(&outer, terminal.size)?;
    let mut modes = termios::tcgetattr(&inner)?;
    modes.input_modes |= termios::InputModes::IUTF8;
    // The operator's terminal is then not raw, and does this itself.
    modes.output_modes.set(OutputModes::OPOST, terminal.is_input);
    termios::tcsetattr(&inner, OptionalActions::Now, &modes)?;
    if is_controlling {
        rustix::process::ioctl_tiocsctty(&inner)?;
    }
    Ok((outer, inner))
}

pub(super) fn resize(terminal: &OwnedFd, size: Size) -> io::Result<()> {
    let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(termios::tcsetwinsize(terminal, size)?)
}

impl Pipe {
    pub(super) fn new(end: impl Into<OwnedFd>) -> io::Result<Self> {
        let end = end.into();
        rustix::io::ioctl_fionbio(&end, true)?;
        sys::register(end).map(Pipe)
    }

    /// What is there now, without waiting for more.
    pub(super) fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, buffer)?)
    }
}

impl AsyncRead for Pipe {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        loop {
            let mut ready = ready!(self.0.poll_read_ready(cx))?;
            if let Ok(count) = ready.try_io(|_| self.read_now(buf.initialize_unfilled())) {
                return Poll::Ready(count.map(|count| buf.advance(count)));
            }
        }
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            let mut ready = ready!(self.0.poll_write_ready(cx))?;
            let is_closed = ready.ready().is_write_closed();
            match ready.try_io(|end| Ok(rustix::io::write(end, bytes)?)) {
                Ok(count) => return Poll::Ready(count),
                // A terminal that has hung up stays "ready" and full for ever.
                Err(_) if is_closed => return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
                Err(_) => {}
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
