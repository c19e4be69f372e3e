//! A rule's `arguments` and `headers`: keys, the values that they reach, and how an allow and a deny read them.

use reeve_policies::arguments::{Arguments, Condition, Key, Matcher, Step};
use reeve_policies::rules::Side;

use super::scalar::Outcome;
use super::{ARRAY, MISSING, OBJECT};
use crate::encode::Space;
use crate::encode::survey::Shape;
use crate::logic::{Bag, FALSE, Formula, TRUE};

/// The arguments of one request.
#[derive(Clone, Copy)]
pub(in crate::encode) struct Input<'s> {
    /// None where a request has none.
    pub(in crate::encode) root: Option<(Bag, &'s Shape<'s>)>,
    pub(in crate::encode) unreadable: Formula,
    /// Whether a name that is also in the query is in doubt.
    pub(in crate::encode) has_query: bool,
}

impl<'s> Input<'s> {
    pub(in crate::encode) const NONE: Self = Input { root: None, unreadable: FALSE, has_query: false };

    pub(in crate::encode) fn of(slot: Bag, shape: &'s Shape<'s>) -> Self {
        Input { root: Some((slot, shape)), ..Input::NONE }
    }
}

/// Which ends of a walk decide a condition: for a deny those that match, and for an allow those that spoil it.
/// Doubt always does.
struct Decisive {
    value: Formula,
    missing: bool,
    empty: bool,
    opens_arrays: bool,
}

impl Space<'_> {
    pub(in crate::encode) fn arguments(
        &self,
        arguments: &Arguments,
        input: Input<'_>,
        side: Side,
    ) -> Formula {
        if arguments.is_empty() {
            return TRUE;
        }
        let Arguments { conditions, closed } = arguments;
        let each = conditions.iter().map(|condition| self.condition(condition, input, side));
        let readable = self.all(each.chain(closed.then(|| self.only_listed(conditions, input, side))));
        self.choose(input.unreadable, (side == Side::Deny).into(), readable)
    }

    pub(in crate::encode) fn header(&self, condition: &Condition, values: Bag, side: Side) -> Formula {
        let Decisive { value, missing, .. } = self.decisive(condition, side);
        let found =
            self.any([self.some(values, value), self.all([missing.into(), !self.some(values, TRUE)])]);
        if side == Side::Deny { found } else { !found }
    }

    fn decisive(&self, condition: &Condition, side: Side) -> Decisive {
        let Condition { written: _, key: _, matcher, optional } = condition;
        let (Outcome { matches, doubt }, is_deny) = (self.outcome(matcher), side == Side::Deny);
        Decisive {
            value: if is_deny { self.any([matches, doubt]) } else { !matches },
            missing: (*optional || matches!(matcher, Matcher::Absent)) == is_deny,
            empty: !is_deny,
            opens_arrays: !matcher.is_about_presence(),
        }
    }

    fn condition(&self, condition: &Condition, input: Input<'_>, side: Side) -> Formula {
        let steps = match &condition.key {
            Key::Path(steps) => steps,
            Key::EveryString => return self.every_string(&condition.matcher, input, side),
        };
        let decisive = self.decisive(condition, side);
        let in_body = match input.root {
            Some((slot, shape)) => self.some(slot, self.walk(shape, steps, &decisive)),
            None => decisive.missing.into(),
        };
        let found = match steps.first() {
            Some(Step::Name(name)) if input.has_query => self.any([self.is_in_query(name), in_body]),
            _ => in_body,
        };
        if side == Side::Deny { found } else { !found }
    }

    /// Whether a walk from this value, which may be missing, has a decisive end.
    fn walk(&self, shape: &Shape<'_>, steps: &[Step], decisive: &Decisive) -> Formula {
        let (missing, is_array) = (Formula::from(decisive.missing), self.kind_in(&[ARRAY]));
        let each = |test| {
            self.any([
                self.some_item(shape, test),
                self.all([decisive.empty.into(), !self.has_items(shape, 1)]),
            ])
        };
        let item =
            |rest| self.walk(shape.item.as_ref().expect("the survey has seen every key"), rest, decisive);
        let present = match steps {
            [] if decisive.opens_arrays => self.choose(is_array, each(decisive.value), decisive.value),
            [] => decisive.value,
            [Step::Name(name), rest @ ..] => self.any([
                !self.kind_in(&[OBJECT]),
                self.has_in_another_case(shape, name),
                self.member(name, self.walk(&shape.members[name.as_str()], rest, decisive)),
            ]),
            [Step::Index(index), rest @ ..] => {
                let is_short = !self.has_items(shape, index + 1);
                self.any([!is_array, self.item(shape, *index, item(rest)), self.all([is_short, missing])])
            }
            [Step::Each, rest @ ..] => self.any([!is_array, each(item(rest))]),
        };
        self.choose(self.kind_in(&[MISSING]), missing, present)
    }

    fn every_string(&self, matcher: &Matcher, input: Input<'_>, side: Side) -> Formula {
        let Some((slot, shape)) = input.root else { return FALSE };
        let Outcome { matches, doubt } = self.outcome_of_any_string(matcher);
        let some = |test| self.some(slot, self.some_string(shape, test));
        match side {
            Side::Deny => some(self.any([matches, doubt])),
            Side::Allow => self.all([some(TRUE), !some(!matches)]),
        }
    }

    /// `other_arguments: deny`
    fn only_listed(&self, conditions: &[Condition], input: Input<'_>, side: Side) -> Formula {
        let Some((slot, shape)) = input.root else { return TRUE };
        let is_listed = |step: Step| conditions.iter().any(|it| it.key.steps().first() == Some(&step));
        let unlisted = shape.members.keys().flat_map(|name| {
            let present = (!is_listed(Step::Name((*name).into()))).then(|| self.has_member(name));
            present.into_iter().chain([self.value.members[name].miscased])
        });
        let in_object = !self.any(unlisted.chain([self.some(self.value.others, TRUE)]));
        let listed = (0..).take_while(|index| is_listed(Step::Index(*index))).count();
        let in_array = if is_listed(Step::Each) { TRUE } else { !self.has_items(shape, listed + 1) };
        let scalar = self.any([self.kind_in(&[MISSING]), (side == Side::Deny).into()]);
        let not_object = self.choose(self.kind_in(&[ARRAY]), in_array, scalar);
        self.some(slot, self.choose(self.kind_in(&[OBJECT]), in_object, not_object))
    }
}
