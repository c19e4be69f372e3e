//! The processes of one run, in a temporary folder of their own.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{self, Child, Command};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::client::Client;
use crate::transport::{Http, Stdio, Transport};

pub(crate) const SERVER_PROGRAM: &str = "mcp-fixture";
pub(crate) const SECRET: &str = "bench-4e1d7c90b3a85f26";
pub(crate) const PLACEHOLDER: &str = "reeve:resolve:env:TOKEN";
/// The most that the policy lets `repeat` be asked for.
pub(crate) const MAX_TIMES: usize = 100_000;
/// No process outlives this, which ends a call that would otherwise block for ever.
const LIFETIME: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wire {
    Stdio,
    Http,
}

pub(crate) struct Stage {
    processes: Vec<Process>,
    folder: TempDir,
    revision: String,
}

struct Process {
    child: Child,
    _watchdog: mpsc::Sender<()>,
}

impl Stage {
    pub(crate) fn new(revision: &str) -> anyhow::Result<Self> {
        Ok(Stage {
            processes: Vec::new(),
            folder: TempDir::with_prefix("reeve-bench-")?,
            revision: revision.to_owned(),
        })
    }

    /// A client of the server itself.
    pub(crate) fn direct(&mut self, wire: Wire) -> anyhow::Result<Client> {
        let transport = self.open(wire, SERVER_PROGRAM, &self.server_args(wire))?;
        Client::connect(transport, &self.revision, "")
    }

    /// A client of Reeve's merged route, with the server behind it, and Reeve's process id.
    pub(crate) fn through_reeve(&mut self, door: Wire, wire: Wire) -> anyhow::Result<(Client, u32)> {
        self.configure(wire)?;
        let mut args = match door {
            Wire::Stdio => vec!["mcp"],
            Wire::Http => vec!["serve", "--listen=127.0.0.1:0"],
        };
        args.extend(["--config=reeve.yaml", "--state-dir=state"]);
        let transport = self.open(door, "reeve", &args.into_iter().map(String::from).collect::<Vec<_>>())?;
        let pid = self.processes.last().context("Reeve is not running")?.child.id();
        Ok((Client::connect(transport, &self.revision, "server__")?, pid))
    }

    /// How many calls of this tool the audit log shows as allowed.
    pub(crate) fn audited_calls(&self, tool: &str) -> anyhow::Result<usize> {
        let mut count = 0;
        for entry in fs::read_dir(self.folder.path().join("state/audit"))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "jsonl") {
                for line in fs::read_to_string(path)?.lines() {
                    let record: Value = line.parse()?;
                    count += usize::from(record["target"] == tool && record["verdict"] == "allow");
                }
            }
        }
        Ok(count)
    }

    fn server_args(&self, wire: Wire) -> Vec<String> {
        let transport = if wire == Wire::Http { "--transport=http" } else { "--transport=stdio" };
        vec![format!("--revisions={}", self.revision), transport.to_owned(), "--json-replies".to_owned()]
    }

    fn configure(&mut self, wire: Wire) -> anyhow::Result<()> {
        let args = self.server_args(wire);
        let server = match wire {
            Wire::Stdio => {
                let command =
                    [vec![beside_this_program(SERVER_PROGRAM)?.display().to_string()], args].concat();
                json!({"command": command, "env": {"TOKEN": PLACEHOLDER}})
            }
            Wire::Http => {
                self.spawn(SERVER_PROGRAM, &args)?;
                let url = format!("http://{}/mcp", self.address_of(SERVER_PROGRAM)?);
                json!({"url": url, "headers": {"Authorization": format!("Bearer {PLACEHOLDER}")}})
            }
        };
        let provider = json!({"credentials": {"TOKEN": {"env": "BENCH_TOKEN"}}, "servers": ["server"]});
        let config = json!({"version": 1, "policy": "policy.yaml", "servers": {"server": server}, "providers": {"p": provider}});
        let rules = json!([
            {"allow": {"tool": "repeat", "arguments": {"text": {"under": "/srv/docs"}, "times": {"max": MAX_TIMES}}}},
            {"allow": {"tool": "echo"}},
        ]);
        let policy = json!({"version": 1, "tool_policies": {"server": {"rules": rules}}});
        fs::write(self.folder.path().join("reeve.yaml"), config.to_string())?;
        Ok(fs::write(self.folder.path().join("policy.yaml"), policy.to_string())?)
    }

    fn open(&mut self, wire: Wire, program: &str, args: &[String]) -> anyhow::Result<Box<dyn Transport>> {
        let child = self.spawn(program, args)?;
        Ok(match wire {
            Wire::Stdio => Box::new(Stdio::of(child)?),
            Wire::Http => Box::new(Http::connect(&self.address_of(program)?)?),
        })
    }

    fn spawn(&mut self, program: &str, args: &[String]) -> anyhow::Result<&mut Child> {
        let mut command = Command::new(beside_this_program(program)?);
        command.args(args).current_dir(self.folder.path()).env("BENCH_TOKEN", SECRET).env_remove("REEVE_LOG");
        command
            .stdin(process::Stdio::piped())
            .stdout(process::Stdio::piped())
            .stderr(File::create(self.log_of(program))?);
        let child = command.spawn()?;
        let (pid, (watchdog, dropped)) = (Pid::from_child(&child), mpsc::channel());
        std::thread::spawn(move || {
            if dropped.recv_timeout(LIFETIME) == Err(RecvTimeoutError::Timeout) {
                kill_process(pid, Signal::KILL).ok();
            }
        });
        Ok(&mut self.processes.push_mut(Process { child, _watchdog: watchdog }).child)
    }

    fn log_of(&self, program: &str) -> PathBuf {
        self.folder.path().join(format!("{program}.log"))
    }

    /// Waits for the program to log where it listens.
    fn address_of(&self, program: &str) -> anyhow::Result<String> {
        let mut log = String::new();
        for _ in 0..3000 {
            log = fs::read_to_string(self.log_of(program))?;
            let rest = log.split_once("listening on http://").map(|(_, rest)| rest);
            if let Some((address, _)) = rest.and_then(|rest| rest.split_once(char::is_whitespace)) {
                return Ok(address.to_owned());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        anyhow::bail!("{program} did not start to listen:\n{log}")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn beside_this_program(name: &str) -> anyhow::Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    ensure!(path.exists(), "{} is missing: build the whole workspace, as `make bench` does", path.display());
    Ok(path)
}
