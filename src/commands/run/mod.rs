//! `reeve run`

mod agents;
pub(super) mod backend;
mod detach;
pub(super) mod flags;
mod pod;
mod summary;

use std::ffi::OsString;
use std::fs::File;
use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use reeve_control::StateDir;
use reeve_sandbox::{Backend, End, Limits, attach, native};
use ring::rand::{SystemRandom, generate};
use rustix::fs::{FlockOperation, flock};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use self::backend::BackendFlags;
use self::detach::Detached;
use self::flags::{Bytes, Publish, Variable};
use self::summary::Refusals;
use crate::config::{Interval, Location, Role, Run};
use crate::failure::{Failure, Outcome};
use crate::instance::{Instance, Start};
use crate::sandboxes::Wanted;
use crate::sandboxes::door::{self, Door};
use crate::sandboxes::ports::publish;

/// Run a command in a sandbox whose only way out is Reeve
///
/// It exits with the command's status: 124 if its time ran out, 125 if it could not be confined, 126 if it could not
/// be started, and 127 if it was not found.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve run -- make test
  reeve run --preset claude-code --preset github-readonly -- claude
  reeve run --backend docker --image python:3 -- python
  reeve run --preset pypi -- pip install --user requests
  reeve run --policy policy.yaml --provider github --name app --publish 8080:3000 -- bash")]
pub(super) struct Args {
    /// The config [default: a trusted ./reeve.yaml, else ~/.config/reeve/reeve.yaml, else none]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The policy, instead of the config's [default: the working folder, the system's programs, and no network]
    #[arg(long, short, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Add a preset to the policy; `reeve policy preset` lists them
    #[arg(long = "preset", value_name = "PRESET")]
    presets: Vec<String>,

    /// Give it this provider's placeholders [default: every provider with endpoints]
    #[arg(long = "provider", value_name = "NAME")]
    providers: Vec<String>,

    /// Its name in `ps`, `exec`, `stop` and the audit log. Its home folder is kept under this name, except in a pod
    #[arg(long, value_parser = flags::name)]
    name: Option<String>,

    /// Print its name once it has started, and leave it running. `reeve logs` shows its output
    #[arg(long, short)]
    detach: bool,

    /// Set a variable, or pass on one of yours
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<Variable>,

    /// Bring a port out, on the host's loopback unless an address is given
    #[arg(long, value_name = "[ADDRESS:]HOST:INSIDE")]
    publish: Vec<Publish>,

    /// The most memory that it may use, such as 512MiB or 2g
    #[arg(long, value_name = "SIZE")]
    memory: Option<Bytes>,

    /// The most processes and threads that it may have
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..=4_194_304))]
    pids: Option<u64>,

    /// End it after this long, such as 90s or 2h
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
    timeout: Option<Interval>,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    #[command(flatten)]
    backend: BackendFlags,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        if self.detach && !detach::is_second() {
            return detach::start_second();
        }
        let name = self.name.clone().map_or_else(fresh_name, Ok)?;
        let backend = self.backend.backend(state)?;
        let runtime = crate::runtime::on_this_thread()?;
        // For a limit, this process may have to be alone in its control group.
        if matches!(backend, Backend::Native) && self.memory.is_none() && self.pids.is_none() {
            native::start_ahead(runtime.handle().clone());
        }
        let run = Run {
            name: name.clone(),
            policy: self.policy.as_deref().map(path::absolute).transpose().map_err(Failure::input)?,
            presets: self.presets.clone(),
            providers: self.providers.clone(),
            logins: agents::logins(&self.presets),
        };
        let location = Location::for_run(self.config.as_deref(), run, state).map_err(Failure::input)?;
        let start = Start::load(location, Role::Sandbox, state)?;
        if let Some(Variable(name, _)) = self.env.iter().find(|it| start.config.holds_a_secret(&it.1)) {
            return Err(Failure::input(door::leak_by(name)));
        }
        agents::say_logins(&start.config.agents);
        let home = self.name.as_deref().map(|name| claim_home(state, name)).transpose()?;
        let wanted = Wanted {
            name,
            backend,
            image: self.backend.image.clone(),
            command: self.command.iter().map(|word| word.to_string_lossy().into()).collect(),
            workdir: Some(".".into()),
            kept_home: home.as_ref().map(|(path, _)| path.clone()),
            env: self.env.iter().map(|Variable(name, value)| (name.clone(), value.clone())).collect(),
            limits: Limits {
                memory_bytes: self.memory.map(|size| size.0),
                processes: self.pids,
                time: self.timeout.map(|time| time.0),
            },
            own_files: start.config.own_files.clone(),
        };
        let (mut status, mut detached) = (ExitCode::SUCCESS, Detached::default());
        let outcome = start.run(runtime, state, async |instance| {
            status = self.supervise(instance, wanted, state, &mut detached).await?;
            Ok(())
        });
        detached.finish(outcome.map(|_| status).map_err(Failure::unconfined))
    }

    async fn supervise(
        &self,
        instance: &Instance,
        wanted: Wanted,
        state: &StateDir,
        detached: &mut Detached,
    ) -> anyhow::Result<ExitCode> {
        let mut ports = Vec::new();
        for Publish { host, inside } in &self.publish {
            let listener =
                TcpListener::bind(host).await.with_context(|| format!("cannot publish on {host}"))?;
            if host.port() == 0 {
                summary::say(format_args!("port {inside} is published on {}", listener.local_addr()?));
            }
            ports.push((listener, *inside));
        }
        let door =
            Door::open(state, instance.audit.instance()).context("cannot open a socket for `reeve exec`")?;
        let mut refusals = Refusals::watch(&instance.audit);
        let name = wanted.name.clone();
        // Giving up drops the start, which removes what it has made.
        let mut running = tokio::select! {
            running = instance.sandboxes.start(wanted) => running?,
            number = interruption()? => return Ok(exit_code(End::Killed(number), &self.command[0])),
        };
        if let Some(Err(error)) = self.detach.then(|| detached.begin(state, &name)) {
            running.end().await;
            return Err(error).context("cannot detach");
        }
        let sandbox = &running.sandbox;
        let publishing = publish(&ports, sandbox);
        let command = async {
            agents::furnish(&self.presets, &running).await;
            attach(sandbox.open(), self.command.clone(), Vec::new(), true).await
        };
        let end = tokio::select! {
            end = command => end,
            _ = async { tokio::join!(door.serve(sandbox, |text| instance.holds_a_secret(text)), publishing, refusals.count()) } => Ok(End::Killed(9)),
        };
        let brought = running.sandbox.bring_back(insistence()).await;
        let notices = running.end().await;
        refusals.report();
        instance.finish_drafts().await;
        summary::say_waiting(&instance.advisor, &name);
        brought.iter().flatten().chain(&notices).for_each(summary::say);
        if let Err(loss) = brought {
            anyhow::bail!("{}", reeve_policies::text::printable(&loss.to_string()));
        }
        Ok(exit_code(end.context("lost the sandbox, or its output")?, &self.command[0]))
    }
}

