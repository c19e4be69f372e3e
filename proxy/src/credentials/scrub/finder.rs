//! Finds every secret in some bytes, looking closely only where one could begin.

use std::collections::BTreeSet;

use super::Hit;
use super::escape::{MAX_LAYERS, is_cut_short, opens_escape, read};
use super::needle::{Needle, is_base64};
use super::sieve::{GRAM, Sieve};
use super::skimmer::{Skimmer, is_break};

/// Room for every byte of a secret to be escaped, as `\u0061` is, and wrapped.
const BYTES_PER_BYTE: usize = 8;

pub(super) struct Finder {
    /// How far back from the end of a piece a secret that is still incomplete is looked for.
    pub(super) span: usize,
    needles: Vec<Needle>,
    skimmer: Skimmer,
    /// The first one to four bytes of each needle.
    beginnings: Sieve,
    /// For each byte, the needles that can begin with it.
    by_first_byte: Vec<Vec<usize>>,
}

impl Finder {
    /// `None` when there is nothing to look for.
    pub(super) fn new(needles: Vec<Needle>) -> Option<Self> {
        let span = BYTES_PER_BYTE * needles.iter().map(|needle| needle.bytes.len()).max()?;
        let (mut beginnings, mut by_first_byte) = (Sieve::default(), vec![Vec::new(); 256]);
        for (index, needle) in needles.iter().enumerate() {
            for first in BTreeSet::from(needle.spellings(needle.bytes[0])) {
                by_first_byte[usize::from(first)].push(index);
            }
            for gram in needle.grams_at(0) {
                (1..=GRAM).for_each(|length| beginnings.insert(&gram[..length]));
            }
        }
        Some(Finder { span, skimmer: Skimmer::new(&needles), needles, beginnings, by_first_byte })
    }

