//! The tokens of a GraphQL document, within limits that keep its parser's work and stack small.

use crate::text::Alphabet;

/// Of brackets of any kind.
const MAX_DEPTH: usize = 128;
const MAX_TOKENS: usize = 20_000;

static NAME: Alphabet = Alphabet::with(b"_");
static NUMBER: Alphabet = Alphabet::with(b"_.+-");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Name,
    /// A string or a number.
    Scalar,
    /// `...`
    Spread,
    /// Any other byte. One that is no punctuation of GraphQL's fits nowhere in its grammar.
    Mark(u8),
    /// A string or a number that is not well formed.
    Malformed,
    End,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token {
    pub(super) kind: Kind,
    pub(super) start: usize,
    pub(super) end: usize,
}

/// The last is [`Kind::End`]. The error is a whole reason.
pub(super) fn of(document: &str) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::with_capacity(MAX_TOKENS.min(document.len() / 3));
    let (mut start, mut depth) = (0, 0_usize);
    while let rest @ [first, ..] = &document.as_bytes()[start..] {
        let (kind, length) = match first {
            b' ' | b'\t' | b'\n' | b'\r' | b',' => (None, 1),
            0xef if rest.starts_with("\u{feff}".as_bytes()) => (None, 3),
            b'#' => (None, comment_length(&document[start..])?),
            b'A'..=b'Z' | b'a'..=b'z' | b'_' => (Some(Kind::Name), NAME.span(rest)),
            b'-' | b'0'..=b'9' => scalar(number(&document[start..])),
            b'"' => scalar(string(rest).ok_or("the GraphQL document holds a string that never ends")?),
            b'.' if rest.starts_with(b"...") => (Some(Kind::Spread), 3),
            _ => (Some(Kind::Mark(*first)), 1),
        };
        if let Some(kind) = kind {
            tokens.push(Token { kind, start, end: start + length });
            match first {
                b'{' | b'[' | b'(' => depth += 1,
                b'}' | b']' | b')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > MAX_DEPTH || tokens.len() > MAX_TOKENS {
                return Err(format!(
                    "the GraphQL document is over {MAX_DEPTH} levels deep or {MAX_TOKENS} tokens long"
                ));
            }
        }
        start += length;
    }
    tokens.push(Token { kind: Kind::End, start, end: start });
    Ok(tokens)
}

fn scalar((is_well_formed, length): (bool, usize)) -> (Option<Kind>, usize) {
    (Some(if is_well_formed { Kind::Scalar } else { Kind::Malformed }), length)
}

/// An error if lexers could differ on where it ends, and so on what is a field.
fn comment_length(text: &str) -> Result<usize, &'static str> {
    let comment = text.lines().next().unwrap_or(text);
    let may_end_it = |c: char| c.is_control() && c != '\t' || matches!(c, '\u{2028}' | '\u{2029}');
    match comment.contains(may_end_it) {
        true => Err("a comment in the GraphQL document holds a control character or an unusual line break"),
        false => Ok(comment.len()),
    }
}

/// Whether it is well formed, and its length. GraphQL's numbers are JSON's, and all that touches one is part of it,
/// up to a minus sign that starts the next.
fn number(text: &str) -> (bool, usize) {
    let mut pairs = text.as_bytes().windows(2);
    let end = pairs.position(|pair| NUMBER.span(&pair[1..]) == 0 || matches!(pair, [b'0'..=b'9', b'-']));
    let length = end.map_or(text.len(), |last| last + 1);
    (text[..length].parse::<serde_json::Number>().is_ok(), length)
}

/// Whether it is well formed, and its length. None if it never ends.
fn string(bytes: &[u8]) -> Option<(bool, usize)> {
    if bytes.starts_with(br#"""""#) {
        return block_length(bytes).map(|length| (true, length));
    }
    let (mut at, mut is_well_formed) = (1, true);
    loop {
        match bytes.get(at..)? {
            [] => return None,
            [b'"', ..] => return Some((is_well_formed, at + 1)),
            [b'\\', escape @ ..] => {
                is_well_formed &= is_escape(escape);
                at += 1;
            }
            [byte, ..] => is_well_formed &= !matches!(byte, b'\n' | b'\r'),
        }
        at += 1;
    }
}

fn block_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 3;
    loop {
        at += match &bytes[at..] {
            [] => return None,
            [b'"', b'"', b'"', ..] => return Some(at + 3),
            [b'\\', b'"', b'"', b'"', ..] => 4,
            _ => 1,
        };
    }
}

/// What follows a backslash. Not every server reads a surrogate, or `\u{…}`.
fn is_escape(bytes: &[u8]) -> bool {
    match bytes {
        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => true,
        [b'u', b'd' | b'D', second, ..] if !matches!(second, b'0'..=b'7') => false,
        [b'u', a, b, c, d, ..] => [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit),
        _ => false,
    }
}
