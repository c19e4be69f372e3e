//! Puts Reeve in the place of the servers that its config has.

use std::env;
use std::path::{Path, PathBuf};

use reeve_control::StateDir;
use reeve_policies::text::Quoted;
use serde_json::Value;

use super::own_entry::{covers, renewed};
use super::{Action, Change, Step, open, undo, unusable};
use crate::config::location::is_same;
use crate::config::{Location, Outline};
use crate::failure::Failure;
use crate::setup::client::{Client, ClientFile, Launcher, OWN_NAME, Table, starts_reeve};
use crate::setup::disk;
use crate::setup::document::Document;
use crate::setup::records::{Connected, Imported, Records, fingerprint};
use crate::setup::switches::Switches;

const ANOTHER_WAY: &str = "starts Reeve in another way";

/// The config that clients are to be connected to.
pub(crate) struct Target {
    pub launcher: Launcher,
    outline: Outline,
    imports: Vec<Imported>,
}

impl Target {
    /// Nothing that the config names is run.
    pub(crate) fn of(location: &Location, state: &StateDir) -> Result<Self, Failure> {
        let outline = Outline::read(location, state).map_err(Failure::input)?;
        // A client starts Reeve in any folder, and with few of the user's variables.
        let mut args = vec!["mcp".into(), "--config".into(), word(&location.path)?];
        args.extend(location.rests_on_trust(state).then(|| "--require-trust".into()));
        args.extend(["--state-dir".into(), word(state.path())?]);
        let launcher = Launcher { command: word(&own_path()?)?, args, variables: outline.variables.clone() };
        Ok(Target { launcher, outline, imports: Records::new(state).imports(&location.path)? })
    }

    /// The server that stands for an entry, or why none does.
    fn server_for(
        &self,
        client: Client,
        table: &Table,
        name: &str,
        entry: &Value,
    ) -> Result<&str, &'static str> {
        let named = |name: &str| self.outline.servers.iter().find(|server| server.name == name);
        let is_it = |it: &&Imported| {
            it.client == client && it.project == table.project && it.table == table.keys && it.name == name
        };
        let mut imports = self.imports.iter().filter(is_it).peekable();
        if imports.peek().is_some() {
            let imported = imports.find(|it| it.sha256 == fingerprint(entry));
            let imported = imported.ok_or("it has changed since it was imported")?;
            return named(&imported.server)
                .map(|server| server.name.as_str())
                .ok_or("the config no longer has it");
        }
        // A config that was written by hand.
        let words = [&entry["command"]].into_iter().chain(entry["args"].as_array().into_iter().flatten());
        let same = named(name).filter(|server| match &server.url {
            Some(url) => entry["url"] == *url || entry["httpUrl"] == *url,
            None => words.eq(&server.command),
        });
        same.map(|server| server.name.as_str()).ok_or("it was not imported")
    }
}

/// A change for each of the client's files, the user's own first. Some may change nothing.
pub(crate) fn connect(client: Client, target: &Target, records: &Records) -> Result<Vec<Change>, Failure> {
    let home = disk::home()?;
    let files = client.files(&home).into_iter().chain(client.files_elsewhere(&home, &target.imports));
    let mut drafts = files.map(|file| Draft::open(file, &home, records)).collect::<Result<Vec<_>, _>>()?;
    let mut has_reeve = false;
    for draft in &mut drafts {
        for table in draft.file.tables(&draft.document) {
            has_reeve |= draft.take_over(&table, target, false)?;
        }
    }
    if let Some(users) = drafts.first_mut().filter(|_| !has_reeve) {
        let main = users.file.tables(&users.document).swap_remove(0);
        users.steps.retain(|step| step.table != main.keys);
        users.take_over(&main, target, true)?;
    }
    drafts.into_iter().map(Draft::finish).collect()
}

struct Draft {
    file: ClientFile,
    before: Option<String>,
    /// If it has been connected before.
    earlier: Option<Connected>,
    document: Document,
    switches: Switches,
    steps: Vec<Step>,
}

impl Draft {
    fn open(file: ClientFile, home: &Path, records: &Records) -> Result<Self, Failure> {
        let (before, document) = open(&file)?;
        let (earlier, switches) = (records.connected(&file)?, Switches::read(file.client, home));
        Ok(Draft { earlier, file, before, document, switches, steps: Vec::new() })
    }

