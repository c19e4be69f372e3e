//! A stream with its two buffers. One task owns it, and polls both directions.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use hyper::body::Frame;
use tokio::io::AsyncWrite;
use tokio::task::coop::{poll_proceed, unconstrained};
use tokio_util::io::poll_read_buf;

use super::decode::Decoder;
use super::{Fault, head};
use crate::dial::Stream;
use crate::http::{MAX_HEAD_BYTES, Peekable};

/// A read asks for twice as much whenever the last one was given all that it asked for.
const FIRST_READ_BYTES: usize = 8 << 10;
const MAX_READ_BYTES: usize = 256 << 10;
const MIN_ROOM_BYTES: usize = 1 << 10;
/// Smaller pieces are copied together, up to about this much for one write.
const GATHERED_BYTES: usize = 16 << 10;

pub(crate) struct Connection {
    stream: Stream,
    input: BytesMut,
    read_bytes: usize,
    /// How much of `input` is known to hold no end of a head.
    searched: usize,
    output: Vec<u8>,
    /// What follows `output`, uncopied.
    large: Bytes,
    after_large: &'static [u8],
    /// Of `output`.
    written: usize,
    is_flushed: bool,
}

impl Connection {
    pub(crate) fn new(stream: Peekable) -> Self {
        let (input, stream) = stream.into_parts();
        Connection {
            stream,
            input,
            read_bytes: FIRST_READ_BYTES,
            searched: 0,
            output: Vec::new(),
            large: Bytes::new(),
            after_large: b"",
            written: 0,
            is_flushed: true,
        }
    }

    /// For another protocol, with what has been read of that.
    pub(super) fn into_stream(self) -> Stream {
        if self.input.is_empty() { self.stream } else { Box::new(Peekable::after(self.input, self.stream)) }
    }

    pub(super) fn has_input(&self) -> bool {
        !self.input.is_empty()
    }

    /// Whether a connection that was left idle has neither closed nor spoken since. What it said unasked would be
    /// taken for the next response.
    pub(crate) fn is_quiet(&mut self) -> bool {
        // A task that has used up its turn would be told to wait, whatever there is to read.
        !self.has_input() && unconstrained(poll_fn(|cx| self.poll_fill(cx))).now_or_never().is_none()
    }

    /// Gives back the memory that a large message took.
    pub(super) fn rest(&mut self) {
        if self.read_bytes > FIRST_READ_BYTES && self.input.is_empty() {
            (self.input, self.read_bytes) = (BytesMut::new(), FIRST_READ_BYTES);
        }
        self.output.shrink_to(FIRST_READ_BYTES);
    }

