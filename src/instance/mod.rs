//! A running gateway with all that surrounds it: its audit log, its control socket, its reloads and its end.

mod control;
mod desk;
mod monitor;
mod reload;
mod signals;
mod tls;
mod writer;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use parking_lot::Mutex;
use reeve_advisor::Advisor;
use reeve_control::socket::ControlSocket;
use reeve_control::{AuditLog, ControlServer, DeskServer, InstanceStatus, Mode, StateDir};
use reeve_proxy::Gateway;
use reeve_proxy::settings::Settings;
use tokio::runtime::Runtime;
use tokio::sync::Notify;

use crate::config::{Config, Errors, Inputs, Location, Operating, Role, Secrets};
use crate::failure::{Failure, Outcome};
use crate::sandboxes::Sandboxes;
use control::Control;
use desk::{Desk, Home};
use reload::Reloader;
use signals::Signals;
use tls::Identity;
use writer::Wait;

/// How long an exit waits for the last refusals to become drafts.
const DRAFT_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a start reads the files again because one changed as it was read.
const MAX_REREADS: usize = 2;

/// A config that has loaded, with what it takes to load it again.
pub(crate) struct Start {
    location: Location,
    role: Role,
    sandboxes: Arc<Sandboxes>,
    inputs: Inputs,
    pub config: Config,
}

pub(crate) struct Instance {
    pub gateway: Arc<Gateway>,
    pub audit: Arc<AuditLog>,
    pub sandboxes: Arc<Sandboxes>,
    pub advisor: Arc<Advisor>,
    reloader: OnceLock<Reloader>,
    identity: Option<Arc<Identity>>,
    location: Location,
    role: Role,
    started: Timestamp,
    /// No request ever takes this lock.
    in_force: Mutex<InForce>,
    /// Signalled when `next_expiry` may have moved.
    applied: Notify,
}

struct InForce {
    config: Config,
    policy_revision: String,
    next_expiry: Option<Timestamp>,
    reloads: u64,
    reload_error: Option<String>,
}

impl Start {
    pub(crate) fn load(location: Location, role: Role, state: &StateDir) -> Result<Self, Failure> {
        Self::try_load(location, role, state).map_err(Failure::input)
    }

    pub(crate) fn try_load(location: Location, role: Role, state: &StateDir) -> Result<Self, Errors> {
        let (sandboxes, mut wait) = (Sandboxes::new(state), Wait::at_the_start());
        let (mut secrets, mut rereads) = (Secrets::default(), 0);
        let (config, inputs) = loop {
            let mut inputs = Inputs::default();
            let loaded = Config::load(&location, role, &sandboxes, &secrets, &mut inputs);
            match wait.find(inputs.paths()) {
                Some(_) => wait.sit_out(),
                None if rereads < MAX_REREADS && inputs.changed() => rereads += 1,
                None => break (loaded?, inputs),
            }
            // The next reading then asks no password manager again.
            secrets = loaded.map_or(secrets, |config| config.secrets);
        };
        config.warnings.iter().for_each(|warning| tracing::warn!("{}", warning.one_line()));
        Ok(Start { location, role, sandboxes, inputs, config })
    }

    /// Notes the listener's real address.
    pub(crate) fn bound_to(&mut self, address: SocketAddr) {
        if let Role::Http { bound, .. } = &mut self.role {
            *bound = Some(address);
        }
    }

    /// Runs an instance until `door` returns or a signal stops it.
    pub(crate) fn run(
        self,
        runtime: Runtime,
        state: &StateDir,
        door: impl AsyncFnOnce(&Arc<Instance>) -> anyhow::Result<()>,
    ) -> Outcome {
        reeve_sandbox::native::raise_open_files();
        let outcome = runtime.block_on(self.live(state, door));
        // A read of stdin cannot be cancelled, and must not keep the process alive.
        runtime.shutdown_background();
        outcome?;
        Ok(ExitCode::SUCCESS)
    }

