//! The spellings of a placeholder.

use std::ops::Range;

const OURS: &str = "reeve:resolve:";
/// For SDKs that check a token's shape: `xoxb-REEVE-RESOLVE-ENV-KEY`, prefix and all.
const OURS_SHAPED: &str = "REEVE-RESOLVE-ENV-";
const MARKERS: [&str; 4] = [OURS, OURS_SHAPED, "openshell:resolve:", "OPENSHELL-RESOLVE-ENV-"];

pub fn placeholder_for(key: &str) -> String {
    format!("{OURS}env:{key}")
}

pub(super) fn shaped(prefix: &str, key: &str) -> String {
    format!("{prefix}{OURS_SHAPED}{key}")
}

pub fn is_key(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_key_char)
}

/// Whether the text holds a placeholder, or a mistyped one.
pub fn mentions_placeholder(text: &str) -> bool {
    find_marker(text).is_some()
}

/// The one that ends first. Each ends in `:` or `-`, after an `e` or a `V`.
fn find_marker(text: &str) -> Option<Range<usize>> {
    let bytes = Some(text).filter(|text| text.len() >= OURS.len())?.as_bytes();
    let ends = memchr::memchr2_iter(b':', b'-', bytes).map(|at| &bytes[..=at]);
    ends.filter(|start| matches!(start, [.., b'e' | b'V', _])).find_map(|start| {
        let marker = MARKERS.iter().find(|marker| start.ends_with(marker.as_bytes()))?;
        Some(start.len() - marker.len()..start.len())
    })
}

pub(super) struct Placeholder<'a> {
    pub range: Range<usize>,
    /// Empty if the placeholder is malformed.
    pub key: &'a str,
    marker_at: usize,
    /// A prefix may come before the marker.
    is_shaped: bool,
}

/// How the text around a placeholder will be decoded.
#[derive(Clone, Copy)]
pub(super) enum Escapes {
    Json,
    Percent,
}

impl Placeholder<'_> {
    /// The key without the `v12_` or `s<64 hex>_` that OpenShell puts before it.
    pub(super) fn unversioned_key(&self) -> Option<&str> {
        let (version, key) = self.key.split_once('_')?;
        let is_version = match version.as_bytes() {
            [b'v', digits @ ..] => !digits.is_empty() && digits.iter().all(u8::is_ascii_digit),
            [b's', digits @ ..] => digits.len() == 64 && digits.iter().all(u8::is_ascii_hexdigit),
            _ => false,
        };
        is_version.then_some(key)
    }

    /// A known prefix says where the placeholder starts: in `/botxoxb-REEVE-…`, `bot` is not part of it.
    pub(super) fn range_with(&self, text: &str, prefix: Option<&str>) -> Range<usize> {
        let before = prefix.filter(|_| self.is_shaped).and_then(|it| text[..self.marker_at].strip_suffix(it));
        before.map_or(self.range.start, str::len)..self.range.end
    }

    /// `range` without the end of an escape that began before it. `None` if the marker is itself part of one.
    ///
    /// A secret in that place would be decoded to other text, which the scrubber would not know when it came back.
    pub(super) fn clear_of(&self, escapes: Escapes, text: &str, range: Range<usize>) -> Option<Range<usize>> {
        let start = escapes.end_around(text.as_bytes(), range.start).unwrap_or(range.start);
        (start <= self.marker_at).then_some(start..range.end)
    }
}

impl Escapes {
    /// The end of an escape that begins before `at` and ends after it.
    fn end_around(self, text: &[u8], at: usize) -> Option<usize> {
        let is_escaped =
            |start: usize| text[..start].iter().rev().take_while(|it| **it == b'\\').count() % 2 == 1;
        let length = |start: usize| match (self, &text[start..]) {
            (Escapes::Percent, [b'%', ..]) => "%00".len(),
            (Escapes::Json, [b'\\', ..]) if is_escaped(start) => 0,
            (Escapes::Json, [b'\\', b'u', ..]) => r"\u0000".len(),
            (Escapes::Json, [b'\\', ..]) => r"\n".len(),
            _ => 0,
        };
        (at.saturating_sub(r"\u000".len())..at).map(|start| start + length(start)).find(|end| *end > at)
    }
}

/// In order, in one pass over the text.
pub(super) fn all(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let rest = &text[from..];
        let marker = find_marker(rest)?;
        let (before, after) = (&rest[..marker.start], &rest[marker.end..]);
        let is_shaped = rest[marker].ends_with('-');
        let start = if is_shaped { before.trim_end_matches(|c| is_key_char(c) || c == '-') } else { before };
        let named = if is_shaped { Some(after) } else { after.strip_prefix("env:") };
        let key = named.map_or("", |named| {
            &named[..named.bytes().take_while(|byte| is_key_char((*byte).into())).count()]
        });
        let range = from + start.len()..text.len() - named.unwrap_or(after).len() + key.len();
        let marker_at = from + before.len();
        from = range.end;
        Some(Placeholder { range, key, marker_at, is_shaped })
    })
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_never_begins_inside_an_escape() {
        for (escapes, text, kept) in [
            (Escapes::Json, r"\reeve:resolve:env:K", None),
            (Escapes::Json, r"\\\reeve:resolve:env:K", None),
            (Escapes::Json, r"\u00reeve:resolve:env:K", None),
            (Escapes::Json, r"\\reeve:resolve:env:K", Some(r"\\")),
            (Escapes::Json, r"\nreeve:resolve:env:K", Some(r"\n")),
            (Escapes::Json, r"a\nsk-REEVE-RESOLVE-ENV-K", Some(r"a\n")),
            (Escapes::Json, r"\ud83d\ude00sk-REEVE-RESOLVE-ENV-K", Some(r"\ud83d\ude00")),
            (Escapes::Json, r"\\u0041-REEVE-RESOLVE-ENV-K", Some(r"\\")),
            (Escapes::Percent, "/a%20sk-REEVE-RESOLVE-ENV-K", Some("/a%20")),
        ] {
            let found = all(text).next().unwrap();
            let range = found.clear_of(escapes, text, found.range.clone());
            assert_eq!(range.map(|range| &text[..range.start]), kept, "{text}");
        }
    }
}
