//! One running data path: the settings in force, the servers and the sessions.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use reeve_control::counsel::Counsel;
use reeve_control::{Answer, AuditError, AuditLog, Kind, ServerStatus, StateDir};
use tokio_util::task::TaskTracker;

use crate::dial::{Dialler, Fetcher, System};
use crate::drain::Drain;
use crate::http::Authority;
use crate::mcp::session::{Lint, Sessions};
use crate::mcp::upstream::{Setup, Upstream};
use crate::oidc::Keys;
use crate::pipeline::Pipeline;
use crate::settings::{Settings, Transport};

/// Longer than a child can hold out against its closed input, SIGTERM and SIGKILL.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
const SWEEP_BOUNDS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(15));

pub struct Gateway {
    pub(crate) pipeline: Pipeline,
    pub(crate) sessions: Sessions,
    pub(crate) lint: Lint,
    pub(crate) keys: Keys,
    pub(crate) drain: Drain,
    upstreams: ArcSwap<Vec<Arc<Upstream>>>,
    pub(crate) authority: Authority,
    dialler: ArcSwap<Dialler>,
    /// Held for the whole of a reload.
    reloading: Mutex<()>,
    credential_rejected: Mutex<Option<Instant>>,
    cleanup: TaskTracker,
}

impl Gateway {
    /// Call it inside a runtime. No server is started until a client needs it.
    pub fn new(
        settings: Settings,
        audit: Arc<AuditLog>,
        counsel: Arc<dyn Counsel>,
        state: &StateDir,
    ) -> Arc<Gateway> {
        let dialler = Dialler::new(settings.dial.clone(), Arc::new(System), Arc::default());
        Gateway::with_dialler(settings, audit, counsel, state, dialler)
    }

    pub(crate) fn with_dialler(
        settings: Settings,
        audit: Arc<AuditLog>,
        counsel: Arc<dyn Counsel>,
        state: &StateDir,
        dialler: Dialler,
    ) -> Arc<Gateway> {
        let (settings, drain) = (Arc::new(settings), Drain::default());
        let gateway = Arc::new(Gateway {
            pipeline: Pipeline::new(settings.clone(), audit, counsel, drain.closed.clone()),
            keys: Keys::default(),
            drain,
            sessions: Sessions::default(),
            lint: Lint::default(),
            upstreams: ArcSwap::default(),
            authority: Authority::new(state),
            dialler: ArcSwap::from_pointee(dialler),
            reloading: Mutex::default(),
            credential_rejected: Mutex::default(),
            cleanup: TaskTracker::new(),
        });
        gateway.apply(settings);
        gateway.pipeline.telemetry.start(&Arc::downgrade(&gateway));
        tokio::spawn(sweep(Arc::downgrade(&gateway)));
        gateway
    }

    /// Every request from now on is judged by `settings`. Only servers whose own settings changed restart.
    pub fn reload(&self, settings: Settings) {
        self.apply(Arc::new(settings));
    }

    /// Tells every client to list its tools again.
    pub fn announce_tools(&self) {
        self.sessions.all().iter().for_each(|session| session.announce_tools());
    }

    pub fn status(&self) -> Vec<ServerStatus> {
        let transport = |upstream: &Upstream| match upstream.setup().transport {
            Transport::Stdio(_) => "stdio",
            Transport::Http(_) => "http",
        };
        self.upstreams().iter().map(|upstream| upstream.health.status(transport(upstream))).collect()
    }

