//! Formulas of flags and bags.
//!
//! Z3 proposes which claims about bags hold. The search then looks for elements that bear them out, and where there
//! are none, tells Z3 which claims cannot stand together.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use z3::ast::Bool;
use z3::{Params, SatResult, Solver};

use super::search::Solution;
use super::{Bag, Formula, Logic, Model, Node};
use crate::Stop;

/// How many of a model's parts are tried for being needless.
const MAX_TRIMS: usize = 32;

/// What was asked for, or some of the claims that rule it out.
type Realised<T> = Result<Result<T, Vec<Formula>>, Stop>;

/// A claim about a bag, and what it asks of an element.
type Claim = (Formula, Formula);

impl Logic {
    pub(super) fn satisfy(&self, formula: Formula) -> Solution {
        let is_atom = |part: &Formula| !matches!(self.node_of(*part), Node::All(_));
        let conjuncts = self.conjuncts(formula);
        // Starting Z3 takes longer than most proofs, so it is not asked when there is nothing to choose.
        if conjuncts.iter().all(|part| is_atom(part) || !part.is_negated()) {
            return Ok(self.realise(&conjuncts.into_iter().filter(is_atom).collect())?.ok().map(Rc::new));
        }
        let mut session = Session::new(self, formula)?;
        let Some((mut model, mut claims)) = session.find(&[])? else { return Ok(None) };
        let (mut dropped, mut tried) = (Vec::new(), FxHashSet::default());
        while tried.len() < MAX_TRIMS
            && let Some(claim) =
                claims.iter().copied().find(|claim| !claim.is_negated() && tried.insert(*claim))
        {
            dropped.push(session.translate(!claim));
            match session.find(&dropped)? {
                Some(smaller) => (model, claims) = smaller,
                None => drop(dropped.pop()),
            }
        }
        Ok(Some(Rc::new(model)))
    }

    fn realise(&self, claims: &BTreeSet<Formula>) -> Realised<Model> {
        let mut model = Model::default();
        let mut bags: BTreeMap<Bag, (Vec<Claim>, Vec<Claim>)> = BTreeMap::new();
        for claim in claims.iter().copied() {
            match (self.node_of(claim), claim.is_negated()) {
                (Node::Some(bag, test), false) => bags.entry(bag).or_default().0.push((claim, test)),
                (Node::Some(bag, test), true) => bags.entry(bag).or_default().1.push((claim, !test)),
                (_, negated) => model.flags.extend((!negated).then_some(claim)),
            }
        }
        for (bag, (mut of_some, mut of_all)) in bags {
            if self.bag_info(bag).holds_one {
                of_all.splice(..0, std::mem::take(&mut of_some));
                of_some.push((super::TRUE, super::TRUE));
            }
            let mut elements: Vec<Rc<Model>> = Vec::new();
            // The later claims tend to be the narrower, and their elements often do for the rest.
            for wanted in of_some.into_iter().rev() {
                if !elements.iter().any(|element| self.holds(element, wanted.1)) {
                    match self.element(bag, wanted, &of_all)? {
                        Ok(element) => elements.push(element),
                        Err(conflict) => return Ok(Err(conflict)),
                    }
                }
            }
            model.bags.insert(bag, elements);
        }
        Ok(Ok(model))
    }

    /// Takes a claim on only once an element breaks it, which keeps both the automata and the conflict small.
    fn element(&self, bag: Bag, wanted: Claim, of_all: &[Claim]) -> Realised<Rc<Model>> {
        let mut taken = vec![wanted];
        loop {
            let tests = taken.iter().map(|(_, test)| *test).chain([self.bag_info(bag).domain]);
            let Some(element) = self.solve(self.all(tests))? else {
                return Ok(Err(taken.into_iter().map(|(claim, _)| claim).collect()));
            };
            match of_all.iter().find(|(_, test)| !self.holds(&element, *test)) {
                Some(broken) => taken.push(*broken),
                None => return Ok(Ok(element)),
            }
        }
    }
}

struct Session<'a> {
    logic: &'a Logic,
    goal: Formula,
    solver: Solver,
    translated: FxHashMap<Formula, Bool>,
}

impl<'a> Session<'a> {
    fn new(logic: &'a Logic, goal: Formula) -> Result<Self, Stop> {
        let solver =
            Solver::new_for_logic("QF_FD").ok_or_else(|| Stop::Unknown("it has no SAT solver".into()))?;
        let left = logic.deadline.get().saturating_duration_since(Instant::now());
        let mut params = Params::new();
        params.set_u32("timeout", u32::try_from(left.as_millis() + 1).unwrap_or(u32::MAX));
        params.set_bool("ctrl_c", false);
        solver.set_params(&params);
        let mut session = Session { logic, goal, solver, translated: FxHashMap::default() };
        session.assert(goal);
        Ok(session)
    }

    fn assert(&mut self, formula: Formula) {
        let translated = self.translate(formula);
        self.solver.assert(translated);
    }

    fn translate(&mut self, formula: Formula) -> Bool {
        let node = formula.positive();
        let positive = self.translated.get(&node).cloned().unwrap_or_else(|| {
            let translated = match self.logic.node_of(node) {
                Node::All(parts) => {
                    Bool::and(&parts.iter().map(|part| self.translate(*part)).collect::<Vec<_>>())
                }
                _ => Bool::new_const(node.0),
            };
            self.translated.insert(node, translated.clone());
            translated
        });
        if formula.is_negated() { positive.not() } else { positive }
    }

    /// A model, and the claims that make the goal true in it.
    fn find(&mut self, assumed: &[Bool]) -> Result<Option<(Model, BTreeSet<Formula>)>, Stop> {
        loop {
            let answer = self.solver.check_assumptions(assumed);
            self.logic.within_limits()?;
            let proposal = match answer {
                SatResult::Unsat => return Ok(None),
                SatResult::Sat => self.solver.get_model(),
                SatResult::Unknown => None,
            };
            let unknown = || Stop::Unknown(self.solver.get_reason_unknown().unwrap_or_default());
            let claims = self.reasons(&proposal.ok_or_else(unknown)?);
            match self.logic.realise(&claims)? {
                Ok(model) => return Ok(Some((model, claims))),
                Err(conflict) => self.assert(!self.logic.all(conflict)),
            }
        }
    }

    /// Enough of what Z3 proposes to make the goal true, whatever becomes of the rest.
    fn reasons(&self, proposal: &z3::Model) -> BTreeSet<Formula> {
        let atom = |atom| {
            proposal.eval(&self.translated[&atom], true).and_then(|value| value.as_bool()) == Some(true)
        };
        let (mut known, mut seen, mut claims) = (FxHashMap::default(), FxHashSet::default(), BTreeSet::new());
        let mut pending = vec![self.goal];
        while let Some(holding) = pending.pop() {
            match self.logic.node_of(holding) {
                _ if !seen.insert(holding) => {}
                Node::All(parts) if holding.is_negated() => {
                    let failing = parts.iter().find(|part| !self.logic.evaluate(**part, &mut known, &atom));
                    pending.extend(failing.map(|part| !*part));
                }
                Node::All(parts) => pending.extend(parts.iter()),
                _ => drop(claims.insert(holding)),
            }
        }
        claims
    }
}
