//! Taking the fields out of a formula, one at a time.
//!
//! The search reads a field's value a byte at a time, and its state is what is left of the whole formula. A rule
//! that can no longer match drops out, and prefixes that leave the same question behind are one state. Where the
//! value ends, the rest is a formula without that field. Each distinct rest is a class of values, met first by its
//! shortest member.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::steps::Steps;
use super::{FALSE, Field, FieldInfo, Formula, Logic, Model, Node, TRUE};
use crate::Stop;

const LONG: usize = 16;

pub(super) type Solution = Result<Option<Rc<Model>>, Stop>;

impl Logic {
    /// Values that make the formula true. `None` is a proof that there are none.
    pub(crate) fn solve(&self, formula: Formula) -> Solution {
        if let TRUE | FALSE = formula {
            return Ok((formula == TRUE).then(Rc::default));
        }
        if let Some(known) = self.solved.borrow().get(&formula) {
            return Ok(known.clone());
        }
        self.within_limits()?;
        let simpler = self.propagate(formula);
        let found = match self.fields_of(formula) {
            _ if simpler != formula => self.solve(simpler)?,
            0 => self.solve_crowded(formula).unwrap_or_else(|| self.satisfy(formula))?,
            fields => self.search(formula, Field(fields.trailing_zeros() as u8))?,
        };
        self.solved.borrow_mut().insert(formula, found.clone());
        Ok(found)
    }

    /// For what would be nice to have: it gives up after a quarter of the time that is left.
    pub(crate) fn solve_briefly(&self, formula: Formula) -> Option<Rc<Model>> {
        let (now, deadline) = (Instant::now(), self.deadline.get());
        self.deadline.set(now + deadline.saturating_duration_since(now) / 4);
        let found = self.solve(formula);
        self.deadline.set(deadline);
        found.ok()?
    }

    fn search(&self, formula: Formula, field: Field) -> Solution {
        let FieldInfo { domain, preferred } = self.field_info(field);
        let with = |rest: Rc<Model>, value: Vec<u8>| {
            let mut model = Rc::unwrap_or_clone(rest);
            model.fields.push((field, value));
            Ok(Some(Rc::new(model)))
        };
        let mut ended = FxHashMap::default();
        for value in preferred.iter() {
            let state = value.bytes().fold(formula, |state, byte| self.steps(state, field).after(byte));
            if let Some(rest) = self.solve(self.end(state, field, &mut ended))? {
                return with(rest, value.clone().into());
            }
        }

        let start = self.all([formula, self.matches(field, domain)]);
        let mut reached_from = FxHashMap::from_iter([(start, None), (FALSE, None)]);
        let mut pending = VecDeque::from([start]);
        while let Some(state) = pending.pop_front() {
            self.within_limits()?;
            if let Some(rest) = self.solve(self.end(state, field, &mut ended))? {
                let back = std::iter::successors(reached_from[&state], |(from, _)| reached_from[from]);
                let mut value: Vec<u8> = back.map(|(_, byte)| byte).collect();
                value.reverse();
                return with(rest, value);
            }
            let steps = self.steps(state, field);
            let unseen = steps.runs().filter(|(.., next)| !reached_from.contains_key(next));
            let mut onward: Vec<_> =
                unseen.map(|(first, last, next)| (plainest(first, last), next)).collect();
            onward.sort_unstable();
            for ((_, byte), next) in onward {
                reached_from.entry(next).or_insert_with(|| {
                    pending.push_back(next);
                    Some((state, byte))
                });
            }
        }
        Ok(None)
    }

