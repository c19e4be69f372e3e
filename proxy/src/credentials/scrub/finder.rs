//! Finds every secret in some bytes, looking closely only where one could begin.
//!
//! A secret's first few bytes are either all there as they are, which a vectorised search for those openings
//! finds, or broken by an escape or a line break, which a vectorised search for `\`, `%` and line feed finds.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, Input, MatchKind};

use super::Hit;
use super::escape::{MAX_LAYERS, is_cut_short, opens_escape, read};
use super::needle::{Needle, is_base64};

/// No more than the shortest needle.
const OPENING_BYTES: usize = 4;

/// Room for every byte of a secret to be escaped, as `\u0061` is, and wrapped.
const BYTES_PER_BYTE: usize = 8;

pub(super) struct Finder {
    /// How far back from the end of a piece a secret that is still incomplete is looked for.
    pub(super) span: usize,
    needles: Vec<Needle>,
    openings: AhoCorasick,
    /// For each byte, the needles that can begin with it.
    by_first_byte: Vec<Vec<usize>>,
    /// For each byte, whether an escape that stands for it can be within an opening. The commonest, `\"`, seldom can.
    breaks_opening: [bool; 256],
}

impl Finder {
    /// `None` when there is nothing to look for.
    pub(super) fn new(needles: Vec<Needle>) -> Option<Self> {
        let mut by_first_byte = vec![Vec::new(); 256];
        let mut openings = BTreeSet::new();
        for (index, needle) in needles.iter().enumerate() {
            for first in BTreeSet::from(needle.spellings(needle.bytes[0])) {
                by_first_byte[usize::from(first)].push(index);
            }
            openings.extend((0..1 << OPENING_BYTES).map(|choices: usize| {
                std::array::from_fn::<u8, OPENING_BYTES, _>(|at| {
                    needle.spellings(needle.bytes[at])[choices >> at & 1]
                })
            }));
        }
        let in_openings: BTreeSet<u8> = openings.iter().flatten().copied().chain(*b"\r\n").collect();
        // A secret's own `\` or `%` may look like the start of an escape for anything.
        let any_escape = in_openings.iter().copied().any(opens_escape);
        let breaks_opening = std::array::from_fn(|byte| any_escape || in_openings.contains(&(byte as u8)));
        (!needles.is_empty()).then(|| {
            let openings = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(openings);
            Finder {
                span: BYTES_PER_BYTE * needles.iter().map(|needle| needle.bytes.len()).max().unwrap_or(0),
                needles,
                by_first_byte,
                breaks_opening,
                openings: openings.expect("building fails only past 2^31 states"),
            }
        })
    }

    /// In no order; hits may overlap or repeat. Allocates only for what it finds.
    pub(super) fn find(&self, text: &[u8]) -> Vec<Hit<'_>> {
        let mut hits = Vec::new();
        let mut from = 0;
        while let Some(opening) = self.openings.find(Input::new(text).range(from..)) {
            self.look_at(text, opening.start(), &mut hits);
            from = opening.start() + 1;
        }
        let mut from = 0;
        for at in memchr::memchr3_iter(b'\\', b'%', b'\n', text) {
            if read(text, at, MAX_LAYERS).is_none_or(|unit| !self.breaks_opening[usize::from(unit.first())]) {
                continue;
            }
            // One more than an opening needs, for the carriage return before a line feed.
            for start in at.saturating_sub(OPENING_BYTES).max(from)..=at {
                self.look_at(text, start, &mut hits);
            }
            from = at + 1;
        }
        hits
    }

    /// The first place at which more bytes could complete a secret, or else the end.
    pub(super) fn undecided_from(&self, text: &[u8]) -> usize {
        let is_undecided = |&start: &usize| {
            let begins = |first: u8| {
                let mut needles = self.by_first_byte[usize::from(first)].iter().map(|&at| &self.needles[at]);
                needles.any(|needle| needle.may_go_on(text, start))
            };
            if !opens_escape(text[start]) {
                return begins(text[start]);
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
