//! Allow, ask and deny rules, and the order in which they decide. Every protocol's rules go through here.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::pattern::{Items, Pattern, PatternSet};
use crate::text::Quoted;
use crate::{Decision, Origin, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Effect {
    Deny,
    /// An allow with `overrides_ask`.
    AllowOverAsk,
    Ask,
    Allow,
}

impl Effect {
    pub fn is_allow(self) -> bool {
        matches!(self, Effect::Allow | Effect::AllowOverAsk)
    }
}

#[derive(Debug, Serialize)]
pub struct Rule<M> {
    #[serde(skip)]
    pub origin: Origin,
    pub effect: Effect,
    pub expires: Option<Timestamp>,
    pub matcher: M,
}

/// Rules in the order that they were written, indexed by what they name.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct RuleSet<M> {
    rules: Vec<Rule<M>>,
    #[serde(skip)]
    index: PatternSet,
    /// The rules that have no key.
    #[serde(skip)]
    unindexed: Vec<usize>,
    /// Each key of a rule that grants, as written, and the rule. Sorted.
    #[serde(skip)]
    granted: Vec<(Box<str>, usize)>,
}

impl<M> RuleSet<M> {
    /// A rule that has `keys` is tried only on a request with a name that one of them matches.
    pub(crate) fn new(rules: Vec<Rule<M>>, keys: fn(&M) -> &[Pattern]) -> Self {
        let keyed = rules.iter().enumerate().map(|(at, rule)| (at, keys(&rule.matcher)));
        let index =
            PatternSet::new(keyed.clone().flat_map(|(at, keys)| keys.iter().map(move |key| (at, key))));
        let unindexed = keyed.filter(|(_, keys)| keys.is_empty()).map(|(at, _)| at).collect();
        let mut granted: Vec<_> = rules
            .iter()
            .enumerate()
            .filter(|(_, rule)| rule.effect != Effect::Deny)
            .flat_map(|(at, rule)| keys(&rule.matcher).iter().map(move |key| (key.written().into(), at)))
            .collect();
        granted.sort();
        RuleSet { rules, index, unindexed, granted }
    }

    pub fn all(&self) -> &[Rule<M>] {
        &self.rules
    }

    /// The rules that could concern a request with these names, in order.
    pub(crate) fn concerning<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> impl Iterator<Item = &Rule<M>> {
        let mut found = Items::from_slice(&self.unindexed);
        names.into_iter().for_each(|name| self.index.find(name, &mut found));
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|at| &self.rules[at])
    }

    /// The granting rule whose key starts most like `name`.
    pub(crate) fn most_like(&self, name: &str) -> Option<&Rule<M>> {
        let after = self.granted.partition_point(|(key, _)| **key < *name);
        let neighbours = self.granted.iter().skip(after.saturating_sub(1)).take(2);
        let shared = |key: &str| key.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
        neighbours.rev().max_by_key(|(key, _)| shared(key)).map(|(_, at)| &self.rules[*at])
    }
}

/// How a rule is read. Over several values an allow needs all to match, and a deny one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Allow,
    Deny,
}

/// How a request meets a rule.
pub(crate) enum Fit<'p> {
    Yes,
    /// The rule is about something else.
    No,
    /// The rule is about this, but a condition fails.
    Fails(Fault<'p>),
    /// A condition cannot be judged. That fails an allow and matches a deny.
    Doubt(Fault<'p>),
}

impl<'p> Fit<'p> {
    pub(crate) fn when(matches: bool) -> Self {
        if matches { Fit::Yes } else { Fit::No }
    }

    /// Both conditions. A doubt stands only if nothing else rules the request out.
    pub(crate) fn and(self, next: impl FnOnce() -> Self) -> Self {
        match self {
            Fit::Yes => next().after(1),
            Fit::Doubt(_) => match next() {
                Fit::Yes | Fit::Doubt(_) => self,
                other => other,
            },
            Fit::No | Fit::Fails(_) => self,
        }
    }

    /// Counts the conditions that held before this one. The rule that got furthest is the nearest.
    pub(crate) fn after(mut self, met: usize) -> Self {
        if let Fit::Fails(fault) | Fit::Doubt(fault) = &mut self {
            fault.met += met;
        }
        self
    }

    pub(crate) fn holds(&self, side: Side) -> bool {
        matches!((self, side), (Fit::Yes, _) | (Fit::Doubt(_), Side::Deny))
    }
}

/// What went wrong with one part of a request. It is put into words only if it ends up in a reason.
#[derive(Clone)]
pub(crate) struct Fault<'p> {
    /// Such as "the argument".
    part: &'static str,
    key: Option<&'p str>,
    problem: Problem<'p>,
    /// How many of the rule's conditions held before this one.
    met: usize,
}

