//! Rules out most of a text from a few samples of it.
//!
//! Escapes and wrapping only make a secret longer. So if one begins at some place, the window of `opening` bytes from
//! there lies within it, and holds nothing but its opening. Four bytes that no spelling of any opening has are a
//! misfit, and rule out every window that they are in. One a window is enough, so most escapes are never read.

use std::ops::Range;

use super::escape::{MAX_LAYERS, opens_escape, read};
use super::needle::Needle;
use super::sieve::{GRAM, Sieve};

/// A longer opening takes fewer samples, and fills the sieve more.
const MAX_OPENING_BYTES: usize = 64;
/// Where there is one break there tend to be more, so the next is not searched for until this many windows later.
const WINDOWS_AFTER_BREAK: usize = 32;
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
        let kinds = std::array::from_fn(|byte| match byte as u8 {
            byte if is_break(byte) => BREAK,
            b' ' | b'\t' => INDENT,
            b'0'..=b'9' | b'a'..=b'f' | b'A'..=b'F' | b'u' => TAIL,
            b'n' | b'r' | b't' => 0,
            _ if is_used[byte] => 0,
            _ => FOREIGN,
        });
        let are_ordinary =
            (0..=u8::MAX).all(|it| it.is_ascii() && !opens_escape(it) || !is_used[usize::from(it)]);
        Skimmer { opening, within, kinds, are_ordinary }
    }

    /// Those of `starts` at which a secret may begin, in order. It need not end within the text.
    pub(super) fn doubts(&self, text: &[u8], mut starts: Range<usize>) -> impl Iterator<Item = usize> {
        let mut plain_end = None;
        std::iter::from_fn(move || {
            let first = self.next_doubt(text, starts.clone(), &mut plain_end)?;
            // Each of the next few would have much the same window read again.
            starts.start = starts.end.min(first + self.stride());
            Some(first..starts.start)
        })
        .flatten()
    }

    /// `plain_end` remembers how far the text was last found to have no break.
    fn next_doubt(&self, text: &[u8], starts: Range<usize>, plain_end: &mut Option<usize>) -> Option<usize> {
        let mut start = starts.start;
        while start < starts.end {
            plain_end.take_if(|end| *end + WINDOWS_AFTER_BREAK * self.opening < start);
            let plain_end = *plain_end.get_or_insert_with(|| start + plain_length(&text[start..]));
            start = self.past_foreign(text, self.past_plain(&text[..plain_end], start));
            let window = start..text.len().min(start + self.opening);
            match self.last_misfit(text, window.clone()).or_else(|| self.last_foreign_escape(text, window)) {
                Some(at) => start = at + 1,
                None => break,
            }
        }
        (start < starts.end).then_some(start)
    }

    /// Passes windows by their last four bytes, in text where all bytes stand for themselves.
    fn past_plain(&self, plain: &[u8], start: usize) -> usize {
        let mut end = start + self.opening;
        while plain.get(end - GRAM..end).is_some_and(|gram| !self.within.may_hold(gram)) {
            end += self.stride();
        }
        end - self.opening
    }

    /// Passes windows that have a foreign byte near their end. In JSON and in code, nearly all do.
    fn past_foreign(&self, text: &[u8], start: usize) -> usize {
        let mut end = start + self.opening;
        while let Some(last) = text.get(..end).and_then(<[u8]>::last_chunk::<16>)
            && let Some(back) = last.iter().rev().position(|&byte| self.kinds_in(&[byte]) == FOREIGN)
            && back < self.opening
        {
            end += self.opening - back;
        }
        end - self.opening
    }

    /// For a window that neither of those can pass.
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

/// How many bytes have no break among them, at least.
fn plain_length(text: &[u8]) -> usize {
    // With no table and no early exit, the test of a block compiles to a few vector instructions.
    let is_plain = |byte: u8| (byte > b'\r') & (byte != b'\\') & (byte != b'%');
    let is_all_plain = |block: &&[u8; 64]| block.iter().fold(true, |all, &byte| all & is_plain(byte));
    64 * text.as_chunks().0.iter().take_while(is_all_plain).count()
}
