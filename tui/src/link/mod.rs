//! Finds this user's instances as they come and go, follows each, and carries orders to them.

mod follow;
mod message;
mod store;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::core::ClientError;
use jsonrpsee::core::client::Client;
use reeve_control::{DeskClient, Operator, StateDir, socket};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

pub(crate) use self::message::{Addressed, Order, Reply, Update};
pub(crate) use self::store::STORE;
pub use self::store::Store;

const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// Updates that may wait for the screen. Beyond that the sockets are left unread, and instances skip records.
pub(crate) const MAX_UPDATES: usize = 256;

/// Dropping it ends every link.
pub(crate) struct Fleet {
    state: StateDir,
    store: Arc<dyn Store>,
    /// By instance. The sender goes when its link ends.
    clients: HashMap<String, watch::Receiver<Option<Arc<Client>>>>,
    tasks: JoinSet<()>,
    updates: mpsc::Sender<Addressed<Update>>,
    looks: tokio::time::Interval,
}

/// Where one instance's updates go.
#[derive(Clone)]
struct Outbox {
    instance: String,
    updates: mpsc::Sender<Addressed<Update>>,
}

impl Outbox {
    async fn send(&self, body: Update) {
        // Fails only while the screen closes.
        let _ = self.updates.send(Addressed { instance: self.instance.clone(), body }).await;
    }
}

impl Fleet {
    pub(crate) fn new(state: StateDir, store: Arc<dyn Store>) -> (Self, mpsc::Receiver<Addressed<Update>>) {
        let (updates, receiver) = mpsc::channel(MAX_UPDATES);
        let mut looks = tokio::time::interval(LOOK_INTERVAL);
        looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut fleet =
            Fleet { state, store, clients: HashMap::new(), tasks: JoinSet::new(), updates, looks };
        fleet.tasks.spawn(store::follow(fleet.store.clone(), fleet.outbox(STORE)));
        (fleet, receiver)
    }

    /// Waits until it is time to [`Fleet::look`].
    pub(crate) async fn due(&mut self) {
        self.looks.tick().await;
    }

    pub(crate) async fn look(&mut self) -> std::io::Result<()> {
        while self.tasks.try_join_next().is_some() {}
        self.clients.retain(|_, client| client.has_changed().is_ok());
        // Listing dials every socket, so it is done only when there is a new one.
        let entries = match std::fs::read_dir(self.state.run()) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        if entries.flatten().any(|entry| self.stranger(entry.path()).is_some()) {
            for path in socket::list(&self.state).await? {
                if let Some((instance, path)) = self.stranger(path) {
                    let (publish, client) = watch::channel(None);
                    self.tasks.spawn(follow::run(self.state.clone(), path, self.outbox(&instance), publish));
                    self.clients.insert(instance, client);
                }
            }
        }
        Ok(())
    }

    /// The instance of a socket that is not followed yet.
    fn stranger(&self, path: PathBuf) -> Option<(String, PathBuf)> {
        let instance = path.file_name()?.to_str()?.strip_suffix(".sock")?.to_owned();
        (!self.clients.contains_key(&instance)).then_some((instance, path))
    }

    /// The outcome comes back as an [`Update::Reply`].
    pub(crate) fn send(&mut self, Addressed { instance, body: order }: Addressed<Order>) {
        let client = self.clients.get(&instance).and_then(|client| client.borrow().clone());
        let (outbox, store) = (self.outbox(&instance), self.store.clone());
        self.tasks.spawn(async move {
            let reply = match client {
                Some(client) => carry_out(&client, order.clone()).await.map_err(|error| match error {
                    ClientError::Call(refusal) => refusal.message().to_owned(),
                    other => format!("The instance did not say what came of it: {other}"),
                }),
                None if instance == STORE => store::carry_out(store, order.clone()).await,
                None => Err(format!("Instance {instance} has stopped, or does not answer")),
            };
            outbox.send(Update::Reply(order, reply)).await;
        });
    }

    fn outbox(&self, instance: &str) -> Outbox {
        Outbox { instance: instance.to_owned(), updates: self.updates.clone() }
    }
}

async fn carry_out(desk: &Client, order: Order) -> Result<Reply, ClientError> {
    Ok(match order {
        Order::Approve { id, token, term } => {
            Reply::Done(desk.approve(id, token, term, Operator::own_claim()).await?.summary)
        }
        Order::Reject { id, reason } => {
            Reply::Done(desk.reject(id, reason, Operator::own_claim()).await?.summary)
        }
        Order::Amend { id, rule } => Reply::Item(desk.amend(id, rule).await?.into()),
        Order::Draft(refusal) => Reply::Item(desk.draft(*refusal).await?.into()),
        Order::RollBack { policy, revision } => {
            Reply::Done(desk.rollback(policy, revision, Operator::own_claim()).await?.summary)
        }
        Order::ReadWhole { id } => Reply::Item(desk.show(id).await?.into()),
        Order::ReadPolicies => Reply::Policies(desk.policies().await?, desk.history().await?),
    })
}
