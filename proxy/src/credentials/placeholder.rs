//! The spellings of a placeholder.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

const OURS: &str = "reeve:resolve:";
/// For SDKs that check a token's shape: `xoxb-REEVE-RESOLVE-ENV-KEY`, prefix and all.
const OURS_SHAPED: &str = "REEVE-RESOLVE-ENV-";
const MARKERS: [&str; 4] = [OURS, OURS_SHAPED, "openshell:resolve:", "OPENSHELL-RESOLVE-ENV-"];

static SEARCH: LazyLock<AhoCorasick> =
    LazyLock::new(|| AhoCorasick::new(MARKERS).expect("building fails only past 2^31 states"));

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
    SEARCH.is_match(text)
}

pub(super) struct Placeholder<'a> {
    pub range: Range<usize>,
    /// Empty if the placeholder is malformed.
    pub key: &'a str,
    /// Where the marker is, if a prefix may come before it.
    shaped_at: Option<usize>,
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
        let before = self.shaped_at.zip(prefix).and_then(|(at, prefix)| text[..at].strip_suffix(prefix));
        before.map_or(self.range.start, str::len)..self.range.end
    }
}

/// In order, in one pass over the text.
pub(super) fn all(text: &str) -> impl Iterator<Item = Placeholder<'_>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let rest = &text[from..];
        let marker = SEARCH.find(rest)?;
        let (before, after) = (&rest[..marker.start()], &rest[marker.end()..]);
        let is_shaped = rest[marker.range()].ends_with('-');
        let start = if is_shaped { before.trim_end_matches(|c| is_key_char(c) || c == '-') } else { before };
        let named = if is_shaped { Some(after) } else { after.strip_prefix("env:") };
        let key = named.map_or("", |named| named.split(|c| !is_key_char(c)).next().unwrap_or_default());
        let range = from + start.len()..text.len() - named.unwrap_or(after).len() + key.len();
        let shaped_at = is_shaped.then_some(from + before.len());
        from = range.end;
        Some(Placeholder { range, key, shaped_at })
    })
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
