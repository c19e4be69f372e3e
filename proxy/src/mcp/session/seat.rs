//! A session's place at one server.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use reeve_policies::jsonrpc::Call;

use super::client::AskSet;
use super::{Client, Session};
use crate::mcp::upstream::{Ask, Audience, Channel, Room, Sharing, Topic, Upstream, Watch};

pub(super) struct Seat {
    pub(super) channel: Arc<Channel>,
    session: Weak<Session>,
    /// What a legacy server was told that it may ask. Only a new handshake can add to that.
    offered: AskSet,
    /// The calls on it during which the server may ask something.
    working: AtomicUsize,
    lists: OnceLock<Watch>,
}

/// Counts one call as working on a seat.
pub(super) struct Lease(Arc<Seat>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.working.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Seat {
    pub(super) fn server(&self) -> &str {
        &self.channel.upstream().name
    }

    pub(super) fn watch_lists(&self) {
        self.lists.get_or_init(|| self.channel.watch(Topic::Lists));
    }

    /// A legacy server's request names no call. So where clients cannot be told apart and the server is known to
    /// ask, each call at work has a connection to itself.
    fn suits(&self, askable: AskSet, must_be_alone: bool) -> bool {
        let is_busy = || {
            self.working.load(Ordering::Relaxed) > 0
                || self.channel.current().is_some_and(|link| link.has_abandoned_work())
        };
        let is_taken = must_be_alone && !self.offered.is_empty() && is_busy();
        (self.offered.covers(askable) && !is_taken)
            || self.channel.is_shared()
            || self.channel.current().is_some_and(|link| link.is_modern())
    }
}

impl Session {
    /// The first seat at `upstream` that suits the call, or a new one. Making one starts nothing yet.
    pub(super) fn seat(
        self: &Arc<Self>,
        upstream: &Arc<Upstream>,
        client: &Client,
        askable: AskSet,
        is_work: bool,
    ) -> (Arc<Seat>, Option<Lease>) {
        let must_be_alone = is_work && self.is_crowd() && upstream.asks_blindly();
        let mut seats = self.seats.lock();
        let is_there = |seat: &&Arc<Seat>| Arc::ptr_eq(seat.channel.upstream(), upstream);
        let found = seats.iter().filter(is_there).find(|seat| seat.suits(askable, must_be_alone)).cloned();
        let seat = found.unwrap_or_else(|| {
            let sharing = if self.is_crowd() { Sharing::Crowd } else { Sharing::Private };
            let seat = Arc::new(Seat {
                channel: upstream.channel(client.hello(askable), sharing, self.origin.caller.owner()),
                session: Arc::downgrade(self),
                offered: askable,
                working: AtomicUsize::new(0),
                lists: OnceLock::new(),
            });
            seat.channel.attach(Arc::downgrade(&seat) as Weak<dyn Audience>);
            if self.watches_lists.load(Ordering::Relaxed) {
                seat.watch_lists();
            }
            if !self.closed.is_cancelled() {
                seats.push(seat.clone());
            }
            seat
        });
        let lease = is_work.then(|| {
            seat.working.fetch_add(1, Ordering::Relaxed);
            Lease(seat.clone())
        });
        (seat, lease)
    }

    pub(super) fn seats(&self) -> Vec<Arc<Seat>> {
        self.seats.lock().clone()
    }

    /// Gives up idle seats that another at the same server could stand in for.
    pub(super) fn drop_spare_seats(&self, idle_timeout: Duration) {
        let mut seats = self.seats.lock();
        for index in (0..seats.len()).rev() {
            let seat = &seats[index];
            let stands_in = |other: &Arc<Seat>| {
                !Arc::ptr_eq(other, seat)
                    && other.server() == seat.server()
                    && other.offered.covers(seat.offered)
            };
            if Arc::strong_count(seat) == 1
                && seat.channel.idle_for(idle_timeout)
                && seats.iter().any(stands_in)
            {
                seats.remove(index);
            }
        }
    }
}

impl Audience for Seat {
    fn note(&self, note: Call) {
        if let Some(session) = self.session.upgrade() {
            session.hear(self, note, None);
        }
    }

    fn ask(&self, ask: Ask) {
        if let Some(session) = self.session.upgrade() {
            session.hear_ask(self, ask, None);
        }
    }

    fn room(&self) -> Option<Room> {
        self.session.upgrade()?.room(None)
    }
}
