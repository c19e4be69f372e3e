//! Tries the servers on a config of their own, so that nothing of the user's is written until all is known.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use reeve_control::StateDir;

use crate::ask;
use crate::config::{Config, Inputs, Location, Role, Secrets};
use crate::failure::Failure;
use crate::instance::Start;
use crate::sandboxes::Sandboxes;
use crate::setup::import::{Left, Server};
use crate::setup::records::Records;
use crate::setup::starter::{self, Sorted};
use crate::setup::survey::{Listing, survey};

/// A server that a config cannot hold joins `left`. One that does not answer is kept, with why.
/// `config` is where the real one will be.
pub(super) fn try_out(
    mut servers: Vec<Server>,
    left: &mut Vec<Left>,
    (config, patience): (&Path, Duration),
    state: &StateDir,
) -> Result<Vec<(Server, Listing)>, Failure> {
    let folder =
        tempfile::tempdir_in(Records::new(state).folder()?).context("cannot write to the state folder")?;
    let limits = format!("start_timeout: {}ms", patience.as_millis());
    let sandboxes = Sandboxes::new(state);
    let mut faults = Vec::new();
    // With no server at all first, so that a fault of the machine's is not put down to each of them.
    for server in [None].into_iter().chain(servers.iter().map(Some)) {
        let location = draft(server, folder.path(), &limits)?;
        let loaded =
            Config::load(&location, Role::Stdio, &sandboxes, &Secrets::default(), &mut Inputs::default());
        if let Err(errors) = loaded {
            let name = &server.ok_or_else(|| Failure::input(&errors))?.name;
            faults.extend(errors.iter().map(|error| (name.clone(), error.message().to_owned())));
        }
    }
    for (name, fault) in faults {
        let sources = servers.extract_if(.., |server| server.name == name).flat_map(|server| server.sources);
        left.extend(sources.map(|(file, entry)| Left::of(&file, Some(&entry.name), &fault)));
    }
    if servers.is_empty() {
        return Ok(Vec::new());
    }

    ask::note("Listing each server's tools:");
    let width = servers.iter().map(|server| server.name.len()).max().unwrap_or(0);
    let location = draft(&servers, folder.path(), &limits)?.standing_for(config);
    let start = Start::load(location, Role::Stdio, state)?;
    let offers = survey(start, state, patience, |name, offer| {
        let wanted = servers.iter().find(|server| server.name == name).map(|server| &server.tools);
        match offer.as_ref().map(|offer| wanted.map(|wanted| Sorted::of(offer, wanted)).unwrap_or_default()) {
            Ok(Sorted { allowed, asked, denied }) => {
                let denied = if denied > 0 { format!(", {denied} denied") } else { String::new() };
                ask::note(format_args!(
                    "  {name:width$}  {} allowed, {} held{denied}",
                    allowed.len(),
                    asked.len()
                ));
            }
            Err(why) => ask::note(format_args!("  {name:width$}  not listed: {why}")),
        }
    })?;
    Ok(servers.into_iter().zip(offers.into_iter().map(|(_, offer)| offer)).collect())
}

fn draft<'a>(
    servers: impl IntoIterator<Item = &'a Server>,
    folder: &Path,
    limits: &str,
) -> Result<Location, Failure> {
    let (text, secrets) = starter::config(servers, (folder, None, folder), limits);
    let path = folder.join("draft.yaml");
    let files = secrets.iter().map(|file| (&file.path, &file.secret)).chain([(&path, &text)]);
    for (path, text) in files {
        StateDir::replace_file(path, text.as_bytes()).context("cannot write to the state folder")?;
    }
    Location::named(&path).map_err(Failure::input)
}
