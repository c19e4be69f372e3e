//! A home folder, and a user who types commands in a project inside it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Rig, Upstream, cap, eventually, in_time};

pub(super) const CONFIG: &str = ".config/reeve/reeve.yaml";
pub(super) const POLICY: &str = ".config/reeve/policy.yaml";
pub(super) const CURSOR: &str = ".cursor/mcp.json";
pub(super) const CODEX: &str = ".codex/config.toml";

pub(super) struct Home {
    pub rig: Rig,
    pub variables: Vec<(&'static str, &'static str)>,
}

pub(super) struct Ran {
    pub code: i32,
    pub stdout: String,
    /// Both streams.
    pub said: String,
}

impl Home {
    pub(super) fn new() -> Self {
        let rig = Rig::new();
        std::fs::create_dir_all(rig.path("home/app")).unwrap();
        Home { rig, variables: Vec::new() }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.rig.path("home").join(name)
    }

    pub(super) fn write(&self, name: &str, text: impl ToString) {
        self.rig.write(&format!("home/{name}"), text.to_string());
    }

    pub(super) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub(super) fn edit(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old), "{old:?} is not in {}", self.read(name));
        self.write(name, self.read(name).replacen(old, new, 1));
    }

    pub(super) fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().mode() & 0o777
    }

    /// A fixture whose `echo` claims nothing, and whose `look` claims to only read.
    pub(super) fn server(&self, name: &str) -> Upstream {
        self.rig.fixture(name).args(&["--raw-tool", &reader("look").to_string()]).stdio()
    }

    /// Every file and folder but Reeve's own, with its bytes.
    pub(super) fn snapshot(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn walk(path: &Path, all: &mut BTreeMap<PathBuf, Vec<u8>>) {
            let is_reeves = [".local", ".config/reeve"].iter().any(|own| path.ends_with(own));
            if !is_reeves {
                all.insert(path.into(), std::fs::read(path).unwrap_or_default());
                std::fs::read_dir(path).into_iter().flatten().for_each(|it| walk(&it.unwrap().path(), all));
            }
        }
        let mut all = BTreeMap::new();
        walk(&self.path(""), &mut all);
        all
    }

    pub(super) fn command(&self, args: &[&str]) -> Command {
        let mut command = cap::command(env!("CARGO_BIN_EXE_reeve"));
        command.args(args).current_dir(self.path("app")).stdin(Stdio::null());
        // One by one, since a `Terminal` cannot see that an environment was cleared.
        std::env::vars_os().for_each(|(name, _)| _ = command.env_remove(name));
        command.env("HOME", self.rig.path("home")).env("PATH", std::env::var_os("PATH").unwrap());
        command.env("SSL_CERT_FILE", "/dev/null").env("REEVE_MICROVM_ACCEL", "tcg");
        command.envs(self.variables.clone());
        command
    }

    pub(super) async fn run(&self, args: &[&str]) -> Ran {
        let mut command = tokio::process::Command::from(self.command(args));
        let output =
            in_time("reeve to end", command.stdin(Stdio::null()).kill_on_drop(true).output()).await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap(), said: stderr + &stdout, stdout }
    }

    /// All that a command which must succeed has said.
    pub(super) async fn says(&self, args: &[&str]) -> String {
        let ran = self.run(args).await;
        assert_eq!(ran.code, 0, "{args:?}: {}", ran.said);
        ran.said
    }

    pub(super) async fn reports(&self, args: &[&str]) -> Value {
        let ran = self.run(&[args, &["--output", "json"]].concat()).await;
        ran.stdout.parse().unwrap_or_else(|_| panic!("{args:?}: {}", ran.said))
    }

    pub(super) async fn fails(&self, args: &[&str], code: i32, why: &str) {
        let ran = self.run(args).await;
        assert!(ran.code == code && ran.said.contains(why), "{args:?}: {}: {}", ran.code, ran.said);
    }

    /// What the written policy makes of a call.
    pub(super) async fn decision(&self, server: &str, tool: &str) -> Value {
        let policy = self.path(POLICY).display().to_string();
        self.reports(&["explain", "--policy", &policy, "--server", server, "--tool", tool]).await["decision"]
            .take()
    }

    /// Waits for a held call, and returns its id.
    pub(super) async fn held(&self) -> String {
        let id = async || Some(self.reports(&["pending"]).await[0]["id"].as_str()?.to_owned());
        eventually("a held call", id).await
    }
}

pub(super) fn reader(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}})
}

/// As a client has it.
pub(super) fn entry(server: &Upstream) -> Value {
    let words = server.entry["command"].as_array().unwrap();
    json!({"command": words[0], "args": words[1..]})
}

pub(super) fn with(mut entry: Value, key: &str, value: Value) -> Value {
    entry[key] = value;
    entry
}

/// Whether the server's newest process has this `NAME=VALUE`. Its replies cannot show that, since they are scrubbed.
pub(super) fn was_given(server: &Upstream, variable: &str) -> bool {
    let all = std::fs::read_to_string(format!("/proc/{}/environ", server.pids().pop().unwrap())).unwrap();
    all.split('\0').any(|it| it == variable)
}
