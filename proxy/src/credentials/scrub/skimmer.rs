//! Rules out most of a text from a few samples of it.
//!
//! Escapes and wrapping only make a secret longer. So if one begins at some place, the window of `opening` bytes from
//! there lies within it, and holds nothing but its opening. Four bytes that no spelling of any opening has are a
//! misfit, and rule out every window that they are in. One a window is enough, so most escapes are never read.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::escape::{MAX_LAYERS, opens_escape, read};
use super::needle::Needle;
use super::sieve::{GRAM, Sieve};
use super::stretches::Stretches;

/// A longer opening takes fewer samples, and fills the sieve more.
const MAX_OPENING_BYTES: usize = 64;
/// How far an escape can go on after its last `\` or `%`. Each layer adds no more than `u005c`.
const MAX_TAIL: usize = 5 * MAX_LAYERS as usize;

/// It is in no opening, and in no escape or wrapping of one.
const FOREIGN: u8 = 1;
/// It starts an escape or ends a line.
const BREAK: u8 = 2;
/// It may follow a line break in wrapped base64.
const INDENT: u8 = 4;
/// An escape may go on after it.
const TAIL: u8 = 8;

pub(super) struct Skimmer {
    /// The length of each opening. No needle is shorter.
    pub(super) opening: usize,
    /// Each four bytes of each opening.
    within: Sieve,
    /// What each byte is, of the kinds above.
    kinds: [u8; 256],
    /// Whether the openings are ASCII, with no `\` or `%` of their own.
    are_ordinary: bool,
    /// Whether any has a space or a control character.
    has_blanks: bool,
    stretches: Stretches,
    /// The vector instructions that this processor has.
    level: Level,
}

impl Skimmer {
    pub(super) fn new(needles: &[Needle]) -> Self {
        let opening = needles.iter().map(|needle| needle.bytes.len()).fold(MAX_OPENING_BYTES, usize::min);
        let (mut within, mut is_used) = (Sieve::default(), [false; 256]);
        for gram in needles.iter().flat_map(|needle| (0..=opening - GRAM).flat_map(|at| needle.grams_at(at)))
        {
            within.insert(&gram);
            gram.into_iter().for_each(|byte| is_used[usize::from(byte)] = true);
        }
        // An escape for any other punctuation ends in that very byte.
        let kinds: [u8; 256] = std::array::from_fn(|byte| match byte as u8 {
            byte if is_break(byte) => BREAK,
            b' ' | b'\t' => INDENT,
            b'0'..=b'9' | b'a'..=b'f' | b'A'..=b'F' | b'u' => TAIL,
            b'n' | b'r' | b't' => 0,
            _ if is_used[byte] => 0,
            _ => FOREIGN,
        });
        let are_ordinary =
            (0..=u8::MAX).all(|it| it.is_ascii() && !opens_escape(it) || !is_used[usize::from(it)]);
        let has_blanks = is_used[..=usize::from(b' ')].contains(&true);
        let stretches =
            Stretches::new(opening, |it| kinds[usize::from(it)] == FOREIGN, has_blanks, are_ordinary);
        Skimmer { opening, within, kinds, are_ordinary, has_blanks, stretches, level: Level::new() }
    }

    /// Those of `starts` at which a secret may begin, in order. It need not end within the text.
    pub(super) fn doubts(&self, text: &[u8], mut starts: Range<usize>) -> impl Iterator<Item = usize> {
        let mut plain_end = 0;
        std::iter::from_fn(move || {
            let first =
                dispatch!(self.level, simd => self.next_doubt(simd, text, starts.clone(), &mut plain_end))?;
            // Each of the next few would have much the same window read again.
            starts.start = starts.end.min(first + self.stride());
            Some(first..starts.start)
        })
        .flatten()
    }

    /// `plain_end` remembers how far the text was last found to be plain.
    #[inline(always)]
    fn next_doubt(
        &self,
        simd: impl Simd,
        text: &[u8],
        starts: Range<usize>,
        plain_end: &mut usize,
    ) -> Option<usize> {
        let (mut start, mut is_broken_up) = (starts.start, true);
        while start < starts.end {
            if is_broken_up && has_shuffles(simd.level()) {
                start += self.stretches.first(simd, &text[start..]);
            }
            if *plain_end <= start {
                *plain_end = start + plain_length(&text[start..]);
            }
            start = self.past_plain(&text[..*plain_end], start);
            let window = start..text.len().min(start + self.opening);
            let misfit = self.last_misfit(text, window.clone());
            let Some(at) = misfit.or_else(|| self.last_foreign_escape(text, window)) else { break };
            // Base64 is one long stretch, however it is wrapped.
            is_broken_up = misfit.is_none()
                || text[at..]
                    .first_chunk::<GRAM>()
                    .is_some_and(|gram| self.kinds_in(gram) & (FOREIGN | INDENT) != 0);
            start = at + 1;
        }
        (start < starts.end).then_some(start)
    }

