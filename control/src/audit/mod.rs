//! The audit log: one hash-chained JSON line for each decision, and for each answer of an operator.
//!
//! Each instance writes a chain of its own, in files of its own, so instances that share a state folder
//! share no lock and cannot damage each other's records.

mod files;
mod plain;
mod reader;
mod recent;
mod record;
mod verify;
mod writer;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use reader::{Entry, Reader};
pub use recent::recent;
pub use record::{Record, ascii};
pub use verify::{Finding, Report, verify};
pub use writer::{AuditLog, DEFAULT_MAX_FILE_BYTES};

#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot {action} the audit log at {}: {cause}", path.display())]
pub struct AuditError {
    action: &'static str,
    path: PathBuf,
    cause: Arc<io::Error>,
}

impl AuditError {
    fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| AuditError { action: "read", path: path.to_owned(), cause: cause.into() }
    }

    fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| AuditError { action: "write", path: path.to_owned(), cause: cause.into() }
    }
}

#[cfg(test)]
mod tests;
