//! Every revision of a client reaches every revision of a server, over every transport.

use serde_json::{Value, json};

use crate::support::{Client, Door, ERAS, EVERYTHING, MODERN, REVISIONS, Rig, Route, Setup, Wire, http};

async fn every_pair(door: Door, wire: Wire) {
    let servers = REVISIONS.into_iter().filter(|&server| !(wire == Wire::Sse && server == MODERN));
    for (row, server) in servers.enumerate() {
        for (column, client) in REVISIONS.into_iter().enumerate() {
            let route = [Route::Merged, Route::Single][(row + column) % 2];
            let setup = Setup { route, door, wire, client, server };
            eprintln!("{setup:?}");
            let scene = setup.scene(EVERYTHING).await;

            assert!(scene.client.tools().await.contains(&scene.name("echo")));
            let whoami = scene.call("whoami", json!({})).await;
            assert_eq!(whoami.text().parse::<Value>().unwrap()["revision"], server);
            if client == MODERN {
                assert_eq!(whoami.result()["resultType"], "complete");
            }
            assert!(scene.call("test_sampling", json!({"prompt": "?"})).await.text().contains("sampled"));
        }
    }
}

#[tokio::test]
async fn http_to_stdio() {
    every_pair(Door::Http, Wire::Stdio).await;
}

#[tokio::test]
async fn http_to_http() {
    every_pair(Door::Http, Wire::Http).await;
}

#[tokio::test]
async fn http_to_https() {
    every_pair(Door::Http, Wire::Https).await;
}

#[tokio::test]
async fn http_to_sse() {
    every_pair(Door::Http, Wire::Sse).await;
}

#[tokio::test]
async fn stdio_to_stdio() {
    every_pair(Door::Stdio, Wire::Stdio).await;
}

#[tokio::test]
async fn stdio_to_http() {
    every_pair(Door::Stdio, Wire::HttpJson).await;
}

#[tokio::test]
async fn stdio_to_sse() {
    every_pair(Door::Stdio, Wire::Sse).await;
}

#[tokio::test]
async fn a_server_of_both_eras_is_addressed_in_the_clients_own() {
    for wire in [Wire::Stdio, Wire::Http] {
        let rig = Rig::new();
        let server = rig.fixture("a").over(wire).await;
        let reeve = rig.serve_all(&[&server]).await;
        for era in ERAS {
            let whoami = reeve.client("/mcp/a").revision(era).connect().await.call("whoami", json!({})).await;
            assert_eq!(whoami.text().parse::<Value>().unwrap()["revision"], era);
        }
    }
}

#[tokio::test]
async fn a_legacy_server_that_ignores_discovery_is_still_reached() {
    let rig = Rig::new();
    let reeve = rig
        .serve_all(&[&rig.fixture("a").revisions(&["2025-06-18"]).args(&["--ignore-early"]).stdio()])
        .await;
    let client = reeve.client("/mcp/a").revision(MODERN).connect().await;
    assert_eq!(client.call("echo", json!({"text": "hi"})).await.text(), "hi");
}

#[tokio::test]
async fn a_named_transport_is_the_only_one_tried() {
    let rig = Rig::new();
    let old = rig.fixture("old").revisions(&["2024-11-05"]).over(Wire::Sse).await.with("transport", "sse");
    let wrong =
        rig.fixture("wrong").revisions(&["2024-11-05"]).over(Wire::Sse).await.with("transport", "http");
    let reeve = rig.serve_all(&[&old, &wrong]).await;
    let client = reeve.client("/mcp").connect().await;

    assert_eq!(client.call("old__echo", json!({"text": "hi"})).await.text(), "hi");
    assert_eq!(old.received()[0].entry["verb"], "GET");
    assert_eq!(client.call("wrong__echo", json!({})).await.error_code(), crate::support::UNAVAILABLE);
}

fn batch(client: &Client) -> Value {
    let call = |tool| client.compose("tools/call", json!({"name": tool, "arguments": {"text": "hi"}}));
    json!([call("echo"), call("whoami")])
}

#[tokio::test]
async fn each_member_of_a_batch_is_judged_and_only_one_revision_has_batches() {
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({}));
    rig.policy("tool_policies: { a: { rules: [{ allow: { tool: echo } }] } }");
    let reeve = rig.serve().await;

    let later = reeve.client("/mcp/a").revision("2025-06-18").connect().await;
    let refusal = http::exchange(later.post(batch(&later))).await;
    assert_eq!((refusal.status, refusal.body.error_code()), (400, -32600));

    let client = reeve.client("/mcp/a").revision("2025-03-26").connect().await;
    client.send(batch(&client).to_string());
    assert_eq!(client.response_to(&json!(1)).await.text(), "hi");
    client.response_to(&json!(2)).await.assert_denied();
    assert_eq!(server.requests("tools/call").len(), 1);
}
