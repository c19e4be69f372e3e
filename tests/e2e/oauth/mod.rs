//! OAuth toward servers and for providers, against a local issuer and the conformance suite.

mod config;
mod conformance;
pub(crate) mod issuer;
#[cfg(target_os = "linux")]
mod limits;
mod login;
mod providers;
mod renewal;
mod store;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use self::issuer::{CLIENT_SECRET, Issuer, NAMES, SERVER};
use crate::support::{Client, LEGACY, Message, Process, Reeve, Rig, Upstream, http, programs};

/// A config whose one server, `crm`, wants the issuer's tokens.
struct Site {
    issuer: Issuer,
    rig: Rig,
}

impl Site {
    /// A null `oauth` leaves the key out.
    async fn new(oauth: Value) -> Self {
        Site::in_rig(Rig::new(), oauth).await
    }

    async fn in_rig(rig: Rig, oauth: Value) -> Self {
        let site = Site { issuer: Issuer::start().await, rig };
        site.rig.write("origin-ca.pem", &site.issuer.origin.ca);
        site.rig.write("client.secret", CLIENT_SECRET);
        site.rig.policy("tool_policies: { crm: { access: full } }");
        site.configure(if oauth.is_null() { json!({}) } else { json!({"oauth": oauth}) }, json!({}));
        site
    }

    /// With more keys for the server, and at the top.
    fn configure(&self, mut server: Value, mut more: Value) {
        server["url"] = SERVER.into();
        more["hosts"] = self.issuer.origin.hosts(&NAMES);
        more["upstream_ca"] = "origin-ca.pem".into();
        self.rig.configure(&[&Upstream::other("crm", server)], more);
    }

    fn command(&self, subcommand: &str, args: &[&str]) -> Command {
        let mut command = self.rig.instance(subcommand);
        // The system's roots take long to read in a debug build.
        command.args(args).env("SSL_CERT_FILE", "/dev/null").env("REEVE_LOG", "debug");
        for name in ["SSL_CERT_DIR", "BROWSER", "DISPLAY", "WAYLAND_DISPLAY"] {
            command.env_remove(name);
        }
        command
    }

    async fn serve(&self) -> Reeve {
        Reeve::start(&mut self.command("serve", &[])).await
    }

    /// An instance of its own, with its client.
    async fn agent(&self) -> Client {
        Client::stdio(&mut self.command("mcp", &[])).revision(LEGACY).connect().await
    }

    /// Returns the address to open, too.
    async fn begin(&self, command: &mut Command) -> (Process, String) {
        let login = Process::spawn(command.stdout(Stdio::null()));
        let url = format!("https://{}", login.logged("  https://").await);
        (login, url)
    }

    async fn log_in(&self, args: &[&str]) {
        let (login, url) = self.begin(self.command("login", &["crm"]).args(args)).await;
        assert_eq!(visit(self.issuer.consent(&url).as_str()).await, 200);
        assert!(login.exited().await.success());
    }

    /// What a login that fails by itself says.
    async fn refused_login(&self) -> String {
        let (is_done, _, stderr) = programs::run(self.command("login", &["crm"])).await;
        assert!(!is_done && self.issuer.grants().is_empty(), "{stderr}");
        stderr
    }

    async fn standing(&self) -> Value {
        programs::run(self.command("login", &["-o", "json"])).await.1.parse::<Value>().unwrap()[0].take()
    }

    fn token_files(&self) -> Vec<PathBuf> {
        let files = std::fs::read_dir(self.rig.path("state/tokens")).into_iter().flatten();
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "json").collect()
    }

    /// As errors spell it.
    fn login_command(&self) -> String {
        let [config, state] = ["reeve.yaml", "state"].map(|name| self.rig.path(name).display().to_string());
        format!("reeve login crm --config {config} --state-dir {state}")
    }
}

/// Why the server is unavailable.
#[track_caller]
fn cause(reply: &Message) -> &str {
    assert_eq!(reply.error_code(), -31502);
    reply["error"]["message"].as_str().unwrap()
}

async fn visit(url: &str) -> u16 {
    http::exchange(http::agent(None).get(url)).await.status
}

/// The `oauth` of a client that the issuer knows, with `more` keys. A null takes one away.
fn robot(more: Value) -> Value {
    let mut oauth =
        json!({"issuer": issuer::ISSUER, "client_id": "robot", "client_secret": {"file": "client.secret"}});
    oauth.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    oauth.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    oauth
}
