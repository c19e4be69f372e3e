//! The approval queue as a command sees it: that of every running instance, and what waits in the state folder for
//! an instance that has ended.

pub(crate) mod files;
pub(crate) mod peers;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jsonrpsee::core::client::{Client, Error as RpcError};
use reeve_advisor::{Advisor, FileChange, Situation, Venue};
use reeve_control::{Answer, Answered, AuditLog, DeskClient, Operator, Pending, Revision, StateDir, Term};
use reeve_policies::Source;
use reeve_policies::text::{Quoted, printable};
use tokio::runtime::Runtime;

use crate::config::Advice;
use crate::failure::Failure;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// The shortest start of an id that stands for it.
const MIN_PREFIX_CHARS: usize = 4;

pub(crate) struct Queue {
    state: StateDir,
    instances: Vec<Client>,
    stored: Arc<Advisor>,
    runtime: Runtime,
}

/// An item, and the instance that lists it if any does.
pub(crate) struct Found<'q> {
    pub item: Pending,
    instance: Option<&'q Client>,
}

/// With no instance there is nothing to load: the next start reads what was written.
struct Nowhere(StateDir);

impl Venue for Nowhere {
    fn load_approved(&self, _: &str, _: Option<&Source>) -> Result<(), String> {
        Ok(())
    }

    fn tools_changed(&self) {}

    fn changed_files(&self) -> Result<Vec<FileChange>, String> {
        files::changed(&self.0)
    }

    fn accept(&self, change: &FileChange) -> Result<(), String> {
        files::accept(&self.0, change)
    }

    fn record(&self, answer: &Answer) -> Result<(), String> {
        record(&self.0, answer)
    }

    fn announce(&self, _: &Pending) {}
}

/// A command that answers by itself writes a chain of its own.
pub(crate) fn record(state: &StateDir, answer: &Answer) -> Result<(), String> {
    let written =
        AuditLog::open(state).and_then(|log| log.append_answer(answer).and_then(|()| log.checkpoint()));
    written.map_err(|error| error.to_string())
}

/// What is in the state folder. It has no config, so it sees every config's items.
pub(crate) fn stored(state: &StateDir) -> Arc<Advisor> {
    Advisor::new(state, Situation::default(), Nowhere(state.clone()))
}

/// An error may quote an agent's text.
fn failure(error: impl ToString) -> Failure {
    Failure::runtime(printable(&error.to_string()))
}

fn rpc_failure(error: RpcError) -> Failure {
    match error {
        RpcError::Call(error) => failure(error.message()),
        other => failure(format!("the instance gave no answer, so look at `reeve policy history`: {other}")),
    }
}

impl Queue {
    pub(crate) fn open(state: &StateDir) -> Result<Self, Failure> {
        let runtime = crate::runtime::on_this_thread()?;
        let (instances, silent) = runtime.block_on(peers::connect(state, None, ANSWER_TIMEOUT));
        silent.iter().for_each(|path| tracing::warn!("the instance at {} does not answer", path.display()));
        Ok(Queue { state: state.clone(), instances, stored: stored(state), runtime })
    }

