//! Finds the stretches of a text that are long enough for a secret, with vector instructions.
//!
//! A stretch ends at a byte that no spelling of an opening has, and at a space after a word, since wrapped base64 is
//! indented only after a line break. If no opening has more than ASCII, it also ends at a `\u` for anything else.
//! In prose, code and JSON nearly all stretches are short.
//!
//! Each mask here has a bit for each byte of a block, and the first byte's is the lowest.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x64};

const BLOCK: usize = 64;
/// Text has few stretches that are longer, and each doubling takes another shift.
const MAX_LENGTH: usize = 32;

pub(super) struct Stretches {
    /// Of the shortest that is looked for.
    length: u32,
    /// Shifting a mask by each in turn spreads a bit over `length` places.
    shifts: [u32; MAX_LENGTH.ilog2() as usize],
    foreign: ByteSet,
    /// The hex digits from 1 up, or none if an opening could be spelled with any `\u`.
    high_digits: ByteSet,
    /// All ones, or none if an opening has a space or a control character of its own.
    blanks_count: u64,
}

impl Stretches {
    pub(super) fn new(
        length: usize,
        is_foreign: impl Fn(u8) -> bool,
        has_blanks: bool,
        is_ascii: bool,
    ) -> Self {
        let length = length.min(MAX_LENGTH) as u32;
        Stretches {
            length,
            shifts: std::array::from_fn(|step| length.saturating_sub(1 << step).min(1 << step)),
            foreign: ByteSet::new(is_foreign),
            high_digits: ByteSet::new(|byte| is_ascii && byte.is_ascii_hexdigit() && byte != b'0'),
            blanks_count: if has_blanks { 0 } else { u64::MAX },
        }
    }

    /// No secret begins before this place. The last bytes, short of a block, are not read.
    #[inline(always)]
    pub(super) fn first(&self, simd: impl Simd, text: &[u8]) -> usize {
        // `starts` are those that the last block did not rule out, and `passed` is where that block ends.
        let (mut starts, mut passed) = (0_u64, 0);
        for block in text.as_chunks::<BLOCK>().0 {
            let (words, ends) = self.words_and_ends(u8x64::from_slice(simd, block));
            let cut_short = self.length.saturating_sub(ends.trailing_zeros() + 1);
            if starts << cut_short != 0 {
                break;
            }
            starts = words & !self.shifts.iter().fold(ends, |ends, shift| ends | ends >> shift);
            passed += BLOCK;
        }
        passed + starts.trailing_zeros() as usize - BLOCK
    }

    /// The bytes that a secret could begin with, and those that it cannot have in its opening.
    #[inline(always)]
    fn words_and_ends<S: Simd>(&self, block: u8x64<S>) -> (u64, u64) {
        let foreign = self.foreign.among(block);
        let blanks = block.simd_le(b' ').to_bitmask() & self.blanks_count;
        let (words, backslashes) = (!(foreign | blanks), block.simd_eq(b'\\').to_bitmask());
        // A word with an escape may end in a line break, and so may one that began in the block before.
        let escapes = backslashes | block.simd_eq(b'%').to_bitmask() | words & 1;
        // The sum carries the bit of each to the byte after its word.
        let after_plain_words = words << 1 & !words.wrapping_add(escapes);
        let spaces = block.simd_eq(b' ').to_bitmask() & blanks & after_plain_words;
        (words, foreign | spaces | self.foreign_escapes(block, backslashes))
    }

    /// Those that begin `\u01` or above.
    #[inline(always)]
    fn foreign_escapes<S: Simd>(&self, block: u8x64<S>, backslashes: u64) -> u64 {
        let escapes = backslashes & block.simd_eq(b'u').to_bitmask() >> 1;
        if escapes == 0 {
            return 0;
        }
        let (high, zeros) = (self.high_digits.among(block), block.simd_eq(b'0').to_bitmask());
        escapes & (high >> 2 | zeros >> 2 & high >> 3)
    }
}

/// As two tables that a shuffle reads. Of the bytes beyond ASCII it holds none, unless all are members.
struct ByteSet {
    /// By a byte's low four bits: a bit for each value of its high four.
    rows: [u8; 16],
    /// By its high four: that bit.
    columns: [u8; 16],
}

