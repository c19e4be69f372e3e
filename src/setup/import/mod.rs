//! Finds the servers in the clients' files, and restates each as Reeve's config has it. Nothing is run.

pub(super) mod docker;
mod entry;
mod env_file;
mod secrets;
#[cfg(test)]
mod tests;
mod variables;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub(crate) use entry::{Definition, Launch, Tools};
pub(crate) use secrets::Secret;

use super::client::{Client, ClientFile, OWN_NAME, starts_reeve};
use super::connection::unconnected;
use super::document::Document;
use super::records::{Imported, Records, fingerprint};
use super::switches::Switches;
use crate::config::MAX_SERVER_NAME_CHARS;
use crate::failure::Failure;
use variables::Variables;

const MAX_SERVERS: usize = 256;

/// One entry of a client's.
pub(crate) struct Found {
    pub file: ClientFile,
    /// Its `server` is yet to be chosen.
    pub record: Imported,
    pub definition: Definition,
    /// It is in a project's file, and has not been imported before as it is now.
    pub needs_consent: bool,
    tools: Tools,
}

/// One server of the config, for which several clients may have had an entry.
pub(crate) struct Server {
    pub name: String,
    pub definition: Definition,
    pub tools: Tools,
    pub sources: Vec<(ClientFile, Imported)>,
}

/// What was not imported, and stays as it is.
#[derive(Serialize)]
pub(crate) struct Left {
    pub client: Client,
    #[serde(serialize_with = "lossily")]
    pub file: PathBuf,
    /// `None` for a whole file.
    pub name: Option<String>,
    pub reason: String,
}

#[derive(Default)]
pub(crate) struct Scan {
    pub found: Vec<Found>,
    pub left: Vec<Left>,
}

impl Scan {
    /// A connected client counts with the servers that it had before. `earlier` is what the config that is to be
    /// replaced was made from, which counts in whichever folder it is.
    pub(crate) fn of(
        clients: &[Client],
        home: &Path,
        earlier: &[Imported],
        records: &Records,
    ) -> Result<Self, Failure> {
        let mut scan = Scan::default();
        let here = clients.iter().flat_map(|client| client.files(home)).map(|file| (file, true));
        let elsewhere = clients.iter().flat_map(|client| client.files_elsewhere(home, earlier));
        for (file, is_here) in here.chain(elsewhere.map(|file| (file, false))) {
            match unconnected(&file, records) {
                Ok(document) => scan.read((&file, is_here), &document, home, earlier),
                Err(Failure::Input(reason)) => scan.left.push(Left::of(&file, None, reason)),
                Err(other) => return Err(other),
            }
        }
        Ok(scan)
    }

    fn read(
        &mut self,
        (file, is_here): (&ClientFile, bool),
        document: &Document,
        home: &Path,
        earlier: &[Imported],
    ) {
        let switches = Switches::read(file.client, home);
        for table in file.tables(document) {
            let variables = Variables::of_process(file.client, home, table.project.as_deref());
            let entries = document.table(&table.keys).into_iter().flatten();
            for (name, entry) in entries.filter(|(_, entry)| !starts_reeve(entry)) {
                let record = Imported {
                    client: file.client,
                    project: table.project.clone(),
                    table: table.keys.clone(),
                    name: name.clone(),
                    sha256: fingerprint(entry),
                    server: String::new(),
                };
                let is_known =
                    earlier.iter().any(|it| it.has_place_of(&record) && it.sha256 == record.sha256);
                let needs_consent = file.project.is_some() && !is_known;
                let read = match () {
                    () if switches.is_off(document, &table, name) => Err("it is switched off".into()),
                    () if needs_consent && !is_here => {
                        Err("it is new there: run `reeve init` in that folder".into())
                    }
                    () if self.found.len() >= MAX_SERVERS => Err(format!("{MAX_SERVERS} others came first")),
                    () => entry::read(entry, &variables),
                };
                match read {
                    Ok((definition, tools)) => {
                        self.found.push(Found {
                            file: file.clone(),
                            record,
                            definition,
                            needs_consent,
                            tools,
                        });
                    }
                    Err(reason) => self.left.push(Left::of(file, Some(name), reason)),
                }
            }
        }
    }
}

impl Left {
    pub(crate) fn of(file: &ClientFile, name: Option<&str>, reason: impl Into<String>) -> Self {
        Left {
            client: file.client,
            file: file.path.clone(),
            name: name.map(Into::into),
            reason: reason.into(),
        }
    }
}

/// Entries that start the same thing with the same secrets become one server, with only the tools that all offered.
pub(crate) fn merge(found: Vec<Found>) -> Vec<Server> {
    let mut servers: Vec<Server> = Vec::new();
    for Found { file, record, definition, tools, .. } in found {
        if let Some(same) = servers.iter_mut().find(|server| server.definition == definition) {
            same.tools.narrow(tools);
            same.sources.push((file, Imported { server: same.name.clone(), ..record }));
            continue;
        }
        let endings = [String::new(), format!("-{}", file.client)];
        let endings = endings.into_iter().chain((2..).map(|number| format!("-{number}")));
        let is_free = |name: &String| name != OWN_NAME && servers.iter().all(|server| server.name != *name);
        let name = endings.map(|ending| fit_name(&record.name, &ending)).find(is_free).unwrap_or_default();
        let sources = vec![(file, Imported { server: name.clone(), ..record })];
        servers.push(Server { name, definition, tools, sources });
    }
    servers
}

/// Letters, digits, `-` and single `_`, with neither at an end.
fn fit_name(name: &str, ending: &str) -> String {
    let mut fitted = String::new();
    for c in name.chars() {
        match c {
            _ if c.is_ascii_alphanumeric() => fitted.push(c),
            _ if fitted.is_empty() || fitted.ends_with(['-', '_']) => {}
            _ => fitted.push(if c == '_' { c } else { '-' }),
        }
    }
    fitted.truncate(MAX_SERVER_NAME_CHARS - ending.len());
    let stem = Some(fitted.trim_end_matches(['-', '_'])).filter(|stem| !stem.is_empty());
    [stem.unwrap_or("server"), ending].concat()
}

fn lossily<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
