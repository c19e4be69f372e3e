//! The checks that JSON's grammar leaves out: duplicate keys and depth.

use std::borrow::Cow;

use super::{Json, JsonError};

/// The deepest nesting of arrays and objects in a message that is judged.
pub const MAX_DEPTH: usize = 100;

/// One pass, without recursion. The text is valid JSON, so a string that a colon follows is a key.
pub(super) fn check(json: Json<'_>) -> Result<(), JsonError> {
    let bytes = json.0.as_bytes();
    // The keys of every open object, and for each open container where its own keys begin.
    let mut keys: Vec<Cow<'_, str>> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    let mut last_string = 0..0;
    let mut at = 0;
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => {
                last_string = at..string_end(bytes, at);
                at = last_string.end;
                continue;
            }
            b':' => keys.push(Json(&json.0[last_string.clone()]).as_str().ok_or(JsonError::BadKey)?),
            b'{' | b'[' if open.len() == MAX_DEPTH => return Err(JsonError::TooDeep),
            b'{' | b'[' => open.push(keys.len()),
            b'}' | b']' => {
                let first = open.pop().unwrap_or_default();
                if let Some(key) = first_duplicate(&mut keys[first..]) {
                    return Err(JsonError::DuplicateKey(key.chars().take(80).collect()));
                }
                keys.truncate(first);
            }
            _ => {}
        }
        at += 1;
    }
    Ok(())
}

/// The index just past the closing quote of the string that opens at `start`.
fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(offset) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += offset;
        if bytes[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
    bytes.len()
}

/// Sorts, so that an object with many keys costs n log n.
pub(super) fn first_duplicate<K: Ord>(keys: &mut [K]) -> Option<&K> {
    keys.sort_unstable();
    keys.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| &pair[0])
}
