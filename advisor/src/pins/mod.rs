//! Tool pinning. What a server says of a tool goes straight into a model's context, so a change to it is withheld.

mod members;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;
use reeve_control::counsel::{Definition, Pinning};
use reeve_control::{Answer, Author, Finding, Kind, Operator, Pending, Severity, Term, TermKind};
use reeve_policies::text::{Quoted, printable};

use self::members::{changed_members, overlaid, pinned_part, readable};
use crate::desk::gone;
use crate::store::{Body, ChangedTool, Item, Pin, Status};
use crate::{Advisor, Result, text};

/// Of one server's pins together.
const MAX_SERVER_BYTES: usize = 64 << 20;
/// Of one server.
const MAX_CHANGES: usize = 256;
/// How many spellings of one tool are remembered as matching its pin.
const MAX_SPELLINGS: usize = 4;
/// Past it all are forgotten, and read from the store again.
const MAX_REMEMBERED_SERVERS: usize = 1024;

#[derive(Default)]
pub(crate) struct Pins {
    /// By server and tool. With it, a call or a list of tools that have not changed reads no file.
    known: RwLock<HashMap<String, HashMap<String, Known>>>,
    /// Held while a request has the store's pins read or written.
    pub(crate) turn: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Known {
    is_broken: bool,
    /// Definitions that match the pin, each with its revision, newest first.
    spellings: Vec<(&'static str, Box<str>)>,
}

impl Pins {
    /// None until the server's pins have been read.
    fn get(&self, server: &str, tool: &str) -> Option<Pinning> {
        Some(pinning(self.known.read().get(server)?.get(tool).map(|known| known.is_broken)))
    }

    pub(crate) fn all_match(&self, server: &str, tools: &[Definition<'_>]) -> bool {
        let servers = self.known.read();
        let known = |name| servers.get(server)?.get(name).filter(|known: &&Known| !known.is_broken);
        tools.iter().all(|tool| {
            known(tool.name)
                .is_some_and(|it| it.spellings.iter().any(|it| (it.0, &*it.1) == (tool.revision, tool.json)))
        })
    }

    /// The pins that this instance has seen kept and the store no longer has, by tool.
    fn lost(&self, server: &str, stored: &HashMap<String, Pin>) -> Vec<(String, String)> {
        let servers = self.known.read();
        let lost = servers.get(server).into_iter().flatten().filter(|(tool, _)| !stored.contains_key(*tool));
        let pin = |(tool, known): (&String, &Known)| {
            let (revision, json) = known.spellings.first()?;
            Some((tool.clone(), pinned_part(json, revision)?))
        };
        lost.filter_map(pin).collect()
    }

    fn remember<'a>(
        &self,
        server: &str,
        pins: &HashMap<String, Pin>,
        matching: impl Iterator<Item = &'a Definition<'a>>,
    ) {
        let mut servers = self.known.write();
        if servers.len() >= MAX_REMEMBERED_SERVERS {
            servers.clear();
        }
        let tools = servers.entry(server.into()).or_default();
        pins.iter().for_each(|(tool, pin)| tools.entry(tool.clone()).or_default().is_broken = pin.is_broken);
        for Definition { name, json, revision } in matching {
            let spellings = &mut tools.entry((*name).into()).or_default().spellings;
            spellings.retain(|it| (it.0, &*it.1) != (*revision, *json));
            spellings.insert(0, (*revision, (*json).into()));
            spellings.truncate(MAX_SPELLINGS);
        }
    }
}

fn pinning(is_broken: Option<bool>) -> Pinning {
    is_broken.map_or(Pinning::Unpinned, |is_broken| if is_broken { Pinning::Broken } else { Pinning::Kept })
}

impl Advisor {
    /// None if the store must be read.
    pub(crate) fn known_pinning(&self, server: &str, tool: &str) -> Option<Pinning> {
        if !self.situation.read().options.pins_tools {
            return Some(Pinning::Unpinned);
        }
        self.pins.get(server, tool).or_else(|| {
            (!self.store.exists()).then(|| {
                self.pins.remember(server, &HashMap::new(), [].iter());
                Pinning::Unpinned
            })
        })
    }

    pub(crate) fn pinning_of(&self, server: &str, tool: &str) -> Result<Pinning> {
        if let Some(known) = self.pins.get(server, tool) {
            return Ok(known);
        }
        let pins = self.store.pins(&self.situation().config, server)?;
        self.pins.remember(server, &pins, [].iter());
        Ok(pinning(pins.get(tool).map(|pin| pin.is_broken)))
    }

    /// Whether each matches its pin.
    pub(crate) fn check_pins(&self, server: &str, tools: &[Definition<'_>]) -> Result<Vec<bool>> {
        let config = self.situation().config.clone();
        let parts: Vec<_> = tools.iter().map(|tool| pinned_part(tool.json, tool.revision)).collect();
        let named: Vec<_> =
            tools.iter().zip(&parts).filter_map(|(tool, part)| Some((tool.name, part.as_deref()?))).collect();
        let mut pins = self.stored_pins(&config, server)?;
        // What a tool's pin is to become, if the tool is new or has members that its pin says nothing of.
        let grown = |pin: Option<&Pin>, now: &str| match pin.map(|pin| &pin.definition) {
            Some(pin) => {
                Some(overlaid(pin, now)).filter(|all| all != pin && changed_members(pin, now).is_empty())
            }
            None => Some(now.into()),
        };
        if named.iter().any(|(name, now)| grown(pins.get(*name), now).is_some()) {
            pins = self.store.pin_new(&config, server, &named, MAX_SERVER_BYTES, grown)?;
        }
        let (mut verdicts, mut broken) = (Vec::new(), HashSet::new());
        for (tool, part) in tools.iter().zip(&parts) {
            let compared = pins.get(tool.name).zip(part.as_deref());
            let compared = compared.filter(|(pin, now)| grown(Some(pin), now).is_none());
            let changed = compared.map(|(pin, now)| changed_members(&pin.definition, now));
            verdicts.push(changed.as_ref().is_some_and(Vec::is_empty));
            if verdicts.ends_with(&[true]) || !broken.insert(tool.name) {
                continue;
            }
            match compared.zip(changed) {
                Some(((pin, now), changed)) => {
                    let tool = ChangedTool {
                        server: server.into(),
                        name: tool.name.into(),
                        definition: overlaid(&pin.definition, now),
                    };
                    self.note_change(tool, &pin.definition, &changed)?;
                }
                None => self.warn_unpinnable(server, tool.name),
            }
        }
        for tool in tools {
            let is_broken = broken.contains(tool.name);
            if let Some(pin) = pins.get_mut(tool.name).filter(|pin| pin.is_broken != is_broken) {
                self.store.mark_pin(&config, server, tool.name, is_broken)?;
                pin.is_broken = is_broken;
            }
        }
        let matching = tools.iter().zip(&verdicts).filter_map(|(tool, matches)| matches.then_some(tool));
        self.pins.remember(server, &pins, matching);
        Ok(verdicts)
    }

    /// A new database must not take a changed tool for a new one, so it first gets the pins that are remembered.
    fn stored_pins(&self, config: &str, server: &str) -> Result<HashMap<String, Pin>> {
        let stored = self.store.pins(config, server)?;
        let lost = self.pins.lost(server, &stored);
        if lost.is_empty() {
            return Ok(stored);
        }
        let lost: Vec<_> = lost.iter().map(|(tool, pin)| (tool.as_str(), pin.as_str())).collect();
        self.store
            .pin_new(config, server, &lost, MAX_SERVER_BYTES, |pin, was| pin.is_none().then(|| was.into()))
    }

    /// Once for each server, which could otherwise fill the log.
    fn warn_unpinnable(&self, server: &str, tool: &str) {
        if !self.pins.known.read().contains_key(server) {
            let (server, tool) = (Quoted(server), Quoted(tool));
            tracing::warn!(
                "the tool {tool} of {server} is withheld: it is too large to pin, or can be read in two ways"
            );
        }
    }

    fn note_change(&self, tool: ChangedTool, pin: &str, changed: &[&str]) -> Result<()> {
        let situation = self.situation();
        let ChangedTool { server, name, definition: now } = &tool;
        let shape = text::digest(["tool", &situation.config, server, name]);
        let is_known = |item: &Item| {
            matches!(item.status, Status::Pending | Status::Rejected)
                && item.body.tool.as_ref() == Some(&tool)
        };
        if self.store.latest(&shape)?.as_ref().is_some_and(is_known) {
            return Ok(());
        }
        let finding = |member: &&str| Finding {
            severity: Severity::High,
            code: "tool_changed".into(),
            message: format!("the tool's `{member}` is not what was pinned"),
        };
        let shown = Pending {
            id: text::new_id()?,
            kind: Kind::ToolChange,
            token: text::digest([pin, now]),
            title: text::title(&format!("{server}: the tool {name} has changed")),
            author: Author::Reeve,
            caller: server.into(),
            reason: Some(
                "it is left out of lists, and calls to it are refused, until the change is accepted".into(),
            ),
            created: Timestamp::now(),
            count: 1,
            diff: Some(text::diff(&readable(pin), &readable(now))),
            findings: changed.iter().map(finding).collect(),
            terms: vec![TermKind::Always],
            ..Pending::default()
        };
        let notice =
            format!("{}, and is withheld: see `reeve pending {}`", printable(&shown.title), shown.id);
        let (config, share) = (situation.config.clone(), text::digest(["tools", &situation.config, server]));
        let body = Body { shown, tool: Some(tool), ..Body::default() };
        let item =
            Item { config, policy: String::new(), share, shape, status: Status::Pending, reason: None, body };
        if self.store.add(&item, MAX_CHANGES)? {
            tracing::warn!("{notice}");
            self.venue.announce(&item.body.shown);
            self.changed();
        }
        Ok(())
    }

    pub(crate) fn accept_tool(&self, item: &Item, by: &Operator) -> Result<()> {
        self.on_record(Answer::approving(&item.body.shown, Term::Always, Some(by)), || {
            self.store.repin(item)?.then_some(()).ok_or_else(|| gone(item.id()))
        })?;
        self.reread_broken_pins()
    }

    /// Tells clients if a change that this instance has withheld a tool for is accepted now.
    pub(crate) fn reread_broken_pins(&self) -> Result<()> {
        let has_broken =
            |(_, tools): &(&String, &HashMap<_, Known>)| tools.values().any(|known| known.is_broken);
        let servers: Vec<String> =
            self.pins.known.read().iter().filter(has_broken).map(|(name, _)| name.clone()).collect();
        for server in servers {
            let pins = self.store.pins(&self.situation().config, &server)?;
            let is_mended = |(tool, pin): (&String, &Pin)| {
                !pin.is_broken && self.pins.get(&server, tool) == Some(Pinning::Broken)
            };
            if pins.iter().any(is_mended) {
                self.pins.known.write().remove(&server);
                self.venue.tools_changed();
            }
        }
        Ok(())
    }
}
