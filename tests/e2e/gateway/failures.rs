//! A server that misbehaves harms only its own calls.

use std::time::Instant;

use serde_json::json;

use crate::support::{
    ERAS, LEGACY, MODERN, Rig, UNAVAILABLE, Upstream, Wire, cap, eventually, is_running, until,
};

#[tokio::test]
async fn a_server_that_dies_in_a_call_fails_that_call_and_no_other() {
    let wires = [Wire::Stdio, Wire::Http, Wire::HttpJson].map(|wire| ERAS.map(|era| (wire, era)));
    for (wire, era) in wires.concat().into_iter().chain([(Wire::Sse, LEGACY)]) {
        let rig = Rig::new();
        let (doomed, other) =
            (rig.fixture("doomed").revisions(&[era]).over(wire).await, rig.fixture("other").stdio());
        let reeve = rig.serve_all(&[&doomed, &other]).await;
        let client = reeve.client("/mcp").revision(era).connect().await;
        let wait = |tool| {
            let arguments = json!({"file": rig.path("go"), "text": "done"});
            client.start(
                "tools/call",
                json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": tool}}),
            )
        };
        let (victim, bystander) = (wait("doomed__wait"), wait("other__wait"));
        until("both calls to run", || client.notifications("notifications/progress").len() == 2).await;

        assert_eq!(client.call("doomed__exit", json!({})).await.error_code(), UNAVAILABLE, "{wire:?} {era}");
        let error = client.response_to(&victim.id).await;
        assert_eq!(error.error_code(), UNAVAILABLE, "{wire:?} {era}");
        assert!(error.raw.contains("doomed"), "{error:?}");
        rig.write("go", "");
        assert_eq!(client.response_to(&bystander.id).await.text(), "done");
        assert_eq!((doomed.calls_of("wait").len(), doomed.calls_of("exit").len()), (1, 1));
    }
}

#[tokio::test]
async fn a_server_that_keeps_crashing_is_restarted_ever_more_slowly() {
    let rig = Rig::new();
    let starts = rig.path("starts");
    let crashing = Upstream::other("a", json!({"command": ["sh", "-c", "echo >> \"$0\"; exit 7", starts]}));
    let reeve = rig.serve_all(&[&crashing]).await;
    let client = reeve.client("/mcp").connect().await;

    let began = Instant::now();
    for _ in 0..100 {
        assert_eq!(client.call("a__echo", json!({})).await.error_code(), UNAVAILABLE);
    }
    // The bound grows with the time taken, so a slow machine cannot fail it.
    let count = || std::fs::read(&starts).unwrap().len();
    let seen = count();
    assert!(
        seen as f64 <= 5.0 + 2.0 * began.elapsed().as_secs_f64(),
        "{seen} starts in {:?}",
        began.elapsed()
    );
    eventually("another start", async || {
        client.call("a__echo", json!({})).await;
        (count() > seen).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_server_that_never_answers_is_given_up_on_and_stopped() {
    cap::apply();
    let rig = Rig::new();
    let server = rig.fixture("a").args(&["--mute"]).stdio();
    rig.configure(&[&server], json!({"limits": {"start_timeout": "2s"}}));
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp").connect().await;
    assert_eq!(client.call("a__echo", json!({})).await.error_code(), UNAVAILABLE);
    until("the child to have run", || !server.pids().is_empty()).await;
    until("the child to be stopped", || !is_running(server.pids()[0])).await;
}

#[tokio::test]
async fn an_http_server_that_comes_back_is_used_again() {
    for era in ERAS {
        let rig = Rig::new();
        let mut server = rig.fixture("a").over(Wire::Http).await;
        server.stop().await;
        let reeve = rig.serve_all(&[&server]).await;
        let client = reeve.client("/mcp").revision(era).connect().await;
        assert_eq!(client.call("a__echo", json!({})).await.error_code(), UNAVAILABLE);

        server.start_again().await;
        eventually("a call to succeed", async || {
            client.call("a__echo", json!({})).await.get("result").cloned()
        })
        .await;
    }
}

#[tokio::test]
async fn a_certificate_from_an_unknown_ca_is_refused() {
    let rig = Rig::new();
    let server = rig.fixture("a").over(Wire::Https).await;
    let reeve = rig.serve_all(&[&server]).await;
    let error = reeve.client("/mcp").connect().await.call("a__echo", json!({})).await;
    assert_eq!(error.error_code(), UNAVAILABLE);
    assert!(error.raw.contains("certificate"), "{error:?}");
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn stray_messages_of_a_server_reach_no_client() {
    let strays = [
        r#"{"jsonrpc":"2.0","id":987654,"result":{"stray":true}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"stray","progress":1}}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"stray":"#,
        r#"{"jsonrpc":"2.0","method":"notifications/message","method":"roots/list","id":"stray"}"#,
        r#"["stray"]"#,
    ];
    for (wire, era) in
        [(Wire::Stdio, LEGACY), (Wire::Stdio, MODERN), (Wire::Http, LEGACY), (Wire::Http, MODERN)]
    {
        let rig = Rig::new();
        let server = rig.fixture("a").over(wire).await;
        let reeve = rig.serve_all(&[&server]).await;
        let client = reeve.client("/mcp/a").revision(era).connect().await;
        for stray in strays {
            client.call("emit", json!({"text": stray})).await;
            assert_eq!(client.call("echo", json!({"text": "fine"})).await.text(), "fine");
        }
        let relayed: Vec<_> =
            client.inbox().into_iter().filter(|message| message.raw.contains("stray")).collect();
        assert!(relayed.is_empty(), "{wire:?} {era}: {relayed:?}");
    }
}

/// A client's parser might take the second of two keys, where Reeve judged the first.
#[tokio::test]
async fn a_question_cannot_hide_behind_a_duplicate_key() {
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({}));
    rig.policy("tool_policies: { a: { access: full } }");
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp/a").revision(MODERN).connect().await;
    for fields in [
        r#""resultType":"complete","resultType":"input_required","inputRequests":{"q":{"method":"roots/list"}}"#,
        r#""resultType":"input_required","inputRequests":{},"inputRequests":{"q":{"method":"roots/list"}}"#,
        r#""resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","method":"roots/list"}}"#,
        r#""resultType":"input_required","inputRequests":{"q":{"method":"roots/list"}}"#,
    ] {
        let text = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{{fields}}}}}"#);
        let response =
            client.request("tools/call", json!({"name": "emit", "arguments": {"text": text}})).await;
        assert!(response["result"].get("inputRequests").is_none(), "{response:?}");
    }
}
