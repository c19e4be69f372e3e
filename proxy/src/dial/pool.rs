//! Connections to upstreams that are kept. Each remembers the address that it was dialled to, and is handed only to
//! a request for which that very address was vetted.

use std::sync::Arc;
use std::time::Duration;

use hyper::client::conn::http2;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::{Hop, Place, Vetted, Wire};
use crate::http::body::Body;
use crate::http1::Connection;
use crate::shares::Owner;

/// Below the 5 s after which Node and uvicorn close an idle connection: a request that meets a closing
/// connection fails, and a request is never sent twice.
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// HTTP/2 says when it closes, so there is no such race.
const HTTP2_IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PLACES: usize = 1024;
const MAX_KEPT_PER_PLACE: usize = 256;

pub(super) enum Sender {
    /// It is out of the pool until its response has been read.
    Http1(Box<Connection>),
    /// With the one whose requests it carries, since their streams can use it up.
    Http2(http2::SendRequest<Body>, Option<Owner>),
}

/// What a connection was made for.
pub(super) struct Label {
    pub(super) place: Place,
    pub(super) wire: Wire,
    pub(super) hop: Hop,
}

struct Link {
    sender: Sender,
    label: Arc<Label>,
    used: Instant,
}

#[derive(Default)]
pub(super) struct Pool(Mutex<FxHashMap<Place, Vec<Link>>>);

impl Link {
    fn is_alive(&mut self, now: Instant) -> bool {
        match &mut self.sender {
            Sender::Http1(connection) => now - self.used < HTTP1_IDLE_TIMEOUT && connection.is_quiet(),
            Sender::Http2(sender, _) => now - self.used < HTTP2_IDLE_TIMEOUT && !sender.is_closed(),
        }
    }

    fn fits(&self, to: &Vetted, wire: Wire, owner: Option<&Owner>) -> bool {
        let is_others = matches!(&self.sender, Sender::Http2(_, user) if user.as_ref() != owner);
        !is_others && self.label.wire == wire && to.hops().contains(&self.label.hop)
    }
}

impl Pool {
    pub(super) fn take(
        &self,
        to: &Vetted,
        wire: Wire,
        owner: Option<&Owner>,
    ) -> Option<(Sender, Arc<Label>)> {
        // The dead are closed once the lock is given up.
        let (now, mut dead) = (Instant::now(), Vec::new());
        let mut all = self.0.lock();
        let links = all.get_mut(to.place())?;
        loop {
            let mut link = links.remove(links.iter().rposition(|link| link.fits(to, wire, owner))?);
            if link.is_alive(now) {
                if let Sender::Http2(sender, user) = &link.sender {
                    let sender = Sender::Http2(sender.clone(), user.clone());
                    links.push(Link { sender, label: link.label.clone(), used: now });
                }
                return Some((link.sender, link.label));
            }
            dead.push(link);
        }
    }

    pub(super) fn keep(&self, sender: Sender, label: Arc<Label>) {
        let link = Link { sender, label, used: Instant::now() };
        let mut all = self.0.lock();
        if let Some(links) = all.get_mut(&link.label.place) {
            if links.len() == MAX_KEPT_PER_PLACE {
                links.remove(0);
            }
            links.push(link);
        } else if all.len() < MAX_PLACES {
            all.insert(link.label.place.clone(), vec![link]);
        }
    }

    /// Closes the connections that have been idle for too long, or that their servers have closed.
    pub(super) fn sweep(&self) {
        let (now, mut dead) = (Instant::now(), Vec::new());
        self.0.lock().retain(|_, links| {
            dead.extend(links.extract_if(.., |link| !link.is_alive(now)));
            !links.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use reeve_policies::Host;

    use super::*;
    use crate::http::Peekable;

    #[tokio::test]
    async fn past_their_number_the_oldest_of_a_place_is_closed_and_a_new_place_is_not_kept() {
        let (pool, host) = (Pool::default(), Host::parse("a.test").unwrap());
        let keep = |port| {
            let (ours, theirs) = tokio::io::duplex(1);
            let label = Label {
                place: Place { host: host.clone(), port },
                wire: Wire::Plain,
                hop: Hop::Parent(String::new()),
            };
            pool.keep(Sender::Http1(Connection::new(Peekable::new(Box::new(ours))).into()), label.into());
            theirs
        };
        let mut servers: Vec<_> = [1; 256].into_iter().chain(1..=1025).map(keep).collect();
        let mut closed = Vec::new();
        for (at, server) in servers.iter_mut().enumerate() {
            closed.extend(tokio::io::AsyncWriteExt::write(server, b"x").await.is_err().then_some(at));
        }
        assert_eq!(closed, [0, 256 + 1024]);
    }
}
