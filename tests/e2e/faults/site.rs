//! One Reeve before an MCP server and a web server. A request to either is named by a path, its mark: those under
//! `/open` are allowed, those under `/held` wait for an operator, and all others are denied.

use std::process::Command;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::egress::stage::{NAMES, merged};
use crate::support::origin::{Origin, Response, Seen, echo, reply};
use crate::support::{Client, MODERN, Reeve, Rig, Upstream, Wire, eventually, in_time};

pub(super) const POLICY: &str = "
tool_policies:
  main:
    rules:
      - allow: { tool: echo, arguments: { text: { under: /open } } }
      - allow: { tool: { any: [repeat, 'n*'] } }
    ask_rules: [{ tool: echo, arguments: { text: { under: /held } } }]
network_policies:
  web:
    binaries: [{ path: '/**' }]
    endpoints:
      - host: api.test
        ports: [80, 443]
        protocol: rest
        enforcement: enforce
        rules: [{ allow: { method: '*', path: '/open/**' } }]
        ask_rules: [{ method: GET, path: '/held/**' }]
      - host: other.test
        port: 80
        protocol: mcp
        enforcement: enforce
        mcp: { allow_all_known_mcp_methods: true }
        rules: [{ allow: { tool: note } }]";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Way {
    Gateway,
    /// The proxy, in plain HTTP.
    Proxy,
    /// The proxy, in TLS that it terminates.
    Tunnel,
}

pub(super) const WAYS: [Way; 2] = [Way::Gateway, Way::Proxy];

/// In both `Denied by policy` and `policy_denied`.
pub(super) const DENIED: &str = "enied";

pub(super) struct Site {
    pub server: Upstream,
    pub origin: Origin,
    pub rig: Rig,
}

/// A running instance, and its client.
pub(super) struct Agent {
    pub mcp: Client,
    pub http: reqwest::Client,
    pub reeve: Reeve,
}

fn answer(seen: &Seen) -> Response {
    let tools = json!([{"name": "note", "inputSchema": {"type": "object"}}]);
    let list = json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}).to_string();
    if seen.target == "/mcp" { reply(200, &[("content-type", "application/json")], list) } else { echo(seen) }
}

impl Site {
    pub(super) async fn new(config: Value) -> Self {
        let rig = Rig::new();
        let server = rig.fixture("main").revisions(&[MODERN]).over(Wire::HttpJson).await;
        let site = Site { server, origin: Origin::start(&NAMES, true, answer).await, rig };
        site.rig.write("origin-ca.pem", &site.origin.ca);
        site.rig.policy(POLICY);
        site.configure(config);
        site
    }

    pub(super) fn configure(&self, more: Value) {
        let hosts = self.origin.hosts(&NAMES);
        let config =
            json!({"hosts": hosts, "servers": {"main": self.server.entry}, "advisor": {"enabled": true}});
        self.rig.configure(&[], merged(config, more));
    }

    /// `reeve serve`, as the arguments of `wrapper` if there is one.
    pub(super) fn serve(&self, wrapper: &[&str]) -> Command {
        let serve = self.rig.instance("serve");
        let mut words =
            wrapper.iter().map(|word| word.as_ref()).chain([serve.get_program()]).chain(serve.get_args());
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.rig.path("")).env_remove("REEVE_LOG");
        command.env("SSL_CERT_FILE", self.rig.path("origin-ca.pem")).env_remove("SSL_CERT_DIR");
        command
    }

    pub(super) async fn start(&self) -> Agent {
        self.start_with(&mut self.serve(&[])).await
    }

    /// For [`Way::Tunnel`], before the start.
    pub(super) async fn trust_the_authority(&self) {
        self.rig.write("ca.pem", self.rig.says(&["ca"]).await);
    }

    pub(super) async fn start_with(&self, command: &mut Command) -> Agent {
        let reeve = Reeve::start(command).await;
        let mcp = reeve.client("/mcp/main").revision(MODERN).build();
        let ca =
            std::fs::read(self.rig.path("ca.pem")).map(|pem| reqwest::Certificate::from_pem(&pem).unwrap());
        let proxy = reqwest::Proxy::all(&reeve.origin).unwrap();
        let http = reqwest::Client::builder().proxy(proxy).tls_certs_only(ca.ok()).build().unwrap();
        Agent { mcp, http, reeve }
    }

    /// The marks that each upstream has got. The web server's are those since the last call.
    pub(super) fn arrivals(&self) -> [Vec<String>; 2] {
        let calls = self.server.calls_of("echo");
        let texts =
            calls.iter().map(|call| call.body["params"]["arguments"]["text"].as_str().unwrap().into());
        [texts.collect(), self.origin.take().into_iter().map(|seen| seen.target).collect()]
    }

    /// Both upstreams have got only marks that start with one of `allowed`, each is on record, and the log is sound.
    pub(super) async fn assert_accounted_for(&self, allowed: &[&str]) {
        let ([texts, paths], records) = (self.arrivals(), self.rig.records());
        let on_record = |target: &str| {
            records.iter().filter(|it| it["verdict"] == "allow" && it["target"] == target).count()
        };
        for mark in texts.iter().chain(&paths) {
            assert!(allowed.iter().any(|start| mark.starts_with(start)), "{mark} was let through");
        }
        assert!(on_record("echo") >= texts.len(), "{texts:?}");
        for path in &paths {
            assert!(
                on_record(path) >= paths.iter().filter(|it| *it == path).count(),
                "{path} is not on record"
            );
        }
        self.rig.says(&["audit", "verify"]).await;
    }
}

