//! An instance's answers to the operator's half of the control API, and what its advisor can ask of it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use jsonrpsee::PendingSubscriptionSink;
use jsonrpsee::core::{RpcResult, SubscriptionResult, async_trait};
use jsonrpsee::types::ErrorObject;
use reeve_advisor::{Advisor, Error, FileChange, Venue};
use reeve_control::{Answer, Answered, DeskServer, EffectivePolicy, Event, Peer, Pending, Revision, Term};
use reeve_policies::Source;

use super::Instance;
use crate::queue::{files, peers};

/// How often a subscription looks for what another instance has changed.
const POLL: Duration = Duration::from_millis(250);
/// However busy the queue is, a subscription reads it no more often than this.
const PACE: Duration = Duration::from_millis(20);

pub(super) struct Desk {
    pub instance: Arc<Instance>,
    pub peer: Peer,
}

impl Desk {
    async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Advisor) -> Result<T, Error> + Send + 'static,
    ) -> RpcResult<T> {
        let done = self.instance.advisor.off_thread(work).await;
        done.map_err(|error| ErrorObject::owned(error.code(), error.to_string(), None::<()>))
    }

    /// The agent that waits may be another instance's.
    async fn tell_peers(&self, summary: &mut String) {
        peers::catch_up(&self.instance.sandboxes.state, Some(self.instance.audit.instance()), summary).await;
    }
}

#[async_trait]
impl DeskServer for Desk {
    async fn pending(&self) -> RpcResult<Vec<Pending>> {
        self.ask(Advisor::pending).await
    }

    async fn subscribe_pending(&self, pending: PendingSubscriptionSink) -> SubscriptionResult {
        let (sink, mut changes, mut sent) = (pending.accept().await?, self.instance.advisor.changes(), None);
        loop {
            let queue = self.ask(Advisor::pending).await?;
            if sent.as_ref() != Some(&queue) {
                sink.send(serde_json::value::to_raw_value(&queue)?).await?;
                sent = Some(queue);
            }
            tokio::time::sleep(PACE).await;
            tokio::select! {
                _ = tokio::time::timeout(POLL, changes.changed()) => {}
                () = sink.closed() => return Ok(()),
            }
        }
    }

    async fn show(&self, id: String) -> RpcResult<Pending> {
        self.ask(move |advisor| advisor.show(&id)).await
    }

    async fn approve(
        &self,
        id: String,
        token: String,
        term: Term,
        by: Option<String>,
    ) -> RpcResult<Answered> {
        let peer = self.peer;
        let mut answered =
            self.ask(move |advisor| advisor.approve(&id, &token, term, &peer.operator(by))).await?;
        if term != Term::Once {
            self.tell_peers(&mut answered.summary).await;
        }
        Ok(answered)
    }

    async fn reject(&self, id: String, reason: String, by: Option<String>) -> RpcResult<Answered> {
        let peer = self.peer;
        self.ask(move |advisor| advisor.reject(&id, &reason, &peer.operator(by))).await
    }

    async fn amend(&self, id: String, rule: String) -> RpcResult<Pending> {
        self.ask(move |advisor| advisor.amend(&id, &rule)).await
    }

    async fn draft(&self, refusal: Event) -> RpcResult<Pending> {
        self.ask(move |advisor| advisor.draft(refusal)).await
    }

    async fn catch_up(&self) -> RpcResult<()> {
        self.ask(Advisor::catch_up).await
    }

    async fn policies(&self) -> RpcResult<Vec<EffectivePolicy>> {
        self.ask(Advisor::policies).await
    }

    async fn history(&self) -> RpcResult<Vec<Revision>> {
        self.ask(Advisor::history).await
    }

    async fn rollback(&self, policy: String, revision: u64, by: Option<String>) -> RpcResult<Revision> {
        let peer = self.peer;
        let mut revision =
            self.ask(move |advisor| advisor.rollback(&policy, revision, &peer.operator(by))).await?;
        self.tell_peers(&mut revision.summary).await;
        Ok(revision)
    }
}

/// The instance owns its advisor, so this must not keep it alive.
pub(super) struct Home(pub Weak<Instance>);

impl Home {
    fn instance(&self) -> Result<Arc<Instance>, String> {
        self.0.upgrade().ok_or_else(|| "the instance has stopped".into())
    }
}

impl Venue for Home {
    fn load_approved(&self, policy: &str, approved: Option<&Source>) -> Result<(), String> {
        let instance = self.instance()?;
        let mut in_force = instance.in_force.lock();
        in_force.config.advice.set_approved(policy, approved).map_err(|errors| errors.one_line())?;
        in_force.reloads += 1;
        instance.apply(&mut in_force);
        Ok(())
    }

    fn tools_changed(&self) {
        self.0.upgrade().inspect(|instance| instance.gateway.announce_tools());
    }

    /// A change may name a file that the config in force does not, so this goes by the state folder.
    fn changed_files(&self) -> Result<Vec<FileChange>, String> {
        files::changed(&self.instance()?.sandboxes.state)
    }

    fn accept(&self, change: &FileChange) -> Result<(), String> {
        let instance = self.instance()?;
        files::accept(&instance.sandboxes.state, change)?;
        let is_own = instance.in_force.lock().config.own_files.loaded().any(|(path, _)| path == change.path);
        let reload =
            instance.reloader.get().filter(|_| is_own).map(|reloader| reloader.now().blocking_recv());
        match reload {
            Some(Ok(Err(why))) => Err(format!("the change is accepted, and is not in force: {why}")),
            _ => Ok(()),
        }
    }

    fn record(&self, answer: &Answer) -> Result<(), String> {
        self.instance()?.gateway.record_answer(answer.clone()).map_err(|error| error.to_string())
    }

    fn announce(&self, item: &Pending) {
        self.0.upgrade().inspect(|instance| instance.gateway.announce_pending(item));
    }
}
