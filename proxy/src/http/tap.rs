//! Notices an HTTP/1.1 request that has both `Content-Length` and `Transfer-Encoding`.
//!
//! hyper drops the length and says nothing. That is safe, since every request is framed anew on its way out, but
//! no honest client sends both, so it is worth a refusal and a record. Nothing else relies on this reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Enough for the two headers and for a chunk's size.
const KEPT_OF_LINE: usize = 64;

/// Marks such a request.
#[derive(Clone, Copy)]
pub(super) struct Ambiguous;

pub(super) struct Tap<S> {
    stream: S,
    follower: Follower,
    is_ambiguous: Arc<AtomicBool>,
}

#[derive(Default)]
struct Follower {
    state: State,
    /// Bytes of body to pass over before the next line.
    skip: u64,
    line: Vec<u8>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Start,
    Head {
        length: Option<u64>,
        is_chunked: bool,
    },
    ChunkSize,
    Trailers,
    Ambiguous,
    /// What follows is not HTTP.
    Lost,
}

impl Follower {
    fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !matches!(self.state, State::Ambiguous | State::Lost) {
            let skipped = self.skip.min(bytes.len() as u64);
            self.skip -= skipped;
            bytes = &bytes[skipped as usize..];
            let end = memchr::memchr(b'\n', bytes);
            let kept = end.unwrap_or(bytes.len()).min(KEPT_OF_LINE - self.line.len());
            self.line.extend(bytes[..kept].iter().map(u8::to_ascii_lowercase));
            let Some(end) = end else { return };
            self.state = self.after_line();
            self.line.clear();
            bytes = &bytes[end + 1..];
        }
    }

    fn after_line(&mut self) -> State {
        let line = self.line.trim_ascii();
        let number =
            |digits: &[u8], radix| u64::from_str_radix(str::from_utf8(digits.trim_ascii()).ok()?, radix).ok();
        match self.state {
            State::Start | State::Trailers if line.is_empty() => State::Start,
            State::Start if line.starts_with(b"connect ") => State::Lost,
            State::Start => State::Head { length: None, is_chunked: false },
            State::Head { length, is_chunked } if line.is_empty() => match (length, is_chunked) {
                (Some(_), true) => State::Ambiguous,
                (None, true) => State::ChunkSize,
                (length, false) => {
                    self.skip = length.unwrap_or_default();
                    State::Start
                }
            },
            State::Head { length, is_chunked } => State::Head {
                length: line
                    .strip_prefix(b"content-length:")
                    .map(|it| number(it, 10).unwrap_or(0))
                    .or(length),
                is_chunked: is_chunked || line.starts_with(b"transfer-encoding:"),
            },
            State::ChunkSize => match line.split(|byte| *byte == b';').next().and_then(|it| number(it, 16)) {
                Some(0) => State::Trailers,
                Some(size) => {
                    self.skip = size.saturating_add(2);
                    State::ChunkSize
                }
                None => State::Lost,
            },
            same => same,
        }
    }
}

impl<S> Tap<S> {
    pub(super) fn new(stream: S, is_ambiguous: Arc<AtomicBool>) -> Self {
        Tap { stream, follower: Follower::default(), is_ambiguous }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Tap<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buf))?;
        self.follower.feed(&buf.filled()[before..]);
        self.is_ambiguous.store(self.follower.state == State::Ambiguous, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Tap<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_head_counts_however_it_is_split() {
        let both = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nCONTENT-LENGTH: 4\r\n\r\n";
        let size = both.len();
        let honest = format!(
            "PUT / HTTP/1.1\r\nContent-Length: {size}\r\n\r\n{both}\
             PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{size:x};a=b\r\n{both}\r\n0\r\nA: b\r\n\r\n"
        );
        for piece in 1..honest.len() {
            let mut follower = Follower::default();
            honest.as_bytes().chunks(piece).for_each(|bytes| follower.feed(bytes));
            assert!(follower.state == State::Start);
            both.as_bytes().chunks(piece).for_each(|bytes| follower.feed(bytes));
            assert!(follower.state == State::Ambiguous);
        }
    }
}
