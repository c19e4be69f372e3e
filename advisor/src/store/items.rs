//! Proposals, drafts and changed tools.

use jiff::{SignedDuration, Timestamp};
use reeve_control::Pending;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};

use super::{Store, from_json, to_json};
use crate::rules::{Arguments, Need};
use crate::{Error, Result};

/// An item that nothing has touched for this long is forgotten.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The answered items that are kept for each share, for the agent to read and so that a rejected draft stays away.
const MAX_ANSWERED: usize = 1000;
/// Of what waits in one share, so that no share can make the queue too large to list.
const MAX_WAITING_BYTES: f64 = (8 << 20) as f64;

#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) config: String,
    pub(crate) policy: String,
    pub(crate) share: String,
    pub(crate) shape: String,
    pub(crate) status: Status,
    /// Why it was rejected, or what took its place.
    pub(crate) reason: Option<String>,
    pub(crate) body: Body,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Body {
    pub(crate) shown: Pending,
    pub(crate) origin: String,
    pub(crate) rule_name: String,
    /// Of the policy without its rules and with them, when it was last proved.
    pub(crate) revisions: (String, String),
    /// What a draft was made from.
    pub(crate) needs: Vec<Need>,
    pub(crate) arguments: Option<Arguments>,
    /// The requests before the one that is shown, each of which widened its rule.
    pub(crate) earlier: Vec<String>,
    pub(crate) tool: Option<ChangedTool>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChangedTool {
    pub(crate) server: String,
    pub(crate) name: String,
    pub(crate) definition: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Pending,
    Approved,
    Rejected,
    /// Another item, or a rule, has taken its place.
    Superseded,
}

impl Status {
    const ALL: [Status; 4] = [Status::Pending, Status::Approved, Status::Rejected, Status::Superseded];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Status::Pending => "pending",
            Status::Approved => "approved",
            Status::Rejected => "rejected",
            Status::Superseded => "superseded",
        }
    }
}

impl Item {
    pub(crate) fn id(&self) -> &str {
        &self.body.shown.id
    }

    pub(crate) fn if_pending(self) -> Result<Item> {
        let id = self.id();
        match (self.status, &self.reason) {
            (Status::Pending, _) => Ok(self),
            (Status::Superseded, Some(why)) => Err(Error::Gone(format!("`{id}` no longer waits: {why}"))),
            (status, _) => Err(Error::Gone(format!("`{id}` has been {} already", status.as_str()))),
        }
    }

    fn of(row: &Row<'_>) -> rusqlite::Result<Item> {
        let (status, mut body): (String, Body) = (row.get("status")?, from_json(row, "body")?);
        body.shown.id = row.get("id")?;
        body.shown.count = row.get::<_, i64>("count")?.unsigned_abs();
        Ok(Item {
            config: row.get("config")?,
            policy: row.get("policy")?,
            share: row.get("share")?,
            shape: row.get("shape")?,
            status: Status::ALL
                .into_iter()
                .find(|known| known.as_str() == status)
                .unwrap_or(Status::Superseded),
            reason: row.get("reason")?,
            body,
        })
    }
}

fn now() -> i64 {
    Timestamp::now().as_second()
}

/// Whether it was still waiting.
pub(super) fn close(
    db: &Connection,
    id: &str,
    status: Status,
    reason: Option<&str>,
) -> rusqlite::Result<bool> {
    let sql = "UPDATE items SET status = ?2, reason = ?3, updated = ?4 WHERE id = ?1 AND status = 'pending'";
    Ok(db.execute(sql, params![id, status.as_str(), reason, now()])? == 1)
}

fn count_waiting(db: &Connection, share: &str) -> rusqlite::Result<usize> {
    let sql = "SELECT count(*) FROM items WHERE status = 'pending' AND share = ?1 AND updated > ?2";
    db.query_row(sql, params![share, now() - MAX_AGE.as_secs()], |row| row.get::<_, u32>(0))
        .map(|count| count as usize)
}

impl Store {
    /// Of every config, oldest first.
    pub(crate) fn pending(&self) -> Result<Vec<Item>> {
        let sql = "SELECT * FROM items WHERE status = 'pending' AND updated > ?1 ORDER BY rowid";
        self.read(|db| db.prepare(sql)?.query_map([now() - MAX_AGE.as_secs()], Item::of)?.collect())
    }

    pub(crate) fn item(&self, id: &str) -> Result<Option<Item>> {
        self.read(|db| db.query_row("SELECT * FROM items WHERE id = ?1", [id], Item::of).optional())
    }

    pub(crate) fn latest(&self, shape: &str) -> Result<Option<Item>> {
        let sql = "SELECT * FROM items WHERE shape = ?1 AND updated > ?2 ORDER BY rowid DESC LIMIT 1";
        self.read(|db| db.query_row(sql, params![shape, now() - MAX_AGE.as_secs()], Item::of).optional())
    }

    pub(crate) fn count_waiting(&self, share: &str) -> Result<usize> {
        self.read(|db| count_waiting(db, share))
    }