    /// Reads some more. False at the end of the stream.
    pub(super) fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let room = |input: &BytesMut| input.capacity() - input.len();
        if !self.input.try_reclaim(self.read_bytes) && room(&self.input) < MIN_ROOM_BYTES {
            self.input.reserve(self.read_bytes);
        }
        let read = ready!(poll_read_buf(Pin::new(&mut self.stream), cx, &mut self.input))?;
        if room(&self.input) == 0 {
            self.read_bytes = MAX_READ_BYTES.min(self.read_bytes * 2);
        }
        Poll::Ready(Ok(read > 0))
    }

    /// One read can bring thousands of heads or chunks. Each counts as a read, so that other tasks get their turns.
    fn poll_turn(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.has_input() {
            ready!(poll_proceed(cx)).made_progress();
        }
        Poll::Ready(())
    }

    pub(super) fn poll_head<H>(
        &mut self,
        cx: &mut Context<'_>,
        parse: impl Fn(&Bytes) -> Result<Option<H>, Fault>,
    ) -> Poll<Result<H, Fault>> {
        ready!(self.poll_turn(cx));
        loop {
            if self.input.len() > self.searched {
                let allowed = &self.input[..self.input.len().min(MAX_HEAD_BYTES as usize)];
                if let Some(end) = head::end(allowed, self.searched)? {
                    self.searched = 0;
                    let head = parse(&self.input.split_to(end).freeze())?;
                    return Poll::Ready(head.ok_or(Fault::Malformed("a head that ends too soon")));
                } else if allowed.len() == MAX_HEAD_BYTES as usize {
                    return Poll::Ready(Err(Fault::HeadTooLarge));
                } else if self.searched == 0 {
                    // What is not HTTP at all is told so at once.
                    parse(&Bytes::copy_from_slice(allowed))?;
                }
                self.searched = self.input.len();
            }
            if !ready!(self.poll_fill(cx))? {
                return Poll::Ready(Err(Fault::Closed));
            }
        }
    }

    /// The body, if all of it has been read already.
    pub(super) fn take_whole(&mut self, decoder: Decoder) -> Option<Bytes> {
        match decoder.length().filter(|length| *length <= self.input.len() as u64)? {
            0 => Some(Bytes::new()),
            length => Some(self.input.split_to(length as usize).freeze()),
        }
    }

    /// None if the body has ended, or more of it must be read.
    pub(super) fn take_frame(&mut self, decoder: &mut Decoder) -> Result<Option<Frame<Bytes>>, Fault> {
        decoder.next(&mut self.input)
    }

    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        decoder: &mut Decoder,
    ) -> Poll<Result<Option<Frame<Bytes>>, Fault>> {
        ready!(self.poll_turn(cx));
        loop {
            let frame = self.take_frame(decoder)?;
            if frame.is_some() || *decoder == Decoder::Done {
                return Poll::Ready(Ok(frame));
            }
            match (ready!(self.poll_fill(cx))?, *decoder) {
                (true, _) => {}
                (false, Decoder::UntilClosed) => *decoder = Decoder::Done,
                (false, _) => return Poll::Ready(Err(Fault::Closed)),
            }
        }
    }

    /// Reads to the end of the stream, and keeps nothing.
    pub(super) fn poll_discard(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while let Ok(true) = ready!(self.poll_fill(cx)) {
            self.input.clear();
        }
        Poll::Ready(())
    }

    /// Whether it must be flushed before it is given more.
    pub(super) fn is_full(&self) -> bool {
        self.output.len() >= GATHERED_BYTES || !self.large.is_empty() || !self.after_large.is_empty()
    }

    /// What is to be written, to add to.
    pub(super) fn output(&mut self) -> &mut Vec<u8> {
        self.is_flushed = false;
        &mut self.output
    }

    pub(super) fn queue(&mut self, data: Bytes, after: &'static [u8]) {
        self.is_flushed = false;
        if data.len() < GATHERED_BYTES {
            self.output.extend_from_slice(&data);
            self.output.extend_from_slice(after);
        } else {
            (self.large, self.after_large) = (data, after);
        }
    }

    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_flushed {
            return Poll::Ready(Ok(()));
        }
        loop {
            let (stream, gathered) = (Pin::new(&mut self.stream), &self.output[self.written..]);
            let wrote = match (&self.large, self.after_large) {
                (data, []) if data.is_empty() && gathered.is_empty() => break,
                (data, []) if data.is_empty() => stream.poll_write(cx, gathered),
                (data, after) => stream.poll_write_vectored(cx, &[gathered, data, after].map(IoSlice::new)),
            };
            match ready!(wrote)? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                wrote => self.advance(wrote),
            }
        }
        (self.large, self.written) = (Bytes::new(), 0);
        self.output.clear();
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        self.is_flushed = true;
        Poll::Ready(Ok(()))
    }

    fn advance(&mut self, wrote: usize) {
        let of_output = wrote.min(self.output.len() - self.written);
        let of_data = self.large.len().min(wrote - of_output);
        self.written += of_output;
        self.large.advance(of_data);
        self.after_large.advance(wrote - of_output - of_data);
    }

    pub(super) fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_flush(cx))?;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
