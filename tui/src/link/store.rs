//! What waits in the state folder, whether or not the instance that it came from still runs.

use std::sync::Arc;
use std::time::Duration;

use reeve_control::{Answered, Pending, Revision, Term};

use super::{Order, Outbox, Reply, Update};

/// Stands where an instance's id would. It sorts after every id, so an instance that lists the same item answers it.
pub(crate) const STORE: &str = "~";
const POLL: Duration = Duration::from_millis(500);

/// As [`reeve_control::DeskClient`], with no instance. A method may block, and its error is fit to show.
pub trait Store: Send + Sync {
    fn pending(&self) -> Result<Vec<Pending>, String>;
    fn show(&self, id: &str) -> Result<Pending, String>;
    fn approve(&self, id: &str, token: &str, term: Term) -> Result<Answered, String>;
    fn reject(&self, id: &str, reason: &str) -> Result<Answered, String>;
    fn amend(&self, id: &str, rule: &str) -> Result<Pending, String>;
    fn history(&self) -> Result<Vec<Revision>, String>;
    fn rollback(&self, policy: &str, revision: u64) -> Result<Revision, String>;
}

pub(super) async fn follow(store: Arc<dyn Store>, outbox: Outbox) {
    loop {
        outbox.send(Update::Queue(off_thread(store.clone(), |store| store.pending()).await)).await;
        tokio::time::sleep(POLL).await;
    }
}

pub(super) async fn carry_out(store: Arc<dyn Store>, order: Order) -> Result<Reply, String> {
    let work = move |store: &dyn Store| {
        Ok(match order {
            Order::Approve { id, token, term } => Reply::Done(store.approve(&id, &token, term)?.summary),
            Order::Reject { id, reason } => Reply::Done(store.reject(&id, &reason)?.summary),
            Order::Amend { id, rule } => Reply::Item(store.amend(&id, &rule)?.into()),
            Order::Draft(_) => return Err("Only a running instance can make a rule".to_owned()),
            Order::RollBack { policy, revision } => Reply::Done(store.rollback(&policy, revision)?.summary),
            Order::ReadWhole { id } => Reply::Item(store.show(&id)?.into()),
            Order::ReadPolicies => Reply::Policies(Vec::new(), store.history()?),
        })
    };
    off_thread(store, work).await
}

async fn off_thread<T: Send + 'static>(
    store: Arc<dyn Store>,
    work: impl FnOnce(&dyn Store) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(move || work(&*store)).await.map_err(|error| error.to_string())?
}
