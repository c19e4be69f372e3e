//! The side that faces clients.
//!
//! A [`Session`] is a legacy client's session, or all that one caller sends without a session. Each of its
//! requests is a `Turn`, which `dispatch` routes to a server. A `Relay` takes it through the pipeline to that
//! server, over the session's `Seat` there, and carries back what the server sends in the meantime.

mod advisor;
mod asks;
mod client;
mod dispatch;
mod greeting;
mod lint;
mod lists;
mod names;
mod notes;
mod outlet;
mod parking;
mod registry;
mod relay;
mod resources;
mod seat;
mod subscriptions;
mod task_bridge;
mod tasks;
mod turn;
mod work;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reeve_policies::Policy;
use reeve_policies::json::JsonBuf;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use client::Client;
pub(crate) use lint::Lint;
pub(crate) use outlet::{Inlet, Outlet, Stream};
pub(crate) use registry::Sessions;
pub(crate) use turn::Arrival;

use self::seat::Seat;
use self::turn::Turn;
use super::protocol::{Level, List};
use super::upstream::Upstream;
use crate::Gateway;
use crate::pipeline::{Door, Origin};
use crate::settings::Settings;

/// Which servers a session reaches.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Mount {
    /// All, with tools and prompts named `SERVER__NAME`.
    Merged,
    /// One, with names unchanged.
    One(String),
}

impl Mount {
    pub(crate) fn server(&self) -> Option<&str> {
        match self {
            Mount::Merged => None,
            Mount::One(server) => Some(server),
        }
    }
}

pub(crate) struct Session {
    gateway: Arc<Gateway>,
    key: registry::Key,
    origin: Origin,
    mount: Mount,
    /// What only a session that began with `initialize` has.
    legacy: Option<Legacy>,
    seats: Mutex<Vec<Arc<Seat>>>,
    turns: Mutex<Turns>,
    asks: asks::Asks,
    parked: parking::Parked,
    subscriptions: subscriptions::Subscriptions,
    tasks: tasks::Tasks,
    /// Whether each seat is to watch its server's lists.
    watches_lists: AtomicBool,
    counter: AtomicU64,
    /// Cancelled when the client has nothing more to say, which ends requests that would never end.
    ending: CancellationToken,
    closed: CancellationToken,
}

struct Legacy {
    client: Arc<Client>,
    /// For messages that belong to no request.
    stream: Stream,
    level: Mutex<Option<Level>>,
    greeted: OnceLock<()>,
}

struct Turns {
    /// By the client's id. Sessionless callers over HTTP may reuse ids, so their turns are only counted.
    by_id: HashMap<JsonBuf, Arc<Turn>>,
    running: usize,
    last_used: Instant,
}

impl Session {
    fn new(
        gateway: &Arc<Gateway>,
        key: registry::Key,
        origin: Origin,
        mount: Mount,
        legacy: Option<(Arc<Client>, Stream)>,
    ) -> Arc<Self> {
        let closed = CancellationToken::new();
        Arc::new(Session {
            gateway: gateway.clone(),
            key,
            origin,
            mount,
            watches_lists: AtomicBool::new(legacy.is_some()),
            legacy: legacy.map(|(client, stream)| Legacy {
                client,
                stream,
                level: Mutex::default(),
                greeted: OnceLock::new(),
            }),
            seats: Mutex::default(),
            turns: Mutex::new(Turns { by_id: HashMap::new(), running: 0, last_used: Instant::now() }),
            asks: Default::default(),
            parked: Default::default(),
            subscriptions: Default::default(),
            tasks: Default::default(),
            counter: AtomicU64::new(1),
            ending: closed.child_token(),
            closed,
        })
    }

    /// The client as it introduced itself, if it did so once for the whole session.
    pub(crate) fn client(&self) -> Option<&Arc<Client>> {
        self.legacy.as_ref().map(|legacy| &legacy.client)
    }

    pub(crate) fn stream(&self) -> Option<&Stream> {
        self.legacy.as_ref().map(|legacy| &legacy.stream)
    }

    /// Whether several clients that Reeve cannot tell apart may be behind it.
    fn is_crowd(&self) -> bool {
        self.legacy.is_none() && self.origin.caller.door == Door::Http
    }

    fn policy(&self) -> Arc<Policy> {
        self.gateway.pipeline.policy(&self.origin.caller)
    }

    /// The servers behind the mount that the policy has an entry for.
    fn servers(&self) -> Vec<Arc<Upstream>> {
        let policy = self.policy();
        let is_in =
            |upstream: &&Arc<Upstream>| self.reaches(&upstream.name) && policy.knows_server(&upstream.name);
        self.gateway.upstreams().iter().filter(is_in).cloned().collect()
    }

    fn reaches(&self, server: &str) -> bool {
        self.mount.server().is_none_or(|only| only == server)
    }

    fn next_number(&self) -> u64 {
        self.counter.fetch_add(1, Ordering::Relaxed)
    }

    fn touch(&self) {
        self.turns.lock().last_used = Instant::now();
    }

    /// `None` while it is in use. A client on stdio is there for as long as its pipe is.
    pub(crate) fn idle_since(&self) -> Option<Instant> {
        if self.origin.caller.door == Door::Stdio || self.stream().is_some_and(Stream::is_attached) {
            self.touch();
            return None;
        }
        let turns = self.turns.lock();
        (turns.running == 0).then_some(turns.last_used)
    }

    pub(crate) fn is_at_rest(&self) -> bool {
        self.turns.lock().running == 0
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub(crate) fn sweep(&self, idle_timeout: Duration) {
        self.parked.expire();
        self.drop_spare_seats(idle_timeout);
    }

    /// Whether the session may go on under `settings`.
    pub(crate) fn fits(&self, settings: &Settings) -> bool {
        let has_mount =
            self.mount.server().is_none_or(|name| settings.servers.iter().any(|s| s.name == name));
        // A client on stdio cannot start over, so it stays, and is refused for as long as the fault lasts.
        self.origin.caller.door == Door::Stdio || (has_mount && self.origin.caller.policy(settings).is_some())
    }

    /// Lets go of servers that are out of reach now, and tells the client if its lists may differ.
    pub(crate) fn reloaded(&self, previous: &Settings, changed_servers: &[String]) {
        let policy = self.policy();
        let is_reachable =
            |seat: &Seat| !seat.channel.upstream().is_closed() && policy.knows_server(seat.server());
        self.seats.lock().retain(|seat| is_reachable(seat));
        self.tasks.retain_on(is_reachable);
        self.subscriptions.revoke(&policy);
        let is_same_policy =
            self.origin.caller.policy(previous).is_some_and(|old| old.revision() == policy.revision());
        if !is_same_policy || changed_servers.iter().any(|server| self.reaches(server)) {
            List::WATCHED
                .into_iter()
                .filter(|list| self.has_list(*list))
                .for_each(|list| self.announce_change(list));
        }
    }

    pub(crate) fn announce_tools(&self) {
        if self.has_list(List::Tools) {
            self.announce_change(List::Tools);
        }
    }

    /// The client has closed its side: subscriptions end, and so does whatever waits for its answer.
    pub(crate) fn wind_down(&self) {
        self.ending.cancel();
        self.asks.clear();
    }

    /// Everything that it holds refers back to it, so all of that is let go here.
    fn close(&self) {
        self.closed.cancel();
        self.asks.clear();
        self.parked.clear();
        self.subscriptions.clear();
        self.tasks.retain_on(|_| false);
        self.seats.lock().clear();
        self.stream().inspect(|stream| stream.close());
    }
}
