//! A noisy caller takes all that it can of something that callers share, and a quiet one is still served.

use futures_util::{SinkExt, StreamExt};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::{TOO_MANY, exchange, list, post, under_ulimit};
use crate::egress::stage::{FULL, NAMES, Stage, ask, merged, policy, rest};
use crate::operating::issuer::Issuer;
use crate::support::origin::{Origin, echo};
use crate::support::{
    Client, Reeve, Rig, UNAVAILABLE, Upstream, eventually, http, in_time, send_signal, until,
};

/// With so many, there are 120 sockets, and one caller's share is 105.
const OPEN_FILES: u32 = 160;

/// Two subjects of one client, with the server `a` and the routes `api`, `graphql` and `ws`.
struct Team {
    stage: Stage,
    server: Upstream,
    issuer: Issuer,
}

impl Team {
    async fn new(limits: Value, is_shared: bool) -> Self {
        let (rig, issuer) = (Rig::new(), Issuer::start().await);
        let server = rig.fixture("a").args(&["--stall=prompts/get"]).stdio().with("shared", is_shared);
        let routes =
            json!({"api": "https://api.test", "graphql": "http://github.com", "ws": "http://other.test"});
        let config = json!({"servers": {"a": server.entry}, "limits": limits, "routes": routes});
        let endpoints = policy(&[
            &format!("host: api.test, port: 443, {FULL}"),
            "host: github.com, port: 80, protocol: graphql, enforcement: enforce, access: read-only",
            "host: other.test, port: 80, protocol: websocket, enforcement: enforce, access: full",
        ]);
        let (origin, rules) =
            (Origin::start(&NAMES, true, echo).await, endpoints + "\ntool_policies: { a: { access: full } }");
        Team {
            stage: Stage::before(origin, rig, &rules, merged(issuer.for_anyone(), config)).await,
            server,
            issuer,
        }
    }

    async fn with_few_files() -> Self {
        let mut team = Team::new(json!({}), false).await;
        let mut serve = under_ulimit(&format!("-n {OPEN_FILES}"), &team.stage.rig.instance("serve"));
        team.stage.reeve =
            Reeve::start(serve.env("SSL_CERT_FILE", "/dev/null").env_remove("SSL_CERT_DIR")).await;
        team
    }

    fn bearer(&self, subject: &str) -> String {
        format!("Proxy-Authorization: Bearer {}\r\n", self.issuer.token(json!({"sub": subject})))
    }

    async fn client(&self, subject: &str) -> Client {
        let token = self.issuer.token(json!({"sub": subject}));
        self.stage.reeve.client("/mcp/a").revision("2025-03-26").bearer(&token).connect().await
    }

    /// The connection, and the status of the response, which is left unread.
    async fn open(&self, subject: &str, line: &str, headers: &str) -> (TcpStream, u16) {
        let mut stream = self.stage.port().await;
        let request = format!("{line} HTTP/1.1\r\nHost: localhost\r\n{}{headers}\r\n", self.bearer(subject));
        let status = ask(&mut stream, &request).await[9..12].parse().unwrap();
        (stream, status)
    }

    async fn assert_quiet_is_served(&self) {
        assert_eq!(self.client("quiet").await.call("echo", json!({"text": "hi"})).await.text(), "hi");
        assert_eq!(self.open("quiet", "GET /routes/api/a", "").await.1, 200);
    }
}

#[tokio::test]
async fn connections_tunnels_and_streams() {
    // A tunnel or a stream counts twice, with its connection.
    for (line, status, share) in [
        ("GET /routes/none", 404, 105),
        ("CONNECT api.test:443", 200, 52),
        ("GET /routes/api/stream", 200, 52),
    ] {
        let (team, mut held) = (Team::with_few_files().await, Vec::new());
        let refusal = loop {
            match team.open("noisy", line, "").await {
                (stream, got) if got == status && held.len() < share => held.push(stream),
                (_, got) => break got,
            }
        };
        // Until a connection is known to be its own, a stranger's place is taken too.
        assert!(refusal == 429 && held.len() >= share - 1, "{line}: {refusal} after {}", held.len());
        team.assert_quiet_is_served().await;
        drop(held);
        eventually("room", async || (team.open("noisy", line, "").await.1 == status).then_some(())).await;
    }
}

#[tokio::test]
async fn calls_that_outlive_their_connections() {
    let team = Team::with_few_files().await;
    let noisy = team.client("noisy").await;
    let batch = || list(64, |_| noisy.compose("prompts/get", json!({"name": "introduce"})).to_string());
    let first = tokio::spawn(noisy.post(batch()).send());
    until("the calls to arrive", || team.server.requests("prompts/get").len() == 64).await;
    first.abort();
    assert_eq!(http::exchange(noisy.post(batch())).await.status, 429);
    team.assert_quiet_is_served().await;
    assert_eq!(team.server.requests("prompts/get").len(), 64);
}

#[tokio::test]
async fn connections_that_never_say_whose_they_are() {
    let (team, mut silent) = (Team::with_few_files().await, Vec::new());
    let (mut known, _) = team.open("quiet", "HEAD /routes/api/a", "").await;
    for _ in 0..OPEN_FILES + 20 {
        silent.push(team.stage.port().await);
    }
    assert_eq!(rest(&mut silent[0]).await, "");
    team.assert_quiet_is_served().await;
    assert!(ask(&mut known, "HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").await.contains(" 200 "));
}

