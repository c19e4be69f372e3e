//! Keeps a link to a server: made when first needed, and made again, with back-off, when it is lost.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::{FutureExt, OptionFuture};
use parking_lot::Mutex;
use reeve_policies::jsonrpc::Call;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::handshake::Handshake;
use super::inbox::Listeners;
use super::{Audience, Failure, Hello, Link, Setup, Sharing, Topic, Upstream};
use crate::mcp::protocol::List;
use crate::oauth::Account;
use crate::shares::Owner;

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// A link that lasts this long starts the back-off afresh.
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// A call waits out a back-off that is no longer than this. Otherwise it fails at once.
const WORTH_WAITING: Duration = Duration::from_secs(2);

#[derive(Clone)]
enum Phase {
    Idle,
    Starting { since: Instant },
    Up(Arc<Link>),
    Down { cause: Failure, until: Instant },
}

/// Dropping it ends the link, once the calls in flight have.
pub(crate) struct Channel {
    pub(super) state: Arc<State>,
    /// Lets calls that have waited for the link go on in the order in which they came.
    queue: tokio::sync::Mutex<()>,
    _keeper: AbortOnDropHandle<()>,
}

pub(super) struct State {
    upstream: Arc<Upstream>,
    hello: Arc<Hello>,
    sharing: Sharing,
    owner: Owner,
    listeners: Arc<Listeners>,
    /// How many watches there are on each topic. Every new link subscribes to them all.
    pub(super) topics: Mutex<HashMap<Topic, usize>>,
    phase: watch::Sender<Phase>,
    /// A client has seen this server missing, so its return is news.
    missed: AtomicBool,
}

impl Channel {
    pub(super) fn new(upstream: &Arc<Upstream>, hello: Hello, sharing: Sharing, owner: Owner) -> Arc<Self> {
        let state = Arc::new(State {
            upstream: upstream.clone(),
            hello: Arc::new(hello),
            sharing,
            owner,
            listeners: Arc::default(),
            topics: Mutex::default(),
            phase: watch::Sender::new(Phase::Idle),
            missed: AtomicBool::new(false),
        });
        let _keeper = AbortOnDropHandle::new(tokio::spawn(state.clone().keep()));
        Arc::new(Channel { state, queue: Default::default(), _keeper })
    }

    pub(crate) fn upstream(&self) -> &Arc<Upstream> {
        &self.state.upstream
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.state.sharing == Sharing::Shared
    }

    /// From now on `listener` hears what the server sends outside any call.
    pub(crate) fn attach(&self, listener: Weak<dyn Audience>) {
        let mut listeners = self.state.listeners.lock();
        // Thousands of sessions can share a child, so the ended ones are looked for only when the list is full.
        if listeners.len() == listeners.capacity() {
            listeners.retain(|listener| listener.strong_count() > 0);
            let live = listeners.len();
            listeners.reserve(live);
        }
        listeners.push(listener);
    }

    /// The link, if there is one now.
    pub(crate) fn current(&self) -> Option<Arc<Link>> {
        self.state.current()
    }

    pub(crate) fn idle_for(&self, duration: Duration) -> bool {
        match &*self.state.phase.borrow() {
            Phase::Up(link) => {
                link.connection.inbox.idle_since().is_some_and(|since| since.elapsed() >= duration)
            }
            Phase::Idle | Phase::Down { .. } => true,
            Phase::Starting { .. } => false,
        }
    }

    /// The link, after at most one attempt to make it.
    pub(crate) async fn link(&self) -> Result<Arc<Link>, Failure> {
        if let Some(link) = self.current().filter(|_| self.queue.try_lock().is_ok()) {
            return Ok(link);
        }
        futures_util::future::join(self.queue.lock(), self.wait_for_link(None)).await.1
    }

    /// Like [`Channel::link`], but gives up once the attempt has run for `patience`, counted from its own start.
    /// So a server that never answers delays one list, and not every list.
    pub(crate) async fn link_within(&self, patience: Duration) -> Result<Arc<Link>, Failure> {
        self.wait_for_link(Some(patience)).await
    }

    async fn wait_for_link(&self, patience: Option<Duration>) -> Result<Arc<Link>, Failure> {
        if let Some(link) = self.current() {
            return Ok(link);
        }
        let state = &self.state;
        let mut phases = state.phase.subscribe();
        let mut attempted = false;
        let cause = loop {
            let phase = phases.borrow_and_update().clone();
            let mut deadline = None;
            match phase {
                Phase::Up(link) if link.connection.inbox.is_current() => return Ok(link),
                _ if state.upstream.is_closed() => break Failure::new("it was stopped"),
                Phase::Up(_) => {}
                Phase::Idle => {
                    attempted = true;
                    state.start();
                }
                Phase::Starting { since } => {
                    attempted = true;
                    deadline = patience.map(|patience| since + patience);
                }
                Phase::Down { cause, .. } if attempted => break cause,
                Phase::Down { cause, until } if until > Instant::now() + WORTH_WAITING => {
                    let wait = (until - Instant::now()).as_secs() + 1;
                    break Failure::new(format!("{cause}; the next attempt is in {wait} s"));
                }
                Phase::Down { .. } => attempted = true,
            }
            let changed = state.upstream.closed.run_until_cancelled(phases.changed());
            let Some(deadline) = deadline else {
                changed.await;
                continue;
            };
            if timeout_at(deadline, changed).await.is_err() {
                let cause = Failure::new("it has not finished its handshake yet");
                state.upstream.health.failed(&cause);
                break cause;
            }
        };
        state.missed.store(true, Ordering::Relaxed);
        Err(cause)
    }
}

