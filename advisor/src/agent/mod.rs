//! How an agent asks: OpenShell's `policy.local` API, and two MCP tools. Both can only propose and wait.

mod api;
mod tools;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use reeve_control::Event;
use reeve_control::counsel::Asker;
use reeve_policies::Source;
use reeve_policies::text::printable;
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub(crate) use tools::tools;

use crate::approved::{Approved, approved_rules};
use crate::proposals::Proposal;
use crate::rules::{self, Program};
use crate::store::{Item, Status};
use crate::{Advisor, Error, Owner, Result, key, text};

const MAX_REFUSALS: usize = 100;
/// The config names its callers, but not all their subjects.
const MAX_AGENTS: usize = 4096;
/// For each caller. Each proposal costs a proof.
const PROPOSALS_PER_MINUTE: usize = 60;
/// How often a wait looks for an answer that was given through another instance.
const POLL: Duration = Duration::from_millis(250);
const MAX_WAIT_SECONDS: u64 = 300;
/// For each caller, at once.
const MAX_WAITS: usize = 64;
/// How long a wait goes on for an approval that was given through another instance to be loaded in this one.
const LOAD_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Agents(Mutex<HashMap<Owner, Agent>>);

struct Agent {
    /// Newest first.
    refusals: VecDeque<Refusal>,
    proposed: VecDeque<Instant>,
    waits: Arc<Semaphore>,
    last_seen: Instant,
}

struct Refusal {
    line: String,
    host: Option<String>,
    program: Option<Program>,
}

impl Default for Agent {
    fn default() -> Self {
        Agent {
            refusals: VecDeque::new(),
            proposed: VecDeque::new(),
            waits: Semaphore::new(MAX_WAITS).into(),
            last_seen: Instant::now(),
        }
    }
}

/// A proposal as its agent may see it.
struct Progress {
    item: Item,
    /// Whether this instance has loaded what was approved.
    is_loaded: bool,
    /// Whether what was approved has since expired or been rolled back.
    has_ended: bool,
}

impl Agents {
    /// A new one takes the place of the longest-idle, if it must.
    fn of(&self, owner: (&str, Option<&str>)) -> MappedMutexGuard<'_, Agent> {
        let (mut agents, key) = (self.0.lock(), key(owner));
        if agents.len() >= MAX_AGENTS && !agents.contains_key(&key) {
            let idlest = agents.iter().min_by_key(|(_, agent)| agent.last_seen).map(|(key, _)| key.clone());
            idlest.and_then(|idlest| agents.remove(&idlest));
        }
        MutexGuard::map(agents, |agents| {
            agents.entry(key).and_modify(|agent| agent.last_seen = Instant::now()).or_default()
        })
    }

    pub(crate) fn note_refusal(&self, event: &Event) {
        let place = event.counterpart();
        let what = [event.binary.as_ref(), Some(&event.method), place.as_ref(), event.target.as_ref()];
        let what: Vec<_> = what.into_iter().flatten().map(|part| text::clip(part, 500)).collect();
        let line = format!("{:.3} DENIED {}: {}", Timestamp::now(), what.join(" "), event.reason);
        let refusals = &mut self.of(event.owner()).refusals;
        refusals.push_front(Refusal {
            line: printable(&line).into(),
            host: event.host.clone(),
            program: Program::of(event),
        });
        refusals.truncate(MAX_REFUSALS);
    }

    fn refusals(&self, asker: &Asker, last: usize) -> Vec<String> {
        let agents = self.0.lock();
        agents
            .get(&key(asker.owner()))
            .into_iter()
            .flat_map(|agent| &agent.refusals)
            .take(last)
            .map(|it| it.line.clone())
            .collect()
    }

    /// The program that was last refused at a host, which is the one that a proposal for that host is meant for.
    pub(crate) fn program_refused(&self, asker: &Asker, host: &str) -> Option<Program> {
        self.0
            .lock()
            .get(&key(asker.owner()))?
            .refusals
            .iter()
            .find(|it| it.host.as_deref() == Some(host))?
            .program
            .clone()
    }

    fn spend(&self, asker: &Asker) -> Result<()> {
        let proposed = &mut self.of(asker.owner()).proposed;
        proposed.retain(|time| time.elapsed() < Duration::from_secs(60));
        if proposed.len() >= PROPOSALS_PER_MINUTE {
            return Err(Error::Full(format!("you may send {PROPOSALS_PER_MINUTE} proposals a minute")));
        }
        proposed.push_back(Instant::now());
        Ok(())
    }
}

