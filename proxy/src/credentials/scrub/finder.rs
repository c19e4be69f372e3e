//! Finds every secret in some bytes, looking closely only where one could begin.
//!
//! A secret's opening, its first few bytes, is either all there as it is, or broken by an escape or a line break.
//! The first kind is found by sampling: any four bytes of an opening give it away, so most bytes are never read.
//! The second is found by a vectorised search for `\`, `%` and line breaks.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Hit;
use super::escape::{MAX_LAYERS, is_cut_short, opens_escape, read};
use super::needle::{Needle, is_base64};
use super::sieve::{GRAM, Sieve};

/// A longer opening takes fewer samples, and more looking back from each line break.
const MAX_OPENING_BYTES: usize = 16;

/// Room for every byte of a secret to be escaped, as `\u0061` is, and wrapped.
const BYTES_PER_BYTE: usize = 8;

pub(super) struct Finder {
    /// How far back from the end of a piece a secret that is still incomplete is looked for.
    pub(super) span: usize,
    needles: Vec<Needle>,
    /// The length of each opening. No needle is shorter.
    opening: usize,
    /// Each four bytes of each opening.
    within: Sieve,
    /// The first one to four bytes of each.
    beginnings: Sieve,
    /// For each byte, the needles that can begin with it.
    by_first_byte: Vec<Vec<usize>>,
    /// For each byte, whether an escape that stands for it can be within an opening. The commonest, `\"`, seldom can.
    breaks_opening: [bool; 256],
}

impl Finder {
    /// `None` when there is nothing to look for.
    pub(super) fn new(needles: Vec<Needle>) -> Option<Self> {
        let lengths = || needles.iter().map(|needle| needle.bytes.len());
        let (opening, span) = (lengths().min()?.min(MAX_OPENING_BYTES), BYTES_PER_BYTE * lengths().max()?);
        let (mut within, mut beginnings) = (Sieve::default(), Sieve::default());
        let (mut by_first_byte, mut breaks_opening) = (vec![Vec::new(); 256], [false; 256]);
        for (index, needle) in needles.iter().enumerate() {
            for first in BTreeSet::from(needle.spellings(needle.bytes[0])) {
                by_first_byte[usize::from(first)].push(index);
            }
            for (offset, bytes) in needle.bytes[..opening].windows(GRAM).enumerate() {
                for choices in 0..1 << GRAM {
                    let gram: [u8; GRAM] =
                        std::array::from_fn(|at| needle.spellings(bytes[at])[choices >> at & 1]);
                    within.insert(&gram);
                    (1..=GRAM).filter(|_| offset == 0).for_each(|length| beginnings.insert(&gram[..length]));
                    gram.iter().chain(b"\r\n").for_each(|&byte| breaks_opening[usize::from(byte)] = true);
                }
            }
        }
        // A secret's own `\` or `%` may look like the start of an escape for anything.
        if (0..=u8::MAX).any(|byte| opens_escape(byte) && breaks_opening[usize::from(byte)]) {
            breaks_opening.fill(true);
        }
        Some(Finder { span, needles, opening, within, beginnings, by_first_byte, breaks_opening })
    }

