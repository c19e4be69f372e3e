//! Rules that can never take effect.
//!
//! A deny of what nothing allows is not among them: it is there for the day when something does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use reeve_policies::Policy;
use reeve_policies::rules::Effect;
use reeve_proof::{IdleRule, Undecided};

use crate::compare::scenes;
use crate::encode::{Links, Role, Space};

pub fn idle_rules(policy: &Policy, deadline: Instant) -> Result<Vec<IdleRule>, Undecided> {
    let space = Space::new(&[policy], Links::Resolved, deadline)?;
    // For each rule that has been seen to match, whether that made a difference.
    let mut matched: BTreeMap<&str, bool> = BTreeMap::new();
    for scene in scenes(policy) {
        let (stance, possible) = (space.stance(policy, scene, Role::Candidate), space.possible(scene));
        for hit in &stance.hits {
            let Some(effect) = hit.effect.filter(|_| matched.get(&*hit.origin.id) != Some(&true)) else {
                continue;
            };
            let is_met =
                |more| space.solve(space.all([possible, hit.when, more])).map(|found| found.is_some());
            if effect != Effect::Deny && is_met(stance.grade.permitted)? {
                matched.insert(&hit.origin.id, true);
            } else if is_met(hit.when)? {
                matched.insert(&hit.origin.id, effect == Effect::Deny);
            }
        }
    }
    let mut seen = BTreeSet::new();
    let idle = policy.rule_origins().filter(|origin| seen.insert(&origin.id)).filter_map(|origin| {
        let (message, help) = match matched.get(&*origin.id) {
            Some(true) => return None,
            Some(false) => ("all that this rule matches is denied", "remove it, or narrow what denies it"),
            None => ("no request can match this rule", "check its conditions, and its endpoint's `path`"),
        };
        Some(IdleRule { id: origin.id.clone(), message: message.into(), help: help.into() })
    });
    Ok(idle.collect())
}
