//! The prover's latest comparisons, so that an approval does not repeat the one that its item was listed with.
//!
//! A comparison depends on nothing but the two policies. A boundary's verdict is never kept: it also depends on where
//! the machine's symbolic links lead.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use reeve_policies::Policy;
use reeve_proof::{Diff, Prover, Undecided};

use crate::text;

const MAX_KEPT: usize = 32;

/// Newest first.
#[derive(Default)]
pub(crate) struct Diffs(Mutex<VecDeque<(String, Arc<Diff>)>>);

impl Diffs {
    pub(crate) fn between(&self, old: &Policy, new: &Policy) -> Result<Arc<Diff>, Undecided> {
        let key = key(old, new);
        if let Some((_, diff)) = self.0.lock().iter().find(|(known, _)| *known == key) {
            return Ok(diff.clone());
        }
        let diff = Arc::new(Prover::default().diff(old, new)?);
        if diff.gained.incomplete.is_none() && diff.lost.incomplete.is_none() {
            let mut kept = self.0.lock();
            kept.push_front((key, diff.clone()));
            kept.truncate(MAX_KEPT);
        }
        Ok(diff)
    }
}

/// Of every text, and of the revisions, which change when a rule expires.
fn key(old: &Policy, new: &Policy) -> String {
    text::digest([old, new].into_iter().flat_map(|policy| {
        let sources = policy.recipe().sources().chain(policy.recipe().approved());
        sources.map(|source| source.text()).chain([policy.revision()])
    }))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use reeve_policies::{Composer, Source};

    use super::*;

    #[test]
    fn a_comparison_is_reused_only_while_neither_policy_has_changed() {
        let policy = |tool: &str, year: u16| {
            let rule = format!("{{ allow: {{ tool: {tool} }}, expires: 2030-01-01T00:00:00Z }}");
            let source =
                Source::new("p", &format!("{{ version: 1, tool_policies: {{ s: {{ rules: [{rule}] }} }} }}"));
            let now: Timestamp = format!("{year}-06-01T00:00:00Z").parse().unwrap();
            Composer::new(Some(now)).source(&source).finish().unwrap().policy
        };
        let first = policy("a", 2020);
        for (other, is_same) in
            [(policy("a", 2021), true), (policy("b", 2020), false), (policy("a", 2031), false)]
        {
            assert_eq!(
                [key(&first, &other), key(&other, &first)].map(|it| it == key(&first, &first)),
                [is_same; 2]
            );
        }
    }
}