    /// `field` must be the first that the formula could read, so that a node has steps for one field only.
    fn steps(&self, formula: Formula, field: Field) -> Steps<Formula> {
        if self.fields_of(formula) & 1 << field.0 == 0 {
            return Steps::always(formula);
        }
        let steps = self.nodes.steps(formula.0 >> 1, || match self.node_of(formula) {
            Node::All(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| self.steps(*part, field)).collect();
                Steps::together(&parts, TRUE, |parts| self.all(parts.iter().copied()))
            }
            Node::Matches(_, lang) => self.langs.steps(lang).map(|rest| self.matches(field, rest)),
            Node::Flag(_) | Node::Some(..) => Steps::always(formula.positive()),
        });
        if formula.is_negated() { steps.map(|next| !next) } else { steps }
    }

    /// What is left if the field's value ends here.
    fn end(&self, formula: Formula, field: Field, known: &mut FxHashMap<Formula, Formula>) -> Formula {
        self.substitute(formula, known, &|node| match self.node_of(node) {
            _ if self.fields_of(node) & 1 << field.0 == 0 => Some(node),
            Node::Matches(_, lang) => Some(self.langs.has_empty(lang).into()),
            _ => None,
        })
    }

    /// What must hold anyway is true wherever else it appears. A deny that both policies have cancels out here.
    fn propagate(&self, formula: Formula) -> Formula {
        let facts = self.conjuncts(formula);
        if facts.iter().any(|fact| facts.contains(&!*fact)) {
            return FALSE;
        }
        let given = |node: Formula| match (facts.contains(&node), facts.contains(&!node)) {
            (false, false) => None,
            (holds, _) => Some(holds.into()),
        };
        let mut simpler = Vec::new();
        self.restate(formula, &given, &mut FxHashMap::default(), &mut simpler);
        self.all(simpler)
    }

    /// Adds the conjuncts of `fact` to `into`. A long conjunction stays whole, so that its steps are worked out once.
    fn restate(
        &self,
        fact: Formula,
        given: &dyn Fn(Formula) -> Option<Formula>,
        known: &mut FxHashMap<Formula, Formula>,
        into: &mut Vec<Formula>,
    ) {
        match self.node_of(fact) {
            Node::All(parts) if fact.is_negated() => {
                into.push(!self.all(parts.iter().map(|part| self.substitute(*part, known, given))));
            }
            Node::All(parts) => {
                let mut own = Vec::new();
                parts.iter().for_each(|part| self.restate(*part, given, known, &mut own));
                if parts.len() > LONG { into.push(self.all(own)) } else { into.append(&mut own) }
            }
            _ => into.push(fact),
        }
    }

    /// The formula, and all that it is a conjunction of, at any depth.
    pub(super) fn conjuncts(&self, formula: Formula) -> FxHashSet<Formula> {
        let (mut found, mut pending) = (FxHashSet::default(), vec![formula]);
        while let Some(next) = pending.pop() {
            if let (true, false, Node::All(parts)) =
                (found.insert(next), next.is_negated(), self.node_of(next))
            {
                pending.extend(parts.iter());
            }
        }
        found
    }

    /// `replace` is asked about each node, without its sign, from the top down.
    pub(super) fn substitute(
        &self,
        formula: Formula,
        known: &mut FxHashMap<Formula, Formula>,
        replace: &dyn Fn(Formula) -> Option<Formula>,
    ) -> Formula {
        let node = formula.positive();
        let replaced = known.get(&node).copied().or_else(|| replace(node)).unwrap_or_else(|| {
            let Node::All(parts) = self.node_of(node) else { return node };
            let replaced = self.all(parts.iter().map(|part| self.substitute(*part, known, replace)));
            known.insert(node, replaced);
            replaced
        });
        replaced.negated_if(formula.is_negated())
    }
}

/// The byte of a range that a person would pick, and how far down the list it is.
fn plainest(first: u8, last: u8) -> (usize, u8) {
    const LIKED: [(u8, u8); 8] = [
        (b'a', b'z'),
        (b'0', b'9'),
        (b'/', b'/'),
        (b'A', b'Z'),
        (b'-', b'.'),
        (b'!', b'~'),
        (b' ', b' '),
        (0, 255),
    ];
    let overlaps = LIKED.iter().enumerate().find(|(_, (low, high))| first <= *high && last >= *low);
    overlaps.map_or((LIKED.len(), first), |(rank, (low, _))| (rank, first.max(*low)))
}
