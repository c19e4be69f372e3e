//! Conditions on a call's arguments: tool arguments, JSON-RPC `params`, a REST body, or headers.

mod compile;
mod decimal;
mod key;
mod matcher;
mod path;

use std::cell::OnceCell;

use serde::Serialize;

pub use decimal::Decimal;
use key::Found;
pub use key::{Key, Step};
use matcher::Outcome;
pub use matcher::{Constant, Matcher};
pub use path::{PathPattern, Rooted};

use crate::json::{Json, Kind, Object};
use crate::rules::{Fault, Fit, Problem, Side};
use crate::yaml::Spanned;

/// All of the conditions must hold.
#[derive(Debug, Default, Serialize)]
pub struct Arguments {
    /// Sorted by key.
    pub conditions: Vec<Condition>,
    /// `other_arguments: deny`
    pub closed: bool,
}

#[derive(Debug, Serialize)]
pub struct Condition {
    /// The key as it was written.
    #[serde(skip)]
    pub written: Spanned<String>,
    pub key: Key,
    pub matcher: Matcher,
    /// A missing key matches too.
    pub optional: bool,
}

/// The arguments of one request, opened once for all of the rules that read them.
#[derive(Default)]
pub(crate) struct Input<'a> {
    root: Option<Json<'a>>,
    members: OnceCell<Option<Object<'a>>>,
    /// Why none of them can be judged.
    unreadable: Option<&'static str>,
    doubts: Option<Doubts<'a>>,
}

/// Why a server might read something else for a top-level name, if it might.
type Doubts<'a> = &'a dyn Fn(&str) -> Option<&'static str>;

impl<'a> Input<'a> {
    /// `root` must be part of what [`Json::parse_strict`] has passed.
    pub(crate) fn new(root: Option<Json<'a>>) -> Self {
        Input { root, ..Input::default() }
    }

    /// `why` completes the sentence "the argument …".
    pub(crate) fn unreadable(why: &'static str) -> Self {
        Input { unreadable: Some(why), ..Input::default() }
    }

    pub(crate) fn doubting(self, doubts: Doubts<'a>) -> Self {
        Input { doubts: Some(doubts), ..self }
    }

    fn members(&self) -> Option<&Object<'a>> {
        self.members.get_or_init(|| self.root?.as_object()).as_ref()
    }

    fn walk(&self, steps: &[Step], found: &mut dyn FnMut(Found<'a>)) {
        if let [Step::Name(name), ..] = steps
            && let Some(why) = self.doubts.and_then(|doubts| doubts(name))
        {
            return found(Found::Doubt(why));
        }
        match (self.root, steps) {
            (None, _) => found(Found::Missing),
            (Some(_), [Step::Name(name), rest @ ..]) => key::walk_member(self.members(), name, rest, found),
            (Some(root), _) => key::walk(root, steps, found),
        }
    }
}

impl Arguments {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty() && !self.closed
    }

    pub(crate) fn test<'p>(&'p self, input: &Input<'_>, side: Side) -> Fit<'p> {
        let numbered = self.conditions.iter().enumerate();
        let fit = numbered.fold(Fit::Yes, |fit, (at, next)| fit.and(|| next.test(input, side).after(at)));
        fit.and(
            || if self.closed { self.test_unlisted(input).after(self.conditions.len()) } else { Fit::Yes },
        )
    }

    fn test_unlisted<'p>(&self, input: &Input<'_>) -> Fit<'p> {
        let listed =
            |step: Step| self.conditions.iter().any(|listed| listed.key.steps().first() == Some(&step));
        let doubt = |why| Fit::Doubt(Fault::new("each argument", None, Problem::Is(why)));
        let unlisted = match (input.unreadable, input.root, input.members()) {
            (Some(why), ..) => return doubt(why),
            (_, None, _) => None,
            (_, _, Some(members)) => {
                members.iter().map(|(name, _)| name.to_owned()).find(|name| !listed(Step::Name(name.clone())))
            }
            (_, Some(root), None) => match root.as_array() {
                Some(_) if listed(Step::Each) => None,
                Some(items) => (0..items.len()).find(|at| !listed(Step::Index(*at))).map(|at| at.to_string()),
                None => return doubt("must be inside an object or an array"),
            },
        };
        unlisted
            .map_or(Fit::Yes, |name| Fit::Fails(Fault::new("the argument", None, Problem::Unlisted(name))))
    }
}

