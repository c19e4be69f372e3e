//! The demo's temporary folder: notes, a token, a config, a policy, a boundary and Reeve's state.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Output, Stdio};

use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

pub(super) const POLICY: &str = "\
version: 1
tool_policies:
  notes:
    rules:
      - allow: { tool: read_note, arguments: { path: { under: shared } } }
      - allow: { tool: sync_status }
    ask_rules:
      - { tool: mail_note, arguments: { path: { under: shared } } }
network_policies:
  notes:
    binaries: [{ path: /** }]
    endpoints:
      - { host: api.notes.test, port: 80, path: /notes/**,
          protocol: rest, enforcement: enforce, access: read-only }
      - { host: api.notes.test, port: 80, path: /graphql,
          protocol: graphql, enforcement: enforce, access: read-only }
";

/// The most that any approval may allow: the policy's own, the drafts, and mail without asking.
const BOUNDARY: &str = "\
version: 1
tool_policies:
  notes:
    rules:
      - allow: { tool: read_note, arguments: { path: { under: shared } } }
      - allow: { tool: read_note, arguments: { path: { under: drafts } } }
      - allow: { tool: mail_note, arguments: { path: { under: shared } } }
      - allow: { tool: sync_status }
network_policies:
  notes:
    binaries: [{ path: /** }]
    endpoints:
      - { host: api.notes.test, port: 80, path: /notes/**,
          protocol: rest, enforcement: enforce, access: read-only }
      - { host: api.notes.test, port: 80, path: /graphql,
          protocol: graphql, enforcement: enforce, access: read-only }
";

pub(super) const DRAFT_NOTE: (&str, &str) = ("drafts/launch.md", "Announce it on Monday.");
pub(super) const SHARED_NOTE: (&str, &str) = ("shared/plan.md", "Ship on Friday.");
pub(super) const PRIVATE_NOTE: (&str, &str) = ("private/salaries.md", "Ada earns 90,000.");
/// The config maps it to [`Stage::api`].
pub(super) const API_HOST: &str = "api.notes.test";
pub(super) const TOKEN_NAME: &str = "NOTES_TOKEN";
/// Made up for the demo: it opens nothing.
pub(super) const TOKEN: &str = "demo-7f3a9c51e8b2d604";
/// The file in which the server notes each call.
pub(super) const CALLS: &str = "calls.log";
const GATEWAY_LOG: &str = "gateway.log";

pub(super) struct Stage {
    folder: TempDir,
    reeve: PathBuf,
    /// Where the web API is served.
    pub(super) api: TcpListener,
    /// Why the prover cannot be used. Nothing can be proposed then.
    pub(super) unproved: Option<String>,
}

pub(super) fn placeholder() -> String {
    format!("reeve:resolve:env:{TOKEN_NAME}")
}

impl Stage {
    pub(super) async fn set() -> anyhow::Result<Self> {
        let mut stage = Stage {
            folder: TempDir::with_prefix("reeve-demo-")?,
            reeve: std::env::current_exe()?.canonicalize()?,
            api: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
            unproved: None,
        };
        let files = [("policy.yaml", POLICY), ("boundary.yaml", BOUNDARY), (CALLS, ""), (GATEWAY_LOG, "")];
        for (name, text) in files.into_iter().chain([SHARED_NOTE, DRAFT_NOTE, PRIVATE_NOTE]) {
            stage.write(name, text)?;
        }
        let (is_proved, said) = stage.run(&["check", "policy.yaml", "--boundary", "boundary.yaml"]).await?;
        stage.unproved = (!is_proved).then_some(said);

        let server = json!({"command": [stage.reeve.to_string_lossy(), "demo-server"], "cwd": ".", "env": {TOKEN_NAME: placeholder()}});
        let provider = json!({
            "credentials": {TOKEN_NAME: {"env": TOKEN_NAME}},
            "servers": ["notes"],
            "endpoints": [{"host": API_HOST, "port": 80}],
        });
        let mut config = json!({
            "version": 1,
            "policy": "policy.yaml",
            "servers": {"notes": server},
            "providers": {"notes": provider},
            "hosts": {API_HOST: stage.api.local_addr()?},
        });
        if is_proved {
            config["boundary"] = "boundary.yaml".into();
            config["advisor"] = json!({"enabled": true});
            config["approvals"] = json!({"timeout": "5min"});
        }
        stage.write("reeve.yaml", &config.to_string())?;
        Ok(stage)
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let path = self.folder.path().join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, text)
    }

    pub(super) fn state(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    /// Whether a command of Reeve's succeeds, and all that it says.
    pub(super) async fn run(&self, args: &[&str]) -> io::Result<(bool, String)> {
        let Output { status, stdout, stderr } = self.reeve(args).env("REEVE_LOG", "off").output().await?;
        Ok((status.success(), String::from_utf8_lossy(&[stdout, stderr].concat()).trim().to_owned()))
    }

    /// This program, with these arguments, on the demo's state.
    pub(super) fn reeve(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.reeve);
        command.args(args).current_dir(self.folder.path()).stdin(Stdio::null()).kill_on_drop(true);
        command.env("REEVE_STATE_DIR", self.state()).env(TOKEN_NAME, TOKEN);
        command
    }

    /// The calls that have reached the server.
    pub(super) fn calls(&self) -> io::Result<Vec<String>> {
        Ok(fs::read_to_string(self.folder.path().join(CALLS))?.lines().map(str::to_owned).collect())
    }

    pub(super) fn gateway_log(&self) -> io::Result<File> {
        File::options().append(true).open(self.folder.path().join(GATEWAY_LOG))
    }

    pub(super) fn with_gateway_log(&self, error: anyhow::Error) -> anyhow::Error {
        let log = fs::read_to_string(self.folder.path().join(GATEWAY_LOG)).unwrap_or_default();
        anyhow::anyhow!("{error:#}\n{log}")
    }
}