    /// Passes windows by four bytes at or near their end, in text with no escape and no indentation.
    #[inline(always)]
    fn past_plain(&self, plain: &[u8], start: usize) -> usize {
        /// From four bytes with a line break in them to four before it.
        const BACK: usize = GRAM + 1;
        let is_misfit = |end: usize| {
            let gram = plain.get(end - GRAM..end).and_then(<[u8]>::as_array);
            gram.is_some_and(|gram| !has_control(*gram) && !self.within.may_hold(gram))
        };
        let mut end = start + self.opening;
        loop {
            if is_misfit(end) {
                end += self.stride();
            } else if self.stride() > BACK && is_misfit(end - BACK) {
                end += self.stride() - BACK;
            } else if let Some(at) =
                plain.get(end - self.opening..end).and_then(|it| self.misfit_across_lines(it))
            {
                end += at + 1;
            } else {
                return end - self.opening;
            }
        }
    }

    /// For lines too short to hold a sample: takes a plain window's last four bytes that are not line breaks or tabs.
    #[inline]
    fn misfit_across_lines(&self, window: &[u8]) -> Option<usize> {
        let (mut gram, mut taken) = (0_u32, 0);
        let first = window.iter().rposition(|&byte| {
            let is_taken = byte > b'\r';
            gram = std::hint::select_unpredictable(is_taken, gram << 8 | u32::from(byte), gram);
            taken += usize::from(is_taken);
            taken == GRAM
        })?;
        (!self.has_blanks && !self.within.may_hold(&gram.to_le_bytes())).then_some(first)
    }

    /// For a window that the quicker ways cannot pass.
    #[inline]
    fn last_misfit(&self, text: &[u8], window: Range<usize>) -> Option<usize> {
        let (start, window) = (window.start, &text[window]);
        let is_misfit = |&(at, gram): &(usize, &[u8; GRAM])| {
            let kinds = self.kinds_in(gram);
            kinds & FOREIGN != 0
                || kinds & BREAK == 0
                    && self.kinds_in(&gram[..1]) != INDENT
                    && !self.within.may_hold(gram)
                    && !self.may_end_in_escape(&window[..at])
        };
        window.array_windows().enumerate().rfind(is_misfit).map(|(at, _)| start + at)
    }

    /// Whether an escape may have started and not ended.
    #[inline]
    fn may_end_in_escape(&self, text: &[u8]) -> bool {
        let before_tail = text.iter().rev().take(MAX_TAIL).find(|&&byte| self.kinds_in(&[byte]) != TAIL);
        before_tail.is_some_and(|&byte| opens_escape(byte))
    }

    /// For text that is all escapes, as Chinese often is in JSON. No escape is spelled with one that is not ASCII.
    #[cold]
    fn last_foreign_escape(&self, text: &[u8], window: Range<usize>) -> Option<usize> {
        let is_foreign = |at| read(text, at, MAX_LAYERS).is_some_and(|unit| !unit.first().is_ascii());
        window.rev().find(|&at| self.are_ordinary && opens_escape(text[at]) && is_foreign(at))
    }

    #[inline]
    fn kinds_in(&self, bytes: &[u8]) -> u8 {
        bytes.iter().fold(0, |kinds, &byte| kinds | self.kinds[usize::from(byte)])
    }

    /// How many samples a window has.
    fn stride(&self) -> usize {
        self.opening - GRAM + 1
    }
}

/// Whether it starts an escape or ends a line.
pub(super) fn is_break(byte: u8) -> bool {
    matches!(byte, b'\\' | b'%' | b'\n' | b'\r')
}

/// The oldest x86 processors have none, and [`Stretches`] would only slow them down.
#[inline(always)]
fn has_shuffles(level: Level) -> bool {
    cfg_select! {
        any(target_arch = "x86", target_arch = "x86_64") => level.as_sse4_2().is_some(),
        _ => !level.is_fallback(),
    }
}

/// Whether any of them is a `\r` or below.
fn has_control(gram: [u8; GRAM]) -> bool {
    let word = u32::from_le_bytes(gram);
    word.wrapping_sub(0x0e0e_0e0e) & !word & 0x8080_8080 != 0
}

/// How many bytes have no escape among them, and no space after a `\r` or a byte below it, at least.
#[inline(always)]
fn plain_length(text: &[u8]) -> usize {
    // With no table and no early exit, the test of a block compiles to a few vector instructions.
    let is_plain =
        |(&byte, &next): (&u8, &u8)| (byte != b'\\') & (byte != b'%') & ((byte > b'\r') | (next != b' '));
    let is_all_plain = |(block, next): &(&[u8; 64], &[u8; 64])| {
        block.iter().zip(*next).fold(true, |all, pair| all & is_plain(pair))
    };
    let next = text.get(1..).unwrap_or_default();
    64 * text.as_chunks().0.iter().zip(next.as_chunks().0).take_while(is_all_plain).count()
}