    /// In no order; hits may overlap or repeat. Allocates only for what it finds.
    pub(super) fn find(&self, text: &[u8]) -> Vec<Hit<'_>> {
        let mut hits = Vec::new();
        if text.len() >= self.opening {
            self.find_whole(text, &mut hits);
            self.find_broken(text, memchr::memchr3_iter(b'\\', b'%', b'\n', text), &mut hits);
            self.find_broken(text, memchr::memchr_iter(b'\r', text), &mut hits);
        }
        hits
    }

    /// An opening has `stride` grams, so one of them is a sample.
    fn find_whole<'a>(&'a self, text: &[u8], hits: &mut Vec<Hit<'a>>) {
        let stride = self.opening - GRAM + 1;
        let mut at = stride - 1;
        while let Some(sample) = text.get(at..at + GRAM) {
            if self.within.may_hold(sample) {
                self.look_from(text, at + 1 - stride..at + 1, hits);
            }
            at += stride;
        }
    }

    /// Apart, so that the loop that samples keeps all that it needs in registers.
    #[cold]
    fn look_from<'a>(&'a self, text: &[u8], starts: Range<usize>, hits: &mut Vec<Hit<'a>>) {
        for start in starts.filter(|&start| self.beginnings.may_hold(&text[start..start + GRAM])) {
            self.look_at(text, start, hits);
        }
    }

    /// Looks back from each break, for a secret that is as it is up to there.
    fn find_broken<'a>(&'a self, text: &[u8], breaks: impl Iterator<Item = usize>, hits: &mut Vec<Hit<'a>>) {
        let mut from = 0;
        for at in breaks {
            if read(text, at, MAX_LAYERS).is_none_or(|unit| !self.breaks_opening[usize::from(unit.first())]) {
                continue;
            }
            for start in (at + 1).saturating_sub(self.opening).max(from)..at {
                if self.beginnings.may_hold(&text[start..at.min(start + GRAM)]) {
                    self.look_at(text, start, hits);
                }
            }
            self.look_at(text, at, hits);
            from = at + 1;
        }
    }

    /// The first place at which more bytes could complete a secret, or else the end.
    pub(super) fn undecided_from(&self, text: &[u8]) -> usize {
        let is_undecided = |&start: &usize| {
            let begins = |first: u8| {
                let mut needles = self.by_first_byte[usize::from(first)].iter().map(|&at| &self.needles[at]);
                needles.any(|needle| needle.may_go_on(text, start))
            };
            if !opens_escape(text[start]) {
                let is_plain = |byte: &u8| !opens_escape(*byte) && !b"\r\n".contains(byte);
                let gram = text.get(start..start + GRAM).filter(|gram| gram.iter().all(is_plain));
                return gram.is_none_or(|gram| self.beginnings.may_hold(gram)) && begins(text[start]);
            }
            let decoded = read(text, start, MAX_LAYERS).map(|unit| unit.first());
            is_cut_short(text, start) || decoded.into_iter().chain(*b"\\%").any(begins)
        };
        // One more, since the character before base64 may hold a secret's first bits.
        let first = (text.len().saturating_sub(self.span)..text.len()).find(is_undecided);
        first.map_or(text.len(), |start| start - usize::from(start > 0 && is_base64(text[start - 1])))
    }

    #[inline]
    fn look_at<'a>(&'a self, text: &[u8], start: usize, hits: &mut Vec<Hit<'a>>) {
        let mut try_needles = |first: u8| {
            for needle in self.by_first_byte[usize::from(first)].iter().map(|&index| &self.needles[index]) {
                hits.extend(needle.match_at(text, start).map(|range| Hit { range, label: &needle.label }));
            }
        };
        if opens_escape(text[start]) {
            let decoded =
                read(text, start, MAX_LAYERS).map(|unit| unit.first()).filter(|&byte| !opens_escape(byte));
            decoded.into_iter().chain(*b"\\%").for_each(try_needles);
        } else {
            try_needles(text[start]);
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_URL_SAFE, Engine};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::credentials::scrub::needle;

    fn places(hits: Vec<Hit<'_>>) -> BTreeSet<(usize, usize)> {
        hits.into_iter().map(|hit| (hit.range.start, hit.range.end)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1500, ..Default::default() })]

        #[test]
        fn skipping_misses_nothing_that_looking_everywhere_finds(
            secrets in prop::collection::vec(r#"[a-f +/"]{6,24}|[a-c%\\é]{6,12}"#, 1..3),
            before in r"[a-f\n%\\ ]{0,30}",
            (is_encoded, at, how) in (any::<bool>(), 0..24usize, 0..6usize),
        ) {
            let secret = if is_encoded { BASE64_URL_SAFE.encode(&secrets[0]) } else { secrets[0].clone() };
            let spell = |(index, c): (usize, char)| match how {
                _ if index != at => c.to_string(),
                0 if c.is_ascii() => format!("%{:02x}", c as u8),
                2.. if is_encoded && index > 0 => format!("{}{c}", ["\n", "\r", "\r\n  ", r"\n"][how - 2]),
                _ => format!(r"\u{:04x}", c as u32),
            };
            let text = before + &String::from_iter(secret.chars().enumerate().map(spell));
            let finder = Finder::new(secrets.iter().flat_map(|it| needle::all("L", it)).collect()).unwrap();
            let mut everywhere = Vec::new();
            (0..text.len()).for_each(|start| finder.look_at(text.as_bytes(), start, &mut everywhere));
            prop_assert_eq!(places(finder.find(text.as_bytes())), places(everywhere));
        }
    }
}
