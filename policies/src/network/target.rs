//! The one spelling of a request's path, which is both judged and sent.

use std::borrow::Cow;
use std::fmt::Write;

use crate::text::Alphabet;

const MAX_PATH_BYTES: usize = 4096;
/// Stands for `%2F` while the path is taken apart. No decoded path holds a control character.
const ENCODED_SLASH: u8 = 0x01;

static TOKEN: Alphabet = Alphabet::with(b"!#$%&'*+-.^_`|~");
/// What a segment of a canonical path has unescaped.
static PLAIN: Alphabet = Alphabet::with(b"-._~!$&'()*+,=:@");

/// Whether text can be a method or a header's name.
pub(super) fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| TOKEN.has(byte))
}

/// An encoded slash stays `%2F`, for the caller to accept or refuse. The error completes "the path …".
pub fn canonical_path(path: &str) -> Result<Cow<'_, str>, &'static str> {
    if !path.starts_with('/') || path.len() > MAX_PATH_BYTES {
        return Err("must start with `/` and be at most 4096 bytes long");
    }
    let bytes = path.as_bytes();
    let is_canonical = |pair: &[u8; 2]| match *pair {
        [b'/', b'.' | b'/'] => false,
        [_, byte] => PLAIN.has(byte) || byte == b'/',
    };
    if bytes.array_windows().all(is_canonical) {
        return Ok(path.into());
    }
    if bytes.iter().any(|byte| !byte.is_ascii() || *byte == b'#') {
        return Err("holds a `#` or a character that is not ASCII");
    }
    let mut decoded = Vec::with_capacity(path.len());
    for unit in decode(bytes) {
        decoded.push(match unit.ok_or("holds a malformed escape")? {
            (byte, _) if byte.is_ascii_control() => return Err("holds a control character"),
            (b'/', true) => ENCODED_SLASH,
            (byte, _) => byte,
        });
    }
    let mut segments = Vec::new();
    let mut ends_in_slash = false;
    for segment in decoded[1..].split(|byte| *byte == b'/') {
        let segment = segment.split(|byte| *byte == b';').next().unwrap_or_default();
        ends_in_slash = matches!(segment, b"" | b"." | b"..");
        match segment {
            b"" | b"." => {}
            b".." => drop(segments.pop().ok_or("climbs above the root")?),
            _ if hides_a_dot_segment(segment) => {
                return Err("holds a dot segment beside an encoded slash or a backslash");
            }
            _ => segments.push(segment),
        }
    }
    let mut canonical = String::with_capacity(path.len());
    for segment in segments {
        canonical.push('/');
        for byte in segment.iter().map(|byte| if *byte == ENCODED_SLASH { b'/' } else { *byte }) {
            if PLAIN.has(byte) { canonical.push(byte.into()) } else { _ = write!(canonical, "%{byte:02X}") }
        }
    }
    canonical.extend(ends_in_slash.then_some('/'));
    Ok(canonical.into())
}

/// From a server that decodes before it splits, or that runs on Windows.
fn hides_a_dot_segment(segment: &[u8]) -> bool {
    segment.split(|byte| matches!(*byte, ENCODED_SLASH | b'\\')).any(|part| matches!(part, b"." | b".."))
}

/// Each byte, and whether it was an escape. `None` for a malformed escape.
pub(super) fn decode(mut bytes: &[u8]) -> impl Iterator<Item = Option<(u8, bool)>> {
    std::iter::from_fn(move || {
        let first = *bytes.split_off_first()?;
        let mut digit = || char::from(*bytes.split_off_first()?).to_digit(16);
        Some(if first == b'%' {
            digit().zip(digit()).map(|(high, low)| ((high * 16 + low) as u8, true))
        } else {
            Some((first, false))
        })
    })
}