    /// Ends every session, and returns when every child is gone and every renewed token is stored.
    pub async fn shutdown(&self) {
        let upstreams = self.upstreams.swap(Arc::default());
        self.sessions.close_where(|_| true);
        upstreams.iter().for_each(|upstream| upstream.close());
        self.cleanup.close();
        let settings = self.pipeline.settings();
        let rest = futures_util::future::join(self.cleanup.wait(), crate::oauth::settle(&settings));
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, rest).await;
    }

    /// Waits a little for the last spans and notices to leave.
    pub async fn flush(&self) {
        self.pipeline.telemetry.flush().await;
    }

    /// Puts an operator's answer in the audit log.
    pub fn record_answer(&self, mut answer: Answer) -> Result<(), AuditError> {
        let settings = self.pipeline.settings();
        for text in answer.reason.iter_mut().chain([&mut answer.title]) {
            *text = settings.scrubber.scrub_text(text).into_owned();
        }
        self.pipeline.audit.append_answer(&answer)?;
        if let Some(metrics) = self.pipeline.telemetry.metrics.get() {
            let kind = answer.item.map_or("rollback", Kind::name);
            metrics.answers.with_label_values(&[kind, answer.answer.name()]).inc();
        }
        Ok(())
    }

    /// When an upstream last answered 401 to a request that had been given a secret.
    pub fn credential_rejected(&self) -> Option<Instant> {
        *self.credential_rejected.lock()
    }

    pub(crate) fn note_rejected_credential(&self) {
        *self.credential_rejected.lock() = Some(Instant::now());
    }

    /// Under the settings now in force.
    pub fn fetcher(&self) -> Fetcher {
        Fetcher(self.dialler())
    }

    pub(crate) fn dialler(&self) -> Arc<Dialler> {
        self.dialler.load_full()
    }

    /// In the order of the config.
    pub(crate) fn upstreams(&self) -> Arc<Vec<Arc<Upstream>>> {
        self.upstreams.load_full()
    }

    pub(crate) fn upstream(&self, name: &str) -> Option<Arc<Upstream>> {
        self.upstreams.load().iter().find(|upstream| upstream.name == name).cloned()
    }

    fn apply(&self, settings: Arc<Settings>) {
        let _reloading = self.reloading.lock();
        let mut dialler = self.dialler();
        if dialler.settings != settings.dial {
            dialler = Arc::new(dialler.with(settings.dial.clone()));
            self.dialler.store(dialler.clone());
        }
        // The policy goes first, so that a new server is never reachable under the old one.
        let previous = self.pipeline.replace(settings.clone());
        let mut changed = Vec::new();
        let upstreams = settings.servers.iter().map(|server| {
            let setup = Setup {
                transport: server.transport.clone(),
                dialler: dialler.clone(),
                scrubber: settings.scrubber.clone(),
                limits: settings.limits,
            };
            let kept =
                self.upstream(&server.name).filter(|kept| kept.setup().is_shared() == setup.is_shared());
            if kept.as_ref().is_none_or(|kept| kept.update(setup.clone())) {
                changed.push(server.name.clone());
            }
            kept.unwrap_or_else(|| Upstream::new(server.name.clone(), setup, self.cleanup.clone()))
        });
        let upstreams = Arc::new(upstreams.collect::<Vec<_>>());
        for old in self.upstreams.swap(upstreams.clone()).iter() {
            if !upstreams.iter().any(|new| Arc::ptr_eq(old, new)) {
                old.close();
                changed.push(old.name.clone());
            }
        }
        self.sessions.close_where(|session| !session.fits(&settings));
        self.sessions.all().iter().for_each(|session| session.reloaded(&previous, &changed));
    }
}

/// Ends what has been idle for too long.
async fn sweep(gateway: Weak<Gateway>) {
    while let Some(gateway) = gateway.upgrade() {
        let timeout = gateway.pipeline.settings().limits.idle_timeout;
        gateway
            .sessions
            .close_where(|session| session.idle_since().is_some_and(|since| since.elapsed() >= timeout));
        gateway.sessions.all().iter().for_each(|session| session.sweep(timeout));
        gateway.upstreams().iter().for_each(|upstream| upstream.sweep());
        gateway.dialler().sweep();
        gateway.pipeline.sweep();
        drop(gateway);
        tokio::time::sleep((timeout / 4).clamp(SWEEP_BOUNDS.0, SWEEP_BOUNDS.1)).await;
    }
}