impl ByteSet {
    fn new(has: impl Fn(u8) -> bool) -> Self {
        let mut rows = [0; 16];
        (0..0x80).filter(|&byte| has(byte)).for_each(|byte| rows[usize::from(byte & 15)] |= 1 << (byte >> 4));
        let beyond = if (0x80..=u8::MAX).all(has) { u8::MAX } else { 0 };
        ByteSet { rows, columns: std::array::from_fn(|high| 1_u8.checked_shl(high as u32).unwrap_or(beyond)) }
    }

    #[inline(always)]
    fn among<S: Simd>(&self, block: u8x64<S>) -> u64 {
        let rows = u8x64::block_splat(u8x16::load_array(block.simd, self.rows));
        let columns = u8x64::block_splat(u8x16::load_array(block.simd, self.columns));
        let found =
            rows.swizzle_dyn_within_blocks(block & 15) & columns.swizzle_dyn_within_blocks(block >> 4);
        !found.simd_eq(0).to_bitmask()
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each that this processor has.
    fn levels() -> Vec<Level> {
        let best = Level::new();
        #[cfg(target_arch = "x86_64")]
        let older = [best.as_avx2().map(Level::Avx2), best.as_sse4_2().map(Level::Sse4_2)];
        #[cfg(not(target_arch = "x86_64"))]
        let older = [None];
        older.into_iter().flatten().chain([best, Level::baseline()]).collect()
    }

    fn is_foreign(byte: u8) -> bool {
        !byte.is_ascii_alphanumeric() && !b"\\% \t\r\n".contains(&byte)
    }

    /// The same rules, a byte at a time.
    fn first_by_bytes(text: &[u8], length: usize, has_blanks: bool, is_ascii: bool) -> usize {
        let text = &text[..text.len() / BLOCK * BLOCK];
        let is_word = |at: usize| !is_foreign(text[at]) && (has_blanks || text[at] > b' ');
        let is_end = |at: usize| {
            let word = Vec::from_iter((0..at).rev().take_while(|&at| is_word(at)));
            let is_plain = word.iter().all(|&at| !b"\\%".contains(&text[at]) && !at.is_multiple_of(BLOCK));
            let is_within_block = !at.is_multiple_of(BLOCK);
            let is_foreign_escape = matches!(
                text[at..(at + 1).next_multiple_of(BLOCK)],
                [b'\\', b'u', b'0', b'1'..=b'9' | b'a'..=b'f', ..] | [b'\\', b'u', b'1'..=b'9' | b'a'..=b'f', ..]
            );
            is_foreign(text[at])
                || is_ascii && is_foreign_escape
                || text[at] == b' ' && !has_blanks && !word.is_empty() && is_plain && is_within_block
        };
        let fits = |&at: &usize| is_word(at) && !(at..text.len()).take(length.min(MAX_LENGTH)).any(is_end);
        (0..text.len()).find(fits).unwrap_or(text.len())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

        #[test]
        fn every_processor_finds_the_first_stretch_that_is_long_enough(
            text in r"([a-z0]{0,12}( | | |,|é|\n|\n  |\\n |%0a|\\u|\\u0|\\u00|\t|\x00)){0,60}",
            length in 6..70usize,
            (has_blanks, is_ascii) in any::<(bool, bool)>(),
        ) {
            let stretches = Stretches::new(length, is_foreign, has_blanks, is_ascii);
            for level in levels() {
                let first = dispatch!(level, simd => stretches.first(simd, text.as_bytes()));
                prop_assert_eq!(first, first_by_bytes(text.as_bytes(), length, has_blanks, is_ascii), "{:?}", level);
            }
        }
    }

    #[test]
    fn no_byte_of_an_opening_is_taken_for_foreign() {
        let all: [u8; 256] = std::array::from_fn(|byte| byte as u8);
        for (used, level) in all.into_iter().flat_map(|used| levels().into_iter().map(move |it| (used, it))) {
            let set = ByteSet::new(|byte| byte != used);
            let masks =
                all.chunks(BLOCK).map(|it| dispatch!(level, simd => set.among(u8x64::from_slice(simd, it))));
            let held = masks.flat_map(|mask| (0..BLOCK).map(move |bit| mask >> bit & 1 == 1));
            assert!(held.eq(all.map(|byte| byte != used && (used.is_ascii() || byte.is_ascii()))), "{used}");
        }
    }
}
