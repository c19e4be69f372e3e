//! How far a client is connected.

use std::path::Path;

use serde_json::Value;

use super::{Action, Change, Target, connect, parse};
use crate::failure::Failure;
use crate::setup::client::{Client, starts_reeve};
use crate::setup::records::Records;

pub(crate) struct Standing {
    /// Some entry starts Reeve.
    pub is_connected: bool,
    /// `connect` would change something.
    pub is_behind: bool,
    /// Such an entry names a program or a config that does not exist.
    pub is_broken: bool,
    /// The entries that `connect` would leave.
    pub outside: Vec<String>,
}

/// `None` for a client that has no file.
pub(crate) fn standing(
    client: Client,
    target: &Target,
    records: &Records,
) -> Result<Option<Standing>, Failure> {
    let changes = connect(client, target, records)?;
    let mut own = Vec::new();
    for Change { file, before, .. } in &changes {
        let document = parse(client, &file.path, before.as_deref())?;
        for table in file.tables(&document) {
            let entries = document.table(&table.keys).into_iter().flat_map(|entries| entries.values());
            own.extend(entries.filter(|entry| starts_reeve(entry)).cloned());
        }
    }
    let kept = changes.iter().flat_map(|change| &change.steps).filter(|step| step.action == Action::Keep);
    Ok(changes.iter().any(|change| change.before.is_some()).then(|| Standing {
        is_connected: !own.is_empty(),
        is_behind: changes.iter().any(Change::changes_the_file),
        is_broken: own.iter().any(names_what_is_gone),
        outside: kept.map(|step| step.name.clone()).collect(),
    }))
}

fn names_what_is_gone(entry: &Value) -> bool {
    let args = entry["args"].as_array().map_or(&[][..], Vec::as_slice);
    let config = args.iter().skip_while(|arg| *arg != "--config").nth(1);
    let paths = [&entry["command"]].into_iter().chain(config).filter_map(Value::as_str).map(Path::new);
    paths.filter(|path| path.is_absolute()).any(|path| !path.exists())
}
