//! Everything that a server sends on one connection arrives here, and is matched to the calls in flight.

mod receive;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use reeve_policies::jsonrpc::{Message, Reply};
use tokio::sync::{Notify, Semaphore, mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::catalog::Catalog;
use super::handshake::Handshake;
use super::{Audience, Failure, Setup, Sharing, Upstream};
use crate::shares::Owner;
use crate::text::LogBudget;

/// The server's own requests that may await an answer at once.
const MAX_OPEN_ASKS: usize = 64;
/// Answers and notifications that may wait to be written to the server.
const MAX_QUEUED: usize = 1024;
/// Our ids count up from here, far from a server's own, so that its echo of an answer is not taken for a reply.
const FIRST_ID: u64 = 1_000_001;
/// A server need not stop work on a cancelled call, nor reply to it. It is presumed to be at it for this long.
const AFTERLIFE: Duration = Duration::from_secs(120);

/// The sessions that sit on a channel.
pub(super) type Listeners = Mutex<Vec<Weak<dyn Audience>>>;

/// Who is waiting for a request's reply, and for what else.
#[derive(Default)]
pub(super) struct Interest {
    pub(super) owner: Owner,
    pub(super) audience: Option<Arc<dyn Audience>>,
    /// The server may send logs and requests of its own while it works on this call.
    pub(super) is_work: bool,
    /// The task whose result the request waits for.
    pub(super) task: Option<String>,
    /// The request is a `subscriptions/listen`; this is told when the server acknowledges it.
    pub(super) acknowledged: Option<oneshot::Sender<()>>,
}

struct Pending {
    reply: oneshot::Sender<Result<Reply, Failure>>,
    interest: Interest,
    is_listen: bool,
    /// Junk has come that may have been its reply.
    is_doubted: bool,
}

struct Calls {
    /// By id, which is also the order in which they were sent.
    pending: BTreeMap<u64, Pending>,
    last_id: u64,
    /// When a client last left a call that the server was at work on.
    abandoned: Option<Instant>,
    /// When the last call ended; `None` until the handshake is over.
    last_used: Option<Instant>,
}

impl Calls {
    fn has_abandoned_work(&self) -> bool {
        self.abandoned.is_some_and(|when| when.elapsed() < AFTERLIFE)
    }
}

pub(super) struct Inbox {
    pub(super) upstream: Arc<Upstream>,
    pub(super) owner: Owner,
    /// The settings that the connection was made under.
    pub(super) setup: Arc<Setup>,
    /// Has changed once a reload calls for a new connection.
    setups: watch::Receiver<Arc<Setup>>,
    pub(super) catalog: Catalog,
    /// Cancelled when the transport should shut down.
    pub(super) stopped: CancellationToken,
    /// Cancelled when the connection should take no new calls. Those in flight may still finish.
    pub(super) retired: CancellationToken,
    /// Told when a request has carried a login's token, or has failed for want of one.
    pub(super) rests_on_login: Notify,
    /// Why it was retired, unless that was our own wish.
    failure: OnceLock<Failure>,
    sharing: Sharing,
    listeners: Arc<Listeners>,
    calls: Mutex<Calls>,
    open_asks: Arc<Semaphore>,
    outgoing: mpsc::Sender<Message>,
    log_budget: LogBudget,
}

impl Inbox {
    /// The receiver yields the messages that need no reply, in the order in which they must be sent.
    pub(super) fn new(handshake: &Handshake<'_>) -> (Arc<Inbox>, mpsc::Receiver<Message>) {
        let Handshake { upstream, sharing, owner, listeners, .. } = *handshake;
        let (outgoing, queue) = mpsc::channel(MAX_QUEUED);
        let stopped = upstream.closed.child_token();
        let setups = upstream.setup.subscribe();
        let inbox = Inbox {
            upstream: upstream.clone(),
            owner: owner.clone(),
            setup: upstream.setup(),
            setups,
            catalog: Catalog::default(),
            retired: stopped.child_token(),
            stopped,
            rests_on_login: Notify::new(),
            failure: OnceLock::new(),
            sharing,
            listeners: listeners.clone(),
            calls: Mutex::new(Calls {
                pending: BTreeMap::new(),
                last_id: FIRST_ID - 1,
                abandoned: None,
                last_used: None,
            }),
            open_asks: Arc::new(Semaphore::new(MAX_OPEN_ASKS)),
            outgoing,
            log_budget: LogBudget::default(),
        };
        (Arc::new(inbox), queue)
    }

    /// Gives a request its id, and a place for its reply.
    pub(super) fn expect(&self, interest: Interest) -> (u64, oneshot::Receiver<Result<Reply, Failure>>) {
        let (reply, receiver) = oneshot::channel();
        let mut calls = self.calls.lock();
        calls.last_id += 1;
        let id = calls.last_id;
        let is_listen = interest.acknowledged.is_some();
        calls.pending.insert(id, Pending { reply, is_listen, is_doubted: false, interest });
        (id, receiver)
    }

    /// Stops waiting for a reply. `None` if it has come.
    pub(super) fn forget(&self, id: u64) -> Option<Interest> {
        let interest = self.take(id)?.interest;
        if interest.is_work {
            self.calls.lock().abandoned = Some(Instant::now());
        }
        Some(interest)
    }

    /// Whether the server may still be at work on a call that nobody waits for.
    pub(super) fn has_abandoned_work(&self) -> bool {
        self.calls.lock().has_abandoned_work()
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        self.calls.lock().pending.contains_key(&id)
    }

    fn settle(&self, id: u64, outcome: Result<Reply, Failure>) {
        if let Some(pending) = self.take(id) {
            // The caller may have gone in the meantime.
            let _ = pending.reply.send(outcome);
        }
    }

    fn take(&self, id: u64) -> Option<Pending> {
        let mut calls = self.calls.lock();
        calls.last_used = calls.last_used.map(|_| Instant::now());
        calls.pending.remove(&id)
    }

    /// Queues a message that needs no reply.
    pub(super) fn post(&self, message: Message) {
        if let Err(mpsc::error::TrySendError::Full(_)) = self.outgoing.try_send(message) {
            self.log("is not reading its input; a message for it was dropped", "");
        }
    }

    /// The handshake is over, so from now on the connection can be idle.
    pub(super) fn mark_ready(&self) {
        self.calls.lock().last_used = Some(Instant::now());
    }

    pub(super) fn idle_since(&self) -> Option<Instant> {
        let calls = self.calls.lock();
        calls.last_used.filter(|_| calls.pending.values().all(|pending| pending.is_listen))
    }

    pub(super) fn is_open(&self) -> bool {
        !self.retired.is_cancelled()
    }

    /// It is open, and no reload is about to retire it.
    pub(super) fn is_current(&self) -> bool {
        self.is_open() && !self.setups.has_changed().unwrap_or(true)
    }

    pub(super) fn failure(&self) -> Option<Failure> {
        self.failure.get().cloned()
    }

    pub(super) fn retire(&self, failure: Failure) {
        if self.is_open() {
            self.failure.get_or_init(|| failure);
            self.retired.cancel();
        }
    }

    /// The connection is gone, and every call in flight with it.
    pub(super) fn fail(&self, failure: Failure) {
        self.retire(failure);
        self.stop();
    }

    pub(super) fn stop(&self) {
        self.stopped.cancel();
    }
}
