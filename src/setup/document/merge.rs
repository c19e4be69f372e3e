//! A three-way merge of lines.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// Past it the diff gets coarser, and so more likely to clash.
const PATIENCE: Duration = Duration::from_secs(2);

/// `base` with the changes of both. `None` if they change the same lines.
pub(super) fn lines(base: &str, ours: &str, theirs: &str) -> Option<String> {
    let [base, ours, theirs] =
        [base, ours, theirs].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut all = [changes(&base, &ours), changes(&base, &theirs)].concat();
    all.sort_by_key(|(old, _)| (old.start, old.end));
    let (mut merged, mut copied) = (String::new(), 0);
    for (old, new) in all {
        merged += &base.get(copied..old.start)?.concat();
        merged += &new;
        copied = old.end;
    }
    Some(merged + &base[copied..].concat())
}

fn changes(old: &[&str], new: &[&str]) -> Vec<(Range<usize>, String)> {
    let (mut changes, mut at) = (Vec::new(), 0);
    for step in capture_diff_slices_deadline(Algorithm::Patience, old, new, Some(Instant::now() + PATIENCE)) {
        let replaced = at..at + step.old_range().len();
        at = replaced.end;
        if step.tag() != DiffTag::Equal {
            changes.push((replaced, new[step.new_range()].concat()));
        }
    }
    changes
}
