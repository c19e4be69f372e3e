//! What the advisor knows of its instance, and what it can ask of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reeve_control::{Answer, Pending};
use reeve_policies::network::Scope;
use reeve_policies::{Policy, Source};
use reeve_proof::{Input, Machine};

use crate::{Error, Result};

/// The config in force. The default is that of a command with no config, which sees every config's items.
#[derive(Default)]
pub struct Situation {
    pub options: Options,
    /// The config's path. Proposals and pins are shared by the instances that have the same one.
    pub config: String,
    /// What it takes to load this config again. It is kept with each proposal, for an answer with no instance running.
    pub origin: String,
    pub servers: Vec<String>,
    pub standings: Vec<Standing>,
    pub boundaries: Vec<Input>,
    pub credentials: Arc<[Credential]>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    pub takes_proposals: bool,
    pub is_automatic: bool,
    pub pins_tools: bool,
    pub hold_timeout: Duration,
}

/// A policy as it is enforced, and those whom it judges.
pub struct Standing {
    /// Its approved rules are kept under this name. One file that is composed in several ways has several standings.
    pub name: String,
    pub callers: Vec<String>,
    pub policy: Arc<Policy>,
    /// Whether its callers are in a sandbox, where a rule must name a program.
    pub knows_programs: bool,
    pub machine: Machine,
}

/// Where a secret goes.
pub struct Credential {
    /// A provider's name, or the config's key.
    pub name: String,
    pub endpoints: Vec<Scope>,
    pub servers: Vec<String>,
}

/// A file that a workload could have written. A text is `None` where there is no file.
#[derive(PartialEq)]
pub struct FileChange {
    pub path: PathBuf,
    /// Of what was accepted, and of what is there now.
    pub hashes: [String; 2],
    /// Its texts are then empty.
    pub holds_a_secret: bool,
    pub accepted: Option<String>,
    pub current: Option<String>,
}

pub trait Venue: Send + Sync {
    /// Returns once the policy is in force with these approved rules, which have just been proved.
    fn load_approved(&self, policy: &str, approved: Option<&Source>) -> Result<(), String>;

    /// Tells clients to list their tools again.
    fn tools_changed(&self);

    fn changed_files(&self) -> Result<Vec<FileChange>, String>;

    /// Accepts exactly the `current` text, and loads it.
    fn accept(&self, change: &FileChange) -> Result<(), String>;

    /// Puts an answer in the audit log.
    fn record(&self, answer: &Answer) -> Result<(), String>;

    /// An item has joined the queue. It never waits.
    fn announce(&self, item: &Pending);
}

impl Situation {
    pub(crate) fn has_config(&self) -> bool {
        !self.config.is_empty()
    }

    pub(crate) fn of_caller(&self, caller: &str) -> Result<&Standing> {
        let found = self.standings.iter().find(|standing| standing.callers.iter().any(|it| it == caller));
        found.ok_or_else(|| Error::refused("the config no longer has this caller"))
    }

    /// All that share one file of approved rules.
    pub(crate) fn named<'a>(&'a self, policy: &'a str) -> impl Iterator<Item = &'a Standing> + Clone {
        self.standings.iter().filter(move |standing| standing.name == policy)
    }

    pub(crate) fn concerns(&self, policy: &str) -> bool {
        !self.has_config() || self.named(policy).next().is_some()
    }

    /// The caller's own, if it is still here.
    pub(crate) fn standing<'a>(&'a self, policy: &'a str, caller: &str) -> Result<&'a Standing> {
        let own = self.of_caller(caller).ok().filter(|standing| standing.name == policy);
        let found = own.or_else(|| self.named(policy).next());
        found.ok_or_else(|| Error::Refused(format!("the config no longer has the policy {policy}")))
    }
}