    /// Reeve goes wherever a server is taken out, so it is offered in the same projects. Returns whether it is there.
    fn take_over(&mut self, table: &Table, target: &Target, even_if_none: bool) -> Result<bool, Failure> {
        let (client, keys) = (self.file.client, &table.keys);
        let entries = self.document.table(keys).cloned().unwrap_or_default();
        let mut taken = Vec::new();
        for (name, entry) in entries.iter().filter(|(_, entry)| !starts_reeve(entry)) {
            match target.server_for(client, table, name, entry) {
                _ if self.switches.is_off(&self.document, table, name) => {}
                Ok(server) => taken.push((name.as_str(), format!("behind Reeve as {}", Quoted(server)))),
                Err(why) => {
                    self.steps.push(Step::new(Action::Keep, keys, name, format!("outside Reeve: {why}")))
                }
            }
        }
        let own = entries.get(OWN_NAME).filter(|entry| starts_reeve(entry));
        let wanted = client.entry_for(&target.launcher);
        let is_current = own.is_some_and(|own| covers(own, &wanted));
        // A project's own way of starting Reeve is the project's business, and nothing of it is carried over.
        let users = own.filter(|_| self.file.project.is_none() || self.earlier.is_some());
        let is_left = taken.is_empty() && !even_if_none && users.is_none();
        for (name, entry) in entries.iter().filter(|(name, _)| is_left || *name != OWN_NAME) {
            if starts_reeve(entry)
                && !covers(entry, &wanted)
                && !self.switches.is_off(&self.document, table, name)
            {
                self.steps.push(Step::new(Action::Keep, keys, name, ANOTHER_WAY));
            }
        }
        if is_left {
            return Ok(is_current);
        }
        if own.is_some() && !is_current {
            taken.push((OWN_NAME, ANOTHER_WAY.into()));
        }
        let fail = |cause| unusable(&self.file.path, cause);
        for (name, detail) in taken {
            self.document.remove(keys, name).map_err(fail)?;
            self.steps.push(Step::new(Action::Remove, keys, name, detail));
        }
        if !is_current {
            if self.document.member(keys, OWN_NAME).is_some() {
                return Err(fail(format!("another server has the name `{OWN_NAME}`: rename it")));
            }
            let entry = users.map_or_else(|| wanted.clone(), |users| renewed(users, &wanted));
            let added = if entry == wanted { "" } else { ", with what you had added" };
            self.document.insert(keys, OWN_NAME, &entry, None).map_err(fail)?;
            self.steps.push(Step::new(Action::Add, keys, OWN_NAME, format!("{}{added}", target.launcher)));
        }
        if self.switches.is_off(&self.document, table, OWN_NAME) {
            let why = "switched off: enable it in the client, or add it to `mcp.allowed`";
            self.steps.push(Step::new(Action::Keep, keys, OWN_NAME, why));
        }
        Ok(true)
    }

    fn finish(self) -> Result<Change, Failure> {
        let Draft { file, before, earlier, document, steps, .. } = self;
        let is_edited = steps.iter().any(|step| step.action != Action::Keep);
        let after = if is_edited { Some(document.text()) } else { before.clone() };
        // However often it is connected, one `disconnect` goes all the way back.
        let (original, mut folders) = match earlier {
            Some(earlier) => (undo::undo(&file, &earlier, before.as_deref())?.0, earlier.folders),
            None => (before.clone(), Vec::new()),
        };
        folders.extend(file.path.ancestors().skip(1).take_while(|it| !it.exists()).map(PathBuf::from));
        let (path, project) = (file.path.clone(), file.project.clone());
        let record = Connected { path, project, original, written: document.text(), folders };
        Ok(Change { file, steps, before, after, record: Some(record), folders: Vec::new() })
    }
}

/// As `PATH` has it, if it does: a package manager's link outlasts an upgrade, and its target may not.
fn own_path() -> Result<PathBuf, Failure> {
    let own =
        env::current_exe().map_err(|error| Failure::runtime(format_args!("cannot find reeve: {error}")))?;
    let path = env::var_os("PATH").unwrap_or_default();
    let mut links = env::split_paths(&path).map(|folder| folder.join(OWN_NAME));
    Ok(links.find(|link| link.is_absolute() && is_same(link, &own)).unwrap_or(own))
}

fn word(path: &Path) -> Result<String, Failure> {
    let word = path.to_str().filter(|word| !word.contains('$')).map(Into::into);
    word.ok_or_else(|| {
        unusable(path, "a client would misread this path, which has a `$` or is not UTF-8: move it")
    })
}
