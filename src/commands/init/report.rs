//! What `init` has done, and what comes next.

use std::path::PathBuf;

use reeve_policies::text::Quoted;
use serde_json::{Value, json};

use super::files::Written;
use crate::failure::Failure;
use crate::output::{self, Output};
use crate::setup::client::Client;
use crate::setup::disk::{config_flag, shown};
use crate::setup::import::{Left, Server};
use crate::setup::starter::Sorted;
use crate::setup::survey::Listing;

type Tried = (Server, Listing);

pub(super) fn print(
    written: &Written,
    servers: &[Tried],
    left: &[Left],
    output: Output,
) -> Result<(), Failure> {
    if output.is_json() {
        let paths =
            |paths: &[PathBuf]| -> Value { paths.iter().map(|path| path.to_string_lossy()).collect() };
        return output::json(&json!({
            "config": written.config.to_string_lossy(),
            "policy": written.policy.to_string_lossy(),
            "secrets": paths(&written.secrets),
            "backups": paths(&written.backups),
            "servers": servers.iter().map(as_json).collect::<Value>(),
            "left": left,
        }));
    }
    let mut lines = Vec::new();
    if !left.is_empty() {
        lines.push("Not imported, so still outside Reeve:".into());
    }
    lines.extend(left.iter().map(|Left { file, name, reason, .. }| match name {
        Some(name) => format!("  {} in {}: {reason}", Quoted(name), shown(file)),
        None => format!("  {reason}"),
    }));
    if servers.is_empty() {
        lines.push("There was no server to import. The config shows how to add one.".into());
    }
    let files = [&written.config, &written.policy].into_iter().chain(&written.secrets);
    lines.push("Wrote:".into());
    lines.extend(files.map(|path| format!("  {}", shown(path))));
    lines.extend(written.backups.iter().map(|path| format!("Kept the old one as {}", shown(path))));
    if servers.iter().any(|(_, offer)| offer.is_err()) {
        lines.push("Every call to a server that was not listed is held. Once it works, `reeve init --force` lists it.".into());
    }
    lines.push("Read the policy: what it allows is what each server claims only reads. Then:".into());
    let config = if written.is_found { String::new() } else { config_flag(&written.config) };
    let had_one =
        |client: &Client| servers.iter().flat_map(|it| &it.0.sources).any(|it| it.0.client == *client);
    let mut clients: Vec<_> = Client::all().filter(had_one).map(|client| client.to_string()).collect();
    if clients.is_empty() {
        lines.pop();
        lines.push("Then:".into());
        clients.push("CLIENT".into());
    }
    lines.extend(clients.iter().map(|client| format!("  reeve connect {client}{config}")));
    output::lines(lines)
}

fn as_json((server, offer): &Tried) -> Value {
    let sorted = offer.as_ref().map(|offer| Sorted::of(offer, &server.tools)).unwrap_or_default();
    let from = server.sources.iter().map(|(file, entry)| {
        json!({ "client": file.client, "file": file.path.to_string_lossy(), "name": entry.name })
    });
    json!({
        "name": server.name,
        "from": from.collect::<Value>(),
        "allowed": sorted.allowed.keys().collect::<Vec<_>>(),
        "asked": sorted.asked.keys().collect::<Vec<_>>(),
        "error": offer.as_ref().err().map(ToString::to_string),
    })
}
