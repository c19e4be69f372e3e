//! A grant for a while ends for good, whatever is done to the clock.
//!
//! Its file can only name a date, and a clock that is set back would lengthen the grant or revive it. So each is also
//! timed by the clock that cannot be set, and leaves the file once either clock says that it is over.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::approved::Approved;
use crate::{Advisor, Situation, rules};

/// By policy and expiry.
#[derive(Default)]
pub(crate) struct Deadlines(Mutex<BTreeMap<(String, Timestamp), Instant>>);

impl Deadlines {
    /// A grant keeps the deadline that it got when it was first in force.
    pub(crate) fn note(&self, situation: &Situation) {
        let mut deadlines = self.0.lock();
        let known = std::mem::take(&mut *deadlines);
        for standing in &situation.standings {
            let approved = standing.policy.recipe().approved().filter(|it| it.text().contains("expires"));
            let approved = approved.and_then(|it| rules::parse("", it.text()).ok());
            for expiry in approved.into_iter().flat_map(rules::expiries) {
                let left = Duration::try_from(expiry.duration_since(Timestamp::now())).unwrap_or_default();
                let key = (standing.name.clone(), expiry);
                let deadline = known.get(&key).copied().or_else(|| Instant::now().checked_add(left));
                deadlines.extend(deadline.map(|deadline| (key, deadline)));
            }
        }
    }

    /// By policy.
    fn passed(&self) -> BTreeMap<String, Vec<Timestamp>> {
        let mut passed = BTreeMap::<_, Vec<_>>::new();
        for ((policy, expiry), deadline) in &*self.0.lock() {
            if *deadline <= Instant::now() || *expiry <= Timestamp::now() {
                passed.entry(policy.clone()).or_default().push(*expiry);
            }
        }
        passed
    }
}

impl Advisor {
    /// Call it often, and [`Advisor::follow_approved`] after it. What fails is left for the next call.
    pub fn end_grants(&self) {
        for (policy, expiries) in self.deadlines.passed() {
            let locked = Approved::new(&self.state, &policy).lock_within(&self.store, Duration::ZERO);
            match locked.and_then(|locked| locked.end_grants(&expiries)) {
                Ok(()) => {
                    self.deadlines.0.lock().retain(|key, _| key.0 != policy || !expiries.contains(&key.1))
                }
                Err(why) => tracing::debug!("{why}"),
            }
        }
    }
}