#[tokio::test]
async fn the_children_of_a_server() {
    let (team, mut noisy) = (Team::new(json!({"max_children": 8}), false).await, Vec::new());
    for busy in 1..=7 {
        let client = team.client("noisy").await;
        client.start("prompts/get", json!({"name": "introduce"}));
        until("the call to arrive", || team.server.requests("prompts/get").len() == busy).await;
        noisy.push(client);
    }
    let quiet = team.client("quiet").await;
    let child = quiet.call("whoami", json!({})).await.text().to_owned();

    let token = team.issuer.token(json!({"sub": "noisy"}));
    let more = team.stage.reeve.client("/mcp/a").bearer(&token).build();
    let refusal = http::exchange(more.post(more.greeting())).await.body;
    assert!(refusal.error_code() == UNAVAILABLE && refusal.raw.contains("share"), "{refusal:?}");
    assert_eq!(quiet.call("whoami", json!({})).await.text(), child);
    assert_eq!(team.server.pids().len(), 8);
}

#[tokio::test]
async fn memory_for_bodies_and_messages() {
    let team = Team::new(json!({"max_buffered_bytes": "1MiB"}), false).await;
    let (noisy, large) = (team.client("noisy").await, "x".repeat(400 << 10));
    let stalled = [(); 2].map(|()| noisy.start("prompts/get", json!({"name": "introduce", "more": large})));
    until("the calls to arrive", || team.server.requests("prompts/get").len() == 2).await;

    let call = async |subject| {
        let client = team.client(subject).await;
        http::exchange(client.post(client.compose("tools/call", json!({"name": "sum", "more": large}))))
            .await
            .status
    };
    let query = async |subject| {
        let request = post(
            "/routes/graphql/",
            &team.bearer(subject),
            json!({"query": "{ a }", "variables": {"a": large}}).to_string(),
        );
        exchange(team.stage.port().await, &request).await.0
    };
    let is_echoed = async |subject| {
        let upgrade =
            "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";
        let (stream, _) = team.open(subject, "GET /routes/ws/", upgrade).await;
        team.stage.origin.only();
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Client, None).await;
        socket.send(large.as_str().into()).await.ok();
        matches!(in_time("an answer", socket.next()).await, Some(Ok(message)) if message.is_text())
    };
    assert_eq!((call("noisy").await, query("noisy").await, is_echoed("noisy").await), (429, 429, false));
    team.stage.origin.assert_untouched();
    assert!(team.server.calls_of("sum").is_empty());
    assert_eq!((is_echoed("quiet").await, call("calm").await, query("still").await), (true, 200, 200));

    for pending in &stalled {
        noisy.cancel(pending).await;
    }
    eventually("room", async || (query("noisy").await == 200).then_some(())).await;
}

#[tokio::test]
async fn memory_for_results_that_are_not_read() {
    let team = Team::new(json!({"max_buffered_bytes": "8MiB"}), false).await;
    let (noisy, quiet) = (team.client("noisy").await, team.client("quiet").await);
    // More than the kernel's buffers take.
    let large = json!({"name": "repeat", "arguments": {"text": "x".repeat(1 << 10), "times": 6 << 10}});
    let unread = noisy.post(noisy.compose("tools/call", large.clone())).send().await.unwrap();
    assert_eq!(noisy.request("tools/call", large.clone()).await.error_code(), TOO_MANY);
    assert_eq!(quiet.request("tools/call", large).await.text().len(), 6 << 20);
    assert!(unread.bytes().await.unwrap().len() > 6 << 20);
}

#[tokio::test]
async fn the_input_of_a_shared_child() {
    let team = Team::new(json!({}), true).await;
    let (noisy, quiet) = (team.client("noisy").await, team.client("quiet").await);
    let child = team.server.pids()[0];
    let allowed = |tool: &str| team.stage.rig.audit_log().matches(&format!(r#""target":"{tool}""#)).count();
    send_signal(child, Signal::STOP);
    for _ in 0..100 {
        noisy.start("tools/call", json!({"name": "sum", "more": "x".repeat(32 << 10)}));
    }
    until("the backlog", || allowed("sum") == 100).await;
    let call = quiet.start("tools/call", json!({"name": "echo"}));
    until("the quiet call", || allowed("echo") == 1).await;
    send_signal(child, Signal::CONT);
    quiet.response_to(&call.id).await.text();
    let ahead =
        team.server.requests("tools/call").iter().position(|call| call.body["params"]["name"] == "echo");
    assert!(ahead.unwrap() < 60, "{ahead:?} calls went first");
}

/// The origin takes 200 streams on a connection, and the next waits for one of those to end.
#[tokio::test]
async fn the_streams_of_an_http2_upstream() {
    let (team, mut held) = (Team::new(json!({}), false).await, Vec::new());
    for _ in 0..200 {
        held.push(team.open("noisy", "GET /routes/api/stream", "").await);
    }
    let seen = team.stage.origin.take();
    assert!(seen.len() == 200 && seen.iter().all(|one| one.peer == seen[0].peer));
    team.assert_quiet_is_served().await;
}
