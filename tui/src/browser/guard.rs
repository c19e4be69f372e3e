//! Keeps a key from landing on a row that the operator has had no time to see there.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Longer than it takes to stop a finger, and than the pause before a held key repeats.
pub(crate) const SETTLE: Duration = Duration::from_millis(750);

/// A row as the operator sees it. If any of this changes, it is another row.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Sighting {
    pub place: usize,
    pub key: String,
    pub version: String,
}

/// Each time is when the terminal got the first frame with that row, or `None` while that frame is on its way.
#[derive(Default)]
pub(super) struct Guard {
    rows: HashMap<Sighting, Option<Instant>>,
    /// The row whose detail is shown.
    detail: Option<(Sighting, Option<Instant>)>,
}

impl Guard {
    pub(super) fn drawn(&mut self, rows: impl Iterator<Item = Sighting>, selected: Option<Sighting>) {
        let since = |row: &Sighting| self.rows.get(row).copied().flatten();
        self.rows = rows.map(|row| (row.clone(), since(&row))).collect();
        if self.detail.as_ref().map(|(row, _)| row) != selected.as_ref() {
            self.detail = selected.map(|row| (row, None));
        }
    }

    pub(super) fn shown(&mut self, now: Instant) {
        for since in self.rows.values_mut().chain(self.detail.as_mut().map(|(_, since)| since)) {
            since.get_or_insert(now);
        }
    }

    /// Every row has to settle again.
    pub(super) fn reset(&mut self) {
        *self = Guard::default();
    }

    pub(super) fn allows(&self, row: &Sighting, pressed: Instant) -> bool {
        let has_settled =
            self.rows.get(row).copied().flatten().is_some_and(|since| since + SETTLE <= pressed);
        let was_open = matches!(&self.detail, Some((open, Some(since))) if open == row && *since <= pressed);
        has_settled && was_open
    }
}
