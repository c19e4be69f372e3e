//! Takes apart text that is known to be JSON. Nothing is checked again: only quotes and brackets are counted.

use super::Json;
use super::syntax::quote_or_backslash;

/// The items of an array, or the keys and values of an object by turns.
pub(super) fn of(container: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    let mut rest = &container.0[1..container.0.len() - 1];
    std::iter::from_fn(move || {
        let start = rest.bytes().position(|byte| !is_between_values(byte))?;
        let part;
        (part, rest) = rest[start..].split_at(value_length(&rest.as_bytes()[start..]));
        Some(Json(part))
    })
}

/// Every string at any depth that is not a key.
pub(super) fn strings(root: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    let mut rest = root.0;
    std::iter::from_fn(move || {
        loop {
            let start = rest.find('"')?;
            let string;
            (string, rest) = rest[start..].split_at(string_length(&rest.as_bytes()[start..]));
            if !rest.trim_ascii_start().starts_with(':') {
                return Some(Json(string));
            }
        }
    })
}

fn is_between_values(byte: u8) -> bool {
    matches!(byte, b',' | b':' | b' ' | b'\t' | b'\n' | b'\r')
}

fn value_length(bytes: &[u8]) -> usize {
    match bytes[0] {
        b'"' => string_length(bytes),
        b'{' | b'[' => container_length(bytes),
        _ => bytes.iter().take_while(|byte| !is_between_values(**byte)).count(),
    }
}

fn container_length(bytes: &[u8]) -> usize {
    let (mut at, mut depth) = (1, 1_usize);
    while depth > 0 {
        match bytes[at] {
            b'"' => at += string_length(&bytes[at..]) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

/// With its quotes.
fn string_length(bytes: &[u8]) -> usize {
    let mut at = 1;
    while let Some(offset) = quote_or_backslash(&bytes[at..]) {
        at += offset + 1;
        if bytes[at - 1] == b'"' {
            break;
        }
        at += 1;
    }
    at
}
