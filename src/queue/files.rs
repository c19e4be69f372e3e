//! The files that await `reeve trust`, as the advisor takes them.

use reeve_advisor::FileChange;
use reeve_control::{Operator, StateDir};

use crate::sandboxes::exposure::{self, Change, Kind};

fn awaiting(state: &StateDir) -> Result<Vec<Change>, String> {
    exposure::awaiting(state).map_err(|error| format!("cannot tell which files await trust: {error}"))
}

fn describe(change: &Change) -> FileChange {
    let versions = [&change.accepted, &change.current];
    let [accepted, current] = versions.map(|content| content.as_ref().map(|content| content.text.clone()));
    FileChange {
        path: change.path.clone(),
        hashes: versions
            .map(|content| content.as_ref().map(|content| content.sha256.clone()).unwrap_or_default()),
        holds_a_secret: change.kind == Kind::Secret,
        accepted,
        current,
    }
}

pub(crate) fn changed(state: &StateDir) -> Result<Vec<FileChange>, String> {
    Ok(awaiting(state)?.iter().map(describe).collect())
}

/// For `reeve trust`, which accepts a change without the queue.
pub(crate) fn record_acceptance(state: &StateDir, change: &Change) -> Result<(), String> {
    super::record(state, &describe(change).acceptance(&Operator::of_this_process()))
}

pub(crate) fn accept(state: &StateDir, shown: &FileChange) -> Result<(), String> {
    let change = awaiting(state)?.into_iter().find(|change| describe(change) == *shown);
    let change = change.ok_or("the file has changed again, or has been accepted already")?;
    change.accept(state).map_err(|error| format!("cannot accept {}: {error}", shown.path.display()))
}
