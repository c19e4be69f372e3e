//! The backend of Docker and Podman. The [`engine`] makes the namespaces and the [`mounts`], and the container's
//! standard input and output are the channel.

mod engine;
mod lookout;
mod mounts;

use std::process::Stdio;
use std::time::{Duration, Instant};

pub(crate) use engine::settings;
pub use engine::{Engine, Startup};
use reeve_init::limits::INIT_THREADS;
use reeve_init::message::{self, Found, Started};
use reeve_init::plan::{self, Access, Around, Grant, Plan};
use rustix::process::geteuid;
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::oneshot;
use tokio::time::timeout;

use self::mounts::{INIT, Mount};
use crate::backend::{Fence, with_progress};
use crate::scratch::Scratch;
use crate::user::Account;
use crate::{Layout, Protection, Refusal, Spec, image, view};

const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a container gets to go by itself, once its input is closed.
const END_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub engine: Engine,
    /// All of the image can be read, whatever the policy grants.
    pub whole_image: bool,
}

/// Dropping it removes the container. Close its input first.
struct Container {
    engine: Engine,
    name: String,
    client: Child,
}

enum Attempt {
    Running(Box<Container>, ChildStdout, ChildStdin, Found),
    NoImage,
}

pub(crate) async fn build(options: Options, spec: &Spec, layout: &Layout) -> Result<Fence, Refusal> {
    let Options { engine, whole_image } = options;
    let image =
        spec.image.as_deref().ok_or_else(|| Refusal::new("a container needs an image", "pass --image"))?;
    let (scratch, abandoned) = Scratch::make(&spec.scratch.join(engine.name()))
        .map_err(Refusal::cannot("make the sandbox's folder"))?;
    engine.sweep(abandoned);

    let account = Account::for_an_engine(spec);
    let limits = plan::Limits { time: spec.limits.time, ..plan::Limits::default() };
    let mut plan = view::plan(spec, layout, &account, limits, view::Station::Apart)?;
    let view = plan.take_view(Around::Container);
    plan.grants.extend(whole_image.then(|| Grant { path: "/".into(), access: Access::Read }));
    let lookout = lookout::Lookout::over(&view.covers);
    let mounts =
        mounts::stage(&view, plan.user, &scratch.path).map_err(Refusal::cannot("prepare the mounts"))?;
    let mut arguments = arguments(engine, spec, &plan, &mounts);
    arguments.extend(["--name".into(), scratch.name(), "--".into(), image.into()]);

    let mut attempt = Container::start(engine, &scratch, &arguments, &plan).await?;
    if let Attempt::NoImage = attempt {
        engine.pull(image).await?;
        attempt = Container::start(engine, &scratch, &arguments, &plan).await?;
    }
    let Attempt::Running(mut container, from_init, to_init, found) = attempt else {
        return Err(Refusal::new(format!("{engine} has no image {image}"), "check its name"));
    };
    if engine == Engine::Docker && found.has_user_namespace {
        let cause = "this Docker maps users to others, so files in the working folder would not be yours";
        return Err(Refusal::new(
            cause,
            "use `--backend podman`, or a Docker without rootless mode or `userns-remap`",
        ));
    }
    image::check_limits(
        spec.limits,
        &found,
        "a rootless engine needs cgroups of version 2; or leave the limit out",
    )?;
    layout.in_image.warn_of_missing(&found);

    let detail = format!("a {engine} container of {image}, with no network device");
    let mut protections =
        vec![Protection::applied("namespaces", detail), account.protection_in_a_container(spec)];
    protections.extend(Protection::of_the_init(found.landlock_abi, spec.limits));
    account.warn_if_locked_out(layout);
    lookout.warn(layout);
    let (ending, is_ending) = oneshot::channel::<()>();
    let life = tokio::spawn(async move {
        tokio::select! {
            _ = is_ending => drop(timeout(END_TIMEOUT, container.client.wait()).await),
            // That closes the container's input, which ends the init even if the engine does not answer.
            () = lookout.keep(engine) => drop(container.client.kill().await),
        }
        drop((container, scratch));
    });
    let removal = Box::pin(async move {
        drop(ending);
        life.await.ok().and(None)
    });
    Ok(Fence {
        from_init: Box::new(from_init),
        to_init: Box::new(to_init),
        exchange: None,
        protections,
        original: None,
        keeper: None,
        removal,
    })
}

