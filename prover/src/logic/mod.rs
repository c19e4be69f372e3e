//! A small decidable logic, and its solver. Nothing here knows what a policy is.
//!
//! A formula speaks of three kinds of unknown:
//! - a **field** is one string, which is in a regular language or not;
//! - a **flag** is true or false;
//! - a **bag** holds any number of elements, each with fields, flags and bags of its own.
//!
//! Automata take the fields out one at a time ([`search`]). Z3 gets the Boolean structure that is left ([`sat`]).

mod crowd;
mod lang;
mod model;
mod regex;
mod rewrite;
mod sat;
mod search;
mod steps;
mod table;

use std::cell::{Cell, RefCell};
use std::ops::Not;
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::FxHashMap;

pub(crate) use lang::{Lang, Langs};
pub(crate) use model::Model;
pub(crate) use regex::has_inner_assertion;
pub(crate) use rewrite::{CLOSE, OPEN, Rewrite};
use table::Table;

use crate::Stop;

/// The most terms that one proof may make. They take about 150 bytes each.
pub(crate) const MAX_TERMS: usize = 8_000_000;

/// The lowest bit is negation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Formula(u32);

pub(crate) const TRUE: Formula = Formula(0);
pub(crate) const FALSE: Formula = Formula(1);

impl Formula {
    fn is_negated(self) -> bool {
        self.0 & 1 == 1
    }

    fn positive(self) -> Self {
        Formula(self.0 & !1)
    }

    fn negated_if(self, negate: bool) -> Self {
        Formula(self.0 ^ u32::from(negate))
    }
}

impl Not for Formula {
    type Output = Self;

    fn not(self) -> Self {
        self.negated_if(true)
    }
}

impl From<bool> for Formula {
    fn from(holds: bool) -> Self {
        TRUE.negated_if(!holds)
    }
}

/// Fields are solved for in the order that they were declared. There can be 64.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Field(u8);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Bag(u32);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Node {
    All(Rc<[Formula]>),
    Matches(Field, Lang),
    Flag(usize),
    Some(Bag, Formula),
}

#[derive(Clone)]
struct FieldInfo {
    domain: Lang,
    /// Tried before any other value. The first is what the field is when nothing depends on it.
    preferred: Rc<[String]>,
}

#[derive(Clone, Copy)]
struct BagInfo {
    holds_one: bool,
    /// What is left of a bag whose first element has become a slot.
    is_a_rest: bool,
    /// True of every element.
    domain: Formula,
}

type Memo = RefCell<FxHashMap<Formula, Formula>>;

pub(crate) struct Logic {
    pub(crate) langs: Langs,
    /// With the set of fields that each node reads, as bits.
    nodes: Table<Node, u64, Formula>,
    fields: RefCell<Vec<FieldInfo>>,
    bags: RefCell<Vec<BagInfo>>,
    solved: RefCell<FxHashMap<Formula, Option<Rc<Model>>>>,
    spread: Memo,
    gathered: Memo,
    halves: RefCell<FxHashMap<Bag, (Bag, Bag)>>,
    deadline: Cell<Instant>,
}

impl Logic {
    pub(crate) fn new(deadline: Instant) -> Self {
        let (fields, bags, solved, spread, gathered, halves) = Default::default();
        let nodes = Table::new(Node::All(Rc::new([])), 0);
        Logic {
            langs: Langs::new(),
            nodes,
            fields,
            bags,
            solved,
            spread,
            gathered,
            halves,
            deadline: deadline.into(),
        }
    }

    pub(crate) fn within_limits(&self) -> Result<(), Stop> {
        if Instant::now() >= self.deadline.get() {
            Err(Stop::Timeout)
        } else if self.nodes.len() + self.langs.len() > MAX_TERMS {
            Err(Stop::TooLarge)
        } else {
            Ok(())
        }
    }

    /// `preferred` must not be empty, and must lie in `domain`.
    pub(crate) fn field(&self, domain: Lang, preferred: &[&str]) -> Field {
        debug_assert!(preferred.iter().all(|value| self.langs.contains(domain, value.as_bytes())));
        let mut fields = self.fields.borrow_mut();
        fields.push(FieldInfo { domain, preferred: preferred.iter().map(|value| (*value).into()).collect() });
        Field(fields.len() as u8 - 1)
    }

    /// A field that is one of a few words.
    pub(crate) fn choice(&self, words: &[&str]) -> Field {
        self.field(self.langs.one_of(words), words)
    }

    /// Like a flag, but a field: every later field is searched with it off before any is with it on.
    pub(crate) fn switch(&self) -> Formula {
        self.is(self.choice(&["", "1"]), "1")
    }

