//! What callers have in common, and each one's share of it, so that none can starve another.
//!
//! Sockets and memory are booked on a [`Tab`], and refused past the caller's share. What can be waited for is taken
//! in [`Turns`].

mod ledger;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use rustix::process::{Resource, getrlimit};

use self::ledger::Ledger;
pub(crate) use self::ledger::is_fair;
use crate::lanes;
use crate::pipeline::{Caller, Refusal};
use crate::settings::Limits;

const MAX_SOCKETS: u64 = 16_384;
/// Enough for one WebSocket in a tunnel.
const ASSURED_SOCKETS: usize = 4;
/// The limit on sockets is what bounds bodies up to this size. So a caller that has used its memory can still cancel.
const UNCOUNTED_BYTES: usize = 16 << 10;
/// From this size on, judging a body can take long enough for other callers to notice.
const LARGE_BYTES: usize = 64 << 10;

/// Whose share something comes out of: a caller, at whichever door.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    /// The one caller of an instance that tells none apart, or Reeve itself.
    #[default]
    Sole,
    Client(Arc<str>),
    Subject(Arc<str>),
    Sandbox(Arc<str>),
    /// All the connections that have not yet said whose they are.
    Strangers,
}

pub(crate) type Turns = reeve_control::Turns<Owner>;

pub(crate) struct Shares {
    sockets: Ledger,
    memory: Ledger,
    threads: Turns,
}

/// What one connection or request holds, until it is dropped. It only ever grows.
pub(crate) struct Tab {
    shares: Arc<Shares>,
    owner: Owner,
    sockets: usize,
    bytes: usize,
}

impl Owner {
    /// Has the request sent on HTTP/2 connections that are this owner's alone. A server allows only so many streams
    /// on each.
    pub(crate) fn mark<B>(&self, request: &mut http::Request<B>) {
        if *self != Owner::Sole {
            request.extensions_mut().insert(self.clone());
        }
    }
}

impl Shares {
    pub(crate) fn new(limits: &Limits) -> Arc<Self> {
        // The rest is for children, idle upstream connections and Reeve's own files.
        let files = getrlimit(Resource::Nofile).current.map_or(MAX_SOCKETS, |files| files / 4 * 3);
        Arc::new(Shares {
            sockets: Ledger::new(files.min(MAX_SOCKETS) as usize, ASSURED_SOCKETS),
            memory: Ledger::new(limits.max_buffered_bytes, 0),
            threads: Turns::new(lanes::count().div_ceil(2)),
        })
    }

    pub(crate) fn reloaded(&self, limits: &Limits) {
        self.memory.resize(limits.max_buffered_bytes);
    }

    /// A request counts as a socket, since it may need one to its upstream.
    pub(crate) fn tab(self: &Arc<Self>, owner: Owner, sockets: usize) -> Result<Tab, Refusal> {
        let mut tab = Tab { shares: self.clone(), owner, sockets: 0, bytes: 0 };
        tab.occupy(sockets).map(|()| tab)
    }

    /// Runs the work on a body of so many bytes. For a large one, each step is taken off the threads that serve
    /// everyone, and waits for the caller's other such steps.
    pub(crate) async fn pace<F: Future>(
        &self,
        caller: &Caller,
        bytes: usize,
        mut work: Pin<&mut F>,
    ) -> F::Output {
        if bytes < LARGE_BYTES || !lanes::is_threaded() {
            return work.await;
        }
        loop {
            let turn = Box::pin(self.threads.take(caller.owner())).await;
            let step = poll_fn(|context| Poll::Ready(lanes::apart(|| work.as_mut().poll(context))));
            if let Poll::Ready(output) = step.await {
                return output;
            }
            drop(turn);
            // Until the work wakes this task.
            let mut is_woken = false;
            poll_fn(|_| if std::mem::replace(&mut is_woken, true) { Poll::Ready(()) } else { Poll::Pending })
                .await;
        }
    }
}

impl Tab {
    /// Has it stand for so many sockets in all.
    pub(crate) fn occupy(&mut self, sockets: usize) -> Result<(), Refusal> {
        let is_booked = self.shares.sockets.raise(&self.owner, &mut self.sockets, sockets);
        is_booked.then_some(()).ok_or(Refusal::TooMany("connections and requests"))
    }

    /// Has it stand for so many bytes in all.
    pub(crate) fn hold(&mut self, bytes: usize) -> Result<(), Refusal> {
        let is_booked =
            bytes <= UNCOUNTED_BYTES || self.shares.memory.raise(&self.owner, &mut self.bytes, bytes);
        is_booked.then_some(()).ok_or(Refusal::TooMany("large requests"))
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.shares.sockets.release(&self.owner, self.sockets);
        self.shares.memory.release(&self.owner, self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_large_body_holds_up_only_its_callers_next() {
        let shares = Shares::new(&Limits::default());
        let (began, mut begun) = tokio::sync::mpsc::unbounded_channel();
        let judge = |caller: &'static str| {
            let (shares, began, (finish, finished)) = (shares.clone(), began.clone(), mpsc::channel::<()>());
            tokio::spawn(async move {
                let work = pin!(async move {
                    tokio::task::yield_now().await;
                    began.send(caller).unwrap();
                    finished.recv_timeout(Duration::from_secs(60))
                });
                shares.pace(&Caller::in_sandbox(caller), LARGE_BYTES, work).await
            });
            finish
        };
        let first = judge("noisy");
        assert_eq!(begun.recv().await, Some("noisy"));
        let _others = [judge("noisy"), judge("quiet")];
        assert_eq!(begun.recv().await, Some("quiet"));
        assert!(begun.is_empty() && first.send(()).is_ok());
        assert_eq!(begun.recv().await, Some("noisy"));
    }
}
