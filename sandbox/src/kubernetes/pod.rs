//! One pod and its NetworkPolicy, from their making to their removal.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::time::{Instant, sleep};

use super::cluster::{Cluster, Fault, Kind};
use super::exec::Exec;
use super::manifest::{self, Container, Manifest};
use super::status::{self, Progress};
use super::sweep;
use crate::Refusal;
use crate::backend::{FIRST_PROGRESS, LATER_PROGRESS};
use crate::scratch::Scratch;

const POLL: Duration = Duration::from_millis(200);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// How long a pod's status may lag behind its end.
const STATUS_LAG: Duration = Duration::from_secs(10);
/// How long a request that was given up is left to land, so that its removal does not overtake it.
const IN_FLIGHT: Duration = Duration::from_secs(2);
/// How long Ctrl-C may take.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping it removes both.
pub(super) struct Pod {
    cluster: Cluster,
    name: String,
    /// While it is locked, no other run takes the pod for abandoned. `None` once the pod is removed.
    claim: Option<Scratch>,
    /// Until then, a request to make it may still be on its way.
    is_answered: bool,
}

impl Pod {
    pub(super) async fn create(
        cluster: Cluster,
        manifest: &Manifest<'_>,
        scratch: &Path,
    ) -> Result<Self, Refusal> {
        let (claim, abandoned) = Scratch::make(&sweep::folder_for(&cluster, scratch))
            .map_err(Refusal::cannot("make the sandbox's folder"))?;
        let mut pod = Pod { name: claim.name(), cluster, claim: Some(claim), is_answered: false };
        let Pod { cluster, name, .. } = &pod;
        // First, so that the pod is never without it.
        let policy =
            match cluster.create(Kind::NetworkPolicy, &manifest::network_policy(name, manifest)).await {
                Ok(policy) => policy,
                Err(fault) => {
                    // The cluster has none of this run's, and what others have left is not to be forgotten.
                    abandoned.into_iter().for_each(Scratch::keep);
                    pod.claim = None;
                    return Err(pod.cluster.cannot("make the pod's NetworkPolicy")(fault));
                }
            };
        // What is left over may be what fills the namespace's quota.
        sweep::run(cluster, abandoned, &policy["metadata"]["creationTimestamp"]).await;
        let asked = manifest.pod(name);
        let made = cluster.create(Kind::Pod, &asked).await;
        pod.is_answered = !matches!(made, Err(Fault { status: None, .. }));
        match manifest::tampering(&asked, &made.map_err(pod.cluster.cannot("make the pod"))?) {
            None => Ok(pod),
            Some(field) => Err(Refusal::new(
                format!(
                    "the cluster has changed the pod's `{field}`, which may put a credential or a way out inside"
                ),
                "use a namespace in which nothing is injected into pods",
            )),
        }
    }

    pub(super) async fn until_running(&self, container: Container, deadline: Instant) -> Result<(), Refusal> {
        let start = Instant::now();
        let mut next_word = start + FIRST_PROGRESS;
        loop {
            let awaited = match self.read().await.map(|pod| status::progress(&pod, container)) {
                Ok(Progress::Running) => return Ok(()),
                Ok(Progress::Failed(refusal)) => return Err(refusal),
                Ok(Progress::Waiting(awaited)) => awaited,
                Err(Fault { status: Some(404), .. }) => {
                    return Err(Refusal::bare(format!("{self} has been deleted")));
                }
                Err(Fault { status: None | Some(429 | 500..), .. }) => "the API server to answer".into(),
                Err(fault) => return Err(self.cluster.cannot(format!("follow {self}"))(fault)),
            };
            if Instant::now() >= deadline {
                return Err(self.given_up(&awaited).await);
            } else if Instant::now() >= next_word {
                tracing::info!("waiting for {awaited}");
                next_word = Instant::now() + LATER_PROGRESS;
            }
            // A pod that waits long must not keep the API server busy.
            sleep((start.elapsed() / 20).clamp(POLL, SLOWEST_POLL)).await;
        }
    }

    /// A stream to a container's first process.
    pub(super) async fn exec(&self, container: Container) -> Result<(UnixStream, Exec), Refusal> {
        let Container { name, init } = container;
        let query =
            format!("container={name}&command={init}&command=join&stdin=true&stdout=true&stderr=true");
        let path = self.cluster.path(Kind::Pod, &format!("/{}/exec?{query}", self.name));
        let connection = async {
            self.cluster
                .client
                .connect(http::Request::get(path).body(Vec::new()).map_err(kube_client::Error::HttpError)?)
                .await
        };
        let connection =
            connection.await.map_err(Fault::from).map_err(self.cluster.cannot(format!("enter {self}")))?;
        Exec::over(connection).map_err(Refusal::cannot(format!("enter {self}")))
    }

    /// What ended the pod, if Reeve did not.
    pub(super) async fn fate(&self) -> Option<String> {
        let deadline = Instant::now() + STATUS_LAG;
        let fate = loop {
            match self.read().await {
                Ok(pod) if status::has_ended(&pod) || Instant::now() >= deadline => {
                    break status::fate(&pod);
                }
                Ok(_) => sleep(POLL).await,
                Err(fault) => break (fault.status == Some(404)).then(|| "it has been deleted".into()),
            }
        };
        fate.map(|fate| format!("{self} has ended: {fate}"))
    }

    pub(super) async fn remove(mut self) -> Result<(), Refusal> {
        let removed = sweep::remove(&self.cluster, &self.name).await;
        self.settle(removed.is_ok());
        removed.map_err(self.cluster.cannot(format!("remove {self}, which is left for the next run")))
    }

    fn settle(&mut self, is_removed: bool) {
        self.claim.take().filter(|_| !is_removed).into_iter().for_each(Scratch::keep);
    }

    async fn read(&self) -> Result<serde_json::Value, Fault> {
        self.cluster.get(Kind::Pod, &format!("/{}", self.name)).await
    }

    async fn given_up(&self, awaited: &str) -> Refusal {
        let events = self
            .cluster
            .get(Kind::Event, &format!("?fieldSelector=involvedObject.name%3D{}", self.name))
            .await;
        let warning = events.ok().as_ref().and_then(status::last_warning).filter(|it| !awaited.contains(it));
        let warning =
            warning.map(|warning| format!(". The cluster's last warning: {warning}")).unwrap_or_default();
        Refusal::new(
            format!("gave up waiting for {awaited}{warning}"),
            "ask for less, or raise --start-timeout",
        )
    }
}

impl Drop for Pod {
    /// A start that fails or is given up ends here. Its runtime cannot be waited on, so this takes one of its own.
    fn drop(&mut self) {
        if self.claim.is_none() {
            return;
        }
        let removal = async {
            if !self.is_answered {
                sleep(IN_FLIGHT).await;
            }
            let cluster = Cluster::with(self.cluster.config.clone()).ok()?;
            tokio::time::timeout(REMOVAL_TIMEOUT, sweep::remove(&cluster, &self.name)).await.ok()?.ok()
        };
        let remove =
            || tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?.block_on(removal);
        let removed = std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, remove).ok()?.join().ok()?
        });
        if removed.is_none() {
            tracing::warn!("cannot remove {self}, which is left for the next run");
        }
        // What was made even later than that, the next run finds.
        self.settle(removed.is_some() && self.is_answered);
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the pod {}/{}", self.cluster.namespace(), self.name)
    }
}
