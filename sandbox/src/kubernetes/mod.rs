//! The backend of Kubernetes. A [`pod`] has two containers, each entered by an [`exec`] through the API server. The
//! first is sent the granted files, and ends. The second is the workload's, and its `exec` is the channel.

mod cluster;
mod exec;
mod manifest;
mod pod;
mod status;
mod sweep;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use reeve_init::limits::INIT_THREADS;
use reeve_init::message::{self, Found, Started};
use reeve_init::plan::{self, Access, Around, Plan, User, View};
use reeve_policies::text::printable;
use tokio::net::UnixStream;
use tokio::time::{Instant, timeout};

use self::cluster::Cluster;
pub(crate) use self::cluster::guard;
use self::exec::Exec;
use self::manifest::{FILLER, Manifest, WORKLOAD};
use self::pod::Pod;
use crate::backend::{Fence, with_progress};
use crate::carry::{self, COPY_TIMEOUT, Cargo, Original};
use crate::user::Account;
use crate::{Layout, Limits, Protection, Refusal, Spec, image, view};

/// How long the init may take to go, once the channel is closed.
const END_TIMEOUT: Duration = Duration::from_secs(15);
/// The pod's own first process, and the one that hands the init its streams.
const OTHER_PROCESSES: u64 = 2;

#[derive(Debug, Clone)]
pub struct Options {
    /// Each is the kubeconfig's, unless it is given.
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// The image that holds the init.
    pub init_image: String,
    pub pull_secrets: Vec<String>,
    pub runtime_class: Option<String>,
    pub node_selector: BTreeMap<String, String>,
    /// By the cluster's names and in its quantities.
    pub requests: BTreeMap<String, String>,
    pub limits: BTreeMap<String, String>,
    /// For each container to be scheduled, pulled and started.
    pub start_timeout: Duration,
}

pub(crate) async fn build(options: &Options, spec: &Spec, layout: &Layout) -> Result<Fence, Refusal> {
    let image = spec.image.as_deref().ok_or_else(|| Refusal::new("a pod needs an image", "pass --image"))?;
    say_what_differs(spec, layout)?;
    let (plan, view) = plan(spec, layout)?;
    let cargo = Cargo::new(view, spec, layout);
    let changes_the_image =
        |(grant, _): &(plan::Grant, _)| grant.access == Access::Write && !grant.path.starts_with("/dev");
    let manifest = Manifest {
        options,
        image,
        user: plan.user,
        memory_bytes: spec.limits.memory_bytes,
        mounts: cargo.mounts(),
        is_root_writable: layout.in_image.grants.iter().any(changes_the_image),
    };
    let pod = Pod::create(Cluster::connect(options).await?, &manifest, &spec.scratch).await?;
    let original = fill(&pod, cargo, options).await?;
    let (stream, exec, found) = confine(&pod, &plan, options).await?;
    image::check_limits(Limits { processes: None, ..spec.limits }, &found, "leave the limit out")?;
    layout.in_image.warn_of_missing(&found);

    let User { uid, gid, .. } = plan.user;
    let detail = format!("{pod}, of {image}. The init keeps the workload off its network device");
    let mut protections = vec![
        Protection::applied("namespaces", detail),
        Protection::applied("user", format!("{uid}:{gid}, with no capabilities")),
    ];
    protections.extend(Protection::of_the_init(found.landlock_abi, spec.limits));
    let (from_init, to_init) = stream.into_split();
    let removal = Box::pin(async move {
        // The init ends at the end of its input, and the `exec` only after that: this is the acknowledgement.
        let fate = match timeout(END_TIMEOUT, exec.ended()).await {
            Ok(Ok(())) => None,
            Ok(Err(error)) => {
                pod.fate().await.or(Some(format!("lost {pod}: {}", printable(&error.to_string()))))
            }
            Err(_) => pod.fate().await,
        };
        let left = pod.remove().await.err().map(|refusal| refusal.to_string());
        [fate, left].into_iter().flatten().reduce(|fate, left| format!("{fate}; {left}"))
    });
    let (from_init, to_init) = (Box::new(from_init), Box::new(to_init));
    Ok(Fence {
        from_init,
        to_init,
        exchange: None,
        protections,
        original: Some(original),
        keeper: None,
        removal,
    })
}

