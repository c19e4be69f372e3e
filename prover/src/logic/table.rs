//! Numbers each distinct term once, so that equal terms are equal numbers.

use std::cell::RefCell;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::steps::Steps;

/// `Fact` is worked out when a term is first seen, and its steps when they are first needed.
pub(super) struct Table<Term, Fact, Id>(RefCell<Rows<Term, Fact, Id>>);

struct Rows<Term, Fact, Id> {
    numbers: FxHashMap<Term, u32>,
    rows: Vec<(Term, Fact, Option<Steps<Id>>)>,
}

impl<Term: Clone + Eq + Hash, Fact: Copy, Id: Clone> Table<Term, Fact, Id> {
    pub(super) fn new(first: Term, fact: Fact) -> Self {
        let table = Table(RefCell::new(Rows { numbers: FxHashMap::default(), rows: Vec::new() }));
        table.number(first, fact);
        table
    }

    pub(super) fn number(&self, term: Term, fact: Fact) -> u32 {
        let Rows { numbers, rows } = &mut *self.0.borrow_mut();
        *numbers.entry(term).or_insert_with_key(|term| {
            rows.push((term.clone(), fact, None));
            rows.len() as u32 - 1
        })
    }

    pub(super) fn term(&self, number: u32) -> Term {
        self.0.borrow().rows[number as usize].0.clone()
    }

    pub(super) fn fact(&self, number: u32) -> Fact {
        self.0.borrow().rows[number as usize].1
    }

    pub(super) fn steps(&self, number: u32, work_out: impl FnOnce() -> Steps<Id>) -> Steps<Id> {
        let known = self.0.borrow().rows[number as usize].2.clone();
        known.unwrap_or_else(|| {
            let steps = work_out();
            self.0.borrow_mut().rows[number as usize].2 = Some(steps.clone());
            steps
        })
    }

    pub(super) fn len(&self) -> usize {
        self.0.borrow().rows.len()
    }
}

#[cfg(test)]
impl<Term: Clone, Fact: Clone, Id: Clone> Table<Term, Fact, Id> {
    /// Adds rows that nothing refers to, which is far quicker than numbering as many terms.
    pub(super) fn pad(&self, count: usize) {
        let rows = &mut self.0.borrow_mut().rows;
        // With room for a few more, so that they do not double it.
        rows.reserve_exact(count + 1000);
        rows.resize(rows.len() + count, rows[0].clone());
    }
}
