//! `policy.yaml`: what says that it only reads is allowed, and the rest is held.

use std::collections::BTreeMap;

use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::pattern::escape;
use reeve_proxy::Offer;

use super::{Yaml, quoted};
use crate::setup::import::{Server, Tools};
use crate::setup::survey::Listing;

/// Of one server. The rest get no rule, and so are denied.
const MAX_TOOLS: usize = 1000;
const MAX_NAME_BYTES: usize = 256;
const MAX_DESCRIPTION_CHARS: usize = 60;

const HEADING: &str = "\
# What is allowed. Anything else is refused, as is a tool that a server adds later. An edit applies within a second.
#
# `rules` allow. `ask_rules` hold a call until you answer in `reeve tui`, or with `reeve approve ID`. A rule can also
# look at arguments, and `deny_rules` come before all others:
#   rules:
#     - allow: { tool: write_file, arguments: { path: { under: /srv/docs } } }
#   deny_rules:
#     - { tool: \"*\", arguments: { \"**\": { path_glob: \"**/.env\" } } }
# A tool that is in `ask_rules` too is still held, so take it out there.
version: 1
";

/// A server's tools by what is to become of them, each with the start of its description.
#[derive(Default)]
pub(crate) struct Sorted {
    pub allowed: BTreeMap<String, String>,
    pub asked: BTreeMap<String, String>,
    pub denied: usize,
}

impl Sorted {
    pub(crate) fn of(offer: &Offer, wanted: &Tools) -> Self {
        let mut sorted = Sorted::default();
        for (at, tool) in offer.tools.iter().map(JsonBuf::as_json).enumerate() {
            let name =
                tool.get("name").and_then(Json::as_str).filter(|name| fits(name) && wanted.offer(name));
            let Some(name) = name.filter(|_| at < MAX_TOOLS) else {
                sorted.denied += 1;
                continue;
            };
            let says = |hint| tool.get("annotations").and_then(|hints| hints.get(hint)) == Some(Json::TRUE);
            let only_reads = says("readOnlyHint") && !says("destructiveHint");
            let kind = if only_reads { &mut sorted.allowed } else { &mut sorted.asked };
            kind.insert(
                name.into(),
                summary(&tool.get("description").and_then(Json::as_str).unwrap_or_default()),
            );
        }
        sorted.allowed.retain(|name, _| !sorted.asked.contains_key(name));
        sorted
    }
}

/// Each server comes with its offer, or with why it made none.
pub(crate) fn policy(servers: &[(Server, Listing)]) -> String {
    let mut yaml = Yaml(HEADING.into());
    if !servers.is_empty() {
        yaml.0 += "\ntool_policies:";
    }
    for (server, offer) in servers {
        let mut entry = Yaml::default();
        match offer {
            Ok(offer) => write_listed(&mut entry, offer, &server.tools),
            Err(_) => write_unlisted(&mut entry, &server.tools),
        }
        let never: Vec<_> = server.tools.never.iter().filter(|name| fits(name)).collect();
        if !never.is_empty() {
            entry.comment(2, "Switched off in the client.");
            entry.line(2, "deny_rules:");
        }
        never.iter().for_each(|name| entry.line(3, format_args!("- {}", rule(name))));
        yaml.0.push('\n');
        yaml.line(1, format_args!("{}:", quoted(&server.name)));
        if entry.0.is_empty() {
            entry.line(2, "rules: []");
        }
        yaml.0 += &entry.0;
    }
    yaml.0
}

fn write_listed(yaml: &mut Yaml, offer: &Offer, wanted: &Tools) {
    let Sorted { allowed, asked, .. } = Sorted::of(offer, wanted);
    let write = |yaml: &mut Yaml, lead: &str, tools: &BTreeMap<String, String>| {
        let width = tools.keys().map(|name| rule(name).len()).filter(|&width| width < 48).max().unwrap_or(0);
        for (name, summary) in tools {
            if summary.is_empty() {
                yaml.line(3, format_args!("{lead}{}", rule(name)));
            } else {
                yaml.0 += &format!("      {lead}{:width$}  ", rule(name));
                yaml.comment(0, summary);
            }
        }
    };
    if !allowed.is_empty() {
        yaml.comment(
            2,
            "These say that they only read. That is the server's own claim, which Reeve cannot check.",
        );
        yaml.line(2, "rules:");
        write(yaml, "- allow: ", &allowed);
    }
    let others = [(offer.has_prompts, "prompts/get"), (offer.has_resources, "resources/read")];
    let others: Vec<_> = others.into_iter().filter_map(|(has, method)| has.then_some(method)).collect();
    if !asked.is_empty() || !others.is_empty() {
        yaml.line(2, "ask_rules:");
        write(yaml, "- ", &asked);
        others.iter().for_each(|method| yaml.line(3, format_args!("- {{ method: {method} }}")));
    }
}

fn write_unlisted(yaml: &mut Yaml, wanted: &Tools) {
    yaml.comment(2, "Its tools could not be listed, so each call is held. `reeve doctor` says why.");
    yaml.line(2, "ask_rules:");
    match &wanted.only {
        None => yaml.line(3, "- { tool: \"*\" }"),
        Some(only) => {
            only.iter()
                .filter(|name| fits(name))
                .for_each(|name| yaml.line(3, format_args!("- {}", rule(name))));
        }
    }
}

fn fits(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
}

/// For this tool and no other, even if it is named `*`.
fn rule(tool: &str) -> String {
    format!("{{ tool: {} }}", quoted(&escape(tool)))
}

fn summary(description: &str) -> String {
    let line = description.trim().lines().next().unwrap_or_default();
    let sentence = line.split(". ").next().unwrap_or_default().trim_end_matches('.');
    match sentence.char_indices().nth(MAX_DESCRIPTION_CHARS) {
        Some((end, _)) => format!("{}…", sentence[..end].trim_end()),
        None => sentence.into(),
    }
}