fn url(way: Way, mark: &str) -> String {
    format!("{}://api.test{mark}", if way == Way::Tunnel { "https" } else { "http" })
}

impl Agent {
    pub(super) fn call(&self, tool: &str, arguments: Value) -> RequestBuilder {
        self.mcp.post(self.mcp.compose("tools/call", json!({"name": tool, "arguments": arguments})))
    }

    pub(super) fn request(&self, way: Way, mark: &str) -> RequestBuilder {
        if way == Way::Gateway {
            self.call("echo", json!({"text": mark}))
        } else {
            self.http.get(url(way, mark))
        }
    }

    /// A request to an MCP server that is reached through the proxy, and whose one tool is `note`.
    pub(super) async fn in_transit(&self, method: &str, params: Value) -> String {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let response =
            in_time("a response", self.http.post("http://other.test/mcp").json(&message).send()).await;
        response.unwrap().text().await.unwrap()
    }

    /// The error is whatever came in place of the upstream's answer.
    pub(super) async fn send(&self, way: Way, mark: &str) -> Result<(), String> {
        let exchange = async { self.request(way, mark).send().await?.text().await };
        let body = in_time("a response", exchange).await.map_err(|error| format!("{error:?}"))?;
        let json: Value = body.parse().unwrap_or_default();
        let echoed =
            if way == Way::Gateway { &json["result"]["content"][0]["text"] } else { &json["target"] };
        if echoed == mark { Ok(()) } else { Err(body) }
    }

    pub(super) async fn passes(&self, mark: &str) {
        for way in WAYS {
            assert_eq!(self.send(way, mark).await, Ok(()), "{way:?} {mark}");
        }
    }

    pub(super) async fn is_refused(&self, mark: &str) {
        for way in WAYS {
            assert!(self.send(way, mark).await.is_err(), "{way:?} {mark}");
        }
    }

    pub(super) async fn until_passing(&self, mark: &str) {
        for way in WAYS {
            eventually("a request to pass", async || self.send(way, mark).await.ok()).await;
        }
    }

    /// Sends it until it is refused for `cause`.
    pub(super) async fn until_refused(&self, mark: &str, cause: &str) {
        for way in WAYS {
            eventually(cause, async || self.send(way, mark).await.err().filter(|why| why.contains(cause)))
                .await;
        }
    }

    /// Returns the proposal's id.
    pub(super) async fn propose(&self, way: Way, mark: &str) -> String {
        match way {
            Way::Gateway => self.mcp.ask_to_echo(mark).await,
            _ => self.mcp.ask_for(json!({"method": "GET", "url": url(way, mark)})).await,
        }
    }

    /// Proposes it for both upstreams, and approves with these flags.
    pub(super) async fn grant(&self, rig: &Rig, mark: &str, flags: &[&str]) {
        for way in WAYS {
            rig.says(&[&["approve", &self.propose(way, mark).await], flags].concat()).await;
        }
    }
}
