//! The sandboxes of one instance: the workload of `reeve run`, and the servers that have a `sandbox`.

pub(crate) mod door;
pub(crate) mod exposure;
pub(crate) mod log;
mod outside;
pub(crate) mod ports;
pub(crate) mod server;
pub(crate) mod statics;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use anyhow::Context;
use parking_lot::Mutex;
use reeve_control::{AuditLog, Coverage, Protection, SandboxStatus, StateDir};
use reeve_policies::text::printable;
use reeve_proxy::Gateway;
use reeve_proxy::doors::sandbox::Egress;
use reeve_sandbox::native::Shield;
use reeve_sandbox::{Backend, Guarded, Layout, Limits, Sandbox, Secrets, Spec};
use tokio::sync::watch;

use self::exposure::{Exposure, Kind};
use self::outside::Outside;
use crate::config::{Inputs, OwnFiles};

pub(crate) struct Sandboxes {
    pub state: StateDir,
    /// The config's files, as they were when they were last loaded or refused.
    pub loaded: watch::Sender<Inputs>,
    /// A config is loaded before there is a gateway, and names the sandboxes that will need one.
    instance: OnceLock<(Weak<Gateway>, Arc<AuditLog>)>,
    live: Mutex<Vec<Weak<Live>>>,
    shield: OnceLock<Result<Shield, String>>,
}

/// What a sandbox is to be, besides its policy.
pub(crate) struct Wanted {
    /// Its entry among the settings' workloads.
    pub name: String,
    pub backend: Backend,
    pub image: Option<String>,
    pub command: Vec<String>,
    /// Without one it works in a `/tmp` of its own, which only an image can.
    pub workdir: Option<PathBuf>,
    pub kept_home: Option<PathBuf>,
    pub env: Vec<(String, String)>,
    pub limits: Limits,
    pub own_files: Arc<OwnFiles>,
}

pub(crate) struct Running {
    pub sandbox: Sandbox,
    live: Arc<Live>,
    exposure: Option<Exposure>,
}

/// If a start fails or is given up, nothing has run, and the edit that answers it must not await `reeve trust`.
struct Unused(Option<Exposure>);

impl Drop for Unused {
    fn drop(&mut self) {
        drop(self.0.take().map(|exposure| exposure.end(true)));
    }
}

struct Live {
    status: SandboxStatus,
    layout: Arc<Layout>,
    guarded: Guarded,
}

impl Sandboxes {
    pub(crate) fn new(state: &StateDir) -> Arc<Self> {
        let (loaded, instance, live, shield) = Default::default();
        Arc::new(Sandboxes { state: state.clone(), loaded, instance, live, shield })
    }

    /// For the servers that have no sandbox. The error says why this host has none.
    pub(crate) fn shield(&self) -> Result<&Shield, &String> {
        self.shield.get_or_init(Shield::new).as_ref()
    }

    pub(crate) fn bind(&self, gateway: &Arc<Gateway>, audit: &Arc<AuditLog>) {
        self.instance.get_or_init(|| (Arc::downgrade(gateway), audit.clone()));
    }

    pub(crate) fn status(&self) -> Vec<SandboxStatus> {
        self.live.lock().iter().filter_map(Weak::upgrade).map(|live| live.status.clone()).collect()
    }

    /// One of `own_files` that this sandbox can reach, since it was not yet Reeve's when the sandbox was built.
    pub(crate) fn unguarded(&self, name: &str, own_files: &OwnFiles) -> Option<PathBuf> {
        let live = self.live.lock().iter().filter_map(Weak::upgrade).find(|live| live.status.name == name)?;
        let (Guarded { secret, fixed }, known) = (own_files.for_sandbox(), &live.guarded);
        let readable =
            secret.into_iter().filter(|path| !known.secret.contains(path) && live.layout.shows(path));
        let writable =
            fixed.into_iter().filter(|path| !known.fixed.contains(path) && live.layout.exposes(path));
        readable.chain(writable).next()
    }

