//! Has a build store one of everything. With `REEVE_RELEASE` set to the folder of a release's programs, it is that
//! release, and what it stores is kept as its fixture.

use std::collections::BTreeSet;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::place::{MADE_AT, Place, files_in, releases, releases_folder};
use crate::support::http::{self, exchange};
use crate::support::{Process, Reeve, eventually, until};

const SERVERS: &str = r#"servers:
  main:
    command: [/srv/bin/mcp-fixture, --raw-tool, '{"name": "note", "description": "Takes a note", "inputSchema": {"type": "object"}}']
"#;
const POLICY: &str = "version: 1
tool_policies:
  main:
    rules: [{ allow: { tool: note } }]
    ask_rules: [{ tool: sum }]
";
const BOUNDARY: &str = "version: 1
tool_policies: { main: { access: full } }
network_policies:
  web:
    binaries: [{ path: '/**' }]
    endpoints: [{ host: api.test, port: 443, protocol: rest, enforcement: enforce, access: full }]
";
pub(super) const CURSOR: &str =
    "{\n  \"mcpServers\": { \"notes\": { \"command\": \"/srv/bin/mcp-fixture\" } }\n}\n";

impl Place {
    async fn waiting(&self, fits: impl Fn(&Value) -> bool) -> String {
        let find = async || self.reports(&["pending"]).await.as_array()?.iter().find(|it| fits(it)).cloned();
        eventually("an item in the queue", find).await["id"].as_str().unwrap().into()
    }

    /// The audit log, the approved rules, the state database and the trust in a config.
    async fn approve_and_refuse(&self) {
        let config = format!("version: 1\npolicy: policy.yaml\naudit: {{ max_file_bytes: 2KiB }}\n{SERVERS}");
        self.rig.write("project/reeve.yaml", format!("{config}advisor: {{ enabled: true }}\n"));
        let automatic = "boundary: boundary.yaml\nadvisor: { enabled: true, approval: auto }";
        self.rig.write("project/auto.yaml", format!("{config}{automatic}\n"));
        self.rig.write("project/policy.yaml", POLICY);
        self.rig.write("project/boundary.yaml", BOUNDARY);
        self.says(&["trust"]).await;

        let reeve = Reeve::start(&mut self.reeve(&["serve"])).await;
        let agent = reeve.client("/mcp/main").connect().await;
        agent.tools().await;
        self.says(&["approve", &agent.ask_to_echo("always").await]).await;
        self.says(&["approve", &agent.ask_to_echo("for an hour").await, "--for", "1h"]).await;
        self.says(&[
            "approve",
            &agent.ask_for(json!({"method": "GET", "url": "https://api.test/issues"})).await,
        ])
        .await;
        self.says(&["reject", &agent.ask_to_echo("rejected").await, "--reason", "not now"]).await;
        agent.ask_to_echo("waiting").await;
        let operator =
            async { self.says(&["approve", &self.waiting(|it| it["kind"] == "call").await]).await };
        tokio::join!(agent.call("sum", json!({"a": 1, "b": 2})), operator).0.text();
        let proxied =
            reqwest::Client::builder().proxy(reqwest::Proxy::all(&reeve.origin).unwrap()).tls_certs_only([]);
        assert_eq!(exchange(proxied.build().unwrap().get("http://api.test/drafted")).await.status, 403);
        self.waiting(|it| it["author"] == "reeve").await;
        let pid = self.reports(&["ps"]).await[0]["pid"].as_i64().unwrap();
        kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), Signal::TERM).unwrap();
        reeve.exited().await;

        let agent = self.agent(&["--config", "auto.yaml"]).await;
        agent.ask_to_echo("automatic").await;
        agent.close_stdin();
        agent.process().exited().await;
    }

    async fn log_in(&self) {
        let issuer = self.issuer().await;
        let mut login = self.reeve(&["login", "crm", "--no-browser", "--config", "/srv/login/reeve.yaml"]);
        let login = Process::spawn(login.stdout(Stdio::null()));
        let back = issuer.consent(&format!("https://{}", login.logged("  https://").await));
        exchange(http::agent(None).get(back)).await;
        assert!(login.exited().await.success());
        std::fs::remove_dir_all(self.rig.path("login")).unwrap();
    }

    /// A policy that changes while a workload could have written it.
    async fn expose_a_policy(&self) {
        let policy = "version: 1\nfilesystem_policy: { read_only: [/usr, /bin, /lib, /lib64], read_write: [/srv/work] }\n";
        self.rig.write("work/policy.yaml", policy);
        let script = "touch /srv/work/started; until [ -e /srv/work/go ]; do sleep 0.05; done";
        let mut run = self.reeve(&["run", "--policy", "/srv/work/policy.yaml", "--", "sh", "-c", script]);
        let run = Process::spawn(&mut run);
        until("the workload", || self.rig.path("work/started").exists()).await;
        self.rig.write("work/policy.yaml", format!("{policy}# edited\n"));
        self.rig.write("work/go", "");
        run.exited().await;
        ["work/started", "work/go"]
            .iter()
            .for_each(|name| std::fs::remove_file(self.rig.path(name)).unwrap());
    }

    /// The folders of the state that hold files, without what varies in their names.
    fn kinds(&self) -> BTreeSet<String> {
        let folders = files_in(&self.rig.path("state"))
            .into_iter()
            .filter(|(_, bytes)| !bytes.is_empty())
            .map(|(name, _)| {
                let folders = name.split('/').rev().skip(1).filter(|part| !part.contains('.'));
                folders.collect::<Vec<_>>().join(" in ")
            });
        folders.collect()
    }
}

#[tokio::test]
async fn this_build_stores_nothing_that_no_fixture_has() {
    let release = std::env::var_os("REEVE_RELEASE");
    let mut place = Place { time: MADE_AT, ..Place::empty() };
    release.iter().for_each(|folder| place.programs = folder.into());
    place.approve_and_refuse().await;
    place.log_in().await;
    place.rig.write("home/ca.pem", place.says(&["ca"]).await);
    place.rig.write("home/.cursor/mcp.json", CURSOR);
    place.says(&["init", "--yes"]).await;
    place.says(&["connect", "cursor", "--yes"]).await;
    place.expose_a_policy().await;
    // The last to close the database leaves all of it in one file.
    place.says(&["pending"]).await;

    if release.is_some() {
        let version = place.says(&["--version"]).await;
        let folder = releases_folder().join(version.split_whitespace().nth(1).unwrap());
        std::fs::create_dir_all(releases_folder()).and_then(|()| std::fs::create_dir(&folder)).unwrap();
        for (name, bytes) in files_in(&place.rig.path("")).into_iter().filter(|(_, bytes)| !bytes.is_empty())
        {
            std::fs::create_dir_all(folder.join(&name).parent().unwrap()).unwrap();
            std::fs::write(folder.join(name), bytes).unwrap();
        }
    }
    let kept: BTreeSet<_> = releases().iter().flat_map(Place::kinds).collect();
    assert_eq!(place.kinds().difference(&kept).collect::<Vec<_>>(), [""; 0]);
}
