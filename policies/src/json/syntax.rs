//! JSON's grammar, checked in one pass and without recursion.

use smallvec::SmallVec;

use super::{Json, JsonError};
use crate::text::line_and_column;

/// What the strict checks need to hear of, as it is read.
pub(super) enum Event<'a> {
    /// Of an object or an array.
    Start,
    Key(Json<'a>),
    End,
}

/// The one value in the text, without the white space around it.
pub(super) fn check<'a>(text: &'a str, see: impl FnMut(Event<'a>)) -> Result<Json<'a>, JsonError> {
    let mut reader = Reader { text, at: 0 };
    reader.document(see).map(|()| Json(text.trim_ascii())).map_err(|expected| {
        JsonError::Syntax(format!("expected {expected} at {}", line_and_column(text, reader.at)))
    })
}

/// The error says what was expected.
type Read = Result<(), &'static str>;

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    fn document(&mut self, mut see: impl FnMut(Event<'a>)) -> Read {
        // The brackets that are still to come.
        let mut closers = SmallVec::<[u8; 16]>::new();
        loop {
            if closers.last() == Some(&b'}') {
                see(Event::Key(self.key()?));
            }
            match self.next_token() {
                Some(opener @ (b'{' | b'[')) => {
                    let closer = if opener == b'{' { b'}' } else { b']' };
                    self.at += 1;
                    closers.push(closer);
                    see(Event::Start);
                    if self.next_token() != Some(closer) {
                        continue;
                    }
                }
                Some(b'"') => self.string()?,
                Some(b'-' | b'0'..=b'9') => self.number()?,
                _ => self.literal()?,
            }
            while closers.last().is_some_and(|&closer| self.take_token(closer)) {
                closers.pop();
                see(Event::End);
            }
            if closers.is_empty() {
                return expect(self.next_token().is_none(), "the end of the text");
            }
            expect(self.take_token(b','), "a comma or a closing bracket")?;
        }
    }

    /// With its colon.
    fn key(&mut self) -> Result<Json<'a>, &'static str> {
        expect(self.next_token() == Some(b'"'), "a key in double quotes")?;
        let start = self.at;
        self.string()?;
        let key = Json(&self.text[start..self.at]);
        expect(self.take_token(b':'), "a colon").map(|()| key)
    }

    fn string(&mut self) -> Read {
        self.at += 1;
        loop {
            self.at += plain_length(self.rest());
            self.at += match self.rest() {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => 6,
                [] => return Err("a closing quote"),
                _ => return Err("a valid escape"),
            };
        }
        self.at += 1;
        Ok(())
    }

    fn number(&mut self) -> Read {
        self.take(b'-');
        if !self.take(b'0') {
            self.digits()?;
        }
        if self.take(b'.') {
            self.digits()?;
        }
        if self.take(b'e') || self.take(b'E') {
            _ = self.take(b'+') || self.take(b'-');
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Read {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        expect(count > 0, "a digit")
    }

    fn literal(&mut self) -> Read {
        let word =
            ["true", "false", "null"].into_iter().find(|word| self.rest().starts_with(word.as_bytes()));
        self.at += word.ok_or("a value")?.len();
        Ok(())
    }

    /// Passes white space, and returns the byte after it.
    fn next_token(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\n' | b'\r', ..] = self.rest() {
            self.at += 1;
        }
        self.rest().first().copied()
    }

    fn take_token(&mut self, byte: u8) -> bool {
        self.next_token();
        self.take(byte)
    }

    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.rest().first() == Some(&byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }
}

fn expect(holds: bool, expected: &'static str) -> Read {
    if holds { Ok(()) } else { Err(expected) }
}

/// How many bytes of a string come before a quote, a backslash or a control character.
#[inline]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    let run = &bytes[..quote_or_backslash(bytes).unwrap_or(bytes.len())];
    // With no early exit, this compiles to vector instructions.
    let has_control = run.iter().fold(false, |any, byte| any | (*byte < b' '));
    if has_control { run.iter().take_while(|byte| **byte >= b' ').count() } else { run.len() }
}

/// Most strings end within sixteen bytes, which are searched as one number. A search that is made for long ones takes
/// longer than that to begin.
#[inline]
pub(super) fn quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    const ONES: u128 = u128::from_ne_bytes([1; 16]);
    if let Some(first) = bytes.first_chunk().copied().map(u128::from_le_bytes) {
        // The lowest bit that this leaves is in the first byte that is equal.
        let equal = |byte: u8| {
            let difference = first ^ (ONES * u128::from(byte));
            difference.wrapping_sub(ONES) & !difference & (ONES << 7)
        };
        if let found @ 1.. = equal(b'"') | equal(b'\\') {
            return Some(found.trailing_zeros() as usize / 8);
        }
    }
    memchr::memchr2(b'"', b'\\', bytes)
}
