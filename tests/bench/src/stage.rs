//! The processes of one run, in a temporary folder of their own.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const SECRET: &str = "bench-4e1d7c90b3a85f26";
pub(crate) const PLACEHOLDER: &str = "reeve:resolve:env:TOKEN";
/// Unless a stage says otherwise no process outlives this, which ends a call that would otherwise block for ever.
const LIFETIME: Duration = Duration::from_secs(120);

pub(crate) struct Stage {
    processes: Vec<Process>,
    folder: TempDir,
    lifetime: Duration,
}

struct Process {
    child: Child,
    _watchdog: mpsc::Sender<()>,
}

impl Stage {
    pub(crate) fn new() -> anyhow::Result<Self> {
        Stage::lasting(LIFETIME)
    }

    pub(crate) fn lasting(lifetime: Duration) -> anyhow::Result<Self> {
        Ok(Stage { processes: Vec::new(), folder: TempDir::with_prefix("reeve-bench-")?, lifetime })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl Display) -> anyhow::Result<()> {
        Ok(fs::write(self.path(name), content.to_string())?)
    }

    /// In one step, for a file that a running instance watches.
    pub(crate) fn replace(&self, name: &str, content: impl Display) -> anyhow::Result<()> {
        self.write("next", content)?;
        Ok(fs::rename(self.path("next"), self.path(name))?)
    }

    pub(crate) fn write_private(&self, name: &str, content: impl Display) -> anyhow::Result<()> {
        self.write(name, content)?;
        Ok(fs::set_permissions(self.path(name), Permissions::from_mode(0o600))?)
    }

    /// Starts `reeve serve` on the folder's `reeve.yaml`, and returns its process id and address.
    pub(crate) fn serve(&mut self) -> anyhow::Result<(u32, String)> {
        let args = ["serve", "--listen=127.0.0.1:0", "--config=reeve.yaml"];
        Ok((self.spawn(&built("reeve")?, &args)?.id(), self.address_of("reeve")?))
    }

    /// What a command of Reeve's prints.
    pub(crate) fn reeve(&self, args: &[&str]) -> anyhow::Result<String> {
        let output = self.command(&built("reeve")?, args).output()?;
        ensure!(output.status.success(), "reeve {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// How many calls of this tool or path the audit log shows as allowed.
    pub(crate) fn audited_calls(&self, target: &str) -> anyhow::Result<usize> {
        self.audited(target, "allow")
    }

    pub(crate) fn audited(&self, target: &str, verdict: &str) -> anyhow::Result<usize> {
        let mut count = 0;
        for entry in fs::read_dir(self.folder.path().join("state/audit"))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "jsonl") {
                for line in fs::read_to_string(path)?.lines() {
                    let record: Value = line.parse()?;
                    count += usize::from(record["target"] == target && record["verdict"] == verdict);
                }
            }
        }
        Ok(count)
    }

    pub(crate) fn command(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.folder.path()).env_remove("REEVE_LOG");
        command.env("BENCH_TOKEN", SECRET).env("REEVE_STATE_DIR", self.folder.path().join("state"));
        command
    }

    pub(crate) fn spawn(&mut self, program: &Path, args: &[&str]) -> anyhow::Result<&mut Child> {
        let log = File::create(self.log_of(program.file_name().unwrap_or_default()))?;
        let child =
            self.command(program, args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn();
        let child = child.with_context(|| format!("cannot start {}", program.display()))?;
        let (pid, (watchdog, dropped)) = (Pid::from_child(&child), mpsc::channel());
        let lifetime = self.lifetime;
        std::thread::spawn(move || {
            if dropped.recv_timeout(lifetime) == Err(RecvTimeoutError::Timeout) {
                kill_process(pid, Signal::KILL).ok();
            }
        });
        Ok(&mut self.processes.push_mut(Process { child, _watchdog: watchdog }).child)
    }

    fn log_of(&self, program: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(program).with_extension("log")
    }

    /// Waits for the program to log where it listens.
    pub(crate) fn address_of(&self, program: &str) -> anyhow::Result<String> {
        self.wait_for(program, |log| {
            let (_, rest) = log.split_once("listening on http://")?;
            Some(rest.split_once(char::is_whitespace)?.0.to_owned())
        })
    }

    /// Waits up to 30 s for `ready`, which is given what the program has logged.
    pub(crate) fn wait_for<T>(&self, program: &str, ready: impl Fn(&str) -> Option<T>) -> anyhow::Result<T> {
        let mut log = String::new();
        for _ in 0..3000 {
            log = fs::read_to_string(self.log_of(program))?;
            if let Some(found) = ready(&log) {
                return Ok(found);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        anyhow::bail!("{program} did not start to listen:\n{log}")
    }
}

/// It gets two seconds to end by itself, since a build that counts its branches writes the counts last.
impl Drop for Process {
    fn drop(&mut self) {
        for waited in 0..1000 {
            if !matches!(self.child.try_wait(), Ok(None)) {
                return;
            } else if waited == 0 {
                kill_process(Pid::from_child(&self.child), Signal::INT).ok();
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// A program of the workspace, which is beside this one.
pub(crate) fn built(name: &str) -> anyhow::Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    ensure!(path.exists(), "{} is missing: build the whole workspace, as `make bench` does", path.display());
    Ok(path)
}

/// Where `scripts/install` puts the peers.
pub(crate) fn tools() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools")
}

/// For a peer that cannot say which port it was given.
pub(crate) fn free_address() -> std::io::Result<SocketAddr> {
    TcpListener::bind("127.0.0.1:0")?.local_addr()
}
