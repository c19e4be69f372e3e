//! The side that faces servers.
//!
//! An [`Upstream`] is a configured server. A [`Channel`] is one standing claim on it, which reconnects when
//! it must. A [`Link`] is one connection that has finished its handshake, over one of the `wire` transports.

mod catalog;
mod channel;
mod children;
mod connection;
mod handshake;
mod health;
mod inbox;
mod link;
mod topics;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use reeve_policies::json::JsonBuf;
use reeve_policies::jsonrpc::{Call, Reply};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use catalog::{MAX_PAGES, Page, Tool};
pub(crate) use channel::Channel;
pub(crate) use handshake::{Greeting, Hello};
pub(crate) use link::{Link, Sending};
pub(crate) use topics::{Topic, Watch};

use self::children::Children;
use self::health::Health;
use super::protocol::code;
use crate::credentials::Scrubber;
use crate::dial::Dialler;
use crate::oauth::LoginNeeded;
use crate::settings::{Limits, Transport};
use crate::shares::Owner;

/// Why a server gave no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    /// The server said that it does not know our session, so it did not act on the request.
    #[error("it no longer knows the session")]
    SessionLost,
    /// An HTTP status that, during a handshake, suggests another era or transport.
    #[error("it answered HTTP {0}")]
    TurnedDown(http::StatusCode),
    /// Only a person can mend this.
    #[error("{0}")]
    LoginNeeded(LoginNeeded),
    /// Its program is missing, or cannot be run.
    #[error("{0}")]
    Unstarted(String),
    #[error("{0}")]
    Other(String),
}

impl Failure {
    fn new(cause: impl Into<String>) -> Self {
        Failure::Other(cause.into())
    }
}

/// Whose calls travel over a connection. It decides where a message goes that names no call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// One client's: any of its streams will do.
    Private,
    /// One caller's, who may be many sessionless clients: only the sole call in flight will do.
    Crowd,
    /// Every caller's: such a message goes to nobody.
    Shared,
}

/// Ends when a client that is behind has caught up, or has stopped reading.
pub(crate) type Room = futures_util::future::BoxFuture<'static, ()>;

/// Receives what a server sends besides replies. No method may wait.
pub(crate) trait Audience: Send + Sync {
    fn note(&self, note: Call);

    fn ask(&self, ask: Ask);

    /// `None` unless the client is behind with its reading.
    fn room(&self) -> Option<Room>;

    /// Whether the client has a request open on which it could be asked something now.
    fn is_attended(&self) -> bool {
        true
    }

    /// The call has this id toward the server, which is its progress token too.
    fn numbered(&self, _id: u64) {}

    /// The `params` of the client's own `notifications/cancelled`, to pass on when the call is dropped.
    fn cancellation(&self) -> Option<JsonBuf> {
        None
    }
}

/// A server's own request. It is always answered: with an error, if it is dropped.
pub(crate) struct Ask {
    pub(crate) call: Call,
    /// The id that the server gave it, by which the server may cancel it.
    pub(crate) id: Option<JsonBuf>,
    respond: Option<Box<dyn FnOnce(Option<Reply>) + Send>>,
}

impl Ask {
    /// `respond` gets `None` when no answer is due.
    pub(crate) fn new(
        call: Call,
        id: Option<JsonBuf>,
        respond: impl FnOnce(Option<Reply>) + Send + 'static,
    ) -> Self {
        Ask { call, id, respond: Some(Box::new(respond)) }
    }

    pub(crate) fn answer(mut self, reply: Reply) {
        self.end(Some(reply));
    }

    /// The server has cancelled it.
    pub(crate) fn withdraw(mut self) {
        self.end(None);
    }

    fn end(&mut self, reply: Option<Reply>) {
        if let Some(respond) = self.respond.take() {
            respond(reply);
        }
    }
}

impl Drop for Ask {
    fn drop(&mut self) {
        if self.respond.is_some() {
            self.end(Some(Reply::error(code::INTERNAL_ERROR, "The client is not there to answer")));
        }
    }
}

/// What connecting to a server takes from the settings.
#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) transport: Transport,
    pub(crate) dialler: Arc<Dialler>,
    pub(crate) scrubber: Arc<Scrubber>,
    pub(crate) limits: Limits,
}

impl Setup {
    /// Whether a connection made under `self` is still right under `other`.
    fn connects_like(&self, other: &Setup) -> bool {
        let is_child = matches!(self.transport, Transport::Stdio(_));
        self.transport == other.transport
            && self.limits.max_message_bytes == other.limits.max_message_bytes
            && (is_child || Arc::ptr_eq(&self.dialler, &other.dialler))
    }

    pub(crate) fn is_shared(&self) -> bool {
        matches!(&self.transport, Transport::Stdio(program) if program.shared)
    }
}

/// A configured server.
pub(crate) struct Upstream {
    pub(crate) name: String,
    pub(crate) health: Health,
    /// Its receivers are woken only by a change that needs a new connection.
    setup: watch::Sender<Arc<Setup>>,
    memory: handshake::Memory,
    /// It has sent a request of its own that named no call, so sessionless calls need a connection each.
    asks_blindly: AtomicBool,
    children: Children,
    shared: Mutex<Option<Arc<Channel>>>,
    closed: CancellationToken,
    /// Whatever must finish before Reeve exits: stopping children, and ending sessions.
    cleanup: TaskTracker,
}

impl Upstream {
    pub(crate) fn new(name: String, setup: Setup, cleanup: TaskTracker) -> Arc<Self> {
        Arc::new(Upstream {
            health: Health::new(name.clone()),
            name,
            setup: watch::Sender::new(Arc::new(setup)),
            memory: handshake::Memory::default(),
            asks_blindly: AtomicBool::new(false),
            children: Children::default(),
            shared: Mutex::default(),
            closed: CancellationToken::new(),
            cleanup,
        })
    }

    pub(crate) fn setup(&self) -> Arc<Setup> {
        self.setup.borrow().clone()
    }

    /// Returns whether connections are made anew. Calls in flight finish on the old ones.
    pub(crate) fn update(&self, setup: Setup) -> bool {
        self.setup.send_if_modified(|current| {
            let reconnect = !current.connects_like(&setup);
            if reconnect {
                self.memory.forget();
                self.health.forget();
            }
            *current = Arc::new(setup);
            reconnect
        })
    }

    /// A channel for a session: its own, or the one that all share.
    pub(crate) fn channel(self: &Arc<Self>, hello: Hello, sharing: Sharing, owner: Owner) -> Arc<Channel> {
        if !self.setup().is_shared() {
            return Channel::new(self, hello, sharing, owner);
        }
        let open = || Channel::new(self, Hello::anonymous(hello.revision), Sharing::Shared, Owner::Sole);
        self.shared.lock().get_or_insert_with(open).clone()
    }

    pub(crate) fn asks_blindly(&self) -> bool {
        self.asks_blindly.load(Ordering::Relaxed)
    }

    /// Stops the shared child if no session has a seat on it and it has been idle for long enough.
    pub(crate) fn sweep(&self) {
        let timeout = self.setup().limits.idle_timeout;
        self.shared.lock().take_if(|channel| Arc::strong_count(channel) == 1 && channel.idle_for(timeout));
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    /// Ends every connection, for good.
    pub(crate) fn close(&self) {
        self.closed.cancel();
        self.shared.lock().take();
    }
}
