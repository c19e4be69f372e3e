//! However Reeve or a session ends, no server's process is left behind.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Client, MODERN, Rig, Upstream, cap, http, is_running, until};

/// A server that ignores both the end of its stdin and TERM, and has a child that does the same.
fn stubborn(rig: &Rig, limits: serde_json::Value) -> Upstream {
    let server = rig.fixture("a").args(&["--stubborn", "--grandchild"]).stdio();
    rig.configure(&[&server], json!({"limits": limits}));
    rig.allow_all(&[&server]);
    server
}

/// Has the server started, and returns its process and that process's child.
async fn family(client: &Client, server: &Upstream) -> [u32; 2] {
    client.call("a__echo", json!({})).await.text();
    let pid = server.calls_of("echo").pop().unwrap().pid;
    let start = server.events("start").into_iter().find(|start| start["pid"] == pid).unwrap();
    [pid, start["grandchild"].as_u64().unwrap().try_into().unwrap()]
}

async fn assert_gone(pids: [u32; 2]) {
    until(&format!("processes {pids:?} to end"), || !pids.into_iter().any(is_running)).await;
}

async fn serve_ends_by(signal: Signal) {
    let rig = Rig::new();
    let server = stubborn(&rig, json!({}));
    let reeve = rig.serve().await;
    let of_session = family(&reeve.client("/mcp").connect().await, &server).await;
    let sessionless = family(&reeve.client("/mcp").revision(MODERN).connect().await, &server).await;
    assert!(of_session.into_iter().chain(sessionless).all(is_running));

    reeve.signal(signal);
    assert_eq!(reeve.exited().await.success(), signal != Signal::KILL);
    assert_gone(of_session).await;
    assert_gone(sessionless).await;
}

#[tokio::test]
async fn after_serve_is_terminated() {
    serve_ends_by(Signal::TERM).await;
}

#[tokio::test]
async fn after_serve_is_interrupted() {
    serve_ends_by(Signal::INT).await;
}

#[tokio::test]
async fn after_serve_is_killed() {
    serve_ends_by(Signal::KILL).await;
}

#[tokio::test]
async fn after_mcp_is_killed() {
    let rig = Rig::new();
    let server = stubborn(&rig, json!({}));
    let client = rig.mcp(&[]).connect().await;
    let pids = family(&client, &server).await;
    client.process().signal(Signal::KILL);
    assert_gone(pids).await;
}

#[tokio::test]
async fn after_the_client_closes_the_stdin_of_mcp() {
    let rig = Rig::new();
    let server = stubborn(&rig, json!({}));
    let client = rig.mcp(&[]).connect().await;
    let pids = family(&client, &server).await;
    client.close_stdin();
    assert!(client.process().exited().await.success());
    assert_gone(pids).await;
    assert!(!server.events("eof").is_empty(), "a server is first asked to stop by the end of its stdin");
}

#[tokio::test]
async fn after_a_session_is_deleted() {
    let rig = Rig::new();
    let server = stubborn(&rig, json!({}));
    let reeve = rig.serve().await;
    let (leaving, staying) = (reeve.client("/mcp").connect().await, reeve.client("/mcp").connect().await);
    let (ended, kept) = (family(&leaving, &server).await, family(&staying, &server).await);

    assert!(matches!(http::exchange(leaving.http_request(Method::DELETE)).await.status, 200 | 204));
    assert_eq!(http::exchange(leaving.post(leaving.compose("ping", json!({})))).await.status, 404);
    assert_gone(ended).await;
    assert_eq!(family(&staying, &server).await, kept);
}

#[tokio::test]
async fn after_a_server_crashes() {
    let rig = Rig::new();
    let server = stubborn(&rig, json!({}));
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp").connect().await;
    let pids = family(&client, &server).await;
    client.call("a__exit", json!({})).await.error_code();
    assert_gone(pids).await;
}

#[tokio::test]
async fn after_the_idle_timeout() {
    cap::apply();
    let rig = Rig::new();
    let server = stubborn(&rig, json!({"idle_timeout": "1s"}));
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp").revision(MODERN).connect().await;
    let first = family(&client, &server).await;
    assert_gone(first).await;
    assert_ne!(family(&client, &server).await, first);
}

#[tokio::test]
async fn past_the_limit_on_children_the_longest_idle_one_stops() {
    cap::apply();
    let rig = Rig::new();
    let server = stubborn(&rig, json!({"max_children": 2}));
    let reeve = rig.serve().await;
    let mut families = Vec::new();
    for _ in 0..3 {
        families.push(family(&reeve.client("/mcp").connect().await, &server).await);
    }
    assert_gone(families[0]).await;
    assert!(families[1..].concat().into_iter().all(is_running));
}