    async fn live(
        self,
        state: &StateDir,
        door: impl AsyncFnOnce(&Arc<Instance>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Start { location, role, sandboxes, inputs, config } = self;
        let mut signals = Signals::listen().context("cannot handle signals")?;
        let audit = Arc::new(AuditLog::open(state).map_err(anyhow::Error::msg)?);
        audit.set_max_file_bytes(config.max_audit_file_bytes);
        let socket = ControlSocket::bind(state, audit.instance())
            .with_context(|| format!("cannot open a control socket in {}", state.run().display()))?;
        let instance = Arc::new_cyclic(|own| Instance::new(own, config, location, role, audit, sandboxes));
        let reloader = Reloader::spawn(instance.clone(), inputs).context("cannot watch the config")?;
        instance.reloader.get_or_init(|| reloader.clone());
        let methods = |peer| {
            let mut methods = Control { instance: instance.clone(), reloader: reloader.clone() }.into_rpc();
            methods
                .merge(Desk { instance: instance.clone(), peer }.into_rpc())
                .expect("each name is in one trait");
            methods.into()
        };
        let mut is_hurried = false;
        let stopping = async {
            if signals.until_stop(&reloader).await && matches!(role, Role::Http { .. }) {
                tokio::select! {
                    () = instance.drain() => {}
                    () = signals.stop() => is_hurried = true,
                }
            }
        };
        let outcome = tokio::select! {
            outcome = door(&instance) => outcome,
            // `reeve run` passes its signals on to the command.
            () = stopping, if !matches!(role, Role::Sandbox) => Ok(()),
            () = reload::expire_rules(&instance, &reloader) => Ok(()),
            () = socket.serve(methods) => Ok(()),
        };
        instance.gateway.refuse_held().await;
        let ending = async {
            tokio::join!(instance.gateway.shutdown(), instance.finish_drafts());
            instance.gateway.flush().await;
        };
        tokio::select! {
            () = ending, if !is_hurried => {}
            () = async {}, if is_hurried => {}
            () = signals.stop() => {}
        }
        if let Err(error) = instance.audit.close() {
            tracing::warn!("{error}");
        }
        instance.advisor.close();
        outcome
    }
}

impl Instance {
    fn new(
        own: &Weak<Instance>,
        config: Config,
        location: Location,
        role: Role,
        audit: Arc<AuditLog>,
        sandboxes: Arc<Sandboxes>,
    ) -> Self {
        let started = Timestamp::now();
        let settings = config.settings(started);
        let advisor = Advisor::new(&sandboxes.state, config.advice.situation(started), Home(own.clone()));
        let identity = config.identity.clone().map(Identity::new);
        let (policy_revision, next_expiry) = summary(&settings);
        let in_force =
            Mutex::new(InForce { config, policy_revision, next_expiry, reloads: 0, reload_error: None });
        let gateway = Gateway::new(settings, audit.clone(), advisor.clone(), &sandboxes.state);
        sandboxes.bind(&gateway, &audit);
        Instance {
            gateway,
            audit,
            sandboxes,
            advisor,
            reloader: OnceLock::new(),
            identity,
            location,
            role,
            started,
            in_force,
            applied: Notify::new(),
        }
    }

    /// Hands the config in force, as of now, to all that runs on it.
    fn apply(&self, in_force: &mut InForce) {
        let now = Timestamp::now();
        let settings = in_force.config.settings(now);
        (in_force.policy_revision, in_force.next_expiry) = summary(&settings);
        if let (Some(identity), Some(key)) = (&self.identity, &in_force.config.identity) {
            identity.replace(key.clone());
        }
        self.audit.set_max_file_bytes(in_force.config.max_audit_file_bytes);
        self.gateway.reload(settings);
        self.advisor.set_situation(in_force.config.advice.situation(now));
        self.applied.notify_one();
    }

    async fn drain(&self) {
        let Operating { drain_delay, drain_timeout, .. } = self.in_force.lock().config.operating;
        if !self.gateway.drain(drain_delay, drain_timeout).await {
            tracing::warn!("what is still in flight after {drain_timeout:?} is cut off (shutdown.timeout)");
        }
    }

    /// So that a command which was refused and ended at once still leaves its drafts in the queue.
    pub(crate) async fn finish_drafts(&self) {
        if self.advisor.is_drafting() {
            let advisor = self.advisor.clone();
            let _ = tokio::task::spawn_blocking(move || advisor.finish_drafts(DRAFT_TIMEOUT)).await;
        }
    }

    pub(crate) fn holds_a_secret(&self, text: &str) -> bool {
        self.in_force.lock().config.holds_a_secret(text)
    }

    pub(crate) fn identity(&self) -> Option<Arc<dyn rustls::server::ResolvesServerCert>> {
        Some(self.identity.clone()?)
    }

    pub(crate) fn status(&self) -> InstanceStatus {
        let (mode, bound) = match self.role {
            Role::Http { bound, .. } => (Mode::Serve, bound),
            Role::Stdio => (Mode::Mcp, None),
            Role::Sandbox => (Mode::Run, None),
        };
        let scheme = if self.identity.is_some() { "https" } else { "http" };
        let in_force = self.in_force.lock();
        InstanceStatus {
            id: self.audit.instance().into(),
            pid: std::process::id(),
            mode,
            version: env!("CARGO_PKG_VERSION").into(),
            started: self.started,
            config: if self.location.is_absent {
                "none".into()
            } else {
                self.location.path.display().to_string()
            },
            listen: bound.map(|address| address.to_string()),
            url: bound.map(|address| format!("{scheme}://{address}")),
            policy_revision: in_force.policy_revision.clone(),
            reloads: in_force.reloads,
            reload_error: in_force.reload_error.clone(),
            audit_error: self.audit.error(),
            servers: self.gateway.status(),
            sandboxes: self.sandboxes.status(),
        }
    }
}

/// The main policy's revision, and when a rule of any policy next expires.
fn summary(settings: &Settings) -> (String, Option<Timestamp>) {
    let policies = settings.clients.iter().map(|client| &client.policy).chain([&settings.policy]);
    let policies = policies.chain(settings.workloads.iter().map(|workload| &workload.policy));
    (settings.policy.revision().into(), policies.filter_map(|policy| policy.next_expiry()).min())
}
