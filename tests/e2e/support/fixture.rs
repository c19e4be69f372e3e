//! The fixture server behind Reeve, and its journal of what reached it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::rig::issue_certificate;
use super::{Message, Process, programs};

pub(crate) static BINARY: LazyLock<PathBuf> =
    LazyLock::new(|| programs::built("mcp-fixture", "tests/fixture", "strictness"));

/// How Reeve reaches a server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Wire {
    Stdio,
    /// Streamable HTTP, answering in event streams.
    Http,
    /// Streamable HTTP, answering in plain JSON where it can.
    HttpJson,
    /// Streamable HTTP under the rig's CA; the config needs `upstream_ca: ca.pem`.
    Https,
    /// The old HTTP+SSE transport.
    Sse,
}

/// A fixture server that has not started yet. See `mcp-fixture --help` for its flags.
pub(crate) struct Fixture {
    name: String,
    folder: PathBuf,
    args: Vec<String>,
    env: Value,
}

/// A server for the config.
pub(crate) struct Upstream {
    pub(crate) name: String,
    /// Its value under `servers`.
    pub(crate) entry: Value,
    journal: Option<PathBuf>,
    listener: Option<(Command, Process)>,
}

/// A message or an HTTP request that reached a fixture.
#[derive(Debug)]
pub(crate) struct Received {
    pub(crate) pid: u32,
    pub(crate) body: Message,
    /// The journal's entry. Over HTTP it has `verb`, `target`, and `headers` by lower-case name.
    pub(crate) entry: Value,
}

impl Fixture {
    pub(super) fn new(name: &str, folder: &Path) -> Self {
        Fixture { name: name.to_owned(), folder: folder.to_owned(), args: Vec::new(), env: json!({}) }
    }

    pub(crate) fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    /// Speaks only these, instead of all.
    pub(crate) fn revisions(self, revisions: &[&str]) -> Self {
        self.args(&["--revisions", &revisions.join(",")])
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.env[name] = value.into();
        self
    }

    /// A server that Reeve starts.
    pub(crate) fn stdio(self) -> Upstream {
        let entry = json!({"command": self.command(), "env": self.env});
        Upstream { journal: Some(self.journal()), name: self.name, entry, listener: None }
    }

    /// A server on any wire. One that listens is started now.
    pub(crate) async fn over(self, wire: Wire) -> Upstream {
        let (fixture, path) = match wire {
            Wire::Stdio => return self.stdio(),
            Wire::Http => (self.args(&["--transport=http"]), "/mcp"),
            Wire::HttpJson => (self.args(&["--transport=http", "--json-replies"]), "/mcp"),
            Wire::Sse => (self.args(&["--transport=sse"]), "/sse"),
            Wire::Https => {
                issue_certificate(&self.folder);
                (self.args(&["--transport=http", "--tls-cert=cert.pem", "--tls-key=key.pem"]), "/mcp")
            }
        };
        let mut command = Command::new(&*BINARY);
        command.args(&fixture.command()[1..]).current_dir(&fixture.folder).stdin(Stdio::null());
        command.envs(
            fixture.env.as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())),
        );
        let process = Process::spawn(&mut command);
        let entry = json!({"url": process.listening().await + path});
        Upstream {
            journal: Some(fixture.journal()),
            name: fixture.name,
            entry,
            listener: Some((command, process)),
        }
    }

    fn journal(&self) -> PathBuf {
        self.folder.join(format!("{}.journal", self.name))
    }

    fn command(&self) -> Vec<String> {
        let (name, journal) =
            (format!("--name={}", self.name), format!("--journal={}", self.journal().display()));
        [BINARY.display().to_string(), name, journal].into_iter().chain(self.args.clone()).collect()
    }
}

impl Upstream {
    /// A server that is not the fixture.
    pub(crate) fn other(name: &str, entry: Value) -> Self {
        Upstream { name: name.to_owned(), entry, journal: None, listener: None }
    }

    /// Sets a key of the config entry.
    pub(crate) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.entry[key] = value.into();
        self
    }

    pub(crate) fn url(&self) -> String {
        self.entry["url"].as_str().unwrap().to_owned()
    }

    /// Kills a server that listens.
    pub(crate) async fn stop(&self) {
        let (_, process) = self.listener.as_ref().unwrap();
        process.signal(rustix::process::Signal::KILL);
        process.exited().await;
    }

    /// Starts a stopped server afresh on its old port. It can be done once.
    pub(crate) async fn start_again(&mut self) {
        let address = self.url().split('/').nth(2).unwrap().to_owned();
        let (command, process) = self.listener.as_mut().unwrap();
        *process = Process::spawn(command.args(["--listen", &address]));
        process.listening().await;
    }

    /// The journal's entries of one kind: `start`, `received`, `cancelled` or `eof`.
    pub(crate) fn events(&self, kind: &str) -> Vec<Value> {
        let path = self.journal.as_ref().expect("only the fixture keeps a journal");
        let journal = std::fs::read(path).unwrap_or_default();
        let whole_lines = journal.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let entries = whole_lines.map(|line| serde_json::from_slice::<Value>(line).unwrap());
        entries.filter(|entry| entry["event"] == kind).collect()
    }

    /// The id of every process that has started.
    pub(crate) fn pids(&self) -> Vec<u32> {
        self.events("start").iter().map(pid).collect()
    }

    pub(crate) fn received(&self) -> Vec<Received> {
        let received = |entry: Value| Received {
            pid: pid(&entry),
            body: Message::new(entry["body"].as_str().unwrap()),
            entry,
        };
        self.events("received").into_iter().map(received).collect()
    }

    /// The requests or notifications received with this method.
    pub(crate) fn requests(&self, method: &str) -> Vec<Received> {
        self.received().into_iter().filter(|received| received.body["method"] == method).collect()
    }

    pub(crate) fn calls_of(&self, tool: &str) -> Vec<Received> {
        self.requests("tools/call").into_iter().filter(|call| call.body["params"]["name"] == tool).collect()
    }

    /// Whether `needle` is anywhere in what was received, headers included.
    pub(crate) fn saw(&self, needle: &str) -> bool {
        self.received()
            .iter()
            .any(|one| one.body.raw.contains(needle) || one.entry.to_string().contains(needle))
    }
}

fn pid(entry: &Value) -> u32 {
    entry["pid"].as_u64().unwrap().try_into().unwrap()
}
