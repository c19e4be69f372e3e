//! Each wait for a client, a server or a person ends when it should.

use std::fs::File;
use std::time::{Duration, Instant, SystemTime};

use futures_util::SinkExt;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::silent_server;
use crate::egress::socket::Socket;
use crate::egress::stage::{FULL, NAMES, Stage, api, ask, policy, rest};
use crate::operating::issuer::Issuer;
use crate::support::origin::{Origin, echo};
use crate::support::{Clock, LEGACY, MODERN, Rig, http, in_time, until};

async fn stage(policy: &str, offers_h2: bool) -> (Stage, Clock) {
    let config = json!({"routes": {"api": "http://api.test"}});
    let stage =
        Stage::before(Origin::start(&NAMES, offers_h2, echo).await, Rig::with_clock(), policy, config).await;
    let clock = Clock::of(&stage.rig, &stage.reeve);
    (stage, clock)
}

fn unfinished(path: &str, kind: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\nContent-Length: 100\r\n\r\n{{"
    )
}

#[tokio::test]
async fn a_client_that_falls_silent_is_given_up_on() {
    let endpoint = "host: api.test, port: 80, protocol: graphql, enforcement: enforce, access: read-only";
    let (stage, mut clock) = stage(&policy(&[endpoint]), true).await;
    let open = async |is_in_a_tunnel, start: &str| {
        let mut stream =
            if is_in_a_tunnel { stage.connect("api.test:80").await.unwrap() } else { stage.port().await };
        stream.write_all(start.as_bytes()).await.unwrap();
        stream
    };
    for (is_in_a_tunnel, start, seconds) in [
        (false, "", 120),
        (false, "GET /healthz HTTP/1.1\r\n", 120),
        (true, "", 120),
        (true, "GET / HTTP/1.1\r\n", 120),
        (true, "\x16\x03\x01", 10),
    ] {
        let said = clock.times(seconds, rest(&mut open(is_in_a_tunnel, start).await)).await;
        assert!(said.is_empty() || said.contains(" 408 "), "{start:?}: {said}");
    }
    for (path, status) in [("/mcp", " 408 "), ("/routes/api/", " 400 ")] {
        let mut stream = open(false, &unfinished(path, "application/json")).await;
        let head = clock.times(120, ask(&mut stream, "")).await;
        assert!(head.contains(status), "{path}: {head}");
    }
    for (answered, status, seconds) in [
        ("HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n".into(), " 200 ", 120),
        (unfinished("/mcp", "text/plain"), " 415 ", 5),
        (unfinished("http://other.test/", "text/plain").replace("localhost", "other.test"), " 403 ", 30),
    ] {
        let mut stream = stage.port().await;
        assert!(ask(&mut stream, &answered).await.contains(status), "{answered}");
        clock.times(seconds, rest(&mut stream)).await;
    }
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn a_tls_handshake_on_the_port_and_a_connection_for_metrics_have_ten_seconds() {
    let rig = Rig::with_clock();
    rig.issue_certificate();
    let tls = json!({"cert": "cert.pem", "key": "key.pem"});
    rig.configure(&[], json!({"tls": tls, "metrics": {"listen": "127.0.0.1:0"}}));
    rig.allow_all(&[]);
    let reeve = rig.serve().await;
    let mut clock = Clock::of(&rig, &reeve);
    assert_eq!(clock.times(10, rest(&mut reeve.port().await)).await, "");

    let address = reeve.logged("metrics are at http://").await.replace("/metrics", "");
    let mut silent = Vec::new();
    for _ in 0..=64 {
        silent.push(tokio::net::TcpStream::connect(&address).await.unwrap());
    }
    let next = ask(&mut silent[64], "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n");
    assert!(clock.times(10, next).await.contains(" 200 "));
}

#[tokio::test]
async fn a_websocket_that_does_not_say_goodbye_is_closed() {
    let keys = "protocol: websocket, enforcement: enforce, access: read-only";
    let (stage, mut clock) = stage(&api(keys), true).await;
    let Socket(mut socket) = Socket::open(&stage).await;
    socket.send("refused".into()).await.unwrap();
    assert!(clock.times(5, rest(socket.get_mut())).await.contains("WEBSOCKET_TEXT"));
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn an_idle_connection_to_an_upstream_is_not_used_again() {
    for (offers_h2, seconds) in [(false, 4), (true, 60)] {
        let (stage, mut clock) = stage(&api(FULL), offers_h2).await;
        let peer = async || {
            assert_eq!(stage.curl(&["https://api.test/"]).await.status, 200);
            stage.origin.only().peer
        };
        let first = peer().await;
        clock.skip(Duration::from_secs(seconds));
        assert_ne!(peer().await, first);
    }
}

#[tokio::test]
async fn a_server_that_does_not_answer_holds_up_neither_a_call_nor_the_exit() {
    for (stalled, seconds) in [("logging/setLevel", 10), ("tools/call", 30)] {
        let rig = Rig::with_clock();
        let server = rig.fixture("a").revisions(&[LEGACY]).args(&["--stall", stalled]).stdio();
        rig.configure(&[&server], json!({}));
        rig.allow_all(&[&server]);
        let client = rig.mcp(&["--server", "a"]).revision(MODERN).connect().await;
        let mut clock = Clock::of(&rig, client.process());
        client.set_log_level("debug").await;
        let call = client.start("tools/call", json!({"name": "echo", "arguments": {"text": "hi"}}));
        until("the request to arrive", || !server.requests(stalled).is_empty()).await;
        if stalled == "tools/call" {
            client.close_stdin();
            assert!(clock.times(seconds, client.process().exited()).await.success());
        } else {
            assert_eq!(clock.times(seconds, client.response_to(&call.id)).await.text(), "hi");
        }
    }
}

#[tokio::test]
async fn a_parked_call_is_cancelled_after_a_quarter_of_an_hour() {
    let rig = Rig::with_clock();
    let server = rig.fixture("a").revisions(&[LEGACY]).stdio();
    let reeve = rig.serve_all(&[&server]).await;
    let mut clock = Clock::of(&rig, &reeve);
    let client = reeve.client("/mcp/a").revision(MODERN).connect().await;
    let mut params = json!({"name": "ask", "arguments": {"kind": "roots"}});
    params["requestState"] =
        client.request("tools/call", params.clone()).await.result()["requestState"].clone();
    let cancelled = until("the cancellation", || !server.requests("notifications/cancelled").is_empty());
    clock.times(15 * 60, cancelled).await;
    assert!(client.request("tools/call", params).await.raw.contains("unknown, used, expired"));
}

#[tokio::test]
async fn an_issuer_that_does_not_answer_holds_a_fetch_and_a_request_for_ten_seconds() {
    let (rig, issuer, (silent, url)) = (Rig::with_clock(), Issuer::start().await, silent_server().await);
    let mut config = issuer.for_anyone();
    config["oidc"]["jwks_uri"] = url.into();
    rig.configure(&[], config);
    rig.allow_all(&[]);
    let reeve = rig.serve().await;
    let mut clock = Clock::of(&rig, &reeve);
    let _unanswered = in_time("a fetch", silent.accept()).await.unwrap();
    let failure = clock.times(10, reeve.logged("cannot fetch the keys")).await;
    assert!(failure.contains("no answer within 10 s"), "{failure}");

    let client = reeve.client("/mcp").bearer(&issuer.token(json!({}))).build();
    assert_eq!(clock.times(10, http::exchange(client.post(client.greeting()))).await.status, 503);
}

#[tokio::test]
async fn a_list_that_could_not_be_read_is_asked_for_again_after_half_a_minute() {
    let rig = Rig::with_clock();
    let (slow, good) =
        (rig.fixture("slow").args(&["--stall=resources/list"]).stdio(), rig.fixture("good").stdio());
    rig.configure(&[&slow, &good], json!({"limits": {"list_timeout": "25s"}}));
    rig.allow_all(&[&slow, &good]);
    let reeve = rig.serve().await;
    let (client, mut clock) = (reeve.client("/mcp").connect().await, Clock::of(&rig, &reeve));
    let read = || client.start("resources/read", json!({"uri": "fixture://good/public/note"})).id;
    let asked = || slow.requests("resources/list").len();
    let first = read();
    until("both lists", || asked() == 1 && !good.requests("resources/list").is_empty()).await;
    clock.times(10, client.response_to(&first)).await.result();
    client.response_to(&read()).await.result();
    assert_eq!(asked(), 1);
    clock.skip(Duration::from_secs(30));
    read();
    until("another request", || asked() == 2).await;
}

/// SQLite counts its own sleeps, so no clock can hurry it.
#[tokio::test]
async fn a_locked_database_is_waited_for_ten_seconds() {
    let rig = Rig::new();
    let (a, b) = (rig.fixture("a").stdio(), rig.fixture("b").stdio());
    let reeve = rig.serve_all(&[&a, &b]).await;
    assert!(!reeve.client("/mcp/a").connect().await.tools().await.is_empty());
    let lock = rusqlite::Connection::open(rig.path("state/advisor/advisor.db")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (client, start) = (reeve.client("/mcp/b").connect().await, Instant::now());
    assert!(!client.request("tools/list", json!({})).await.raw.contains("echo"));
    assert!(start.elapsed() >= Duration::from_secs(10));
    reeve.logged("database is locked").await;
}

#[tokio::test]
async fn a_writer_that_has_been_silent_for_ten_seconds_is_not_waited_for() {
    let rig = Rig::new();
    let reeve = rig.serve_all(&[]).await;
    let draft = rig.write("draft", "version: 1\ntool_policies: { a: {} }\n");
    let writer = File::options().append(true).open(&draft).unwrap();
    writer.set_modified(SystemTime::now() - Duration::from_secs(10)).unwrap();
    std::fs::rename(draft, rig.path("policy.yaml")).unwrap();
    reeve.logged("reloaded").await;
    assert!(!reeve.stderr().contains("still writing"));
}
