//! The seam between a way of fencing a workload in and all that every way shares.

use std::fmt::Display;
use std::pin::{Pin, pin};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::process::ChildStderr;
use tokio::time::{Instant, timeout_at};

use crate::carry::Original;
use crate::{Guarded, Layout, Limits, Refusal, Spec, container, kubernetes, microvm, native, search};

/// The first Landlock that governs truncation.
const WHOLE_LANDLOCK: u32 = 3;
pub(crate) const FIRST_PROGRESS: Duration = Duration::from_secs(3);
pub(crate) const LATER_PROGRESS: Duration = Duration::from_secs(15);

#[derive(Debug, Clone)]
pub enum Backend {
    Native,
    Container(container::Options),
    MicroVm(microvm::Options),
    Kubernetes(Box<kubernetes::Options>),
}

/// One promise, and whether this sandbox keeps it.
#[derive(Debug, Clone)]
pub struct Protection {
    pub name: &'static str,
    pub applied: bool,
    pub detail: String,
}

/// A fence whose init has taken its plan and said that it is ready.
pub(crate) struct Fence {
    /// The init's standard output and input. When the input closes, the init ends the workload.
    pub(crate) from_init: Box<dyn AsyncRead + Send + Unpin>,
    pub(crate) to_init: Box<dyn AsyncWrite + Send + Unpin>,
    /// Where the init hands connections over, the socket on which its lines arrive.
    pub(crate) exchange: Option<UnixStream>,
    pub(crate) protections: Vec<Protection>,
    /// Where the workload has only a copy of the working folder, what that was made of.
    pub(crate) original: Option<Original>,
    /// Where the init has a parent outside the fence that waits for it, that one's standard error.
    pub(crate) keeper: Option<ChildStderr>,
    /// Run once the streams are closed: waits for the workload to be gone, and removes what was made for it.
    /// Returns what the operator should be told.
    pub(crate) removal: Pin<Box<dyn Future<Output = Option<String>> + Send>>,
}

impl Backend {
    pub fn name(&self) -> &'static str {
        match self {
            Backend::Native => "native",
            Backend::MicroVm(_) => "microvm",
            Backend::Container(options) => options.engine.name(),
            Backend::Kubernetes(_) => "kubernetes",
        }
    }

    /// Adds the files that this backend makes Reeve's own.
    pub fn guard(&self, mut guarded: Guarded) -> Guarded {
        match self {
            Backend::Native => {}
            Backend::Kubernetes(_) => kubernetes::guard(&mut guarded),
            Backend::Container(_) | Backend::MicroVm(_) => guarded.fixed.extend(container::settings()),
        }
        guarded
    }

    pub(crate) async fn build(&self, spec: &Spec, layout: &Layout) -> Result<Fence, Refusal> {
        search::leave_out_what_is_writable(layout);
        match self {
            Backend::Native => native::build(spec, layout).await,
            Backend::MicroVm(options) => microvm::build(options, spec, layout).await,
            Backend::Container(options) => container::build(*options, spec, layout).await,
            Backend::Kubernetes(options) => Box::pin(kubernetes::build(options, spec, layout)).await,
        }
    }
}

/// Waits for a slow step, and says so meanwhile. `what` completes "waiting for …".
pub async fn with_progress<T>(
    what: impl Display,
    limit: Duration,
    step: impl Future<Output = T>,
) -> Result<T, Refusal> {
    let (mut step, end) = (pin!(step), Instant::now() + limit);
    let mut next = Instant::now() + FIRST_PROGRESS;
    loop {
        match timeout_at(next.min(end), &mut step).await {
            Ok(done) => return Ok(done),
            Err(_) if next < end => tracing::info!("waiting for {what}"),
            Err(_) => {
                return Err(Refusal::bare(format!("gave up waiting for {what} after {} s", limit.as_secs())));
            }
        }
        next += LATER_PROGRESS;
    }
}

impl Protection {
    /// Those that are the same on every backend. The backend has made sure of the limits.
    pub(crate) fn of_the_init(landlock_abi: u32, limits: Limits) -> impl Iterator<Item = Self> {
        let landlock = match landlock_abi {
            WHOLE_LANDLOCK.. => Protection::applied("landlock", format!("ABI {landlock_abi}")),
            _ => Protection::missing(
                "landlock",
                "it needs Linux 6.2 with Landlock on; mounts alone hold the workload to its grants",
            ),
        };
        let seccomp =
            Protection::applied("seccomp", "system calls are filtered, and each connection is judged");
        let limits = [
            ("memory", limits.memory_bytes.map(|bytes| format!("{bytes} bytes"))),
            ("pids", limits.processes.map(|count| format!("{count} processes and threads"))),
            ("timeout", limits.time.map(|time| format!("{time:?}"))),
        ];
        let limits = limits.into_iter().filter_map(|(name, limit)| Some(Protection::applied(name, limit?)));
        [landlock, seccomp].into_iter().chain(limits)
    }

    pub(crate) fn applied(name: &'static str, detail: impl Into<String>) -> Self {
        Protection { name, applied: true, detail: detail.into() }
    }

    pub(crate) fn missing(name: &'static str, detail: impl Into<String>) -> Self {
        Protection { name, applied: false, detail: detail.into() }
    }
}
