//! Regular languages over bytes, with intersection and complement, explored by their derivatives.
//!
//! Each term is a state of an automaton that is built only as far as a search walks. Patterns that end alike share
//! their states, which is what keeps a search through thousands of rules close to linear.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::rewrite::Rewrite;
use super::steps::Steps;
use super::table::Table;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Lang(u32);

impl Lang {
    pub(crate) const NOTHING: Lang = Lang(0);
    pub(crate) const ANYTHING: Lang = Lang(1);
    /// The empty string alone.
    pub(crate) const EMPTY: Lang = Lang(2);
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Term {
    Nothing,
    Empty,
    Byte(u8, u8),
    /// The first is never itself a `Then`.
    Then(Lang, Lang),
    Repeat(Lang, u32, Option<u32>),
    Any(Rc<[Lang]>),
    Not(Lang),
    /// The strings that are in the language once they are rewritten.
    Via(Rewrite, Lang),
}

pub(crate) struct Langs {
    /// With whether each holds the empty string.
    terms: Table<Term, bool, Lang>,
    /// The prover's own expressions.
    pub(super) own: RefCell<FxHashMap<&'static str, Lang>>,
}

impl Langs {
    pub(super) fn new() -> Self {
        let table = Table::new(Term::Nothing, false);
        table.number(Term::Not(Lang::NOTHING), true);
        table.number(Term::Empty, true);
        Langs { terms: table, own: RefCell::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.terms.len()
    }

    pub(super) fn has_empty(&self, lang: Lang) -> bool {
        self.terms.fact(lang.0)
    }

    pub(crate) fn byte(&self, first: u8, last: u8) -> Lang {
        Lang(self.terms.number(Term::Byte(first, last), false))
    }

    pub(crate) fn literal(&self, text: impl AsRef<[u8]>) -> Lang {
        text.as_ref().iter().rfold(Lang::EMPTY, |rest, byte| self.then(self.byte(*byte, *byte), rest))
    }

    pub(crate) fn one_of<T: AsRef<[u8]>>(&self, texts: impl IntoIterator<Item = T>) -> Lang {
        self.any(texts.into_iter().map(|text| self.literal(text)))
    }

    pub(crate) fn sequence(&self, parts: &[Lang]) -> Lang {
        parts.iter().rfold(Lang::EMPTY, |rest, part| self.then(*part, rest))
    }

    fn then(&self, first: Lang, rest: Lang) -> Lang {
        match (first, rest) {
            (Lang::NOTHING, _) | (_, Lang::NOTHING) => Lang::NOTHING,
            (Lang::EMPTY, only) | (only, Lang::EMPTY) => only,
            (other, Lang::ANYTHING) | (Lang::ANYTHING, other) if self.has_empty(other) => Lang::ANYTHING,
            _ => match self.terms.term(first.0) {
                Term::Then(first, second) => self.then(first, self.then(second, rest)),
                _ => Lang(
                    self.terms.number(Term::Then(first, rest), self.has_empty(first) && self.has_empty(rest)),
                ),
            },
        }
    }

    pub(crate) fn repeat(&self, lang: Lang, min: u32, max: Option<u32>) -> Lang {
        let min = if self.has_empty(lang) { 0 } else { min };
        match (min, max) {
            (_, Some(0)) => Lang::EMPTY,
            (1, Some(1)) => lang,
            (0, None) if self.terms.term(lang.0) == Term::Byte(0, u8::MAX) => Lang::ANYTHING,
            _ => Lang(self.terms.number(Term::Repeat(lang, min, max), min == 0)),
        }
    }

    pub(crate) fn optional(&self, lang: Lang) -> Lang {
        self.any([Lang::EMPTY, lang])
    }

    pub(crate) fn any(&self, langs: impl IntoIterator<Item = Lang>) -> Lang {
        let mut parts = Vec::new();
        for lang in langs.into_iter().filter(|lang| *lang != Lang::NOTHING) {
            match self.terms.term(lang.0) {
                Term::Any(inner) => parts.extend(inner.iter()),
                _ => parts.push(lang),
            }
        }
        parts.sort_unstable();
        parts.dedup();
        match parts[..] {
            [] => Lang::NOTHING,
            [only] | [only @ Lang::ANYTHING, ..] => only,
            _ => {
                let has_empty = parts.iter().any(|part| self.has_empty(*part));
                Lang(self.terms.number(Term::Any(parts.into()), has_empty))
            }
        }
    }

    pub(crate) fn all(&self, langs: impl IntoIterator<Item = Lang>) -> Lang {
        self.not(self.any(langs.into_iter().map(|lang| self.not(lang))))
    }

    pub(crate) fn not(&self, lang: Lang) -> Lang {
        match self.terms.term(lang.0) {
            Term::Not(inner) => inner,
            _ => Lang(self.terms.number(Term::Not(lang), !self.has_empty(lang))),
        }
    }

    pub(crate) fn without(&self, lang: Lang, excluded: Lang) -> Lang {
        self.all([lang, self.not(excluded)])
    }

    pub(crate) fn via(&self, rewrite: Rewrite, lang: Lang) -> Lang {
        match lang {
            Lang::NOTHING | Lang::ANYTHING => lang,
            _ => Lang(self.terms.number(Term::Via(rewrite, lang), self.contains(lang, rewrite.finish()))),
        }
    }

    /// What may follow `prefix`.
    pub(crate) fn after(&self, lang: Lang, prefix: &[u8]) -> Lang {
        prefix.iter().fold(lang, |lang, byte| self.steps(lang).after(*byte))
    }

    pub(crate) fn contains(&self, lang: Lang, text: &[u8]) -> bool {
        self.has_empty(self.after(lang, text))
    }

    pub(super) fn steps(&self, lang: Lang) -> Steps<Lang> {
        let either = |parts: &[Steps<Lang>]| {
            Steps::together(parts, Lang::NOTHING, |targets| self.any(targets.iter().copied()))
        };
        self.terms.steps(lang.0, || match self.terms.term(lang.0) {
            Term::Nothing | Term::Empty => Steps::always(Lang::NOTHING),
            Term::Byte(first, last) => {
                let before = first.checked_sub(1).map(|byte| (byte, Lang::NOTHING));
                let after = (last < u8::MAX).then_some((u8::MAX, Lang::NOTHING));
                Steps::new(before.into_iter().chain([(last, Lang::EMPTY)]).chain(after))
            }
            Term::Then(first, rest) => {
                let in_first = self.steps(first).map(|left| self.then(left, rest));
                if self.has_empty(first) { either(&[in_first, self.steps(rest)]) } else { in_first }
            }
            Term::Repeat(inner, min, max) => {
                let rest = self.repeat(inner, min.saturating_sub(1), max.map(|max| max - 1));
                self.steps(inner).map(|left| self.then(left, rest))
            }
            Term::Any(parts) => either(&parts.iter().map(|part| self.steps(*part)).collect::<Vec<_>>()),
            Term::Not(inner) => self.steps(inner).map(|left| self.not(left)),
            Term::Via(rewrite, inner) => {
                let mut written = Vec::new();
                let mut previous = None;
                Steps::new((0..=u8::MAX).map(|byte| {
                    written.clear();
                    let next = (rewrite.step(byte, &mut written), self.after(inner, &written));
                    let known = previous.filter(|(known, _)| *known == next);
                    (byte, previous.insert(known.unwrap_or_else(|| (next, self.via(next.0, next.1)))).1)
                }))
            }
        })
    }
}
