//! Files that people write, however an editor or a shell saved them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::text::is_hidden;

/// What a word processor makes of quotes. The first three open a quotation.
pub const CURLY_QUOTES: [char; 8] = ['“', '‘', '„', '”', '’', '‚', '«', '»'];
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A regular file's bytes. Of a longer one there are `max_bytes + 1`, by which the caller knows it.
pub fn read(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    // Asked before opening, because opening a named pipe waits for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether a file starts as PowerShell's `>` and Notepad's "Unicode" start one.
pub fn is_utf16(start: &[u8]) -> bool {
    byte_order(start).is_some()
}

/// UTF-8 or UTF-16, without its byte order mark. The error is the text before the first NUL or bad byte.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (mut text, is_whole) = match (byte_order(bytes), bytes.as_chunks()) {
        (Some(unit), (pairs, rest)) => {
            let units = pairs.iter().copied().map(unit);
            let text: String = char::decode_utf16(units).map_while(Result::ok).collect();
            let is_whole = rest.is_empty() && text.encode_utf16().count() == pairs.len();
            (text, is_whole)
        }
        (None, _) => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (valid.to_owned(), valid.len() == bytes.len())
        }
    };
    text.drain(..text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len());
    match text.find('\0') {
        Some(end) => Err(text[..end].into()),
        None if is_whole => Ok(text),
        None => Err(text),
    }
}

/// Without the white space around it, that which copying from a page brings along included.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | BYTE_ORDER_MARK))
}

/// A no-break space, or another character that comes along unseen when text is pasted.
pub fn is_invisible(c: char) -> bool {
    !c.is_ascii() && is_hidden(c)
}

fn byte_order(start: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match start {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}
