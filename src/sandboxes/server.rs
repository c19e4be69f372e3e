//! A stdio server in a sandbox.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use reeve_policies::text::printable;
use reeve_proxy::settings::{Launched, Launcher, Pending, Process, Program};
use reeve_sandbox::container::{self, Startup};
use reeve_sandbox::{Backend, End, Launch, Life, Limits, Session, request_stop};
use tokio::sync::{oneshot, watch};

use super::{Running, Sandboxes, Wanted};
use crate::config::OwnFiles;

/// How long a server gets to exit after its input is closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Confined {
    pub workload: String,
    pub own_files: Arc<OwnFiles>,
    /// Its policy's fields that only a new sandbox can change.
    pub statics: [(&'static str, String); 9],
    pub sandboxes: Arc<Sandboxes>,
    pub image: Option<FromImage>,
}

/// The first word of such a server's command is its image.
#[derive(Debug)]
pub(crate) struct FromImage {
    pub options: container::Options,
    /// The other words take the place of the image's entry point, and not only of its arguments.
    pub has_command: bool,
    pub has_cwd: bool,
}

struct Server {
    /// How it ended. The channel closes once its sandbox is gone.
    ended: watch::Receiver<Option<String>>,
    _wanted: oneshot::Sender<()>,
}

impl fmt::Debug for Confined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Confined").field(&self.workload).finish()
    }
}

impl Launcher for Confined {
    fn fingerprint(&self) -> String {
        format!("{:?} {:?} {:?}", self.statics, self.own_files, self.image)
    }

    fn launch<'a>(&'a self, program: &'a Program) -> Pending<'a, Result<Launched, String>> {
        Box::pin(async { self.start(program).await.map_err(|error| format!("cannot confine it: {error:#}")) })
    }
}

impl Confined {
    async fn start(&self, program: &Program) -> anyhow::Result<Launched> {
        let wanted = Wanted {
            name: self.workload.clone(),
            backend: self.image.as_ref().map_or(Backend::Native, |image| Backend::Container(image.options)),
            image: self.image.as_ref().map(|_| program.command[0].clone()),
            command: program.command.clone(),
            workdir: self.image.as_ref().is_none_or(|image| image.has_cwd).then(|| program.cwd.clone()),
            kept_home: None,
            env: program.env.iter().map(|(name, value)| (name.clone(), value.expose().into())).collect(),
            limits: Limits::default(),
            own_files: self.own_files.clone(),
        };
        let running = self.sandboxes.start(wanted).await?;
        let launch = match &self.image {
            Some(image) => image.launch(&program.command).await?,
            None => Launch { command: program.command.iter().map(Into::into).collect(), ..Launch::default() },
        };
        let name = launch.command.first().context("its image has no entry point: give it a `command`")?;
        let Session { input, output, errors, life } =
            Session::start(running.sandbox.open(), &launch, true).await?;
        let ((tell, ended), (_wanted, unwanted)) = (watch::channel(None), oneshot::channel());
        tokio::spawn(live(running, life, tell, unwanted, name.to_string_lossy().into()));
        let process = Box::new(Server { ended, _wanted });
        Ok(Launched { stdin: Box::new(input), stdout: Box::new(output), stderr: Box::new(errors), process })
    }
}

impl FromImage {
    async fn launch(&self, words: &[String]) -> anyhow::Result<Launch> {
        let (image, written) = words.split_first().context("it has no image")?;
        let Startup { entrypoint, arguments, folder } = self.options.engine.startup_of(image).await?;
        let command = match written {
            _ if self.has_command => written.into(),
            [] => [entrypoint, arguments].concat(),
            _ => [&entrypoint, written].concat(),
        };
        let command = command.into_iter().map(Into::into).collect();
        Ok(Launch { command, folder: (!self.has_cwd).then_some(folder), ..Launch::default() })
    }
}

async fn live(
    running: Running,
    mut life: Life,
    tell: watch::Sender<Option<String>>,
    unwanted: oneshot::Receiver<()>,
    program: String,
) {
    let stopping = async {
        let _ = unwanted.await;
        tokio::time::sleep(GRACE).await;
        let _ = request_stop(running.sandbox.open(), GRACE).await;
    };
    let end = tokio::select! { end = life.ended() => end.ok(), () = stopping => None };
    tell.send_replace(Some(match end {
        Some(End::Exited(code)) => format!("it exited with status {code}"),
        Some(End::Killed(signal)) => format!("it was ended by signal {signal}"),
        Some(End::NotFound(why) | End::NotStarted(why)) => {
            format!("cannot start `{program}` in its sandbox: {}; is its folder granted?", printable(&why))
        }
        Some(End::TimedOut) | None => "its sandbox was lost".into(),
    }));
    running.end().await.iter().for_each(|notice| tracing::warn!("{}", printable(notice)));
}

impl Process for Server {
    fn wait(&mut self) -> Pending<'_, String> {
        Box::pin(async {
            self.ended.wait_for(Option::is_some).await.ok().and_then(|how| how.clone()).unwrap_or_default()
        })
    }

    fn stop(self: Box<Self>) -> Pending<'static, ()> {
        let mut ended = self.ended;
        Box::pin(async move { while ended.changed().await.is_ok() {} })
    }
}