    /// Oldest first, each once.
    pub(crate) fn all(&self) -> Result<Vec<Found<'_>>, Failure> {
        let mut all = Vec::new();
        for instance in &self.instances {
            match self.runtime.block_on(instance.pending()) {
                Ok(items) => {
                    all.extend(items.into_iter().map(|item| Found { item, instance: Some(instance) }))
                }
                Err(error) => {
                    tracing::warn!("an instance's queue is left out: {}", printable(&error.to_string()))
                }
            }
        }
        all.extend(
            self.stored.pending().map_err(failure)?.into_iter().map(|item| Found { item, instance: None }),
        );
        let mut seen = std::collections::HashSet::new();
        all.retain(|found| seen.insert(found.item.id.clone()));
        all.sort_by_key(|found| found.item.created);
        Ok(all)
    }

    /// By its id, or the start of that.
    pub(crate) fn find(&self, id: &str) -> Result<Found<'_>, Failure> {
        let mut all = self.all()?;
        all.retain(|found| id.len() >= MIN_PREFIX_CHARS && found.item.id.starts_with(id));
        match all.pop() {
            Some(_) if !all.is_empty() => {
                Err(Failure::input(format_args!("several ids start with {}", Quoted(id))))
            }
            Some(found) => Ok(found),
            // The store can tell what has become of it.
            None => Ok(Found { item: self.stored.show(id).map_err(failure)?, instance: None }),
        }
    }

    /// With all of its request, and its rule once that is proved.
    pub(crate) fn show(&self, found: &Found<'_>) -> Result<Pending, Failure> {
        match found.instance {
            Some(instance) => {
                self.runtime.block_on(instance.show(found.item.id.clone())).map_err(rpc_failure)
            }
            None => self.stored.show(&found.item.id).map_err(failure),
        }
    }

    pub(crate) fn amend(&self, found: &Found<'_>, rule: &str) -> Result<Pending, Failure> {
        let id = &found.item.id;
        match found.instance {
            Some(instance) => {
                self.runtime.block_on(instance.amend(id.clone(), rule.into())).map_err(rpc_failure)
            }
            None => self.advisor_for(id)?.amend(id, rule).map_err(failure),
        }
    }

    pub(crate) fn approve(&self, found: &Found<'_>, token: &str, term: Term) -> Result<Answered, Failure> {
        let id = &found.item.id;
        match found.instance {
            Some(instance) => self
                .runtime
                .block_on(instance.approve(id.clone(), token.into(), term, Operator::own_claim()))
                .map_err(rpc_failure),
            None => self
                .told(self.advisor_for(id)?.approve(id, token, term, &Operator::of_this_process()), |it| {
                    &mut it.summary
                }),
        }
    }

    pub(crate) fn reject(&self, found: &Found<'_>, reason: &str) -> Result<Answered, Failure> {
        let id = &found.item.id;
        match found.instance {
            Some(instance) => self
                .runtime
                .block_on(instance.reject(id.clone(), reason.into(), Operator::own_claim()))
                .map_err(rpc_failure),
            None => self.stored.reject(id, reason, &Operator::of_this_process()).map_err(failure),
        }
    }

    /// Of every policy, newest first.
    pub(crate) fn history(&self) -> Result<Vec<Revision>, Failure> {
        self.stored.history().map_err(failure)
    }

    /// Through an instance that has the policy, so that it is proved against that one's boundary.
    pub(crate) fn rollback(&self, policy: &str, revision: u64) -> Result<Revision, Failure> {
        let has_it = |instance: &&Client| {
            self.runtime
                .block_on(instance.history())
                .is_ok_and(|all| all.iter().any(|it| it.policy == policy))
        };
        match self.instances.iter().find(has_it) {
            Some(instance) => self
                .runtime
                .block_on(instance.rollback(policy.into(), revision, Operator::own_claim()))
                .map_err(rpc_failure),
            None => self.told(self.stored.rollback(policy, revision, &Operator::of_this_process()), |it| {
                &mut it.summary
            }),
        }
    }

    /// A proposal is proved under the config that it was made under, as that is now.
    fn advisor_for(&self, id: &str) -> Result<Arc<Advisor>, Failure> {
        let Some(origin) = self.stored.origin_of(id).map_err(failure)? else {
            return Ok(self.stored.clone());
        };
        let advice = Advice::of_origin(&origin, &self.state).map_err(Failure::runtime)?;
        Ok(Advisor::new(&self.state, advice.situation(Timestamp::now()), Nowhere(self.state.clone())))
    }

    /// An instance with another config may have the same policy.
    fn told<T>(
        &self,
        outcome: Result<T, reeve_advisor::Error>,
        summary: fn(&mut T) -> &mut String,
    ) -> Result<T, Failure> {
        let mut done = outcome.map_err(failure)?;
        self.runtime.block_on(peers::catch_up(&self.state, None, summary(&mut done)));
        Ok(done)
    }
}
