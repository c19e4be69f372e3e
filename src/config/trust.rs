//! The user's word that a config which was merely found may be used.

use std::path::{Path, PathBuf};
use std::{fs, io};

use reeve_control::StateDir;
use reeve_policies::Diagnostic;
use serde::{Deserialize, Serialize};

use super::Inputs;
use super::location::{parse, record_in, sha256, unreadable};

const VERSION: u32 = 1;

/// That a config with this content, at this path, may be used.
#[derive(Serialize, Deserialize)]
pub(crate) struct Trust {
    version: u32,
    path: String,
    pub sha256: String,
}

impl Trust {
    /// For the file as it is now, if it reads as a config. Nothing that it names is run or opened.
    pub(crate) fn of(path: &Path) -> Result<Self, Diagnostic> {
        let bytes = Inputs::default().read(path).map_err(unreadable(path))?;
        parse(path, &bytes)?;
        Ok(Trust::with_hash(path, sha256(&bytes)))
    }

    pub(crate) fn with_hash(path: &Path, sha256: String) -> Self {
        Trust { version: VERSION, path: path.display().to_string(), sha256 }
    }

    /// Where it is kept. `path` is as [`real`](super::location::real) gives it.
    pub(crate) fn record(path: &Path, state: &StateDir) -> PathBuf {
        record_in(&state.trust(), path)
    }

    /// `None` for a record that is damaged, which vouches for nothing and may be replaced.
    pub(super) fn decode(json: &[u8]) -> io::Result<Option<Self>> {
        let record: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
        if record["version"].as_u64() > Some(VERSION.into()) {
            return Err(io::Error::other("it was written by a later version of Reeve: upgrade"));
        }
        Ok(Trust::deserialize(record).ok().filter(|trust| trust.version == VERSION))
    }

    pub(crate) fn store(&self, record: &Path) -> io::Result<()> {
        Trust::decode(&fs::read(record).unwrap_or_default())?;
        StateDir::replace_file(record, &serde_json::to_vec(self)?)
    }

    pub(crate) fn revoke(record: &Path) -> io::Result<()> {
        Trust::decode(&fs::read(record).unwrap_or_default())?;
        fs::remove_file(record)
    }
}
