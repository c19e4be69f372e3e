//! JSON values as unknowns, and the conditions that rules put on them.
//!
//! A value is an element with a `kind`, a `text` and a `number`. An object has a slot for each member that some rule
//! names, and a bag for the strings in all the others. An array has a slot for each index up to the highest that
//! some rule names, and a bag for the items after those.

mod conditions;
mod number;
mod scalar;
mod url;
mod write;

use std::cell::RefCell;
use std::collections::BTreeMap;

use reeve_policies::json::same_but_for_case;

pub(super) use conditions::Input;
use number::Numbers;
pub(super) use write::other_cases;

use super::Space;
use super::survey::{Shape, Survey};
use crate::logic::{Bag, FALSE, Field, Formula, Lang, Logic, TRUE};

pub(super) const MISSING: &str = "missing";
pub(super) const STRING: &str = "string";
pub(super) const OBJECT: &str = "object";
pub(super) const NULL: &str = "null";
const NUMBER: &str = "number";
const ARRAY: &str = "array";
/// Not valid Unicode. In a header, any value that is ambiguous.
pub(super) const BAD_STRING: &str = "bad string";
/// With an exponent out of range.
const BAD_NUMBER: &str = "bad number";
const KINDS: [&str; 10] =
    [MISSING, STRING, NUMBER, "true", "false", NULL, OBJECT, ARRAY, BAD_STRING, BAD_NUMBER];

pub(super) struct Unknowns<'p> {
    pub(super) kind: Field,
    pub(super) text: Field,
    urls: url::Urls,
    numbers: Numbers,
    members: BTreeMap<&'p str, Member>,
    others: Bag,
    items: Vec<Bag>,
    later_items: Bag,
    /// Whether the assertions hold, for each regex that has no language here.
    opaque: RefCell<BTreeMap<String, Formula>>,
    /// A REST body, or a WebSocket message.
    pub(super) body: Bag,
    pub(super) params: Bag,
    pub(super) arguments: Bag,
}

#[derive(Clone, Copy)]
struct Member {
    slot: Bag,
    /// The object has the name in a letter case that no rule uses.
    miscased: Formula,
}

impl<'p> Unknowns<'p> {
    pub(super) fn new(logic: &Logic, survey: &Survey<'p>) -> Self {
        let (kind, text) = (logic.choice(&KINDS), logic.field(logic.langs.unicode(), &["a"]));
        let member = |name: &&'p str| {
            let has_case = name.chars().any(|c| c.is_ascii_alphabetic() || !c.is_ascii());
            (*name, Member { slot: logic.slot(), miscased: if has_case { logic.flag() } else { FALSE } })
        };
        Unknowns {
            kind,
            text,
            urls: url::Urls::new(logic),
            numbers: Numbers::new(logic, &survey.numbers),
            members: survey.names.iter().map(member).collect(),
            others: logic.bag(logic.among(kind, &[STRING, NULL, BAD_STRING])),
            items: (0..survey.indices).map(|_| logic.slot()).collect(),
            later_items: logic.bag(!logic.is(kind, MISSING)),
            opaque: RefCell::default(),
            body: logic.slot(),
            params: logic.slot(),
            arguments: logic.slot(),
        }
    }
}

impl Space<'_> {
    pub(super) fn kind_in(&self, kinds: &[&str]) -> Formula {
        self.among(self.value.kind, kinds)
    }

    /// What is true of the arguments of every tool and prompt.
    pub(super) fn possible_arguments(&self) -> Formula {
        self.some(self.value.arguments, self.kind_in(&[MISSING, OBJECT]))
    }

    pub(super) fn text_in(&self, lang: Lang) -> Formula {
        self.matches(self.value.text, lang)
    }

    pub(super) fn member(&self, name: &str, test: Formula) -> Formula {
        self.some(self.value.members[name].slot, test)
    }

    fn has_member(&self, name: &str) -> Formula {
        self.member(name, !self.kind_in(&[MISSING]))
    }

    fn has_in_another_case(&self, shape: &Shape<'_>, name: &str) -> Formula {
        let spellings = shape.members.keys().filter(|other| same_but_for_case(other, name));
        let present =
            spellings.map(|other| self.any([self.has_member(other), self.value.members[other].miscased]));
        self.any(present.chain([self.value.members[name].miscased]))
    }

    /// Whether the array has this many items, up to one more than `shape.indices`. It ends at the first missing one.
    fn has_items(&self, shape: &Shape<'_>, count: usize) -> Formula {
        let named = self.value.items[..count.min(shape.indices)].iter();
        let later = (count > shape.indices).then(|| self.some(self.value.later_items, TRUE));
        self.all(named.map(|slot| self.some(*slot, !self.kind_in(&[MISSING]))).chain(later))
    }

    fn item(&self, shape: &Shape<'_>, index: usize, test: Formula) -> Formula {
        self.all([self.has_items(shape, index + 1), self.some(self.value.items[index], test)])
    }

    fn some_item(&self, shape: &Shape<'_>, test: Formula) -> Formula {
        let later = self.all([self.has_items(shape, shape.indices), self.some(self.value.later_items, test)]);
        self.any((0..shape.indices).map(|index| self.item(shape, index, test)).chain([later]))
    }

    /// Whether `test` holds for some string at any depth.
    fn some_string(&self, shape: &Shape<'_>, test: Formula) -> Formula {
        let here = self.all([self.kind_in(&[STRING, BAD_STRING]), test]);
        let members =
            shape.members.iter().map(|(name, inner)| self.member(name, self.some_string(inner, test)));
        let in_object = self.any(members.chain([self.some(self.value.others, here)]));
        let in_array =
            self.some_item(shape, shape.item.as_ref().map_or(here, |it| self.some_string(it, test)));
        self.any([
            here,
            self.all([self.kind_in(&[OBJECT]), in_object]),
            self.all([self.kind_in(&[ARRAY]), in_array]),
        ])
    }

    /// Whether each string of the value in `slot` is one that a person would type.
    pub(super) fn is_printable(&self, slot: Bag, shape: &Shape<'_>) -> Formula {
        let typed = self.all([self.kind_in(&[STRING]), self.text_in(self.langs.regex(r"[ -\[\]-~]+"))]);
        !self.some(slot, self.some_string(shape, !typed))
    }

    /// Whether the value in `slot` can be written down exactly as it was solved.
    pub(super) fn is_plain(&self, slot: Bag, shape: &Shape<'_>) -> Formula {
        match self.survey.reads_urls {
            true => !self.some(slot, self.some_string(shape, self.text_in(self.value.urls.unusual))),
            false => TRUE,
        }
    }
}
