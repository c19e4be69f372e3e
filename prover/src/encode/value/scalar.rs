//! What each matcher says of one value that is there.

use reeve_policies::arguments::{Constant, Matcher, PathPattern, Rooted};
use reeve_policies::pattern::Pattern;

use super::{BAD_STRING, NULL, NUMBER, STRING};
use crate::encode::Space;
use crate::logic::{FALSE, Formula, Lang, Rewrite, TRUE};

/// A path whose text alone does not say which file it is.
const AMBIGUOUS: &str = r"(.*[/\\])?\.\.([/\\].*)?|.*\x00.*|~.*";

/// At most one holds. With neither, the value misses.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub(super) matches: Formula,
    pub(super) doubt: Formula,
}

impl Space<'_> {
    pub(super) fn outcome(&self, matcher: &Matcher) -> Outcome {
        let of_strings = |Outcome { matches, doubt }| {
            let is_string = self.kind_in(&[STRING]);
            Outcome { matches: self.all([is_string, matches]), doubt: self.any([!is_string, doubt]) }
        };
        match matcher {
            Matcher::Equals(constants) => self.equals(constants),
            Matcher::Glob(pattern) | Matcher::Regex(pattern) => {
                of_strings(Outcome { matches: self.text_matches(pattern), doubt: FALSE })
            }
            Matcher::PathGlob(path) | Matcher::Under(path) => of_strings(self.path(path)),
            Matcher::Host(host) => of_strings(self.url_on(host)),
            Matcher::Range { min, max } => {
                let (is_number, within) =
                    (self.kind_in(&[NUMBER]), self.number_in(min.as_ref(), max.as_ref()));
                Outcome { matches: self.all([is_number, within]), doubt: !is_number }
            }
            Matcher::Not(inner) => {
                let Outcome { matches, doubt } = self.outcome(inner);
                Outcome { matches: self.all([!matches, !doubt]), doubt }
            }
            Matcher::Absent => Outcome { matches: FALSE, doubt: self.kind_in(&[NULL, BAD_STRING]) },
        }
    }

    /// Under the key `**`, where a string of some other kind simply misses.
    pub(super) fn outcome_of_any_string(&self, matcher: &Matcher) -> Outcome {
        let Outcome { matches, doubt } = self.outcome(matcher);
        let meant = self.any([self.kind_in(&[BAD_STRING]), self.could_be_meant(matcher, false)]);
        Outcome { matches, doubt: self.all([doubt, meant]) }
    }

    fn text_matches(&self, pattern: &Pattern) -> Formula {
        if let Some(lang) = self.try_lang(pattern) {
            return self.text_in(lang);
        }
        let mut opaque = self.value.opaque.borrow_mut();
        let asserted = *opaque.entry(pattern.expression().into()).or_insert_with(|| self.flag());
        self.all([asserted, self.text_in(self.langs.without_assertions(&pattern.hir()))])
    }

    fn equals(&self, constants: &[Constant]) -> Outcome {
        let (mut kinds, mut strings, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for constant in constants {
            let (judged, kind, test): (&[&str], _, _) = match constant {
                Constant::Null => (&[NULL], NULL, TRUE),
                Constant::Bool(wanted) => (&["true", "false"], if *wanted { "true" } else { "false" }, TRUE),
                Constant::Number(number) => (&[NUMBER], NUMBER, self.number_in(Some(number), Some(number))),
                Constant::String(text) => {
                    strings.push(self.lang(text));
                    (&[STRING], STRING, FALSE)
                }
            };
            kinds.extend(judged);
            others.push(self.all([self.kind_in(&[kind]), test]));
        }
        others.push(self.all([self.kind_in(&[STRING]), self.text_in(self.langs.any(strings))]));
        Outcome { matches: self.any(others), doubt: !self.kind_in(&kinds) }
    }

    fn path(&self, path: &PathPattern) -> Outcome {
        let PathPattern { pattern, rooted, landmarks: _ } = path;
        let misrooted = match rooted {
            Rooted::Absolute => self.langs.not(self.langs.regex("/.*")),
            Rooted::Relative => self.langs.regex("/.*"),
            Rooted::Either => Lang::NOTHING,
        };
        let doubt = self.any([self.text_in(self.langs.regex(AMBIGUOUS)), self.text_in(misrooted)]);
        let tidied = self.text_in(self.langs.via(Rewrite::TIDY, self.lang(pattern)));
        Outcome { matches: self.all([!doubt, tidied]), doubt }
    }

    fn could_be_meant(&self, matcher: &Matcher, negated: bool) -> Formula {
        let text = |regex| self.text_in(self.langs.regex(regex));
        match matcher {
            Matcher::PathGlob(path) | Matcher::Under(path) => {
                let landmark =
                    self.langs.all([self.union(&path.landmarks), self.langs.regex(r"[^/\\\x00]*")]);
                let [before, after] = [r"(.*[/\\\x00])?", r"([/\\\x00].*)?"].map(|it| self.langs.regex(it));
                let has_landmarks = match negated || path.landmarks.is_empty() {
                    true => TRUE,
                    false => self.text_in(self.langs.sequence(&[before, landmark, after])),
                };
                let looks_meant = self.any([!text(r".*\s.*"), text("~/.*"), has_landmarks]);
                self.all([text(AMBIGUOUS), !text("~[^/]+"), looks_meant])
            }
            Matcher::Host(_) => self.could_be_url(),
            Matcher::Not(inner) => self.could_be_meant(inner, !negated),
            Matcher::Equals(_)
            | Matcher::Glob(_)
            | Matcher::Regex(_)
            | Matcher::Range { .. }
            | Matcher::Absent => FALSE,
        }
    }
}
