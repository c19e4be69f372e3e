//! From the regular expressions that the evaluator matches with to languages.

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Look};
use regex_syntax::utf8::Utf8Sequences;

use super::{Lang, Langs};

/// Whether [`Langs::of_hir`] has no language for it.
pub(crate) fn has_inner_assertion(hir: &Hir) -> bool {
    !hir.properties().look_set().is_empty() && Langs::new().of_hir(hir).is_none()
}

impl Langs {
    /// For an expression of the prover's own. `.` matches line breaks too.
    pub(crate) fn regex(&self, regex: &'static str) -> Lang {
        let translate = || {
            let hir = regex_syntax::ParserBuilder::new()
                .dot_matches_new_line(true)
                .utf8(false)
                .build()
                .parse(regex);
            hir.ok().and_then(|hir| self.of_hir(&hir)).expect("the prover's own expressions are valid")
        };
        *self.own.borrow_mut().entry(regex).or_insert_with(translate)
    }

    /// Valid UTF-8. Every language here is meant only for such text.
    pub(crate) fn unicode(&self) -> Lang {
        self.repeat(self.regex("."), 0, None)
    }

    /// `None` if it has an assertion other than an anchor at its own end, such as `\b`.
    pub(crate) fn of_hir(&self, hir: &Hir) -> Option<Lang> {
        self.translate(hir, true, true, None)
    }

    /// As if every assertion held, so it has all that the expression matches.
    pub(crate) fn without_assertions(&self, hir: &Hir) -> Lang {
        self.translate(hir, true, true, Some(Lang::EMPTY)).unwrap_or(Lang::ANYTHING)
    }

    fn translate(&self, hir: &Hir, at_start: bool, at_end: bool, assertion: Option<Lang>) -> Option<Lang> {
        Some(match hir.kind() {
            HirKind::Empty => Lang::EMPTY,
            HirKind::Look(Look::Start | Look::StartLF | Look::StartCRLF) if at_start => Lang::EMPTY,
            HirKind::Look(Look::End | Look::EndLF | Look::EndCRLF) if at_end => Lang::EMPTY,
            HirKind::Look(_) => assertion?,
            HirKind::Literal(literal) => self.literal(&literal.0),
            HirKind::Class(Class::Bytes(class)) => {
                self.any(class.iter().map(|range| self.byte(range.start(), range.end())))
            }
            HirKind::Class(Class::Unicode(class)) => self.characters(class),
            HirKind::Capture(group) => self.translate(&group.sub, at_start, at_end, assertion)?,
            HirKind::Repetition(repeated) => {
                let bytewise = match (repeated.sub.kind(), repeated.min, repeated.max) {
                    (HirKind::Class(Class::Unicode(class)), 0, None) => self.bytes_of(class),
                    _ => None,
                };
                let one = bytewise.or_else(|| self.translate(&repeated.sub, false, false, assertion))?;
                self.repeat(one, repeated.min, repeated.max)
            }
            HirKind::Concat(parts) => {
                let last = parts.len() - 1;
                let each =
                    |(at, part)| self.translate(part, at_start && at == 0, at_end && at == last, assertion);
                self.sequence(&parts.iter().enumerate().map(each).collect::<Option<Vec<_>>>()?)
            }
            HirKind::Alternation(parts) => {
                let each = parts.iter().map(|part| self.translate(part, at_start, at_end, assertion));
                self.any(each.collect::<Option<Vec<_>>>()?)
            }
        })
    }

    fn characters(&self, class: &ClassUnicode) -> Lang {
        let encodings = class.iter().flat_map(|range| Utf8Sequences::new(range.start(), range.end()));
        self.any(encodings.map(|encoding| {
            let bytes = encoding.as_slice().iter().map(|range| self.byte(range.start, range.end));
            self.sequence(&bytes.collect::<Vec<_>>())
        }))
    }

    /// In valid text, a run of a class that has all of non-ASCII is a run of bytes, which takes one state.
    fn bytes_of(&self, class: &ClassUnicode) -> Option<Lang> {
        class.ranges().last().filter(|last| last.start() <= '\u{80}' && last.end() == char::MAX)?;
        let byte = |c: char| u8::try_from(c).unwrap_or(u8::MAX);
        Some(self.any(class.iter().map(|range| self.byte(byte(range.start()), byte(range.end())))))
    }
}
