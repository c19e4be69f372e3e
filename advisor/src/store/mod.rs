//! The database in the state folder, which every instance shares. It is made when there is first something to keep.

mod history;
mod items;
mod pins;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reeve_control::StateDir;
use rusqlite::config::DbConfig;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Row, TransactionBehavior};
use serde::de::DeserializeOwned;

pub(crate) use items::{Body, ChangedTool, Item, Status};
pub(crate) use pins::Pin;

use crate::{Error, Result};

const VERSION: u32 = 1;
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
const IF_DAMAGED: &str = "It is damaged, and is left as it is. Restore its folder from a backup, or move that folder \
    aside to go on without the proposals, the history and the pins. The approved rules are not in it";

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
    open: Mutex<Option<Open>>,
}

struct Open {
    connection: Connection,
    /// The device and inode. What is written to a file that has been moved or replaced, nobody else would see.
    identity: Option<(u64, u64)>,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("it has format version {0}, and this release of Reeve reads only {VERSION}")]
    Version(u32),
}

impl Fault {
    fn code(&self) -> Option<ErrorCode> {
        if let Fault::Sqlite(error) = self { error.sqlite_error_code() } else { None }
    }

    fn is_damage(&self) -> bool {
        matches!(self.code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
            || matches!(self, Fault::Sqlite(rusqlite::Error::FromSqlConversionFailure(..)))
    }
}

impl Store {
    pub(crate) fn new(state: &StateDir) -> Self {
        Store { path: state.advisor().join("advisor.db"), open: Mutex::default() }
    }

    /// Whether anything has been kept yet. It never waits.
    pub(crate) fn exists(&self) -> bool {
        self.path.try_exists().unwrap_or(true)
    }

    /// Unless it is in use. The last process to close it leaves the whole database in its one file.
    pub(crate) fn close_file(&self) {
        drop(self.open.try_lock().and_then(|mut open| open.take()));
    }

    /// With no database, the answer is the default.
    fn read<T: Default>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        if self.exists() { self.transact(TransactionBehavior::Deferred, query) } else { Ok(T::default()) }
    }

    fn write<T>(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, change)
    }

    /// A failure drops the connection, so that the next use finds a file or a disk that has been mended.
    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let mut kept = self.open.try_lock_for(BUSY_TIMEOUT).ok_or_else(|| self.busy())?;
        let unmoved = kept.take().filter(|open| open.identity == identity(&self.path));
        let mut open = unmoved.map_or_else(|| self.open(), Ok)?;
        let done = open.transact(behavior, work).map_err(|fault| self.faulted(&fault))?;
        *kept = Some(open);
        Ok(done)
    }

    fn open(&self) -> Result<Open> {
        // SQLite gives its other files the mode of this one.
        // Closing any descriptor of it would drop this process's locks, so one that exists is not opened here.
        if !self.exists() {
            StateDir::open_private(&self.path).map_err(|error| self.failed(error))?;
        }
        let (identity, started) = (identity(&self.path), Instant::now());
        loop {
            match prepare(&self.path) {
                Ok(connection) => return Ok(Open { connection, identity }),
                // Two that turn on the write-ahead log at once are not made to wait for each other.
                Err(fault)
                    if fault.code() == Some(ErrorCode::DatabaseBusy) && started.elapsed() < BUSY_TIMEOUT =>
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                Err(fault) => return Err(self.faulted(&fault)),
            }
        }
    }

    pub(crate) fn busy(&self) -> Error {
        self.failed("database is locked")
    }

    fn faulted(&self, fault: &Fault) -> Error {
        if fault.is_damage() {
            self.failed(format_args!("{fault}. {IF_DAMAGED}"))
        } else {
            self.failed(fault)
        }
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::Failed(format!("cannot use {}: {cause}", self.path.display()))
    }
}

impl Open {
    /// The version is read each time, since a newer release may migrate the file under this one.
    fn transact<T>(
        &mut self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        leave_untouched(&self.connection, true)?;
        let transaction = self.connection.transaction_with_behavior(behavior)?;
        let done = match version(&transaction)? {
            VERSION => work(&transaction)?,
            other => return Err(Fault::Version(other)),
        };
        transaction.commit()?;
        leave_untouched(&self.connection, false)?;
        Ok(done)
    }
}

/// Makes the tables of a new database, and leaves any other as it is.
fn prepare(path: &Path) -> Result<Connection, Fault> {
    let mut connection = Connection::open(path)?;
    leave_untouched(&connection, true)?;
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
    Ok(connection)
}

/// Closing otherwise folds the write-ahead log into the file, however damaged or new that is.
fn leave_untouched(connection: &Connection, is_in_doubt: bool) -> rusqlite::Result<()> {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, is_in_doubt).map(drop)
}

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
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