/// A fault of the store or the prover names the operator's files, and so goes only to the log.
fn for_agent(error: Error) -> Error {
    let Error::Failed(why) = error else { return error };
    tracing::error!("{}", printable(&why));
    Error::Failed("the advisor has failed: tell the user to look at Reeve's log".into())
}

impl Advisor {
    async fn submit(self: &Arc<Self>, asker: &Asker, proposal: Proposal) -> Result<String> {
        self.agents.spend(asker)?;
        let proposer = asker.clone();
        self.in_turn(asker.owner(), move |advisor| advisor.propose(&proposer, &proposal))
            .await
            .map_err(for_agent)
    }

    /// Returns once it has been rejected, or approved and loaded, or after `seconds`.
    async fn await_answer(self: &Arc<Self>, asker: &Asker, id: &str, seconds: u64) -> Result<Progress> {
        let waits = self.agents.of(asker.owner()).waits.clone();
        let too_many = |_| Error::Full(format!("you may have {MAX_WAITS} waits open at once"));
        let _wait = waits.try_acquire().map_err(too_many)?;
        let (mut deadline, mut changes) =
            (Instant::now() + Duration::from_secs(seconds.min(MAX_WAIT_SECONDS)), self.changes());
        loop {
            let (asker, id) = (asker.clone(), id.to_owned());
            let progress =
                self.off_thread(move |advisor| advisor.progress(&asker, &id)).await.map_err(for_agent)?;
            match progress.item.status {
                _ if Instant::now() >= deadline => return Ok(progress),
                Status::Pending => {}
                Status::Approved if !progress.is_loaded && !progress.has_ended => {
                    deadline = deadline.min(Instant::now() + LOAD_PATIENCE)
                }
                _ => return Ok(progress),
            }
            // However busy the queue is, a wait reads the store at a bounded rate.
            tokio::time::sleep(POLL / 25).await;
            let _ = tokio::time::timeout_at(deadline.min(Instant::now() + POLL), changes.changed()).await;
        }
    }

    fn progress(&self, asker: &Asker, id: &str) -> Result<Progress> {
        let is_theirs = |item: &Item| {
            self.is_own(item) && item.body.tool.is_none() && item.body.shown.owner() == asker.owner()
        };
        self.store.recover(&self.state)?;
        let item = self
            .store
            .item(id)?
            .filter(is_theirs)
            .ok_or_else(|| Error::Gone("you have no proposal with this id".into()))?;
        let has_ended = item.status == Status::Approved && {
            let fragment = rules::fragment(item.body.shown.rule.as_deref().unwrap_or_default())?;
            !rules::includes(Approved::new(&self.state, &item.policy).live_rules()?, fragment)
        };
        let is_loaded = item.status == Status::Approved && !has_ended && {
            let situation = self.situation();
            let on_disk = approved_rules(&self.state, &item.policy, &situation.config)?;
            let in_force = situation.standing(&item.policy, &asker.caller)?.policy.recipe().approved();
            in_force.map(Source::text) == on_disk.as_ref().map(Source::text)
        };
        Ok(Progress { item, is_loaded, has_ended })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_refusals_can_be_read_back() {
        let (agents, asker) =
            (Agents::default(), Asker { caller: String::new(), subject: None, binary: None });
        (0..=100).for_each(|n| agents.note_refusal(&Event { reason: n.to_string(), ..Event::default() }));
        let kept = agents.refusals(&asker, usize::MAX);
        assert!(kept.len() == 100 && kept[0].ends_with(": 100") && kept[99].ends_with(": 1"), "{kept:?}");
    }

    #[test]
    fn the_longest_idle_subject_makes_room() {
        let agents = Agents::default();
        for subject in (0..MAX_AGENTS).chain([0, MAX_AGENTS]) {
            drop(agents.of(("staff", Some(&subject.to_string()))));
        }
        let agents = agents.0.lock();
        assert!(agents.len() == MAX_AGENTS && agents.contains_key(&key(("staff", Some("0")))));
    }
}