#[derive(Clone)]
pub(crate) enum Problem<'p> {
    Mismatch(&'p dyn fmt::Display),
    Missing(&'p dyn fmt::Display),
    /// The rest of a sentence, such as "holds `..`".
    Is(&'static str),
    /// A name from the request that the rule does not list.
    Unlisted(String),
}

impl<'p> Fault<'p> {
    pub(crate) fn new(part: &'static str, key: Option<&'p str>, problem: Problem<'p>) -> Self {
        Fault { part, key, problem, met: 0 }
    }
}

impl fmt::Display for Fault<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.part)?;
        self.key.map_or(Ok(()), |key| write!(f, " {}", Quoted(key)))?;
        match &self.problem {
            Problem::Mismatch(wanted) => write!(f, " must be {wanted}"),
            Problem::Missing(wanted) => write!(f, " is missing, and must be {wanted}"),
            Problem::Is(what) => write!(f, " {what}"),
            Problem::Unlisted(name) => write!(f, " {} is not one that the rule lists", Quoted(name)),
        }
    }
}

/// A rule that matched, with the doubt if that is why.
type Hit<'p> = Option<(&'p Origin, Option<Fault<'p>>)>;

/// The first rule of each kind that a request has met so far.
#[derive(Clone, Default)]
pub(crate) struct Tally<'p> {
    deny: Hit<'p>,
    allow_over_ask: Option<&'p Origin>,
    /// An ask that matches as an allow would: it grants, with approval.
    ask: Option<&'p Origin>,
    /// An ask that matches only as a deny would: it lowers an allow, and grants nothing.
    ask_if_allowed: Hit<'p>,
    allow: Option<&'p Origin>,
    nearest: Option<(&'p Origin, Fault<'p>)>,
}

impl<'p> Tally<'p> {
    pub(crate) fn add<M>(&mut self, rule: &'p Rule<M>, test: impl Fn(&'p M, Side) -> Fit<'p>) {
        self.restrict(rule, &test);
        let granted = match rule.effect {
            _ if self.deny.is_some() => return,
            Effect::Deny => return,
            Effect::AllowOverAsk => &mut self.allow_over_ask,
            Effect::Ask => &mut self.ask,
            Effect::Allow => &mut self.allow,
        };
        if granted.is_some() {
            return;
        }
        match test(&rule.matcher, Side::Allow) {
            Fit::Yes => *granted = Some(&rule.origin),
            Fit::No => {}
            Fit::Fails(fault) | Fit::Doubt(fault) => {
                if self.nearest.as_ref().is_none_or(|(_, best)| fault.met > best.met) {
                    self.nearest = Some((&rule.origin, fault));
                }
            }
        }
    }

    /// Whether no rule has had anything to say yet.
    pub(crate) fn is_silent(&self) -> bool {
        self.deny.is_none()
            && self.nearest.is_none()
            && self.allow.or(self.ask).or(self.allow_over_ask).is_none()
    }

    /// Keeps only what the rules so far take away.
    pub(crate) fn without_grants(&self) -> Self {
        Tally { deny: self.deny.clone(), ask_if_allowed: self.ask_if_allowed.clone(), ..Tally::default() }
    }

    fn restrict<M>(&mut self, rule: &'p Rule<M>, test: impl Fn(&'p M, Side) -> Fit<'p>) {
        let hit = match rule.effect {
            Effect::Deny => &mut self.deny,
            Effect::Ask => &mut self.ask_if_allowed,
            Effect::Allow | Effect::AllowOverAsk => return,
        };
        if hit.is_none() {
            *hit = match test(&rule.matcher, Side::Deny) {
                Fit::Yes => Some((&rule.origin, None)),
                Fit::Doubt(doubt) => Some((&rule.origin, Some(doubt))),
                Fit::No | Fit::Fails(_) => None,
            };
        }
    }

    /// Deny, then ask, then allow, else deny. `what` names the request; `needs_no_rule` says why, if it needs none.
    pub(crate) fn decide(self, what: &dyn fmt::Display, needs_no_rule: Option<&'static str>) -> Decision<'p> {
        const ALLOWED: &str = "a rule allows it";
        let because = |doubt: Option<Fault<'_>>| {
            doubt.map(|doubt| format!(": {doubt}, and doubt counts against the caller")).unwrap_or_default()
        };
        let ask = |rule: &'p Origin, doubt| {
            let reason = format!("{what} needs an operator's approval under {}{}", rule.id, because(doubt));
            Decision::new(Verdict::Ask, reason).by(rule)
        };
        if let Some((rule, doubt)) = self.deny {
            return Decision::deny(format!("{what} is denied by {}{}", rule.id, because(doubt))).by(rule);
        }
        if let Some(rule) = self.allow_over_ask {
            return Decision::allow(ALLOWED).by(rule);
        }
        if let Some(rule) = self.ask {
            return ask(rule, None);
        }
        let allowed =
            self.allow.map(|rule| Decision::allow(ALLOWED).by(rule)).or(needs_no_rule.map(Decision::allow));
        match (allowed, self.ask_if_allowed, self.nearest) {
            (Some(_), Some((rule, doubt)), _) => ask(rule, doubt),
            (Some(allowed), None, _) => allowed,
            (None, _, None) => Decision::deny(format!("no rule allows {what}")),
            (None, _, Some((rule, fault))) => {
                Decision::deny(format!("no rule allows {what} like this: for {}, {fault}", rule.id))
                    .near(Some(rule))
            }
        }
    }
}
