//! Who holds how much of something that there is only so much of.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::Owner;

/// Whether one caller may hold `own` while `free` is left. Alone, it so gets seven eighths. Each further greedy one
/// gets most of the rest, and leaves some again.
pub(crate) fn is_fair(own: usize, free: usize) -> bool {
    own <= free.saturating_mul(7)
}

pub(super) struct Ledger(Mutex<Accounts>);

struct Accounts {
    capacity: usize,
    /// What each owner may have, whatever the others hold.
    floor: usize,
    total: usize,
    held: HashMap<Owner, usize>,
}

impl Ledger {
    pub(super) fn new(capacity: usize, floor: usize) -> Self {
        Ledger(Mutex::new(Accounts { capacity, floor, total: 0, held: HashMap::new() }))
    }

    pub(super) fn resize(&self, capacity: usize) {
        self.0.lock().capacity = capacity;
    }

    /// Raises one of the owner's holdings to `wanted`, if that is fair. Its only one is never refused.
    pub(super) fn raise(&self, owner: &Owner, holding: &mut usize, wanted: usize) -> bool {
        let more = wanted.saturating_sub(*holding);
        if more == 0 {
            return true;
        }
        let Accounts { capacity, floor, total, held } = &mut *self.0.lock();
        let own = held.entry(owner.clone()).or_default();
        let is_assured = *own == *holding || *own + more <= *floor;
        if !is_assured && !is_fair(*own + more, capacity.saturating_sub(*total + more)) {
            return false;
        }
        (*own, *total, *holding) = (*own + more, *total + more, wanted);
        true
    }

    pub(super) fn release(&self, owner: &Owner, holding: usize) {
        if holding == 0 {
            return;
        }
        let Accounts { total, held, .. } = &mut *self.0.lock();
        *total -= holding;
        match held.get_mut(owner) {
            Some(own) if *own > holding => *own -= holding,
            _ => drop(held.remove(owner)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_is_had_with_nothing_left() {
        let ledger = Ledger::new(8, 3);
        assert!(ledger.raise(&Owner::Client("a".into()), &mut 0, 8));
        assert_eq!((0..9).take_while(|_| ledger.raise(&Owner::Sole, &mut 0, 1)).count(), 3);
    }

    #[test]
    fn each_greedy_caller_leaves_some_for_the_next() {
        let ledger = Ledger::new(512, 0);
        let owners = ["a", "b", "c"].map(|name| Owner::Client(name.into()));
        let take_all = |owner| (0..1000).take_while(|_| ledger.raise(owner, &mut 0, 1)).count();
        assert_eq!(owners.each_ref().map(take_all), [448, 56, 7]);

        let mut only = 0;
        assert!(ledger.raise(&Owner::Sole, &mut only, 600) && !ledger.raise(&Owner::Sole, &mut 0, 1));
        ledger.release(&Owner::Sole, only);
        owners.iter().zip([448, 56, 7]).for_each(|(owner, held)| ledger.release(owner, held));
        assert!(ledger.0.lock().held.is_empty());
        assert_eq!(take_all(&owners[2]), 448);
    }
}