    /// In no order; hits may overlap or repeat. Allocates only for what it finds.
    pub(super) fn find(&self, text: &[u8]) -> Vec<Hit<'_>> {
        let mut hits = Vec::new();
        let starts = 0..(text.len() + 1).saturating_sub(self.skimmer.opening);
        for start in self.skimmer.doubts(text, starts).filter(|&start| self.may_begin(&text[start..])) {
            self.look_at(text, start, &mut hits);
        }
        hits
    }

    /// By its first few bytes, as far as they are plain.
    fn may_begin(&self, text: &[u8]) -> bool {
        let plain = text.iter().take(GRAM).take_while(|byte| !is_break(**byte)).count();
        plain == 0 || self.beginnings.may_hold(&text[..plain])
    }

    /// The first place at which more bytes could complete a secret, or else the end.
    pub(super) fn undecided_from(&self, text: &[u8]) -> usize {
        let is_undecided = |&start: &usize| {
            let begins = |first: u8| {
                let mut needles = self.by_first_byte[usize::from(first)].iter().map(|&at| &self.needles[at]);
                needles.any(|needle| needle.may_go_on(text, start))
            };
            if !opens_escape(text[start]) {
                return self.may_begin(&text[start..]) && begins(text[start]);
            }
            let decoded = read(text, start, MAX_LAYERS).map(|unit| unit.first());
            is_cut_short(text, start) || decoded.into_iter().chain(*b"\\%").any(begins)
        };
        // One more, since the character before base64 may hold a secret's first bits.
        let first =
            self.skimmer.doubts(text, text.len().saturating_sub(self.span)..text.len()).find(is_undecided);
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
    use crate::credentials::scrub::tests::encode;

    fn places(hits: Vec<Hit<'_>>) -> BTreeSet<(usize, usize)> {
        hits.into_iter().map(|hit| (hit.range.start, hit.range.end)).collect()
    }

    #[test]
    fn the_longest_escape_hides_nothing_wherever_it_falls() {
        const SECRET: &str = "GHIJKLMNOPQRSTUVWXYZghijklmnop";
        let finder = Finder::new(needle::all("L", SECRET)).unwrap();
        for (at, byte) in SECRET.bytes().enumerate() {
            let secret = format!(r"{}\u005cu005cu005cu{byte:04x}{}", &SECRET[..at], &SECRET[at + 1..]);
            for before in (0..70).flat_map(|length| [",", "G"].map(|it| it.repeat(length))) {
                let expected = BTreeSet::from([(before.len(), before.len() + secret.len())]);
                assert_eq!(places(finder.find((before + &secret + ",").as_bytes())), expected);
            }
        }
    }

    #[test]
    fn a_secret_is_found_wherever_it_falls_among_escapes_for_chinese() {
        let around = r"\u4e2d\u0416".repeat(20);
        for (secret, spelled) in [
            ("GHIJKLMNOPQRSTUVWXYZ", r"GHI\u004aKLMNOPQRSTUVWXY\u005A"),
            ("GHIJKLMNOPQRSTUVWXYZ", r"GHI\\u\u003004aKLMNOPQRSTUVWXYZ"),
            ("GHIJK中LMNOPQRSTUVWXYZ", r"GHIJK\u4e2dLMNOPQRSTUVWXYZ"),
            (r"GHIJK\u4e2dLMNOPQRSTUVWXYZ", r"GHIJK\u4e2dLMNOPQRSTUVWXYZ"),
        ] {
            let finder = Finder::new(needle::all("L", secret)).unwrap();
            for before in 60..130 {
                let text = format!("{},{spelled}{around}", &around[..before]);
                let expected = BTreeSet::from([(before + 1, before + 1 + spelled.len())]);
                assert_eq!(places(finder.find(text.as_bytes())), expected, "{text}");
            }
        }
    }

    #[test]
    fn a_secret_in_very_short_lines_is_found_among_others() {
        const OWN_LINES: &str = "GH\nIJ\nKL\nMN\nOP\nQR\nST\nUV\nWX";
        const SECRET: &str = "GHIJKLMNOPQRSTUVWXYZghij";
        let encoded = Vec::from_iter(BASE64_URL_SAFE.encode(SECRET).chars().map(String::from)).join("\n");
        let around = "12\n345\n".repeat(40);
        for (secret, spelled) in [(OWN_LINES, OWN_LINES), (SECRET, &encoded)] {
            let finder = Finder::new(needle::all("L", secret)).unwrap();
            for before in 60..130 {
                let text = format!("{}{spelled}.{around}", &around[..before]);
                let expected = BTreeSet::from([(before, before + spelled.len())]);
                assert_eq!(places(finder.find(text.as_bytes())), expected, "{text}");
            }
        }
    }

    #[test]
    fn wrapped_base64_is_found_wherever_it_falls_in_prose_or_in_other_base64() {
        const SECRET: &str = "GHIJKLMNOPQRSTUVWXYZghij";
        const WRAPS: [&str; 9] =
            ["\n", "\r\n", "\n  ", "\r\n\t ", r"\n  ", "%0A ", "%0d%20 ", r"\\u000a ", "%5Cn "];
        let encoded = BASE64_URL_SAFE.encode(SECRET);
        let splits = (1..encoded.len()).step_by(3).flat_map(|at| WRAPS.map(|wrap| (at, wrap)));
        let spellings =
            Vec::from_iter(splits.map(|(at, wrap)| [&encoded[..at], wrap, &encoded[at..]].concat()));
        // Each of these changes what is quick to rule out.
        for other in ["", "one\nline-after-another", "with a space in it", "a-short-1"] {
            let finder =
                Finder::new([SECRET, other].iter().flat_map(|it| needle::all("L", it)).collect()).unwrap();
            for around in ["so it is ", "qwertyuiop0123456789\n"].map(|it| it.repeat(20)) {
                for (secret, before) in spellings.iter().flat_map(|it| (60..130).map(move |at| (it, at))) {
                    let text = format!("{}{secret}.{around}", &around[..before]);
                    let expected = BTreeSet::from([(before, before + secret.len())]);
                    assert_eq!(places(finder.find(text.as_bytes())), expected, "{text}");
                }
            }
        }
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..Default::default() })]

        #[test]
        fn skipping_misses_nothing_under_layers_of_escapes_or_at_any_split(
            secret in r#"[a-fnu0-9xyz +/"]{6,70}|[a-fxy%\\é😀]{6,30}"#,
            [before, after] in prop::array::uniform2(r#"([a-f0-9x ]{0,40}(,|\n|\\n|%20|\\u4e2d)?){0,6}"#),
            wrap in prop::option::of((1..30usize, "\r?\n[ \t]{0,9}")),
            layers in prop::collection::vec((any::<bool>(), prop::collection::vec(any::<u8>(), 1..20)), 0..5),
            split: prop::sample::Index,
        ) {
            let inner = wrap.map_or(secret.clone(), |(width, wrap)| {
                let chars = Vec::from_iter(BASE64_URL_SAFE.encode(&secret).chars());
                Vec::from_iter(chars.chunks(width).map(String::from_iter)).join(&wrap)
            });
            let encoded = layers.iter().fold(inner, |text, (percent, choices)| encode(&text, *percent, choices));
            let text = [&*before, &encoded, &after].concat().into_bytes();
            let finder = Finder::new(needle::all("L", &secret)).unwrap();
            let mut everywhere = Vec::new();
            (0..text.len()).for_each(|start| finder.look_at(&text, start, &mut everywhere));
            prop_assert_eq!(places(finder.find(&text)), places(everywhere.clone()));

            let piece = &text[..before.len() + split.index(encoded.len())];
            for Hit { range, .. } in everywhere.iter().filter(|hit| hit.range.contains(&piece.len())) {
                let mut doubts = finder.skimmer.doubts(piece, 0..piece.len());
                // A hit in base64 may take in the character before it.
                let is_kept = |start: usize| start.abs_diff(range.start) <= 1;
                prop_assert!(range.start + 1 >= piece.len() || doubts.any(is_kept));
            }
        }
    }
}
