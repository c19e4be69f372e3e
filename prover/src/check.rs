//! The boundary check, and the difference between two policies.

use std::time::Instant;

use reeve_policies::Policy;
use reeve_proof::{Changes, Diff, Machine, Outcome, Reason, Undecided};

use crate::compare::files::Known;
use crate::compare::{Findings, Pair};
use crate::rootfs::follow_links;

/// In each direction of a diff.
const MAX_EXAMPLES: usize = 100;

/// Whether `candidate` is within `boundary`, now and whenever one of the boundary's rules has expired.
pub fn check(candidate: Policy, boundary: Policy, machine: &Machine, deadline: Instant) -> Outcome {
    over_time(candidate, boundary, machine, deadline).unwrap_or_else(Outcome::Undecided)
}

fn over_time(
    mut candidate: Policy,
    mut boundary: Policy,
    machine: &Machine,
    deadline: Instant,
) -> Result<Outcome, Undecided> {
    let (mut since, mut doubt) = (None, None);
    loop {
        follow_links(&mut candidate, machine)?;
        follow_links(&mut boundary, machine)?;
        let Changes { examples, incomplete } =
            compare(Pair { wider: &candidate, narrower: &boundary }, machine, deadline);
        if let Some(mut example) = examples.into_iter().next() {
            let expired = since.map(|time| {
                format!("this is from {time}, when a rule of the boundary expires: add `expires`")
            });
            example.hint = expired.or(example.hint);
            return Ok(Outcome::Exceeds(example.into()));
        }
        doubt = doubt.or(incomplete);
        // Only allows expire, so a candidate's expiry can make it no wider.
        since = boundary.next_expiry();
        if since.is_none() || Instant::now() >= deadline {
            return Ok(doubt
                .or(since.map(|_| Undecided::timeout()))
                .map_or(Outcome::Within, Outcome::Undecided));
        }
        let later = |policy: &Policy| {
            policy
                .recipe()
                .compose(since)
                .map(|it| it.policy)
                .map_err(|error| Undecided::new(Reason::InvalidInput, error))
        };
        (candidate, boundary) = (later(&candidate)?, later(&boundary)?);
    }
}

fn compare(pair: Pair<'_>, machine: &Machine, deadline: Instant) -> Changes {
    let known = if machine.rootfs.is_some() { Known::AbsolutePaths } else { Known::Nothing };
    Findings::collect(1, |findings| {
        // A network rule brings file grants with it. Against a boundary that has no such rule, it is the rule to show.
        if pair.narrower.sections().endpoints.is_empty() && !pair.wider.sections().endpoints.is_empty() {
            pair.compare_traffic(deadline, findings)?;
        }
        pair.compare_files(known, findings)?;
        pair.compare_traffic(deadline, findings)?;
        if known == Known::Nothing { pair.compare_with_links(deadline, findings) } else { Ok(()) }
    })
}

/// As the two are now, with paths as they are written.
pub fn diff(old: &Policy, new: &Policy, deadline: Instant) -> Diff {
    let changes = |pair: Pair<'_>, deadline| {
        Findings::collect(MAX_EXAMPLES, |findings| {
            pair.compare_files(Known::TextIsEnough, findings)?;
            pair.compare_traffic(deadline, findings)
        })
    };
    let halfway = deadline - deadline.saturating_duration_since(Instant::now()) / 2;
    Diff {
        gained: changes(Pair { wider: new, narrower: old }, halfway),
        lost: changes(Pair { wider: old, narrower: new }, deadline),
    }
}