/// Says why, where the command did not end by itself.
pub(super) fn exit_code(end: End, program: &OsString) -> ExitCode {
    let program = program.display();
    let (code, why) = match end {
        End::Exited(code) => return code.into(),
        End::Killed(signal) => return 128u8.saturating_add(signal).into(),
        End::TimedOut => (124, "the command was ended: its time ran out".into()),
        End::NotStarted(why) => (126, format!("cannot start `{program}`: {why}")),
        End::NotFound(_) => (
            127,
            format!(
                "`{program}` is not found in the sandbox: `filesystem_policy` must grant it and its libraries"
            ),
        ),
    };
    summary::say(why);
    code.into()
}

/// Returns at the second signal from now. The first may have been meant for the command, and giving up loses its work.
async fn insistence() {
    let next = async || match interruption() {
        Ok(signal) => drop(signal.await),
        Err(_) => std::future::pending().await,
    };
    next().await;
    summary::say("the workload's changes are being copied back: interrupt again to lose them");
    next().await;
}

/// The number of the first signal that asks this process to end.
fn interruption() -> std::io::Result<impl Future<Output = u8>> {
    let listen = |kind: SignalKind| {
        let mut stream = signal(kind)?;
        std::io::Result::Ok(Box::pin(
            async move { stream.recv().await.map_or(0, |()| kind.as_raw_value() as u8) },
        ))
    };
    let all =
        [listen(SignalKind::hangup())?, listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?];
    Ok(async { futures_util::future::select_all(all).await.0 })
}

fn fresh_name() -> Result<String, Failure> {
    let bytes =
        generate::<[u8; 4]>(&SystemRandom::new()).map_err(|_| Failure::runtime("there is no randomness"))?;
    Ok(format!("run-{:08x}", u32::from_ne_bytes(bytes.expose())))
}

/// The kept home of this name, and the lock that makes the name this run's.
fn claim_home(state: &StateDir, name: &str) -> Result<(PathBuf, File), Failure> {
    let folder = state.homes().join(name);
    let home = folder.join("home");
    let opened = StateDir::make_folder(&folder)
        .and_then(|()| std::fs::create_dir_all(&home))
        .and_then(|()| File::open(&folder));
    let lock = opened.map_err(|error| {
        Failure::runtime(format_args!("cannot make {}: {error}", home.display())).unconfined()
    })?;
    flock(&lock, FlockOperation::NonBlockingLockExclusive).map_err(|_| {
        Failure::input(format_args!(
            "a sandbox named `{name}` is running: use `reeve exec {name}`, or another --name"
        ))
    })?;
    Ok((home, lock))
}
