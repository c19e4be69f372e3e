//! Random choices that two policies mostly share. Pairs that differ a little are the ones that are hard to tell apart.

use std::cell::Cell;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::merged;

pub(crate) struct Dice {
    /// Of the part of the policy that is being made, so that a change in one part leaves the others alone.
    place: u64,
    throws: Cell<u64>,
    /// One in this many throws is the second policy's own. Zero for none.
    stray: u32,
}

impl Dice {
    pub(crate) fn pair(seed: u64) -> [Dice; 2] {
        let place = Rng::with_seed(seed).u64(..);
        [0, [5, 12, 30][seed as usize % 3]].map(|stray| Dice { place, throws: Cell::new(0), stray })
    }

    fn next(&self) -> Rng {
        self.throws.set(self.throws.get() + 1);
        Rng::with_seed(self.place ^ Rng::with_seed(self.throws.get()).u64(..))
    }

    pub(crate) fn below(&self, bound: usize) -> usize {
        let mut rng = self.next();
        let (shared, own) = (rng.usize(..bound), rng.usize(..bound));
        if self.stray > 0 && rng.u32(..self.stray) == 0 { own } else { shared }
    }

    /// An item of the array. Null leaves a key out.
    pub(crate) fn pick(&self, choices: Value) -> Value {
        choices[self.below(choices.as_array().map_or(0, Vec::len))].clone()
    }

    pub(crate) fn part(&self) -> Dice {
        Dice { place: self.next().u64(..), throws: Cell::new(0), stray: self.stray }
    }

    pub(crate) fn list(&self, least: usize, most: usize, item: impl Fn(&Dice) -> Value) -> Vec<Value> {
        let own = self.part();
        (0..least + own.below(most - least + 1)).map(|_| item(&own.part())).collect()
    }

    /// One time in `one_in`, and otherwise null.
    pub(crate) fn rarely(&self, one_in: usize, make: impl Fn(&Dice) -> Value) -> Value {
        let own = self.part();
        if own.below(one_in) == 0 { make(&own) } else { Value::Null }
    }

    /// Allow, ask and deny rules. `rule` is told whether it is making an allow.
    pub(crate) fn rules(&self, rule: impl Fn(&Dice, bool) -> Value) -> Value {
        let allow = |dice: &Dice| json!({"overrides_ask": dice.below(6) == 0, "allow": rule(dice, true)});
        let others = |one_in| self.rarely(one_in, |dice| dice.list(1, 2, |dice| rule(dice, false)).into());
        merged(
            json!({"rules": self.list(1, 3, allow)}),
            json!({"ask_rules": others(4), "deny_rules": others(2)}),
        )
    }
}
