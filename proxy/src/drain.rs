//! Whether an instance should be sent traffic, and how it stops taking any.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::Gateway;
use crate::pipeline::{Caller, Door};

/// Past it, new connections wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 16_384;
/// Refusing a held request takes no more than its task's next turn.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);

pub(crate) struct Drain {
    /// One for each connection to the agents' port.
    pub(crate) slots: Arc<Semaphore>,
    has_begun: AtomicBool,
    /// Cancelled when no new request is taken.
    pub(crate) closed: CancellationToken,
}

impl Default for Drain {
    fn default() -> Self {
        let (has_begun, closed) = Default::default();
        Drain { slots: Semaphore::new(MAX_CONNECTIONS).into(), has_begun, closed }
    }
}

impl Drain {
    /// A connection's own. Each poll of a token takes its lock, and so no two connections share one.
    pub(crate) fn closing(&self) -> CancellationToken {
        self.closed.child_token()
    }

    pub(crate) fn connections(&self) -> usize {
        // An open port holds one for the connection that comes next.
        (MAX_CONNECTIONS - self.slots.available_permits())
            .saturating_sub((!self.closed.is_cancelled()).into())
    }
}

impl Gateway {
    /// A server that is down does not count: every replica would fail alike, and its other servers with it.
    pub(crate) fn readiness(&self) -> Result<(), &'static str> {
        if self.drain.has_begun.load(Ordering::Relaxed) {
            Err("stopping\n")
        } else if !self.pipeline.audit.is_writable() {
            Err("the audit log cannot be written\n")
        } else {
            self.pipeline.settings().oidc.as_ref().and_then(|rules| self.keys.lack(rules)).map_or(Ok(()), Err)
        }
    }

    /// Goes on serving for `delay`, though no longer ready, and then gives what is in flight `patience` to finish.
    /// False if some has not.
    pub async fn drain(&self, delay: Duration, patience: Duration) -> bool {
        self.drain.has_begun.store(true, Ordering::Relaxed);
        sleep(delay).await;
        self.drain.closed.cancel();
        let finished = async {
            // A legacy request may outlive its connection.
            while self.drain.connections() > 0
                || !self.sessions.all().iter().all(|session| session.is_at_rest())
            {
                sleep(POLL).await;
            }
        };
        timeout(patience, finished).await.is_ok()
    }

    /// Takes no more requests, and returns once each that was held is on record as refused.
    pub async fn refuse_held(&self) {
        self.drain.closed.cancel();
        self.pipeline.holds.close();
        let _ = timeout(RELEASE_TIMEOUT, self.pipeline.holds.wait()).await;
    }

    /// Returns when a caller's open-ended streams are to end, and its connections to take no more requests.
    pub(crate) fn lapse(&self, caller: &Caller) -> impl Future<Output = ()> + use<> {
        // A sandboxed server may need new connections to finish its calls.
        let closed =
            if caller.door == Door::Sandbox { CancellationToken::new() } else { self.drain.closing() };
        let expiry = caller.expiry();
        async move { closed.run_until_cancelled(expiry).await.unwrap_or_default() }
    }
}
