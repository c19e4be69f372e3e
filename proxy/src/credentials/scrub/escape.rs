//! Reads text through JSON's escapes and percent-encoding, in any mix, one on top of another.
//!
//! Nothing says how a server encoded what it echoes, so each place is read every way it can be. `%5Cn` is a
//! `%`, or a `\`, or a line feed: only `\` and `%` can be read further, so the readings form a short chain.

/// How many encodings deep a secret is still found. A URL in JSON in a JSON string is three.
pub(super) const MAX_LAYERS: u8 = 4;

/// One reading of the text at some place: a byte, or the UTF-8 of an escaped character.
#[derive(Debug, Clone, Copy)]
pub(super) struct Unit {
    bytes: [u8; 4],
    length: u8,
    /// Where the text goes on.
    pub end: usize,
}

impl Unit {
    fn byte(byte: u8, end: usize) -> Self {
        Unit { bytes: [byte, 0, 0, 0], length: 1, end }
    }

    fn char(c: char, end: usize) -> Self {
        let mut bytes = [0; 4];
        let length = c.encode_utf8(&mut bytes).len() as u8;
        Unit { bytes, length, end }
    }

    pub(super) fn first(self) -> u8 {
        self.bytes[0]
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

pub(super) fn opens_escape(byte: u8) -> bool {
    matches!(byte, b'\\' | b'%')
}

/// Whether an escape starts at `at` and the text may end before it does.
pub(super) fn is_cut_short(text: &[u8], at: usize) -> bool {
    /// A surrogate pair, percent-encoded twice.
    const LONGEST: usize = 32;
    let fits = |&byte: &u8| opens_escape(byte) || byte == b'u' || byte.is_ascii_hexdigit();
    let rest = &text[at..];
    // Whatever has been decoded to another byte is whole.
    rest.len() < LONGEST
        && read(text, at, MAX_LAYERS).is_some_and(|unit| opens_escape(unit.first()))
        && rest.iter().all(fits)
}

/// What is at `at` once up to `layers` encodings are undone.
#[inline]
pub(super) fn read(text: &[u8], at: usize, layers: u8) -> Option<Unit> {
    let mut unit = Unit::byte(*text.get(at)?, at + 1);
    for below in 0..layers {
        let decoded = match unit.first() {
            b'\\' => after_backslash(text, unit.end, below),
            b'%' => hex(text, unit.end, below, 2).map(|(byte, end)| Unit::byte(byte as u8, end)),
            _ => break,
        };
        unit = decoded.unwrap_or(unit);
    }
    Some(unit)
}

fn after_backslash(text: &[u8], at: usize, layers: u8) -> Option<Unit> {
    let letter = read(text, at, layers)?;
    let byte = match letter.first() {
        b'u' => return code_point(text, letter.end, layers),
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        // `\'` is not JSON, but is how Python and JavaScript print a quote in an error.
        same @ (b'"' | b'\\' | b'/' | b'\'') => same,
        _ => return None,
    };
    Some(Unit::byte(byte, letter.end))
}

fn code_point(text: &[u8], at: usize, layers: u8) -> Option<Unit> {
    let (high, end) = hex(text, at, layers, 4)?;
    if let Some(c) = char::from_u32(high.into()) {
        return Some(Unit::char(c, end));
    }
    let expect = |at, byte| read(text, at, layers).filter(|unit| unit.first() == byte).map(|unit| unit.end);
    let (low, end) = hex(text, expect(expect(end, b'\\')?, b'u')?, layers, 4)?;
    Some(Unit::char(char::decode_utf16([high, low]).next()?.ok()?, end))
}

fn hex(text: &[u8], at: usize, layers: u8, digits: u8) -> Option<(u16, usize)> {
    (0..digits).try_fold((0, at), |(value, at), _| {
        let digit = read(text, at, layers)?;
        Some((value << 4 | char::from(digit.first()).to_digit(16)? as u16, digit.end))
    })
}