impl Condition {
    fn test<'p>(&'p self, input: &Input<'_>, side: Side) -> Fit<'p> {
        let mut seen = Seen::default();
        match (&self.key, input.unreadable) {
            (_, Some(why)) => seen.add(Outcome::Doubt(why)),
            (Key::Path(steps), _) => input.walk(steps, &mut |found| self.see(found, &mut seen)),
            (Key::EveryString, _) => {
                for text in input.root.into_iter().flat_map(Json::strings) {
                    let judged = text.map(|text| self.matcher.judge_any_string(&text));
                    seen.add(judged.unwrap_or(Outcome::Doubt("is not valid Unicode")));
                }
            }
        }
        self.conclude("the argument", &seen, side)
    }

    /// For a header: its values, with `None` for one that cannot be read.
    pub(crate) fn test_header<'p, 'v>(
        &'p self,
        values: impl Iterator<Item = Option<&'v str>>,
        side: Side,
    ) -> Fit<'p> {
        let mut seen = Seen::default();
        let mut values = values.peekable();
        if values.peek().is_none() {
            self.see(Found::Missing, &mut seen);
        }
        for value in values {
            seen.add(value.map_or(Outcome::Doubt("is ambiguous"), |text| self.matcher.judge_text(text)));
        }
        self.conclude("the header", &seen, side)
    }

    fn see(&self, found: Found<'_>, seen: &mut Seen) {
        match found {
            Found::Value(value) if value.kind() == Kind::Array && !self.matcher.is_about_presence() => {
                let items = value.as_array().unwrap_or_default();
                seen.empty |= items.is_empty();
                items.into_iter().for_each(|item| seen.add(self.matcher.judge(item)));
            }
            Found::Value(value) => seen.add(self.matcher.judge(value)),
            Found::Missing if self.optional || matches!(self.matcher, Matcher::Absent) => seen.matched = true,
            Found::Missing => seen.missing = true,
            Found::EmptyArray => seen.empty = true,
            Found::Doubt(why) => seen.add(Outcome::Doubt(why)),
        }
    }

    /// An allow needs at least one value and all to match. A deny needs one, or a doubt.
    fn conclude<'p>(&'p self, part: &'static str, seen: &Seen, side: Side) -> Fit<'p> {
        let fault = |problem| match self.key {
            Key::Path(_) => Fault::new(part, Some(&self.written.value), problem),
            Key::EveryString => Fault::new("a string among the arguments", None, problem),
        };
        match (side, seen) {
            (Side::Deny, Seen { matched: true, .. }) => Fit::Yes,
            (_, Seen { doubt: Some(why), .. }) => Fit::Doubt(fault(Problem::Is(why))),
            (_, Seen { missing: true, .. }) => Fit::Fails(fault(Problem::Missing(&self.matcher))),
            (_, Seen { empty: true, .. }) => Fit::Fails(fault(Problem::Is("is an empty array"))),
            (_, Seen { matched: true, missed: false, .. }) => Fit::Yes,
            _ => Fit::Fails(fault(Problem::Mismatch(&self.matcher))),
        }
    }
}

/// What the values that a key reaches came to.
#[derive(Default)]
struct Seen {
    matched: bool,
    missed: bool,
    missing: bool,
    empty: bool,
    doubt: Option<&'static str>,
}

impl Seen {
    fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Match => self.matched = true,
            Outcome::Miss => self.missed = true,
            Outcome::Doubt(why) => self.doubt = self.doubt.or(Some(why)),
        }
    }
}

#[cfg(test)]
mod tests;
