//! Readiness, and what SIGTERM lets finish.

use rustix::process::Signal;
use serde_json::json;
use tokio::net::TcpStream;

use super::{get, hi, lines, monitor, monitored, start, sum};
use crate::egress::stage::{FULL, Stage, api, ask, merged};
use crate::support::origin::write;
use crate::support::{ERAS, Reeve, Rig, cap, eventually, in_time, is_running, until};

async fn closed(reeve: &Reeve) {
    let address = reeve.address();
    eventually("the port to close", async || TcpStream::connect(address).await.err()).await;
}

#[tokio::test]
async fn sigterm_lets_calls_finish_and_waits_for_nothing_else() {
    let rig = Rig::new();
    let (server, reeve) = start(&rig, merged(monitored(), json!({"shutdown": {"timeout": "1h"}}))).await;
    let mut calls = Vec::new();
    for era in ERAS {
        let client = reeve.client("/mcp/main").revision(era).connect().await;
        client.watch(&[]).await;
        let waiting = client
            .start("tools/call", json!({"name": "wait", "arguments": {"file": rig.path("go"), "text": era}}));
        let held = client.start("tools/call", json!({"name": "sum", "arguments": sum()}));
        calls.push((era, client, waiting, held));
    }
    let _idle = TcpStream::connect(reeve.address()).await.unwrap();
    eventually("all four calls", async || {
        (server.calls_of("wait").len() == 2 && rig.queue().await.len() == 2).then_some(())
    })
    .await;
    assert_eq!(get(&monitor(&reeve, "/readyz").await).await.0, 200);

    reeve.signal(Signal::TERM);
    closed(&reeve).await;
    assert_eq!(get(&monitor(&reeve, "/readyz").await).await, (503, "stopping\n".into()));
    assert_eq!(get(&monitor(&reeve, "/healthz").await).await.0, 200);
    for (_, client, _, held) in &calls {
        assert!(client.response_to(&held.id).await.assert_denied().contains("Reeve stopped"));
    }
    rig.write("go", "");
    for (era, client, waiting, _) in &calls {
        assert_eq!(client.response_to(&waiting.id).await.text(), *era);
    }
    assert!(reeve.exited().await.success() && server.calls_of("sum").is_empty());
    assert!(!server.pids().into_iter().any(is_running));
    rig.says(&["audit", "verify"]).await;
}

#[tokio::test]
async fn a_response_in_a_tunnel_finishes_and_an_idle_tunnel_is_closed() {
    let stage = Stage::new(&api(FULL), json!({"shutdown": {"timeout": "1h"}})).await;
    let mut idle = stage.secure("api.test", "http/1.1").await;
    ask(&mut idle, "HEAD /a HTTP/1.1\r\nHost: api.test\r\n\r\n").await;
    let response = stage.agent().get("https://api.test/stream").send().await.unwrap();
    let feed = stage.origin.feed();
    stage.reeve.signal(Signal::TERM);
    closed(&stage.reeve).await;
    write(&feed, "data: last\n\n");
    drop(feed);
    assert_eq!(in_time("the body", response.text()).await.unwrap(), "data: last\n\n");
    assert!(stage.reeve.exited().await.success());
}

#[tokio::test]
async fn the_delay_serves_on_while_not_ready_and_a_second_signal_ends_it() {
    let rig = Rig::new();
    let (_, reeve) = start(&rig, json!({"shutdown": {"delay": "1h"}})).await;
    reeve.signal(Signal::TERM);
    eventually("unreadiness", async || (get(&reeve.url("/readyz")).await.0 == 503).then_some(())).await;
    assert_eq!(reeve.client("/mcp/main").connect().await.call("echo", hi()).await.text(), "hi");
    reeve.signal(Signal::TERM);
    assert!(reeve.exited().await.success());
}

#[tokio::test]
async fn the_timeout_or_sigint_cuts_a_call_off() {
    cap::apply();
    for (signal, timeout) in [(Signal::TERM, "100ms"), (Signal::INT, "1h")] {
        let rig = Rig::new();
        let (server, reeve) = start(&rig, json!({"shutdown": {"delay": "0s", "timeout": timeout}})).await;
        let client = reeve.client("/mcp/main").connect().await;
        client.start(
            "tools/call",
            json!({"name": "wait", "arguments": {"file": rig.path("never"), "text": ""}}),
        );
        until("the call", || server.calls_of("wait").len() == 1).await;
        reeve.signal(signal);
        assert!(reeve.exited().await.success());
        if signal == Signal::TERM {
            reeve.logged("is cut off").await;
        }
    }
}

#[tokio::test]
async fn readiness_comes_back_with_the_audit_log_though_no_request_does() {
    let rig = Rig::new();
    let (_, reeve) = start(&rig, json!({})).await;
    let client = reeve.client("/mcp/main").connect().await;
    client.call("echo", hi()).await;
    reeve.limit_file_size(Some(rig.audit_log().len() as u64));
    client.call("echo", hi()).await.error_code();
    assert_eq!(get(&reeve.url("/readyz")).await, (503, "the audit log cannot be written\n".into()));
    assert_eq!(get(&reeve.url("/healthz")).await.0, 200);
    reeve.limit_file_size(None);
    assert_eq!([get(&reeve.url("/readyz")).await.0, get(&reeve.url("/readyz")).await.0], [200, 200]);
    assert_eq!(lines(&rig.audit_log()).iter().filter(|record| record["kind"] == "recovery").count(), 1);
    rig.says(&["audit", "verify"]).await;
}