fn say_what_differs(spec: &Spec, layout: &Layout) -> Result<(), Refusal> {
    if let Some(socket) = layout.unix_sockets.first() {
        let cause = format!("a pod cannot reach {}, which `unix_sockets` lists", socket.display());
        return Err(Refusal::new(cause, "take it out of the policy, or use a backend on this machine"));
    }
    let inside = || layout.writable().filter(|path| path.starts_with(&spec.workdir));
    if let Some(file) =
        inside().next().filter(|_| !layout.is_writable(&spec.workdir) && !inside().any(|it| it.is_dir()))
    {
        let cause =
            format!("{} cannot be copied back: no folder is writable for it to arrive in", file.display());
        return Err(Refusal::new(cause, "grant its folder"));
    }
    for path in layout.writable().filter(|path| !path.starts_with(&spec.workdir)) {
        let path = path.to_string_lossy();
        tracing::warn!("{} is copied in, but only changes to the working folder come back", printable(&path));
    }
    if spec.kept_home.is_some() {
        tracing::info!("a pod's home starts empty, and is not kept");
    }
    Ok(())
}

fn plan(spec: &Spec, layout: &Layout) -> Result<(Plan, View), Refusal> {
    // A pod has no limit on processes. A user has one, on the whole node, so the pod gets a user to itself.
    let own_user = spec.limits.processes.map(|_| unused_id()).transpose()?;
    let account = Account::elsewhere(spec.policy.files(), own_user);
    let processes = spec.limits.processes.map(|count| count + INIT_THREADS + OTHER_PROCESSES);
    let limits = plan::Limits { time: spec.limits.time, processes, ..plan::Limits::default() };
    let spec = Spec { kept_home: None, ..spec.clone() };
    let mut plan = view::plan(&spec, layout, &account, limits, view::Station::Apart)?;
    let mut view = plan.take_view(Around::Pod);
    manifest::fit(&mut view);
    Ok((plan, view))
}

/// One of a thousand million, all above those of accounts.
fn unused_id() -> Result<u32, Refusal> {
    let random = ring::rand::generate(&ring::rand::SystemRandom::new());
    Ok(1 << 30 | u32::from_ne_bytes(random.map_err(Refusal::cannot("choose a user"))?.expose()) >> 2)
}

async fn fill(pod: &Pod, cargo: Cargo, options: &Options) -> Result<Original, Refusal> {
    let (mut stream, exec) = enter(pod, FILLER, options).await?;
    let copying = carry::over(&mut stream, std::future::pending(), move |stream| cargo.send(stream));
    let copied = with_progress("the files to be copied in", COPY_TIMEOUT, copying).await?;
    let (original, remarks) = copied.map_err(|error| {
        let cause = format!("cannot copy the files into {pod}: {}", printable(&error.to_string()));
        Refusal::new(cause, "`deny` keeps a folder from being copied")
    })?;
    remarks.iter().for_each(|remark| tracing::warn!("{}", printable(remark)));
    drop(stream);
    let _ = timeout(END_TIMEOUT, exec.ended()).await;
    Ok(original)
}

async fn confine(pod: &Pod, plan: &Plan, options: &Options) -> Result<(UnixStream, Exec, Found), Refusal> {
    let (mut stream, exec) = enter(pod, WORKLOAD, options).await?;
    let starting = async {
        message::send(&mut stream, plan).await?;
        message::receive(&mut stream).await
    };
    match with_progress("the init to build its fence", options.start_timeout, starting).await? {
        Ok(Started::Ready(found)) => Ok((stream, exec, found)),
        Ok(Started::Failed(cause) | Started::NoNamespaces(cause)) => Err(Refusal::new(
            format!("the node of {pod} cannot confine it: {}", printable(&cause)),
            "choose other nodes with --node-selector, or another --runtime-class",
        )),
        Err(error) => Err(lost(pod, exec, error).await),
    }
}

/// Waits for a container to run, and returns a stream to its init.
async fn enter(
    pod: &Pod,
    container: manifest::Container,
    options: &Options,
) -> Result<(UnixStream, Exec), Refusal> {
    pod.until_running(container, Instant::now() + options.start_timeout).await?;
    let entering = async {
        let (mut stream, exec) = pod.exec(container).await?;
        match message::receive::<String>(&mut stream).await {
            Ok(greeting) if greeting == message::greeting() => Ok((stream, exec)),
            Ok(_) => Err(Refusal::new(
                format!("the image {} holds the init of another version of Reeve", options.init_image),
                status::MAKE_THE_INITS_IMAGE,
            )),
            Err(error) => Err(lost(pod, exec, error).await),
        }
    };
    with_progress(format!("the init of {pod} to answer"), options.start_timeout, entering).await?
}

async fn lost(pod: &Pod, exec: Exec, error: io::Error) -> Refusal {
    let why = timeout(END_TIMEOUT, exec.ended()).await.ok().and_then(Result::err).unwrap_or(error);
    Refusal::bare(format!("lost the init of {pod}: {}", printable(&why.to_string())))
}
