//! Files on their way into a sandbox that shares no disk with its supervisor, and on their way back.
//!
//! Both ways it is a run of [`Item`]s, each a [message](crate::message). After a file's come its bytes, in pieces that
//! each begin with their length as four big-endian bytes, up to an empty one.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

pub const MAX_PIECE: usize = 1 << 20;
/// In place of a piece's length: the rest of the file is withheld, and what has come is not to be kept.
const WITHHELD: u32 = u32::MAX;

/// Paths are relative, and a folder comes before what it holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Item {
    Folder {
        path: OsString,
        mode: u32,
    },
    File {
        path: OsString,
        mode: u32,
        modified: Duration,
    },
    Link {
        path: OsString,
        target: OsString,
    },
    /// Only on the way back, where what a folder held comes before the folder.
    Gone {
        path: OsString,
    },
    /// Only on the way back. It may have changed.
    Unreadable {
        path: OsString,
        why: String,
    },
    /// Without it, the run was cut short. On the way in, the init answers with a `Result<(), String>`.
    End,
}

/// How a file's bytes end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Body {
    Whole,
    Withheld,
}

/// A file's time, as [`Item::File`] has it.
pub fn since_1970(time: io::Result<SystemTime>) -> Duration {
    time.ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok()).unwrap_or_default()
}

pub fn send_bytes(stream: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    for piece in bytes.chunks(MAX_PIECE) {
        stream.write_all(&(piece.len() as u32).to_be_bytes())?;
        stream.write_all(piece)?;
    }
    Ok(())
}

pub fn end_body(stream: &mut impl Write, body: Body) -> io::Result<()> {
    stream.write_all(&if body == Body::Whole { 0 } else { WITHHELD }.to_be_bytes())
}

pub fn receive_body(
    stream: &mut impl Read,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<Body> {
    let (mut length, mut piece) = ([0; 4], Vec::new());
    loop {
        stream.read_exact(&mut length)?;
        match u32::from_be_bytes(length) {
            0 => return Ok(Body::Whole),
            WITHHELD => return Ok(Body::Withheld),
            length if length as usize <= MAX_PIECE => piece.resize(length as usize, 0),
            _ => return Err(io::Error::new(io::ErrorKind::InvalidData, "a piece of a file is over 1 MiB")),
        }
        stream.read_exact(&mut piece)?;
        take(&piece)?;
    }
}
