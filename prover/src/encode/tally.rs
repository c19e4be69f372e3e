//! Verdicts as formulas, and the order in which rules decide.

use std::collections::BTreeMap;

use reeve_policies::Enforcement;
use reeve_policies::rules::{Effect, Rule, Side};

use super::Space;
use crate::logic::{FALSE, Field, Formula, Lang, TRUE};

#[derive(Clone, Copy)]
pub(crate) struct Grade {
    /// Ask or allow.
    pub(crate) permitted: Formula,
    pub(crate) allowed: Formula,
}

impl Grade {
    pub(super) const ALLOW: Grade = Grade { permitted: TRUE, allowed: TRUE };
    pub(super) const DENY: Grade = Grade { permitted: FALSE, allowed: FALSE };

    fn map(self, change: impl Fn(Formula) -> Formula) -> Grade {
        Grade { permitted: change(self.permitted), allowed: change(self.allowed) }
    }

    fn zip(self, other: Grade, join: impl Fn(Formula, Formula) -> Formula) -> Grade {
        Grade { permitted: join(self.permitted, other.permitted), allowed: join(self.allowed, other.allowed) }
    }
}

/// Whether some rule of each kind matches.
#[derive(Clone, Copy)]
pub(super) struct Tally([Formula; 5]);

/// The kinds of a tally, in order. An ask is read both ways.
const KINDS: [(Effect, Side); 5] = [
    (Effect::Deny, Side::Deny),
    (Effect::Ask, Side::Deny),
    (Effect::AllowOverAsk, Side::Allow),
    (Effect::Ask, Side::Allow),
    (Effect::Allow, Side::Allow),
];

/// When a rule matches: its key is in a language, and the rest holds. Rules with the same rest become one language.
pub(super) struct Fit {
    pub(super) key: (Field, Lang),
    pub(super) rest: Formula,
}

impl Tally {
    pub(super) fn without_grants(self) -> Tally {
        let Tally([deny, lowers, ..]) = self;
        Tally([deny, lowers, FALSE, FALSE, FALSE])
    }
}

impl<'p> Space<'p> {
    /// The rules count only where `heard` holds.
    pub(super) fn tally<M>(
        &self,
        heard: Formula,
        rules: &'p [Rule<M>],
        fit: impl Fn(&'p Rule<M>, Side) -> Option<Fit>,
    ) -> Tally {
        Tally(KINDS.map(|(kind, side)| {
            let mut groups: BTreeMap<(Formula, Field), Vec<Lang>> = BTreeMap::new();
            for rule in rules {
                // A policy is composed for one moment, without the rules that have expired by then.
                let Rule { origin, effect, expires: _, matcher: _ } = rule;
                if *effect == kind
                    && let Some(Fit { key: (field, lang), rest }) = fit(rule, side)
                {
                    self.note(origin, Some(kind), self.all([heard, self.matches(field, lang), rest]));
                    groups.entry((rest, field)).or_default().push(lang);
                }
            }
            let group = |((rest, field), langs)| self.all([rest, self.matches(field, self.langs.any(langs))]);
            self.all([heard, self.any(groups.into_iter().map(group))])
        }))
    }

    pub(super) fn together(&self, tallies: impl IntoIterator<Item = Tally>) -> Tally {
        let tallies = Vec::from_iter(tallies);
        Tally(std::array::from_fn(|kind| self.any(tallies.iter().map(|tally| tally.0[kind]))))
    }

    pub(super) fn decide(&self, tally: Tally, needs_no_rule: Formula) -> Grade {
        let Tally([deny, lowers, over_ask, ask, allow]) = tally;
        let allow = self.any([allow, needs_no_rule]);
        Grade {
            permitted: self.all([!deny, self.any([over_ask, ask, allow])]),
            allowed: self.all([!deny, self.any([over_ask, self.all([allow, !ask, !lowers])])]),
        }
    }

    pub(super) fn lowest(&self, grades: impl IntoIterator<Item = Grade>) -> Grade {
        let (permitted, allowed): (Vec<_>, Vec<_>) =
            grades.into_iter().map(|grade| (grade.permitted, grade.allowed)).unzip();
        Grade { permitted: self.all(permitted), allowed: self.all(allowed) }
    }

    /// Denies unless `condition` holds.
    pub(super) fn only_if(&self, condition: Formula, grade: Grade) -> Grade {
        grade.map(|verdict| self.all([condition, verdict]))
    }

    /// Allows where `condition` holds.
    pub(super) fn unless(&self, condition: Formula, grade: Grade) -> Grade {
        grade.map(|verdict| self.any([condition, verdict]))
    }

    /// `otherwise` is worked out only if it can apply, and so is `then`.
    pub(super) fn branch(
        &self,
        condition: Formula,
        then: impl FnOnce() -> Grade,
        otherwise: impl FnOnce() -> Grade,
    ) -> Grade {
        match condition {
            TRUE => then(),
            FALSE => otherwise(),
            _ => then().zip(otherwise(), |then, otherwise| self.choose(condition, then, otherwise)),
        }
    }

    pub(crate) fn higher(&self, grade: Grade, other: Grade) -> Formula {
        let Grade { permitted, allowed } = grade.zip(other, |grade, other| self.all([grade, !other]));
        self.any([permitted, allowed])
    }
}

pub(super) fn is_audited(enforcement: Enforcement) -> Formula {
    match enforcement {
        Enforcement::Enforce => FALSE,
        Enforcement::Audit => TRUE,
    }
}