impl State {
    pub(super) fn current(&self) -> Option<Arc<Link>> {
        match &*self.phase.borrow() {
            Phase::Up(link) if link.connection.inbox.is_current() => Some(link.clone()),
            _ => None,
        }
    }

    fn start(&self) {
        self.phase.send_if_modified(|phase| {
            let was_idle = matches!(phase, Phase::Idle);
            if was_idle {
                *phase = Phase::Starting { since: Instant::now() };
            }
            was_idle
        });
    }

    async fn keep(self: Arc<Self>) {
        let mut phases = self.phase.subscribe();
        let mut setups = self.upstream.setup.subscribe();
        let mut failures = 0;
        while phases.wait_for(|phase| matches!(phase, Phase::Starting { .. })).await.is_ok() {
            setups.mark_unchanged();
            let started = Instant::now();
            let (was_up, ending) = self.run_link(&mut setups, failures > 0).await;
            if was_up && started.elapsed() >= STABLE_AFTER {
                failures = 0;
            }
            let restart = match ending {
                Ending::Stopped => false,
                Ending::Reconfigured => true,
                Ending::Failed(cause @ Failure::LoginNeeded(_)) => {
                    self.await_login(cause, &mut setups).await;
                    self.start();
                    continue;
                }
                Ending::Failed(cause) => {
                    failures += 1;
                    self.back_off(cause, failures, &mut setups).await;
                    !self.topics.lock().is_empty()
                }
            };
            self.phase.send_replace(Phase::Idle);
            if restart && !self.upstream.is_closed() {
                self.missed.store(true, Ordering::Relaxed);
                self.start();
            }
        }
    }

    async fn back_off(&self, cause: Failure, failures: u32, setups: &mut watch::Receiver<Arc<Setup>>) {
        if cause == Failure::SessionLost && failures == 1 {
            return tracing::info!("server {} has lost a session; starting a new one", self.upstream.name);
        }
        self.upstream.health.failed(&cause);
        let wait = (FIRST_BACK_OFF * (1 << (failures - 1).min(10))).min(LONGEST_BACK_OFF);
        self.phase.send_replace(Phase::Down { cause, until: Instant::now() + wait });
        tokio::select! {
            () = sleep(wait) => {}
            _ = setups.changed() => {}
        }
    }

    /// No back-off grows, since the next call may follow a login. Returns when there is a reason to try again.
    async fn await_login(&self, cause: Failure, setups: &mut watch::Receiver<Arc<Setup>>) {
        let login = self.login_change();
        self.back_off(cause, 1, &mut setups.clone()).await;
        let mut phases = self.phase.subscribe();
        self.phase.send_replace(Phase::Idle);
        tokio::select! {
            () = login => {}
            _ = setups.changed() => {}
            _ = phases.wait_for(|phase| matches!(phase, Phase::Starting { .. })) => {}
        }
    }

    fn login_change(&self) -> impl Future<Output = ()> + use<> {
        OptionFuture::from(self.upstream.setup().transport.account().cloned().map(Account::login_change))
            .map(drop)
    }

    /// One link, from its handshake to its end. Also says whether it ever came up.
    async fn run_link(&self, setups: &mut watch::Receiver<Arc<Setup>>, is_restart: bool) -> (bool, Ending) {
        let link = tokio::select! {
            link = self.connect() => link,
            _ = setups.changed() => return (false, Ending::Reconfigured),
        };
        let link = match link {
            Ok(link) => link,
            Err(_) if self.upstream.is_closed() => return (false, Ending::Stopped),
            Err(cause) => return (false, Ending::Failed(cause)),
        };
        let _running = self.upstream.health.running(link.greeting.revision, is_restart);
        self.phase.send_replace(Phase::Up(link.clone()));
        if self.missed.swap(false, Ordering::Relaxed) {
            let offered = List::WATCHED.into_iter().filter(|list| link.greeting.offers(&[list.capability()]));
            for list in offered {
                link.connection.inbox.note(Call::new(list.notification(), None), None);
            }
        }
        let inbox = &link.connection.inbox;
        tokio::select! {
            () = inbox.retired.cancelled() => return (true, inbox.failure().map_or(Ending::Stopped, Ending::Failed)),
            _ = setups.changed() => {}
            // A session and its streams are one user's, and the next login may be another's.
            () = inbox.rests_on_login.notified().then(|()| self.login_change()) => {}
        }
        inbox.retired.cancel();
        (true, Ending::Reconfigured)
    }

    async fn connect(&self) -> Result<Arc<Link>, Failure> {
        let _starting = self.upstream.health.starting();
        let handshake = Handshake {
            upstream: &self.upstream,
            hello: &self.hello,
            sharing: self.sharing,
            owner: &self.owner,
            listeners: &self.listeners,
        };
        let limit = self.upstream.setup().limits.start_timeout;
        let late = || {
            Failure::new(format!("it did not finish its handshake within {limit:?} (limits.start_timeout)"))
        };
        let (connection, greeting) = timeout(limit, handshake.run()).await.map_err(|_| late())??;
        let link = Arc::new(Link::new(connection, greeting, self.hello.clone()));
        let topics: Vec<Topic> = self.topics.lock().keys().cloned().collect();
        futures_util::future::join_all(topics.iter().map(|topic| link.resubscribe(topic))).await;
        link.connection.inbox.mark_ready();
        Ok(link)
    }
}

enum Ending {
    /// By our own wish. The next call starts it again.
    Stopped,
    Reconfigured,
    Failed(Failure),
}
