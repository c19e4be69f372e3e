//! The boundary check, and the difference between two policies. Both hold now, and after each rule has expired.

use std::time::Instant;

use jiff::Timestamp;
use reeve_policies::Policy;
use reeve_policies::text::Quoted;
use reeve_proof::{Changes, Diff, Example, Machine, Outcome, Reason, Undecided};

use crate::compare::files::Known;
use crate::compare::{Findings, Pair};
use crate::rootfs::Root;

/// In each direction of a diff.
const MAX_EXAMPLES: usize = 100;

pub fn check(candidate: Policy, boundary: Policy, machine: &Machine, deadline: Instant) -> Outcome {
    let mut all = Changes::default();
    let ended = over_time([candidate, boundary], deadline, |since, policies| {
        add(&mut all, contain(policies, machine, deadline)?, since);
        Ok(all.examples.is_empty())
    });
    match all.examples.pop() {
        Some(example) => Outcome::Exceeds(example.into()),
        None => ended.err().or(all.incomplete).map_or(Outcome::Within, Outcome::Undecided),
    }
}

/// With paths as they are written.
pub fn diff(old: Policy, new: Policy, deadline: Instant) -> Diff {
    let changes = |wider: &Policy, narrower: &Policy, deadline| {
        Findings::collect(MAX_EXAMPLES, |findings| {
            Pair { wider, narrower }.compare_files(Known::TextIsEnough, findings)?;
            Pair { wider, narrower }.compare_traffic(deadline, findings)
        })
    };
    let (mut gained, mut lost) = Default::default();
    let ended = over_time([old, new], deadline, |since, [old, new]| {
        let halfway = deadline - deadline.saturating_duration_since(Instant::now()) / 2;
        add(&mut gained, changes(new, old, halfway), since);
        add(&mut lost, changes(old, new, deadline), since);
        Ok(true)
    });
    Diff { gained: Changes { incomplete: gained.incomplete.or(ended.err()), ..gained }, lost }
}

/// Shows `visit` the two as they are, and as they will be from each expiry on, for as long as it returns true.
fn over_time(
    mut policies: [Policy; 2],
    deadline: Instant,
    mut visit: impl FnMut(Option<Timestamp>, &mut [Policy; 2]) -> Result<bool, Undecided>,
) -> Result<(), Undecided> {
    let mut since = None;
    while visit(since, &mut policies)? {
        since = policies.iter().filter_map(Policy::next_expiry).min();
        if since.is_none() {
            break;
        } else if Instant::now() >= deadline {
            return Err(Undecided::timeout());
        }
        for policy in &mut policies {
            let later =
                policy.recipe().compose(since).map_err(|error| Undecided::new(Reason::InvalidInput, error));
            *policy = later?.policy;
        }
    }
    Ok(())
}

/// Adds the examples of rules that have none yet.
fn add(all: &mut Changes, more: Changes, since: Option<Timestamp>) {
    let earlier = all.examples.len();
    for mut example in more.examples {
        if !all.examples[..earlier].iter().any(|known| known.rule == example.rule) {
            if let Some(time) = since {
                example.summary += &format!(", from {time} on");
                example.hint = Some("a rule expires then: give both policies the same `expires`".into());
            }
            all.examples.push(example);
        }
    }
    all.incomplete = all.incomplete.take().or(more.incomplete);
}

/// At one moment.
fn contain(
    [candidate, boundary]: &mut [Policy; 2],
    machine: &Machine,
    deadline: Instant,
) -> Result<Changes, Undecided> {
    let Some(root) = Root::of(machine)? else {
        return Ok(first_excess(Pair { wider: candidate, narrower: boundary }, Known::Nothing, deadline));
    };
    let mut moved = root.follow_files(boundary)?;
    moved.extend(root.follow_files(candidate)?);
    let mut found =
        first_excess(Pair { wider: candidate, narrower: boundary }, Known::AbsolutePaths, deadline);
    for Example { details, hint, .. } in &mut found.examples {
        let written =
            details.get("access").and(details.get("path")).and_then(|path| moved.get(path.as_str()?));
        *hint = written
            .map(|path| format!("inside `--rootfs`, this is where {} leads", Quoted(path)))
            .or(hint.take());
    }
    // A program may be known by the path that a rule has, or by its target. The candidate must be within either way.
    if found.examples.is_empty() && root.follow_binaries(candidate)? | root.follow_binaries(boundary)? {
        let pair = Pair { wider: candidate, narrower: boundary };
        add(&mut found, Findings::collect(1, |findings| pair.compare_traffic(deadline, findings)), None);
        found.examples.iter_mut().for_each(|it| {
            it.hint = Some("inside `--rootfs`, a program's path is a link to this one".into())
        });
    }
    Ok(found)
}

fn first_excess(pair: Pair<'_>, known: Known, deadline: Instant) -> Changes {
    Findings::collect(1, |findings| {
        // A network rule brings file grants with it. Against a boundary that has no such rule, it is the rule to show.
        if pair.narrower.sections().endpoints.is_empty() && !pair.wider.sections().endpoints.is_empty() {
            pair.compare_traffic(deadline, findings)?;
            pair.compare_files(known, findings)?;
        } else {
            pair.compare_files(known, findings)?;
            pair.compare_traffic(deadline, findings)?;
        }
        if known == Known::Nothing { pair.compare_with_links(deadline, findings) } else { Ok(()) }
    })
}
