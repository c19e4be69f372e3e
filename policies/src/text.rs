//! Text from someone else, made fit for a message.

use std::borrow::Cow;
use std::fmt;

/// The most characters of foreign text that one message repeats in one place.
const QUOTED_CHARS: usize = 80;

/// Whether a parameter of this name usually holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    const ENDINGS: [&str; 12] = [
        "accesskey",
        "accesskeyid",
        "apikey",
        "credential",
        "credentials",
        "passwd",
        "password",
        "privatekey",
        "secret",
        "secretkey",
        "signature",
        "token",
    ];
    let letters = name.to_ascii_lowercase().replace(['-', '_'], "");
    ENDINGS.iter().any(|ending| letters.ends_with(ending))
}

/// Whether it might, for a header or a variable, where a mistake the other way costs little.
pub fn hints_at_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "cookie", "credential", "key", "pass", "secret", "signature", "token"]
        .iter()
        .any(|it| name.contains(it))
}

/// Escapes what a terminal would act on or a reader would miss: control, bidirectional and invisible characters.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// Controls, format characters and odd spaces, which the standard library knows, and the letters and marks that draw nothing.
pub fn is_hidden(c: char) -> bool {
    match u32::from(c) {
        0x20..=0x7e => false,
        0x34f | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f | 0x2800 | 0x3164 | 0xffa0 => true,
        0xfe00..=0xfe0f | 0xe0100..=0xe01ef => true,
        // After a letter, a combining mark is left alone.
        _ => String::from_iter(['a', c]).escape_debug().count() > 2,
    }
}

/// Displays text in backticks, [`printable`] and cut to a bounded length.
#[derive(Debug, Clone, Copy)]
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(QUOTED_CHARS) {
            Some((end, _)) => write!(f, "`{}…`", printable(&self.0[..end])),
            None => write!(f, "`{}`", printable(self.0)),
        }
    }
}

/// The candidate that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let typed = plain(typed.get(..QUOTED_CHARS).unwrap_or(typed));
    candidates
        .into_iter()
        .filter(|candidate| candidate.len() <= 2 * QUOTED_CHARS)
        .map(|candidate| (strsim::osa_distance(&typed, &plain(candidate)), candidate))
        .filter(|(distance, _)| *distance <= (typed.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "did you mean `a`?" when one choice is close, and otherwise the choices.
pub fn suggest(typed: &str, choices: &[&str]) -> String {
    match closest(typed, choices.iter().copied()) {
        Some(choice) => format!("did you mean {}?", Quoted(choice)),
        None if choices.is_empty() => "remove it".into(),
        None => format!("expected {}", list(choices.iter().copied(), "or")),
    }
}

/// "`a`, `b` or `c`".
pub fn list<'a>(items: impl IntoIterator<Item = &'a str>, conjunction: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| Quoted(item).to_string()).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// The ASCII letters and digits and some other bytes, as a table.
pub(crate) struct Alphabet([bool; 256]);

impl Alphabet {
    pub(crate) const fn with(mut others: &[u8]) -> Self {
        let (mut table, mut byte) = ([false; 256], 0_u8);
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric();
            byte += 1;
        }
        while let [other, rest @ ..] = others {
            table[*other as usize] = true;
            others = rest;
        }
        Alphabet(table)
    }

    #[inline]
    pub(crate) fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }

    /// How many of the first bytes are in it.
    #[inline]
    pub(crate) fn span(&self, bytes: &[u8]) -> usize {
        bytes.iter().position(|byte| !self.has(*byte)).unwrap_or(bytes.len())
    }
}

/// Such as "line 2, column 7", for a place in bytes. Columns count characters.
pub(crate) fn line_and_column(text: &str, at: usize) -> String {
    let before = &text[..text.floor_char_boundary(at)];
    let line = before.rsplit('\n').next().unwrap_or_default();
    format!("line {}, column {}", before.matches('\n').count() + 1, line.chars().count() + 1)
}

/// In lower case, two digits to a byte.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_escaped_and_others_kept() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}\u{200b}\u{a0}"), r"a\u{1b}[2J\n\u{202e}\u{200b}\u{a0}");
        assert_eq!(printable("a\u{17b4}\u{180b}\u{2800}"), r"a\u{17b4}\u{180b}\u{2800}");
        assert_eq!(printable("cafe\u{301} 日本 \"x\" \\"), "cafe\u{301} 日本 \"x\" \\");
    }

    #[test]
    fn a_quotation_is_bounded() {
        assert_eq!(Quoted(&"é".repeat(500)).to_string(), format!("`{}…`", "é".repeat(80)));
    }

    #[test]
    fn only_a_near_miss_is_suggested() {
        let choices = ["read_only", "read_write"];
        assert_eq!(suggest("read_onyl", &choices), "did you mean `read_only`?");
        assert_eq!(suggest("readWrite", &choices), "did you mean `read_write`?");
        assert_eq!(suggest("other", &choices), "expected `read_only` or `read_write`");
    }
}
