//! The revisions of each policy's approved rules.

use std::time::Duration;

use reeve_control::{Revision, StateDir};
use rusqlite::{OptionalExtension, params};

use super::items::{Status, close};
use super::{Store, from_json, to_json};
use crate::approved::Approved;
use crate::{Error, Result};

/// The revisions that are kept of each policy.
const MAX_REVISIONS: i64 = 1000;

impl Store {
    /// Of every policy, newest first.
    pub(crate) fn history(&self, state: &StateDir) -> Result<Vec<Revision>> {
        self.recover(state)?;
        let sql = "SELECT body FROM revisions WHERE is_confirmed ORDER BY rowid DESC";
        self.read(|db| db.prepare(sql)?.query_map([], |row| from_json(row, "body"))?.collect())
    }

    /// Settles the changes that a crash left unconfirmed.
    pub(crate) fn recover(&self, state: &StateDir) -> Result<()> {
        let sql = "SELECT policy FROM revisions WHERE NOT is_confirmed";
        let policies: Vec<String> =
            self.read(|db| db.prepare(sql)?.query_map([], |row| row.get(0))?.collect())?;
        // Whoever holds the lock is making that change now.
        policies
            .iter()
            .for_each(|policy| drop(Approved::new(state, policy).lock_within(self, Duration::ZERO)));
        Ok(())
    }

    /// Notes a change that is about to be written, and numbers it.
    pub(crate) fn begin(&self, mut revision: Revision, rules: &str, item: Option<&str>) -> Result<Revision> {
        self.write(|db| {
            let policy = revision.policy.clone();
            let sql = "SELECT coalesce(max(number), 0) + 1 FROM revisions WHERE policy = ?1";
            let number: i64 = db.query_row(sql, [&policy], |row| row.get(0))?;
            revision.revision = number.unsigned_abs();
            db.execute(
                "DELETE FROM revisions WHERE policy = ?1 AND number <= ?2",
                params![policy, number - MAX_REVISIONS],
            )?;
            let row = params![policy, number, item, rules, to_json(&revision)?];
            db.execute("INSERT INTO revisions VALUES (?1, ?2, FALSE, ?3, ?4, ?5)", row)?;
            Ok(revision)
        })
    }

    /// Confirms the change that was noted if the file has its `rules`, and forgets it if not.
    pub(crate) fn settle(&self, policy: &str, rules: &str) -> Result<()> {
        let sql = "SELECT 1 FROM revisions WHERE policy = ?1 AND NOT is_confirmed";
        if !self.read(|db| db.prepare(sql)?.exists([policy]))? {
            return Ok(());
        }
        self.write(|db| {
            let sql = "UPDATE revisions SET is_confirmed = TRUE WHERE policy = ?1 AND NOT is_confirmed AND rules = ?2 RETURNING item";
            let item: Option<Option<String>> = db.query_row(sql, [policy, rules], |row| row.get(0)).optional()?;
            item.flatten().map(|id| close(db, &id, Status::Approved, None)).transpose()?;
            db.execute("DELETE FROM revisions WHERE policy = ?1 AND NOT is_confirmed", [policy]).map(drop)
        })
    }

    pub(crate) fn rules_at(&self, policy: &str, revision: u64) -> Result<String> {
        let sql = "SELECT rules FROM revisions WHERE policy = ?1 AND number = ?2 AND is_confirmed";
        let rules =
            self.read(|db| db.query_row(sql, params![policy, revision as i64], |row| row.get(0)).optional())?;
        rules.ok_or_else(|| {
            Error::Gone(format!("{policy} has no revision {revision}: see `reeve policy history`"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_revision_past_a_thousand_is_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(&StateDir::new(folder.path()));
        let sql = "INSERT INTO revisions VALUES ('', ?1, TRUE, NULL, '', '')";
        store.write(|db| (1..=1000).try_for_each(|number| db.execute(sql, [number]).map(drop))).unwrap();
        assert_eq!(store.begin(Revision::default(), "", None).unwrap().revision, 1001);
        assert_eq!([1, 2].map(|number| store.rules_at("", number).is_ok()), [false, true]);
    }
}
