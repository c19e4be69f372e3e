//! What operators are told of a server, summed over its connections.

use parking_lot::Mutex;
use reeve_control::{ServerState, ServerStatus};
use reeve_policies::mcp::Revision;

use super::Failure;
use crate::text::printable;

pub(crate) struct Health {
    name: String,
    facts: Mutex<Facts>,
}

#[derive(Default)]
struct Facts {
    starting: usize,
    running: usize,
    restarts: u64,
    revision: Option<Revision>,
    error: Option<String>,
    /// Its sessions may live on, but the last request did not get through.
    unreachable: bool,
}

/// Counts a connection as starting or running for as long as it is held.
pub(super) struct Counted<'a> {
    health: &'a Health,
    counter: fn(&mut Facts) -> &mut usize,
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        *(self.counter)(&mut self.health.facts.lock()) -= 1;
    }
}

impl Health {
    pub(super) fn new(name: String) -> Self {
        Health { name, facts: Mutex::default() }
    }

    pub(crate) fn status(&self, transport: &str) -> ServerStatus {
        let facts = self.facts.lock();
        let state = match *facts {
            Facts { running: 1.., unreachable: false, .. } => ServerState::Running,
            Facts { error: Some(_), .. } => ServerState::Failed,
            Facts { starting: 1.., .. } => ServerState::Starting,
            _ => ServerState::Idle,
        };
        ServerStatus {
            name: self.name.clone(),
            transport: transport.into(),
            state,
            connections: facts.running,
            restarts: facts.restarts,
            revision: facts.revision.map(|revision| revision.to_string()),
            error: facts.error.clone(),
        }
    }

    /// Records a failure, and logs it unless it repeats the last one.
    pub(crate) fn failed(&self, failure: &Failure) {
        let cause = failure.to_string();
        if self.facts.lock().error.replace(cause.clone()).as_ref() != Some(&cause) {
            tracing::warn!("server {} is unavailable: {}", self.name, printable(&cause));
        }
    }

    pub(super) fn unreachable(&self, failure: &Failure) {
        self.facts.lock().unreachable = true;
        self.failed(failure);
    }

    pub(super) fn reached(&self) {
        let mut facts = self.facts.lock();
        if std::mem::take(&mut facts.unreachable) {
            facts.error = None;
        }
    }

    pub(super) fn forget(&self) {
        let mut facts = self.facts.lock();
        (facts.error, facts.unreachable) = (None, false);
    }

    pub(super) fn starting(&self) -> Counted<'_> {
        self.count(|facts| &mut facts.starting)
    }

    pub(super) fn running(&self, revision: Revision, is_restart: bool) -> Counted<'_> {
        let mut facts = self.facts.lock();
        let recovered = facts.error.take().is_some();
        facts.revision = Some(revision);
        facts.restarts += u64::from(is_restart);
        drop(facts);
        if recovered {
            tracing::info!("server {} is available", self.name);
        }
        self.count(|facts| &mut facts.running)
    }

    fn count(&self, counter: fn(&mut Facts) -> &mut usize) -> Counted<'_> {
        *counter(&mut self.facts.lock()) += 1;
        Counted { health: self, counter }
    }
}
