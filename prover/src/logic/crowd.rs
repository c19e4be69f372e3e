//! Unknowns inside elements that very many rules read.
//!
//! Z3 would learn how a thousand patterns on one argument relate a pair at a time. Such an unknown is brought to the
//! top instead, where the search splits it into classes in one pass, and each class leaves Z3 a few claims.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::search::Solution;
use super::{Bag, FALSE, Field, Formula, Logic, Model, Node, TRUE};

/// How often an unknown must be read before it is worth bringing up.
const CROWD: usize = 48;

/// An unknown, and the slots that lead to its element.
type Site = (Vec<Bag>, Unknown);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unknown {
    Flag(Formula),
    Field(Field),
    Bag(Bag),
}

impl Logic {
    /// For a formula with no fields of its own. None if nothing in it is crowded.
    pub(super) fn solve_crowded(&self, formula: Formula) -> Option<Solution> {
        let formula = self.spread(formula);
        let (path, unknown) = self.most_crowded(formula)?;
        let replaced = |with: &dyn Fn(Formula) -> Formula| {
            self.substitute(formula, &mut FxHashMap::default(), &|atom| {
                let (site, leaf) = self.site_of(atom)?;
                Some(if site.0 == path && site.1 == unknown { with(leaf) } else { atom })
            })
        };
        let solve = |formula, mend: &dyn Fn(&mut Model)| {
            let mut found = self.solve(formula)?;
            found.iter_mut().for_each(|model| mend(Rc::make_mut(model)));
            Ok(found)
        };
        let unless_without = |otherwise: &dyn Fn() -> Solution| match self.solve(replaced(&|_| FALSE))? {
            None => otherwise(),
            found => Ok(found),
        };
        Some(match unknown {
            Unknown::Flag(flag) => unless_without(&|| {
                solve(replaced(&|_| TRUE), &|model| _ = model.at(&path).flags.insert(flag))
            }),
            Unknown::Field(_) => solve(replaced(&|leaf| leaf), &|model| {
                let lifted = std::mem::take(&mut model.fields);
                model.at(&path).fields.extend(lifted);
            }),
            Unknown::Bag(_) if self.gather(formula) != formula => self.solve(self.gather(formula)),
            // Its first element becomes a slot, whose fields are then what is crowded.
            Unknown::Bag(bag) => unless_without(&|| {
                let (first, rest) = self.halves(bag);
                let some = |bag, test| self.within(&path, self.some(bag, test));
                let either = |leaf| self.any([first, rest].map(|half| some(half, self.test_of(leaf))));
                solve(self.all([replaced(&either), some(first, self.bag_info(bag).domain)]), &|model| {
                    let element = model.at(&path);
                    let all =
                        [first, rest].into_iter().flat_map(|half| self.elements(element, half)).collect();
                    element.bags.insert(bag, all);
                })
            }),
        })
    }

    /// Of the crowded unknowns, the one with the fewest different tests: it splits into the fewest classes.
    fn most_crowded(&self, formula: Formula) -> Option<Site> {
        let mut uses: FxHashMap<Formula, usize> = FxHashMap::default();
        let (mut seen, mut pending) = (FxHashSet::default(), vec![formula.positive()]);
        while let Some(node) = pending.pop() {
            match self.node_of(node) {
                Node::All(parts) if seen.insert(node) => {
                    pending.extend(parts.iter().map(|part| part.positive()))
                }
                Node::All(_) => {}
                _ => *uses.entry(node).or_default() += 1,
            }
        }
        let mut sites: BTreeMap<Site, (usize, usize)> = BTreeMap::new();
        for (site, uses) in uses.into_iter().filter_map(|(atom, uses)| Some((self.site_of(atom)?.0, uses))) {
            let counts = sites.entry(site).or_default();
            *counts = (counts.0 + 1, counts.1 + uses);
        }
        let is_whole = |site: &Site| !matches!(site.1, Unknown::Bag(bag) if self.bag_info(bag).is_a_rest);
        sites.retain(|site, (_, uses)| *uses >= CROWD && is_whole(site));
        // Many uses of a few tests are no trouble to Z3, and splitting on every one of those would be.
        sites.values().find(|(tests, _)| *tests >= CROWD)?;
        sites.into_iter().min_by_key(|(_, (tests, _))| *tests).map(|(site, _)| site)
    }

