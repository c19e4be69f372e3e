//! The forms that one secret takes, and whether one of them is at a given place.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use super::MIN_SECRET_BYTES;
use super::escape::{MAX_LAYERS, Unit, is_cut_short, opens_escape, read};
use super::sieve::GRAM;

/// A line of a longer secret counts as a secret from this length. Shorter ones are braces and field names.
const MIN_LINE_BYTES: usize = 16;

/// The most line breaks and indentation between two characters of wrapped base64.
const MAX_WRAP: usize = 80;

pub(super) struct Needle {
    pub label: Arc<str>,
    pub bytes: Vec<u8>,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    Plain,
    /// The characters that the secret alone decides. One more at either end may hold a few of its bits.
    Base64 {
        shared_start: bool,
        shared_end: bool,
    },
}

/// The secret and, since logs come line by line, each telling line of it: plain, and at base64's three alignments.
pub(super) fn all(label: &str, secret: &str) -> Vec<Needle> {
    let is_armour = |line: &str| line.starts_with("-----");
    let shortest = if is_armour(secret) { MIN_SECRET_BYTES } else { MIN_LINE_BYTES };
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= shortest && !is_armour(line));
    let parts: BTreeSet<&str> = lines.chain([secret]).filter(|part| part.len() >= MIN_SECRET_BYTES).collect();
    let label: Arc<str> = label.into();
    let mut needles = Vec::new();
    for part in parts.into_iter().map(str::as_bytes) {
        needles.push(Needle { label: label.clone(), bytes: part.into(), form: Form::Plain });
        for lead in 0..3 {
            let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..lead], part].concat());
            let decided = (lead * 8).div_ceil(6)..(lead + part.len()) * 8 / 6;
            let form = Form::Base64 { shared_start: lead > 0, shared_end: decided.end < encoded.len() };
            needles.push(Needle { label: label.clone(), bytes: encoded[decided].into(), form });
        }
    }
    needles
}

impl Needle {
    /// A byte of the needle, and what may stand for it without any escape.
    pub(super) fn spellings(&self, byte: u8) -> [u8; 2] {
        match (self.form, byte) {
            (Form::Plain, b' ') => *b" +",
            (Form::Base64 { .. }, b'+') => *b"+-",
            (Form::Base64 { .. }, b'/') => *b"/_",
            _ => [byte; 2],
        }
    }

    /// Each way to spell the four bytes at `offset` without any escape.
    pub(super) fn grams_at(&self, offset: usize) -> impl Iterator<Item = [u8; GRAM]> {
        let spellings: [_; GRAM] = std::array::from_fn(|at| self.spellings(self.bytes[offset + at]));
        (0..1 << GRAM).map(move |choices: usize| std::array::from_fn(|at| spellings[at][choices >> at & 1]))
    }

    pub(super) fn match_at(&self, text: &[u8], start: usize) -> Option<Range<usize>> {
        match self.form {
            Form::Plain => Some(start..self.plain_end(text, start)?),
            Form::Base64 { shared_start, shared_end } => {
                let end = self.bytes.iter().try_fold(start, |at, &byte| {
                    next_unwrapped(text, at)
                        .filter(|unit| self.spellings(byte).contains(&unit.first()))
                        .map(|unit| unit.end)
                })?;
                let shares = shared_start && text[..start].last().is_some_and(|&byte| is_base64(byte));
                Some(start - usize::from(shares)..if shared_end { past_last_group(text, end) } else { end })
            }
        }
    }

    /// Whether the text from `start` to its end could be the needle's beginning. In doubt, it could.
    pub(super) fn may_go_on(&self, text: &[u8], start: usize) -> bool {
        let (mut matched, mut at) = (0, start);
        let is_base64 = matches!(self.form, Form::Base64 { .. });
        while let Some(&wanted) = self.bytes.get(matched) {
            // The secret's own `\` or `%` has several readings, and they are not followed here.
            if at == text.len() || is_cut_short(text, at) || opens_escape(wanted) && opens_escape(text[at]) {
                return true;
            }
            let unit = if is_base64 { next_unwrapped(text, at) } else { read(text, at, MAX_LAYERS) };
            // Only line breaks are left. Wrapping makes one, and the end of an event two.
            let Some(unit) = unit else { return !text.ends_with(b"\n\n") && !text.ends_with(b"\n\r\n") };
            match unit.bytes() {
                [byte] if self.spellings(wanted).contains(byte) => {}
                several if several.len() > 1 && self.bytes[matched..].starts_with(several) => {}
                _ => return is_cut_short(text, unit.end - 1),
            }
            (matched, at) = (matched + unit.bytes().len(), unit.end);
        }
        // Its last bits and its padding may be still to come.
        matches!(self.form, Form::Base64 { shared_end: true, .. }) && past_last_group(text, at) == text.len()
    }

    fn plain_end(&self, text: &[u8], start: usize) -> Option<usize> {
        // Only a `\` or `%` of the secret itself has several readings, and only then do these two allocate.
        let mut untried = Vec::new();
        let mut seen = BTreeSet::new();
        let (mut matched, mut at) = (0, start);
        while let Some(&wanted) = self.bytes.get(matched) {
            let next = if opens_escape(wanted) {
                let readings = (0..=MAX_LAYERS).filter_map(|layers| read(text, at, layers));
                let steps =
                    readings.filter(|unit| unit.first() == wanted).map(|unit| (matched + 1, unit.end));
                untried.extend(steps.filter(|&step| seen.insert(step)));
                None
            } else {
                read(text, at, MAX_LAYERS)
                    .filter(|unit| match unit.bytes() {
                        [byte] => self.spellings(wanted).contains(byte),
                        several => self.bytes[matched..].starts_with(several),
                    })
                    .map(|unit| (matched + unit.bytes().len(), unit.end))
            };
            (matched, at) = next.or_else(|| untried.pop())?;
        }
        Some(at)
    }
}

/// The next unit that is not a line break, or the indentation after one.
fn next_unwrapped(text: &[u8], at: usize) -> Option<Unit> {
    let mut unit = read(text, at, MAX_LAYERS)?;
    for skipped in 0..MAX_WRAP {
        match unit.first() {
            b'\n' | b'\r' => {}
            b' ' | b'\t' if skipped > 0 => {}
            _ => break,
        }
        unit = read(text, unit.end, MAX_LAYERS)?;
    }
    Some(unit)
}

/// Past the character that holds the secret's last bits, and any padding.
fn past_last_group(text: &[u8], at: usize) -> usize {
    let skip = |at, wanted: fn(u8) -> bool| {
        next_unwrapped(text, at).filter(|unit| wanted(unit.first())).map_or(at, |unit| unit.end)
    };
    let is_padding = |byte| byte == b'=';
    skip(skip(skip(at, is_base64), is_padding), is_padding)
}

pub(super) fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte)
}
