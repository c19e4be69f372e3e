//! How far a client is connected.

use std::path::Path;

use reeve_policies::text::Quoted;
use serde_json::{Map, Value};

use super::{Action, Change, Step, Target, connect, open, parse};
use crate::failure::Failure;
use crate::setup::client::{Client, ClientFile, starts_reeve};
use crate::setup::disk::shown;
use crate::setup::document::Document;
use crate::setup::records::Records;

pub(crate) struct Standing {
    /// Some entry starts Reeve.
    pub is_connected: bool,
    /// `connect` would change something.
    pub is_behind: bool,
    /// Such an entry names a program or a config that does not exist.
    pub is_broken: bool,
    /// The servers that `connect` would leave.
    pub outside: Vec<String>,
    /// What is wrong with each entry of Reeve's that `connect` would not mend.
    pub astray: Vec<String>,
}

/// `None` for a client that has no file.
pub(crate) fn standing(
    client: Client,
    target: &Target,
    records: &Records,
) -> Result<Option<Standing>, Failure> {
    let changes = connect(client, target, records)?;
    let (mut own, mut outside, mut astray) = (Vec::new(), Vec::new(), Vec::new());
    for Change { file, before, steps, .. } in &changes {
        let document = parse(client, &file.path, before.as_deref())?;
        own.extend(own_entries(file, &document));
        for Step { table, name, detail, .. } in steps.iter().filter(|step| step.action == Action::Keep) {
            match document.member(table, name).is_none_or(starts_reeve) {
                true => astray.push(format!("{} in {}: {detail}", Quoted(name), shown(&file.path))),
                false => outside.push(name.clone()),
            }
        }
    }
    Ok(changes.iter().any(|change| change.before.is_some()).then(|| Standing {
        is_connected: !own.is_empty(),
        is_behind: changes.iter().any(Change::changes_the_file),
        is_broken: own.iter().any(names_what_is_gone),
        outside,
        astray,
    }))
}

/// As [`Standing::is_broken`], for when there is no config to compare with.
pub(crate) fn is_broken(client: Client, home: &Path) -> bool {
    let own = |file: &ClientFile| open(file).map(|(_, document)| own_entries(file, &document));
    client.files(home).iter().flat_map(own).flatten().any(|entry| names_what_is_gone(&entry))
}

fn own_entries(file: &ClientFile, document: &Document) -> Vec<Value> {
    let tables = file.tables(document);
    let entries = tables.iter().filter_map(|table| document.table(&table.keys)).flat_map(Map::values);
    entries.filter(|entry| starts_reeve(entry)).cloned().collect()
}

fn names_what_is_gone(entry: &Value) -> bool {
    let args = entry["args"].as_array().map_or(&[][..], Vec::as_slice);
    let config = args.iter().skip_while(|arg| *arg != "--config").nth(1);
    let paths = [&entry["command"]].into_iter().chain(config).filter_map(Value::as_str).map(Path::new);
    paths.filter(|path| path.is_absolute()).any(|path| !path.exists())
}
