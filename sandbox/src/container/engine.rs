//! An engine, by way of its own command. That knows the user's contexts, registry logins and rootless set-up, and
//! Podman has no daemon to ask instead.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, io, thread};

use reeve_policies::text::printable;
use serde_json::Value;

use super::END_TIMEOUT;
use crate::backend::with_progress;
use crate::scratch::Scratch;
use crate::{Refusal, search};

const PULL_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const ASK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Docker,
    Podman,
}

/// What an image says is to be run.
pub struct Startup {
    pub entrypoint: Vec<String>,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
}

impl Engine {
    /// Docker, unless only Podman is installed.
    pub fn installed() -> Self {
        let path = env::var_os("PATH").unwrap_or_default();
        let has = |engine: Engine| env::split_paths(&path).any(|folder| folder.join(engine.name()).is_file());
        if has(Engine::Podman) && !has(Engine::Docker) { Engine::Podman } else { Engine::Docker }
    }

    pub fn name(self) -> &'static str {
        match self {
            Engine::Docker => "docker",
            Engine::Podman => "podman",
        }
    }

    /// Pulls the image if it is missing.
    pub async fn startup_of(self, image: &str) -> Result<Startup, Refusal> {
        let config = &self.inspect(image).await?["Config"];
        let words = |key: &str| serde_json::from_value(config[key].clone()).unwrap_or_default();
        let folder = PathBuf::from("/").join(config["WorkingDir"].as_str().unwrap_or_default());
        Ok(Startup { entrypoint: words("Entrypoint"), arguments: words("Cmd"), folder })
    }

    async fn inspect(self, image: &str) -> Result<Value, Refusal> {
        let inspect = ["image", "inspect", "--", image];
        let mut said = self.ask(&inspect).await?;
        if said.as_ref().is_err_and(|complaint| says_no_image(complaint)) {
            self.pull(image).await?;
            said = self.ask(&inspect).await?;
        }
        let about = said.map_err(|complaint| self.refusal("inspect the image", &complaint))?;
        let [about] = serde_json::from_str(&about).map_err(Refusal::cannot("read the image's settings"))?;
        Ok(about)
    }

    /// It is in a group of its own, so that a Ctrl-C is Reeve's to deal with.
    pub(super) fn command(self) -> Command {
        let mut command = Command::new(self.name());
        command.env("PATH", search::path()).process_group(0).stdin(Stdio::null());
        command
    }

    /// The engine shows its own progress, on standard error.
    pub(super) async fn pull(self, image: &str) -> Result<(), Refusal> {
        tracing::info!("pulling {} with {self}", printable(image));
        let mut pull = tokio::process::Command::from(self.command());
        let pull = pull.args(["pull", "--", image]).stdout(io::stderr()).kill_on_drop(true).status();
        match with_progress(format!("{self} to pull the image"), PULL_TIMEOUT, pull).await? {
            Ok(status) if status.success() => Ok(()),
            Ok(_) => Err(Refusal::new(
                format!("{self} has no image {}, and cannot pull it", printable(image)),
                format!("check its name, `{self} login` to its registry, or build it"),
            )),
            Err(error) => Err(self.is_missing(error)),
        }
    }

    /// The image's id and variables. Pulls it if it is missing.
    pub(crate) async fn identify(self, image: &str) -> Result<(String, Vec<(String, String)>), Refusal> {
        let about = self.inspect(image).await?;
        let id = about["Id"].as_str().unwrap_or_default().trim_start_matches("sha256:");
        if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(self.refusal("inspect the image", "it gives no id"));
        }
        let env = about["Config"]["Env"].as_array().into_iter().flatten();
        let env = env
            .filter_map(|it| it.as_str()?.split_once('='))
            .map(|(name, value)| (name.into(), value.into()));
        Ok((id.into(), env.collect()))
    }

    /// Writes an image's files as one tar, by way of a container that never runs.
    pub(crate) async fn export(self, image: &str, scratch: &Scratch, to: &Path) -> Result<(), Refusal> {
        struct Created<'a>(Engine, &'a Scratch);
        impl Drop for Created<'_> {
            fn drop(&mut self) {
                self.0.clear_up(self.1);
            }
        }
        let (_created, name) = (Created(self, scratch), scratch.name());
        let errors = scratch.errors().map_err(Refusal::cannot("write to the image's folder"))?;
        let created = tokio::process::Command::from(self.command())
            .args([
                "create",
                "--network=none",
                "--label=reeve.sandbox",
                "--entrypoint=/none",
                "--name",
                &name,
                image,
            ])
            .stdout(Stdio::null())
            .stderr(errors)
            .status();
        let created = with_progress(format!("{self} to answer"), PULL_TIMEOUT, created).await?;
        let said = match created.map_err(|error| self.is_missing(error))?.success() {
            true => {
                self.ask_within(PULL_TIMEOUT, &["export", "--output", &to.to_string_lossy(), &name]).await?
            }
            false => Err(scratch.complaint()),
        };
        said.map(drop).map_err(|complaint| self.refusal("export the image", &complaint))
    }

    /// Removes what killed runs have left. A folder stays for as long as its container may.
    pub(crate) fn sweep(self, abandoned: Vec<Scratch>) {
        abandoned.into_iter().filter(|remains| !self.clear_up(remains)).for_each(Scratch::keep);
    }

    /// Returns whether the folder's container is surely gone. A client that is still at work may be about to create it.
    fn clear_up(self, scratch: &Scratch) -> bool {
        let has_ended = scratch.its_program_ends(END_TIMEOUT);
        self.remove(&scratch.name()) && has_ended
    }

    /// Ends and removes a container, if there is one of that name. Returns whether it is surely gone.
    pub(super) fn remove(self, name: &str) -> bool {
        let own: &[&str] = if self == Engine::Podman { &["--time=0", "--ignore"] } else { &[] };
        let (remove, end) =
            ([&["rm", "--force", "--volumes"], own, &[name]].concat(), Instant::now() + ASK_TIMEOUT);
        // An engine refuses while it is removing the container by itself.
        while !self.succeeds(&remove, end) {
            if Instant::now() > end || !self.succeeds(&["ps", "--quiet"], end) {
                return false;
            }
            thread::sleep(Duration::from_millis(100));
        }
        true
    }

    fn succeeds(self, arguments: &[&str], end: Instant) -> bool {
        let Ok(mut child) =
            self.command().args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        else {
            return false;
        };
        while matches!(child.try_wait(), Ok(None)) && Instant::now() < end {
            thread::sleep(Duration::from_millis(10));
        }
        child.kill().and_then(|()| child.wait()).is_ok_and(|status| status.success())
    }

    /// What it printed, or its complaint.
    async fn ask(self, arguments: &[&str]) -> Result<Result<String, String>, Refusal> {
        self.ask_within(ASK_TIMEOUT, arguments).await
    }

    async fn ask_within(
        self,
        limit: Duration,
        arguments: &[&str],
    ) -> Result<Result<String, String>, Refusal> {
        let output =
            tokio::process::Command::from(self.command()).args(arguments).kill_on_drop(true).output();
        let output = with_progress(format!("{self} to answer"), limit, output).await?;
        let output = output.map_err(|error| self.is_missing(error))?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) })
    }

    pub(super) fn is_missing(self, error: io::Error) -> Refusal {
        Refusal::new(format!("cannot run `{self}`: {error}"), "install it, or choose another --backend")
    }

    pub(super) fn refusal(self, what: &str, complaint: &str) -> Refusal {
        let fix = match complaint {
            it if it.contains("source path does not exist") => {
                "the engine must run on this machine, since the working folder is mounted into it".into()
            }
            it if it.contains("permission denied") && it.contains("docker.sock") => {
                "join the group `docker`, or use `--backend podman`".into()
            }
            it if it.contains("Cannot connect") => "start the engine, or point DOCKER_HOST at it".into(),
            _ => format!("see whether `{self} run` works by itself"),
        };
        let lines = complaint.lines().filter(|line| !line.trim().is_empty() && !line.contains(" --help'"));
        Refusal::new(
            format!("{self} cannot {what}: {}", printable(&lines.collect::<Vec<_>>().join("; "))),
            fix,
        )
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The folders of the engines' own settings, which name programs to run.
pub(crate) fn settings() -> impl Iterator<Item = PathBuf> {
    let named = |variable, default| {
        env::var_os(variable).map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(default)))
    };
    let containers = named("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("containers"));
    named("DOCKER_CONFIG", ".docker")
        .into_iter()
        .chain(containers)
        .filter(|it| it.is_absolute() && it.exists())
}

pub(super) fn says_no_image(complaint: &str) -> bool {
    ["No such image", "image not known"].iter().any(|words| complaint.contains(words))
}
