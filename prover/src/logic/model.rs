//! Values for the unknowns, and what a formula comes to with them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Bag, Field, Formula, Logic, Node};

/// What it does not mention has its default: a field its first preferred value, a flag false, a bag no elements.
#[derive(Debug, Clone, Default)]
pub(crate) struct Model {
    pub(super) fields: Vec<(Field, Vec<u8>)>,
    pub(super) flags: BTreeSet<Formula>,
    pub(super) bags: BTreeMap<Bag, Vec<Rc<Model>>>,
}

impl Logic {
    pub(crate) fn bytes(&self, model: &Model, field: Field) -> Vec<u8> {
        let given = model.fields.iter().find(|(known, _)| *known == field);
        given.map_or_else(|| self.field_info(field).preferred[0].clone().into(), |(_, value)| value.clone())
    }

    /// Whether the formula that was solved still depended on the field when its turn came.
    pub(crate) fn mentions(&self, model: &Model, field: Field) -> bool {
        model.fields.iter().any(|(known, _)| *known == field)
    }

    pub(crate) fn text(&self, model: &Model, field: Field) -> String {
        String::from_utf8_lossy(&self.bytes(model, field)).into_owned()
    }

    pub(crate) fn elements(&self, model: &Model, bag: Bag) -> Vec<Rc<Model>> {
        let default = || Vec::from_iter(self.bag_info(bag).holds_one.then(Rc::default));
        model.bags.get(&bag).cloned().unwrap_or_else(default)
    }

    pub(crate) fn holds(&self, model: &Model, formula: Formula) -> bool {
        self.evaluate(formula, &mut FxHashMap::default(), &|atom| match self.node_of(atom) {
            Node::Matches(field, lang) => self.langs.contains(lang, &self.bytes(model, field)),
            Node::Some(bag, test) => {
                self.elements(model, bag).iter().any(|element| self.holds(element, test))
            }
            Node::Flag(_) | Node::All(_) => model.flags.contains(&atom),
        })
    }

    pub(super) fn evaluate(
        &self,
        formula: Formula,
        known: &mut FxHashMap<Formula, bool>,
        atom: &dyn Fn(Formula) -> bool,
    ) -> bool {
        let positive = formula.positive();
        let value = known.get(&positive).copied().unwrap_or_else(|| {
            let value = match self.node_of(positive) {
                Node::All(parts) => parts.iter().all(|part| self.evaluate(*part, known, atom)),
                _ => atom(positive),
            };
            known.insert(positive, value);
            value
        });
        value != formula.is_negated()
    }
}