    /// It takes the place of any that waits with its shape. False if its share has `limit` others waiting, or
    /// no room.
    pub(crate) fn add(&self, item: &Item, limit: usize) -> Result<bool> {
        let Item { config, policy, share, shape, body, .. } = item;
        self.write(|db| {
            db.execute("DELETE FROM items WHERE updated <= ?1", [now() - MAX_AGE.as_secs()])?;
            let sql = "SELECT count(*), total(octet_length(body)) FROM items
                       WHERE status = 'pending' AND share = ?1 AND shape != ?2";
            let (others, bytes): (u32, f64) = db.query_row(sql, [share, shape], |row| row.try_into())?;
            let sql = "SELECT 1 FROM items WHERE shape = ?1 AND status = 'pending'";
            if bytes >= MAX_WAITING_BYTES || others as usize >= limit && !db.prepare(sql)?.exists([shape])? {
                return Ok(false);
            }
            db.execute(
                "UPDATE items SET status = 'superseded', reason = ?2, body = '{}' WHERE shape = ?1 AND status = 'pending'",
                [shape, &format!("`{}` has taken its place", item.id())],
            )?;
            db.execute(
                "DELETE FROM items WHERE rowid IN
                 (SELECT rowid FROM items WHERE share = ?1 AND status != 'pending'
                  ORDER BY status = 'superseded', rowid DESC LIMIT -1 OFFSET ?2)",
                params![share, MAX_ANSWERED as i64],
            )?;
            db.execute(
                "INSERT INTO items VALUES (?1, ?2, ?3, ?4, ?5, 'pending', NULL, ?6, ?7, ?8)",
                params![item.id(), config, policy, share, shape, body.shown.count as i64, now(), to_json(body)?],
            )?;
            Ok(true)
        })
    }

    pub(crate) fn rewrite(&self, item: &Item) -> Result<()> {
        let sql = "UPDATE items SET body = ?2, updated = ?3 WHERE id = ?1 AND status = 'pending'";
        self.write(|db| db.execute(sql, params![item.id(), to_json(&item.body)?, now()]).map(drop))
    }

    pub(crate) fn repeat(&self, id: &str, times: u64) -> Result<()> {
        let sql = "UPDATE items SET count = count + ?2, updated = ?3 WHERE id = ?1";
        self.write(|db| db.execute(sql, params![id, times as i64, now()]).map(drop))
    }

    pub(crate) fn dismiss(&self, token: &str) -> Result<()> {
        self.write(|db| db.execute("INSERT OR IGNORE INTO dismissed VALUES (?1)", [token]).map(drop))
    }

    pub(crate) fn is_dismissed(&self, token: &str) -> Result<bool> {
        self.read(|db| db.prepare("SELECT 1 FROM dismissed WHERE token = ?1")?.exists([token]))
    }

    /// Whether it was still waiting.
    pub(crate) fn close(&self, id: &str, status: Status, reason: Option<&str>) -> Result<bool> {
        self.write(|db| close(db, id, status, reason))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store() -> (Store, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        (Store::new(&reeve_control::StateDir::new(folder.path())), folder)
    }

    fn item(id: &str, share: &str, bytes: usize) -> Item {
        let shown = Pending { id: id.into(), diff: Some("x".repeat(bytes)), ..Pending::default() };
        let (config, policy, share, shape) = (String::new(), String::new(), share.into(), id.into());
        let body = Body { shown, ..Body::default() };
        Item { config, policy, share, shape, status: Status::Pending, reason: None, body }
    }

    #[test]
    fn large_items_fill_only_their_own_share() {
        let (store, _folder) = store();
        let add = |(id, share)| store.add(&item(id, share, 5 << 20), 9).unwrap();
        assert_eq!([("1", "a"), ("2", "a"), ("3", "a"), ("4", "b")].map(add), [true, true, false, true]);
    }

    #[test]
    fn an_item_that_finds_no_room_takes_no_others_place() {
        let (store, _folder) = store();
        let successor = |id: &str| Item { shape: "small".into(), ..item(id, "a", 0) };
        assert!(store.add(&successor("first"), 1).unwrap() && store.add(&successor("second"), 1).unwrap());
        assert!(store.add(&item("large", "a", 8 << 20), 2).unwrap());
        assert!(!store.add(&successor("third"), 2).unwrap());
        assert_eq!(store.pending().unwrap().iter().map(Item::id).collect::<Vec<_>>(), ["second", "large"]);
    }

    #[test]
    fn the_untouched_and_the_oldest_answered_are_forgotten() {
        let (store, _folder) = store();
        let fill = |db: &Connection| {
            let insert = |id: &str, status: &str, days: i64| {
                let sql = "INSERT INTO items VALUES (?1, '', '', 'a', ?1, ?2, NULL, 1, ?3, '{}')";
                db.execute(sql, params![id, status, now() - days * 24 * 3600]).map(drop)
            };
            (0..=1000).try_for_each(|n| insert(&n.to_string(), "rejected", 0))?;
            insert("old", "pending", 30).and(insert("recent", "pending", 29))
        };
        store.write(fill).unwrap();
        assert!(store.add(&item("new", "a", 0), 9).unwrap());
        let is_kept = |id| store.item(id).unwrap().is_some();
        assert_eq!(["0", "1", "old", "recent"].map(is_kept), [false, true, false, true]);
    }
}