    pub(crate) fn flag(&self) -> Formula {
        self.node(Node::Flag(self.nodes.len()), 0)
    }

    pub(crate) fn bag(&self, domain: Formula) -> Bag {
        self.new_bag(BagInfo { holds_one: false, is_a_rest: false, domain })
    }

    /// A bag with exactly one element. Unlike a field's, its value is looked for only once Z3 needs it.
    pub(crate) fn slot(&self) -> Bag {
        self.new_bag(BagInfo { holds_one: true, is_a_rest: false, domain: TRUE })
    }

    fn new_bag(&self, info: BagInfo) -> Bag {
        let mut bags = self.bags.borrow_mut();
        bags.push(info);
        Bag(bags.len() as u32 - 1)
    }

    pub(crate) fn matches(&self, field: Field, lang: Lang) -> Formula {
        match lang {
            Lang::NOTHING => FALSE,
            Lang::ANYTHING => TRUE,
            _ => self.node(Node::Matches(field, lang), 1 << field.0),
        }
    }

    pub(crate) fn is(&self, field: Field, text: &str) -> Formula {
        self.matches(field, self.langs.literal(text))
    }

    pub(crate) fn among(&self, field: Field, texts: &[&str]) -> Formula {
        self.matches(field, self.langs.one_of(texts))
    }

    /// `test` is about one element.
    pub(crate) fn some(&self, bag: Bag, test: Formula) -> Formula {
        match (test, self.bag_info(bag).holds_one) {
            (FALSE, _) | (TRUE, true) => test,
            (_, true) => self.node(Node::Some(bag, test.positive()), 0).negated_if(test.is_negated()),
            (_, false) => self.node(Node::Some(bag, test), 0),
        }
    }

    /// At least one element, and all pass.
    pub(crate) fn each(&self, bag: Bag, test: Formula) -> Formula {
        self.all([self.some(bag, TRUE), !self.some(bag, !test)])
    }

    pub(crate) fn all(&self, formulas: impl IntoIterator<Item = Formula>) -> Formula {
        let mut parts: Vec<Formula> = formulas.into_iter().filter(|part| *part != TRUE).collect();
        parts.sort_unstable();
        parts.dedup();
        match parts[..] {
            [] => TRUE,
            [only] | [only @ FALSE, ..] => only,
            _ if parts.windows(2).any(|pair| pair[0] == !pair[1]) => FALSE,
            _ => {
                let fields = parts.iter().fold(0, |fields, part| fields | self.fields_of(*part));
                self.node(Node::All(parts.into()), fields)
            }
        }
    }

    pub(crate) fn any(&self, formulas: impl IntoIterator<Item = Formula>) -> Formula {
        !self.all(formulas.into_iter().map(Not::not))
    }

    pub(crate) fn implies(&self, condition: Formula, consequence: Formula) -> Formula {
        self.any([!condition, consequence])
    }

    pub(crate) fn choose(&self, condition: Formula, then: Formula, otherwise: Formula) -> Formula {
        match then == otherwise {
            true => then,
            false => self.any([self.all([condition, then]), self.all([!condition, otherwise])]),
        }
    }

    fn node(&self, node: Node, fields: u64) -> Formula {
        Formula(self.nodes.number(node, fields) << 1)
    }

    fn node_of(&self, formula: Formula) -> Node {
        self.nodes.term(formula.0 >> 1)
    }

    fn fields_of(&self, formula: Formula) -> u64 {
        self.nodes.fact(formula.0 >> 1)
    }

    fn field_info(&self, field: Field) -> FieldInfo {
        self.fields.borrow()[usize::from(field.0)].clone()
    }

    fn bag_info(&self, bag: Bag) -> BagInfo {
        self.bags.borrow()[bag.0 as usize]
    }
}

#[cfg(test)]
mod tests {
    use reeve_proof::{Reason, Undecided};

    use super::*;

    #[test]
    fn a_search_ends_past_eight_million_terms() {
        let logic = Logic::new(Instant::now() + std::time::Duration::from_secs(600));
        let goal = logic.is(logic.choice(&["a", "b"]), "b");
        logic.nodes.pad(8_000_000 - logic.nodes.len() - logic.langs.len());
        assert!(logic.within_limits().is_ok());
        logic.flag();
        let why = Undecided::from(logic.solve(goal).err().unwrap());
        assert_eq!(
            (why.code, &*why.reason),
            (Reason::ResourceLimit, "the proof needs more than 8000000 terms")
        );
    }
}
