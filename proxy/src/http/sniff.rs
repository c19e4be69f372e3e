//! Tells from a stream's first bytes what it carries, and puts them back.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, BytesMut};
use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use crate::dial::Stream;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0";
const MAX_METHOD_BYTES: usize = 32;
/// A request line or a ClientHello that has not ended by now is neither.
const MAX_OPENING_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Tls,
    Http1,
    Http2,
    Other,
}

/// None if more bytes are needed to tell.
fn kind_of(bytes: &[u8]) -> Option<Kind> {
    match bytes {
        [] | [0x16] => return None,
        [0x16, 0x03, ..] => return Some(Kind::Tls),
        _ => {}
    }
    let method = bytes.iter().take_while(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte)).count();
    if !(1..=MAX_METHOD_BYTES).contains(&method) || bytes.get(method).is_some_and(|byte| *byte != b' ') {
        return Some(Kind::Other);
    }
    let Some(end) = memchr::memchr(b'\n', bytes) else {
        return (bytes.len() >= MAX_OPENING_BYTES).then_some(Kind::Other);
    };
    Some(match bytes[..end].trim_ascii_end() {
        HTTP2_PREFACE => Kind::Http2,
        line if line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0") => Kind::Http1,
        _ => Kind::Other,
    })
}

/// A stream that can be read ahead. Dropping one of its futures loses no bytes.
pub(crate) struct Peekable {
    ahead: BytesMut,
    stream: Stream,
}

impl Peekable {
    pub(crate) fn new(stream: Stream) -> Self {
        Peekable::after(BytesMut::new(), stream)
    }

    pub(crate) fn after(ahead: BytesMut, stream: Stream) -> Self {
        Peekable { ahead, stream }
    }

    pub(crate) fn into_parts(self) -> (BytesMut, Stream) {
        (self.ahead, self.stream)
    }

    pub(super) fn has_spoken(&self) -> bool {
        !self.ahead.is_empty()
    }

    /// False at the end of the stream.
    pub(super) async fn read_ahead(&mut self) -> io::Result<bool> {
        self.ahead.reserve(2048);
        Ok(self.stream.read_buf(&mut self.ahead).await? > 0)
    }

    pub(super) async fn kind(&mut self) -> io::Result<Kind> {
        loop {
            match kind_of(&self.ahead) {
                Some(kind) => return Ok(kind),
                None if self.read_ahead().await? => {}
                None if self.has_spoken() => return Ok(Kind::Other),
                None => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
        }
    }

    /// The server's name in the ClientHello that the stream starts with. An error if it starts with none.
    pub(super) async fn server_name(&mut self) -> io::Result<Option<String>> {
        let (mut acceptor, mut fed) = (Acceptor::default(), 0);
        while fed < MAX_OPENING_BYTES && (fed < self.ahead.len() || self.read_ahead().await?) {
            fed += acceptor.read_tls(&mut &self.ahead[fed..])?;
            if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
                return Ok(accepted.client_hello().server_name().map(Into::into));
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

impl AsyncRead for Peekable {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buf);
        }
        let count = self.ahead.len().min(buf.remaining());
        buf.put_slice(&self.ahead[..count]);
        self.ahead.advance(count);
        if self.ahead.is_empty() {
            self.ahead = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Peekable {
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
    fn no_start_of_an_opening_is_taken_for_something_else() {
        for (opening, kind) in [
            (&b"\x16\x03\x01"[..], Kind::Tls),
            (b"GET /a?b HTTP/1.1\r\n", Kind::Http1),
            (b"PRI * HTTP/2.0\r\n", Kind::Http2),
            (b"GET key\r\n", Kind::Other),
            (b"SSH-2.0-OpenSSH", Kind::Other),
            (b"\0\0\0\x08", Kind::Other),
        ] {
            assert_eq!(kind_of(opening), Some(kind));
            assert!((0..opening.len()).all(|end| kind_of(&opening[..end]).is_none_or(|early| early == kind)));
        }
    }
}