    /// The same formula, in which each claim about a slot is about one unknown.
    fn spread(&self, formula: Formula) -> Formula {
        self.remembered(&self.spread, formula, |node| match self.node_of(node) {
            Node::All(parts) => self.all(parts.iter().map(|part| self.spread(*part))),
            Node::Some(slot, test) if self.bag_info(slot).holds_one => {
                let is_leaf = |inner| !matches!(self.node_of(inner), Node::All(_));
                let wrap = |inner| is_leaf(inner).then(|| self.some(slot, inner));
                self.substitute(self.spread(test), &mut FxHashMap::default(), &wrap)
            }
            _ => node,
        })
    }

    /// The same formula, with "no element is this, and none is that" as one claim.
    fn gather(&self, formula: Formula) -> Formula {
        self.remembered(&self.gathered, formula, |node| {
            let Node::All(parts) = self.node_of(node) else { return node };
            let (mut kept, mut absent) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
            for part in parts.iter().map(|part| self.gather(*part)) {
                match self.site_of(part.positive()).filter(|_| part.is_negated()) {
                    Some(((path, Unknown::Bag(bag)), leaf)) => {
                        absent.entry((path, bag)).or_default().push(self.test_of(leaf))
                    }
                    _ => kept.push(part),
                }
            }
            let none = |((path, bag), tests): ((Vec<Bag>, _), _)| {
                !self.within(&path, self.some(bag, self.any(tests)))
            };
            self.all(kept.into_iter().chain(absent.into_iter().map(none)))
        })
    }

    fn remembered(
        &self,
        known: &super::Memo,
        formula: Formula,
        work_out: impl FnOnce(Formula) -> Formula,
    ) -> Formula {
        let (node, found) = (formula.positive(), known.borrow().get(&formula.positive()).copied());
        let result = found.unwrap_or_else(|| work_out(node));
        known.borrow_mut().insert(node, result);
        result.negated_if(formula.is_negated())
    }

    /// What an atom of a spread formula reads, and its test there.
    fn site_of(&self, mut atom: Formula) -> Option<(Site, Formula)> {
        let mut path = Vec::new();
        loop {
            let unknown = match self.node_of(atom) {
                Node::Some(slot, test) if self.bag_info(slot).holds_one => {
                    path.push(slot);
                    atom = test;
                    continue;
                }
                Node::Some(bag, _) => Unknown::Bag(bag),
                Node::Matches(field, _) => Unknown::Field(field),
                Node::Flag(_) => Unknown::Flag(atom),
                Node::All(_) => return None,
            };
            return Some(((path, unknown), atom));
        }
    }

    fn test_of(&self, claim: Formula) -> Formula {
        if let Node::Some(_, test) = self.node_of(claim) { test } else { claim }
    }

    fn within(&self, path: &[Bag], formula: Formula) -> Formula {
        path.iter().rfold(formula, |inner, slot| self.some(*slot, inner))
    }

    fn halves(&self, bag: Bag) -> (Bag, Bag) {
        let rest = || self.new_bag(super::BagInfo { is_a_rest: true, ..self.bag_info(bag) });
        *self.halves.borrow_mut().entry(bag).or_insert_with(|| (self.slot(), rest()))
    }
}

impl Model {
    fn at(&mut self, path: &[Bag]) -> &mut Model {
        path.iter().fold(self, |model, slot| {
            let elements = model.bags.entry(*slot).or_default();
            elements.resize_with(1, Rc::default);
            Rc::make_mut(&mut elements[0])
        })
    }
}
