//! The running children of one server, held to `max_children`, and each caller to its share of those.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Failure;
use super::inbox::Inbox;
use crate::shares::{Owner, is_fair};

#[derive(Default)]
pub(super) struct Children(Mutex<Vec<Weak<Inbox>>>);

impl Children {
    /// Counts one more, and stops an idle one if that is what makes room.
    pub(super) fn admit(&self, new: &Arc<Inbox>, cap: usize) -> Result<(), Failure> {
        let mut children = self.0.lock();
        children.retain(|child| child.upgrade().is_some_and(|child| child.is_open()));
        let running: Vec<_> = children.iter().filter_map(Weak::upgrade).collect();
        let mut counts = HashMap::<&Owner, usize>::new();
        running.iter().for_each(|child| *counts.entry(&child.owner).or_default() += 1);

        // Its own idle children count, since it can make them all busy. Those of others can be stopped.
        let own = counts.get(&new.owner).copied().unwrap_or_default();
        let taken =
            running.iter().filter(|child| child.owner == new.owner || child.idle_since().is_none()).count();
        let is_within_share =
            own == 0 || new.owner == Owner::Sole || is_fair(own + 1, cap.saturating_sub(taken + 1));
        if !is_within_share || running.len() >= cap {
            let stoppable = running.iter().filter(|child| is_within_share || child.owner == new.owner);
            let idle = stoppable.filter_map(|child| Some((child.idle_since()?, child)));
            let spare = idle.min_by_key(|(since, child)| (Reverse(counts[&child.owner]), *since));
            let (_, spare) = spare.ok_or_else(|| match is_within_share {
                true => Failure::new(format!("all {cap} of its children are busy (limits.max_children)")),
                false => Failure::new(format!(
                    "this caller's share of its {cap} children is busy (limits.max_children)"
                )),
            })?;
            tracing::info!("server {}: stopping an idle child to stay within {cap}", new.upstream.name);
            spare.stop();
        }
        children.push(Arc::downgrade(new));
        Ok(())
    }
}
