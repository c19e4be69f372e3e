//! The database in the state folder, which every instance shares. It is made when there is first something to keep.

mod history;
mod items;
mod pins;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reeve_control::StateDir;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Row, TransactionBehavior};
use serde::de::DeserializeOwned;

pub(crate) use items::{Body, ChangedTool, Item, Status};
pub(crate) use pins::Pin;

use crate::{Error, Result};

const VERSION: u32 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

const SCHEMA: &str = "
CREATE TABLE items (
    id TEXT PRIMARY KEY,
    config TEXT NOT NULL,
    -- Empty for a changed tool.
    policy TEXT NOT NULL,
    -- The limit that it counts against.
    share TEXT NOT NULL,
    -- The same for its repeats.
    shape TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    count INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX items_by_shape ON items (shape);
CREATE INDEX items_by_status ON items (status, share);
CREATE TABLE revisions (
    policy TEXT NOT NULL,
    number INTEGER NOT NULL,
    is_confirmed INTEGER NOT NULL,
    item TEXT,
    rules TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (policy, number)
);
CREATE TABLE pins (
    config TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    definition TEXT NOT NULL,
    is_broken INTEGER NOT NULL,
    PRIMARY KEY (config, server, tool)
);
-- The changes to files that an operator has rejected.
CREATE TABLE dismissed (token TEXT PRIMARY KEY);";

pub(crate) struct Store {
    path: PathBuf,
    connection: Mutex<Option<Connection>>,
}

impl Store {
    pub(crate) fn new(state: &StateDir) -> Self {
        Store { path: state.advisor().join("advisor.db"), connection: Mutex::default() }
    }

    /// With no database, the answer is the default.
    fn read<T: Default>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        if self.connection.lock().is_none() && !self.path.try_exists().unwrap_or(true) {
            return Ok(T::default());
        }
        self.with(|connection| query(connection))
    }

    /// One transaction.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let done = change(&transaction)?;
            transaction.commit().map(|()| done)
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        let connection = match &mut *connection {
            Some(connection) => connection,
            none => none.insert(self.open()?),
        };
        work(connection).map_err(|error| self.failed(error))
    }

    fn open(&self) -> Result<Connection> {
        // SQLite gives its other files the mode of this one.
        // Closing any descriptor of it would drop this process's locks, so one that exists is not opened here.
        if !self.path.exists() {
            StateDir::open_private(&self.path).map_err(|error| self.failed(error))?;
        }
        let started = Instant::now();
        let prepared = loop {
            match prepare(&self.path) {
                // Two that turn on the write-ahead log at once are not made to wait for each other.
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && started.elapsed() < BUSY_TIMEOUT =>
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                prepared => break prepared,
            }
        };
        match prepared.map_err(|error| self.failed(error))? {
            (connection, VERSION) => Ok(connection),
            (_, other) => Err(self.failed(format_args!(
                "it has format version {other}, and this release of Reeve reads only {VERSION}"
            ))),
        }
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::Failed(format!("cannot use {}: {cause}", self.path.display()))
    }
}

/// Makes the tables of a new database, and leaves any other as it is.
fn prepare(path: &Path) -> rusqlite::Result<(Connection, u32)> {
    let version = |connection: &Connection| {
        connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
    };
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    if version(&connection)? == 0 {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if version(&transaction)? == 0 {
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "user_version", VERSION)?;
        }
        transaction.commit()?;
    }
    let found = version(&connection)?;
    Ok((connection, found))
}

fn to_json(value: &impl serde::Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn from_json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    let json: String = row.get(column)?;
    serde_json::from_str(&json)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_makes_no_database_and_a_newer_one_is_left_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateDir::new(folder.path());
        let store = Store::new(&state);
        assert!(store.pending().unwrap().is_empty() && !store.path.exists());

        store.write(|db| db.pragma_update(None, "user_version", 2)).unwrap();
        let path = store.path.clone();
        drop(store);
        let before = std::fs::read(&path).unwrap();
        let error = Store::new(&state).pending().err().unwrap();
        assert!(error.to_string().contains("format version 2"), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}
