//! A folder with a config, a policy and a state folder, and Reeve running on them.

use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::fixture::Fixture;
use super::{Client, ClientBuilder, Identity, Process, Upstream, cap};

pub(crate) struct Rig {
    folder: TempDir,
    /// For every `reeve` that it runs.
    pub(super) variables: Vec<(&'static str, String)>,
}

/// A running `reeve serve`.
pub(crate) struct Reeve {
    process: Process,
    /// `http://127.0.0.1:PORT`
    pub(crate) origin: String,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Rig { folder: tempfile::Builder::new().prefix("reeve-").tempdir().unwrap(), variables: Vec::new() }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file in one step, so that nobody sees half of it.
    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let (path, draft) = (self.path(name), self.path(".draft"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&draft, contents).unwrap();
        std::fs::rename(&draft, &path).unwrap();
        path
    }

    /// A file that can be run.
    pub(crate) fn write_program(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.write(name, contents);
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    pub(crate) fn fixture(&self, name: &str) -> Fixture {
        Fixture::new(name, self.folder.path())
    }

    /// Writes `reeve.yaml` with these servers, in this order, and the further top-level keys of `more`.
    pub(crate) fn configure(&self, servers: &[&Upstream], more: Value) {
        let mut config = "version: 1\npolicy: policy.yaml\n".to_owned();
        if !servers.is_empty() {
            config += "servers:\n";
        }
        config.extend(servers.iter().map(|server| format!("  {}: {}\n", server.name, server.entry)));
        config.extend(more.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}\n")));
        self.write("reeve.yaml", config);
    }

    /// Writes `policy.yaml`: the version, then `yaml`.
    pub(crate) fn policy(&self, yaml: &str) {
        self.write("policy.yaml", format!("version: 1\n{yaml}\n"));
    }

    /// Writes a policy that lets everything through, in both directions.
    pub(crate) fn allow_all(&self, servers: &[&Upstream]) {
        let full = json!({"access": "full", "server_requests": ["sampling", "elicitation", "roots"]});
        let entries: Value = servers.iter().map(|server| (server.name.clone(), full.clone())).collect();
        self.policy(&format!("tool_policies: {entries}"));
    }

    /// Writes a private CA's certificate to `ca.pem`, and its certificate for loopback to `cert.pem` and `key.pem`.
    pub(crate) fn issue_certificate(&self) {
        issue_certificate(self.folder.path());
    }

    /// `reeve ARGS`, run in this folder and kept away from the user's own config and state.
    pub(crate) fn reeve(&self, args: &[&str]) -> Command {
        let (reeve, is_plain) = (env!("CARGO_BIN_EXE_reeve"), self.variables.is_empty());
        let mut command = cap::command(if is_plain { reeve } else { "/usr/bin/env" });
        // Past the cap's shell, which must not load libfaketime.
        command.args(self.variables.iter().map(|(name, value)| format!("{name}={value}")));
        command.args((!is_plain).then_some(reeve));
        command.args(args).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("REEVE_STATE_DIR", self.path("state")).env("XDG_CONFIG_HOME", self.path("xdg"));
        command.env_remove("REEVE_LOG");
        command
    }

    /// `reeve SUBCOMMAND` on this folder's config and state.
    pub(crate) fn instance(&self, subcommand: &str) -> Command {
        let mut command = self.reeve(&[subcommand]);
        command.arg("--config").arg(self.path("reeve.yaml")).arg("--state-dir").arg(self.path("state"));
        command
    }

    pub(crate) async fn serve(&self) -> Reeve {
        Reeve::start(&mut self.instance("serve")).await
    }

    /// Serves these servers under a policy that lets everything through.
    pub(crate) async fn serve_all(&self, servers: &[&Upstream]) -> Reeve {
        self.configure(servers, json!({}));
        self.allow_all(servers);
        self.serve().await
    }

    /// A client of `reeve mcp ARGS`.
    pub(crate) fn mcp(&self, args: &[&str]) -> ClientBuilder {
        Client::stdio(self.instance("mcp").args(args))
    }

    pub(crate) fn audit_files(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path("state/audit")).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> =
            entries.filter(|path| path.extension().is_some_and(|end| end == "jsonl")).collect();
        files.sort();
        files
    }

    /// The text of the whole audit log.
    pub(crate) fn audit_log(&self) -> String {
        self.audit_files().iter().map(|file| std::fs::read_to_string(file).unwrap()).collect()
    }

    pub(crate) fn records(&self) -> Vec<Value> {
        self.audit_log().lines().map(|line| line.parse().unwrap()).collect()
    }
}

pub(super) fn issue_certificate(folder: &std::path::Path) {
    if folder.join("ca.pem").exists() {
        return;
    }
    let Identity { ca, certificate, key } = Identity::issue(&["localhost", "127.0.0.1", "mcp.test"]);
    for (name, pem) in [("ca.pem", ca), ("cert.pem", certificate.pem()), ("key.pem", key.serialize_pem())] {
        std::fs::write(folder.join(name), pem).unwrap();
    }
}

impl Reeve {
    /// Runs a `reeve serve` command on a free port.
    pub(crate) async fn start(command: &mut Command) -> Self {
        let process = Process::spawn(command.args(["--listen", "127.0.0.1:0"]));
        Reeve { origin: process.listening().await, process }
    }

    /// `127.0.0.1:PORT`
    pub(crate) fn address(&self) -> &str {
        self.origin.split_once("//").unwrap().1
    }

    pub(crate) async fn port(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub(crate) fn client(&self, path: &str) -> ClientBuilder {
        Client::http(&self.url(path))
    }
}

impl Deref for Reeve {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