    /// Builds a sandbox, and tells the operator and the audit log what it lacks.
    pub(crate) async fn start(&self, wanted: Wanted) -> anyhow::Result<Running> {
        let (gateway, audit) = self.instance.get().context("the instance has not started")?;
        let egress = Egress::new(gateway.upgrade().context("the instance is stopping")?, &wanted.name);
        let spec = wanted.spec(&egress, &self.state)?;
        let Wanted { name, backend, command, own_files, .. } = wanted;
        let layout = Arc::new(Layout::of(&spec)?);
        layout.warnings.iter().for_each(|warning| tracing::warn!("{}", printable(warning)));
        own_files.prepare(&layout)?;
        let exposed = own_files.loaded().filter(|(path, _)| layout.exposes(path));
        let outside = Arc::new(Outside::new(egress, &name, audit.clone(), self.loaded.subscribe()));
        let writable = layout.writable().map(Into::into).collect();
        let noting = async {
            Exposure::begin(&self.state, exposed, writable)
                .map(|exposure| Unused(Some(exposure)))
                .context("cannot note which policies the workload can reach")
        };
        let building = Sandbox::start(&backend, &spec, &layout, outside.clone());
        let (sandbox, noted) = if let Backend::Native = backend {
            // Nothing runs in a fence until it is handed out, so the notes can be taken while the init builds it.
            tokio::join!(biased; building, noting)
        } else {
            let noted = noting.await?;
            (building.await, Ok(noted))
        };
        let (sandbox, mut unused) = match (sandbox?, noted) {
            (sandbox, Ok(unused)) => (sandbox, unused),
            (sandbox, Err(error)) => {
                sandbox.end().await;
                return Err(error);
            }
        };
        for missing in sandbox.protections.iter().filter(|protection| !protection.applied) {
            tracing::warn!(
                "{name} runs without the protection `{}`: {}",
                missing.name,
                printable(&missing.detail)
            );
            outside.record_missing(missing)?;
        }
        let protections = sandbox.protections.iter().map(|protection| Protection {
            name: protection.name.into(),
            enforced: if protection.applied { Coverage::Full } else { Coverage::None },
            detail: protection.detail.clone(),
        });
        let status = SandboxStatus {
            name,
            backend: backend.name().into(),
            command,
            protections: protections.collect(),
        };
        let live = Arc::new(Live { status, layout, guarded: spec.guarded });
        let mut all = self.live.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&live));
        Ok(Running { sandbox, live, exposure: unused.0.take() })
    }
}

impl Wanted {
    fn spec(&self, egress: &Egress, state: &StateDir) -> anyhow::Result<Spec> {
        let scrubber = egress.scrubber();
        Ok(Spec {
            policy: egress.policy().context("the config no longer has this sandbox")?,
            image: self.image.clone(),
            shares_workdir: self.workdir.is_some(),
            workdir: self.workdir.as_ref().map_or(Ok("/tmp".into()), |it| {
                it.canonicalize().with_context(|| format!("cannot enter {}", it.display()))
            })?,
            home: env::home_dir().filter(|home| home.is_absolute()),
            kept_home: self.kept_home.clone(),
            scratch: state.sandboxes(),
            guarded: self.backend.guard(self.own_files.for_sandbox()),
            secrets: Secrets(Arc::new(move |text| scrubber.scrub_text(text) != text)),
            env: egress.placeholders().into_iter().chain(self.env.clone()).collect(),
            authority: egress.ca_certificate()?,
            limits: self.limits,
        })
    }
}

impl Running {
    /// Whether the workload sees, or could make, the host's own file at this path.
    pub(crate) fn reaches(&self, path: &Path) -> bool {
        self.live.layout.shows(path) || self.live.layout.exposes(path)
    }

    /// Returns, once the workload is gone, what the operator should look at.
    pub(crate) async fn end(self) -> Vec<String> {
        let (last_words, changed) =
            self.sandbox.end_and(|is_gone| self.exposure.map(|it| it.end(is_gone))).await;
        let created = self.live.layout.created().map(|path| {
            format!(
                "{} was created, and what it holds may run outside the sandbox: read it first",
                path.display()
            )
        });
        let changed =
            changed.into_iter().flat_map(|it| it.inspect_err(|error| tracing::warn!("{error}"))).flatten();
        let changed = changed.map(|note| {
            let (path, is_secret) = (note.path.display(), note.kind == Kind::Secret);
            let risk = if is_secret { ", which may have read the new secret" } else { "" };
            format!("{path} changed under the workload{risk}. It is not loaded until `reeve trust {path}`")
        });
        last_words.into_iter().chain(created).chain(changed).collect()
    }
}
