//! Takes a body out of its framing. Chunks are read strictly: each of their lines ends in CRLF, and has no other.

use bytes::{Buf, Bytes, BytesMut};
use hyper::body::{Frame, SizeHint};

use super::{Fault, head};

/// A chunk's size with its extensions, which are dropped.
const MAX_SIZE_LINE_BYTES: usize = 4 << 10;
const MAX_TRAILER_BYTES: usize = 16 << 10;

/// What comes next, with how many bytes are left of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Decoder {
    Length(u64),
    UntilClosed,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    Done,
}

impl Decoder {
    pub(super) fn of_length(length: u64) -> Self {
        if length == 0 { Decoder::Done } else { Decoder::Length(length) }
    }

    /// Of the rest of the body, if that is known.
    pub(super) fn length(self) -> Option<u64> {
        match self {
            Decoder::Length(left) => Some(left),
            Decoder::Done => Some(0),
            _ => None,
        }
    }

    pub(super) fn size_hint(self) -> SizeHint {
        self.length().map(SizeHint::with_exact).unwrap_or_default()
    }

    /// Takes the next frame off `input`. None if it is done, or needs more.
    pub(super) fn next(&mut self, input: &mut BytesMut) -> Result<Option<Frame<Bytes>>, Fault> {
        while !input.is_empty() {
            match *self {
                Decoder::Length(left) => {
                    let (data, left) = take(input, left);
                    *self = Decoder::of_length(left);
                    return Ok(Some(data));
                }
                Decoder::UntilClosed => return Ok(Some(take(input, u64::MAX).0)),
                Decoder::ChunkSize => {
                    let Some(end) = find(input, b"\n", MAX_SIZE_LINE_BYTES)? else { break };
                    let size = chunk_size(&input[..end]).ok_or(Fault::Malformed("a bad chunk size"))?;
                    *self = if size == 0 { Decoder::Trailers } else { Decoder::Chunk(size) };
                    input.advance(end);
                }
                Decoder::Chunk(left) => {
                    let (data, left) = take(input, left);
                    *self = if left == 0 { Decoder::ChunkEnd } else { Decoder::Chunk(left) };
                    return Ok(Some(data));
                }
                Decoder::ChunkEnd | Decoder::Trailers if input.starts_with(b"\r\n") => {
                    *self = if *self == Decoder::ChunkEnd { Decoder::ChunkSize } else { Decoder::Done };
                    input.advance(2);
                }
                Decoder::ChunkEnd if input[..] == *b"\r" => break,
                Decoder::ChunkEnd => return Err(Fault::Malformed("a chunk that is longer than its size")),
                Decoder::Trailers => {
                    let Some(end) = find(input, b"\r\n\r\n", MAX_TRAILER_BYTES)? else { break };
                    let trailers = head::trailers(&input.split_to(end).freeze())?;
                    *self = Decoder::Done;
                    return Ok(Some(Frame::trailers(trailers)));
                }
                Decoder::Done => break,
            }
        }
        Ok(None)
    }
}

/// Up to `wanted` bytes, and how many more are wanted then.
fn take(input: &mut BytesMut, wanted: u64) -> (Frame<Bytes>, u64) {
    let length = wanted.min(input.len() as u64);
    (Frame::data(input.split_to(length as usize).freeze()), wanted - length)
}

/// Where the first `ending` ends, which must be within `limit`.
fn find(input: &[u8], ending: &[u8], limit: usize) -> Result<Option<usize>, Fault> {
    match memchr::memmem::find(&input[..input.len().min(limit)], ending) {
        None if input.len() >= limit => Err(Fault::Malformed("a chunk's line or trailers that are too long")),
        found => Ok(found.map(|at| at + ending.len())),
    }
}

fn chunk_size(line: &[u8]) -> Option<u64> {
    let line = line.strip_suffix(b"\r\n").filter(|line| !line.contains(&b'\r'))?;
    let (digits, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
    let next = rest.iter().find(|byte| !b" \t".contains(byte));
    head::number(digits, 16).filter(|_| matches!(next, None | Some(b';')))
}
