//! The spellings of a placeholder.

use std::ops::Range;

const OURS: &str = "reeve:resolve:";
const OPENSHELL: &str = "openshell:resolve:";
/// OpenShell's form for SDKs that check a token's shape: `xoxb-OPENSHELL-RESOLVE-ENV-KEY`, prefix and all.
const SHAPED: &str = "OPENSHELL-RESOLVE-ENV-";

pub fn placeholder_for(key: &str) -> String {
    format!("{OURS}env:{key}")
}

pub fn is_key(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_key_char)
}

/// Whether the text holds a placeholder, or a mistyped one.
pub fn mentions_placeholder(text: &str) -> bool {
    first(text).is_some()
}

pub(super) struct Placeholder<'a> {
    pub range: Range<usize>,
    /// Empty if the placeholder is malformed.
    pub key: &'a str,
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
}

pub(super) fn first(text: &str) -> Option<Placeholder<'_>> {
    let found = [OURS, OPENSHELL, SHAPED].into_iter().filter_map(|marker| Some((text.find(marker)?, marker)));
    let (at, marker) = found.min()?;
    let rest = &text[at + marker.len()..];
    let (start, rest) = match marker {
        SHAPED => (text[..at].trim_end_matches(|c| is_key_char(c) || c == '-').len(), rest),
        _ => (at, rest.strip_prefix("env:").unwrap_or_default()),
    };
    let after = rest.trim_start_matches(is_key_char);
    Some(Placeholder { range: start..text.len() - after.len(), key: &rest[..rest.len() - after.len()] })
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