fn arguments(engine: Engine, spec: &Spec, plan: &Plan, mounts: &[Mount]) -> Vec<String> {
    let always = [
        "run",
        "--rm",
        "--interactive",
        "--pull=never",
        "--network=none",
        "--cap-drop=ALL",
        "--security-opt=no-new-privileges",
        // For the init's resolver.
        "--sysctl=net.ipv4.ip_unprivileged_port_start=0",
        // The container's output is all of the workload's traffic.
        "--log-driver=none",
        // The engine would run the image's check outside the init's fence.
        "--no-healthcheck",
        "--init=false",
        "--sig-proxy=false",
        "--workdir=/",
        "--label=reeve.sandbox",
    ];
    let mut all = Vec::from(always.map(String::from));
    all.extend([format!("--entrypoint={INIT}"), format!("--user={}:{}", plan.user.uid, plan.user.gid)]);
    if engine == Engine::Podman {
        // It looks for the keys that detach even where there is no terminal.
        all.extend(["--detach-keys=", "--http-proxy=false", "--passwd=false"].map(String::from));
        all.extend((!geteuid().is_root()).then(|| "--userns=keep-id".into()));
    }
    let memory = spec.limits.memory_bytes.into_iter();
    all.extend(memory.flat_map(|bytes| [format!("--memory={bytes}"), format!("--memory-swap={bytes}")]));
    all.extend(spec.limits.processes.map(|count| format!("--pids-limit={}", count + INIT_THREADS)));
    all.extend(mounts.iter().map(Mount::flag));
    all
}

impl Container {
    async fn start(
        engine: Engine,
        scratch: &Scratch,
        arguments: &[String],
        plan: &Plan,
    ) -> Result<Attempt, Refusal> {
        let mut command = engine.command();
        let errors = scratch.errors().map_err(Refusal::cannot("write to the sandbox's folder"))?;
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors);
        let mut client =
            tokio::process::Command::from(command).spawn().map_err(|error| engine.is_missing(error))?;
        let pipes = client.stdout.take().zip(client.stdin.take());
        let (output, input) = pipes.ok_or_else(|| Refusal::bare(format!("{engine} has no pipes")))?;
        let mut container = Container { engine, name: scratch.name(), client };
        // Bound after the container, so that they are dropped before it.
        let (mut output, mut input) = (output, input);
        let greeting = async {
            message::send(&mut input, plan).await?;
            message::receive::<Started>(&mut output).await
        };
        match with_progress(format!("{engine} to start the container"), START_TIMEOUT, greeting).await? {
            Ok(Started::Ready(found)) => Ok(Attempt::Running(container.into(), output, input, found)),
            Ok(Started::Failed(cause) | Started::NoNamespaces(cause)) => {
                Err(Refusal::new(cause, format!("`reeve doctor --backend {engine}` tries a plain container")))
            }
            Err(error) => {
                drop(input);
                let _ = timeout(END_TIMEOUT, container.client.wait()).await;
                match scratch.complaint() {
                    text if text.trim().is_empty() => {
                        Err(engine.refusal("start the container", &error.to_string()))
                    }
                    text if engine::says_no_image(&text) => Ok(Attempt::NoImage),
                    text => Err(engine.refusal("start the container", &text)),
                }
            }
        }
    }
}

impl Drop for Container {
    /// A client that is killed while the engine creates a container leaves it behind, so it is waited for.
    fn drop(&mut self) {
        let start = Instant::now();
        let status = loop {
            match self.client.try_wait() {
                Ok(None) if start.elapsed() < END_TIMEOUT => std::thread::sleep(Duration::from_millis(10)),
                status => break status.ok().flatten(),
            }
        };
        if status.is_none_or(|status| status.code().is_none()) {
            let _ = self.client.start_kill();
            self.engine.remove(&self.name);
        }
    }
}
