//! MCP messages, and the tokens that come with them.

use serde_json::{Value, json};

use super::{TOO_MANY, exchange, list, nested, post};
use crate::operating::issuer::{Issuer, jwk, sign};
use crate::support::{MODERN, Rig, Wire, eventually, http};

fn call(id: usize, arguments: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"sum","arguments":{arguments}}}}}"#
    )
}

#[tokio::test]
async fn a_message_past_a_limit_is_refused_with_that_limit() {
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    let reeve = rig.serve_all(&[&server]).await;
    let client = reeve.client("/mcp/a").revision("2025-03-26").connect().await;
    let long = "x".repeat(1025);
    let request = |id: &str, method: &str, params: Value| {
        json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
    };
    let hello = json!({"protocolVersion": "2025-03-26", "capabilities": {"sum": "x".repeat(256 << 10)}});
    let session =
        client.http_request(reqwest::Method::POST).build().unwrap().headers()["mcp-session-id"].clone();
    let session = format!("Mcp-Session-Id: {}\r\n", session.to_str().unwrap());
    let sent = |body: String| post("/mcp/a", &session, body);
    let endless = |framing: &str, start: &str| {
        format!(
            "POST /mcp/a HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{framing}\r\n\r\n{start}"
        )
    };
    let chunk = format!("ffffffffff\r\n{}", " ".repeat(17 << 20));
    for (request, status, limit) in [
        (endless("Content-Length: 1000000000000", "").into_bytes(), 413, "limit of 16777216 bytes"),
        (endless("Transfer-Encoding: chunked", &chunk).into_bytes(), 413, "limit of 16777216 bytes"),
        (post("/mcp/a", "Content-Encoding: gzip\r\n", call(1, "{}")), 415, "plain application/json"),
        (sent(call(1, &format!(r#"{{"a":{}}}"#, nested(500_000)))), 400, "100 levels"),
        (sent(request(&long, "tools/call", json!({"name": "sum"}))), 400, "an id must be a short"),
        (sent(request("1", &long, json!({"name": "sum"}))), 400, "a method must be a short"),
        (sent(list(65, |id| call(id, "{}"))), 400, "1 to 64 messages"),
        (sent(list(500_000, |_| "0".into())), 400, "1 to 64 messages"),
        (post("/mcp/a", "", request("1", "initialize", hello)), 400, "over 262144 bytes"),
    ] {
        let (got, said) = exchange(reeve.port().await, &request).await;
        assert!(got == status && said.contains(limit), "{status} {limit}: {got} {said:.300}");
        assert_eq!(client.call("echo", json!({"text": "hi"})).await.text(), "hi");
    }

    let modern = reeve.client("/mcp/a").revision(MODERN).build();
    let uris: Vec<_> = (0..1025).map(|n| format!("fixture://a/sum{n}")).collect();
    let listen =
        modern.compose("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": uris}}));
    assert_eq!(http::exchange(modern.post(listen)).await.body.error_code(), TOO_MANY);
    assert!(!server.saw("sum"));
}

#[tokio::test]
async fn requests_in_flight_are_refused_past_their_number_and_their_size() {
    for (count, size) in [(1024, 0), (2, 400 << 10)] {
        let rig = Rig::new();
        let server = rig.fixture("a").args(&["--stall=prompts/get"]).stdio();
        rig.configure(&[&server], json!({"limits": {"max_buffered_bytes": "1MiB"}}));
        rig.allow_all(&[&server]);
        let client = rig.mcp(&["--server", "a"]).connect().await;
        let params = |name: &str| json!({"name": name, "arguments": {"text": "x".repeat(size)}});
        let stalled: Vec<_> = (0..count).map(|_| client.start("prompts/get", params("introduce"))).collect();
        assert_eq!(client.request("tools/call", params("sum")).await.error_code(), TOO_MANY);
        client.cancel(&stalled[0]).await;
        eventually("room", async || {
            client.request("tools/call", params("echo")).await.get("result").map(drop)
        })
        .await;
        assert!(server.calls_of("sum").is_empty());
    }
}

/// Each of its properties has the long name in its path.
#[tokio::test]
async fn a_tools_schema_costs_no_more_than_its_size() {
    let rig = Rig::new();
    let mut properties: Value = (0..7000).map(|n| (n.to_string(), json!({}))).collect();
    properties["region"] = json!({"x-mcp-header": "Region"});
    let schema = json!({"properties": {"x".repeat(50_000): {"properties": properties}}});
    let tool = json!({"name": "wide", "inputSchema": schema}).to_string();
    let server = rig.fixture("a").revisions(&[MODERN]).args(&["--raw-tool", &tool]).over(Wire::Http).await;
    let reeve = rig.serve_all(&[&server]).await;
    assert!(reeve.client("/mcp/a").connect().await.tools().await.contains(&"wide".into()));
}

#[tokio::test]
async fn a_jwt_past_a_limit_is_refused() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], issuer.for_anyone());
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    for (claims, limit) in [
        (json!({"more": "x".repeat(48 << 10)}), "over 64 KiB"),
        (json!({"sub": "x".repeat(257)}), "no subject that can be used"),
        (json!({"more": deep}), "nor a JWT"),
    ] {
        let bearer = format!("Authorization: Bearer {}\r\n", issuer.token(claims));
        let (status, said) = exchange(reeve.port().await, &post("/mcp/a", &bearer, call(1, "{}"))).await;
        assert!(status == 401 && said.contains(limit), "{limit}: {status} {said}");
    }
    assert!(server.pids().is_empty());
    let largest = issuer.token(json!({"sub": "x".repeat(256), "more": "x".repeat(47 << 10)}));
    reeve.client("/mcp/a").bearer(&largest).connect().await.call("echo", json!({})).await.text();
}

#[tokio::test]
async fn an_issuers_keys_are_bounded_in_number_and_size() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    issuer.serve((1..=101).map(|n| jwk(&n.to_string())).collect());
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], issuer.for_anyone());
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    let status = async |key| {
        let client = reeve.client("/mcp/a").bearer(&sign(key, json!({}), &issuer.claims(json!({})))).build();
        http::exchange(client.post(client.greeting())).await.status
    };
    assert_eq!([status("100").await, status("101").await], [200, 401]);

    issuer.serve(json!([jwk("101"), {"more": "x".repeat(1 << 20)}]));
    reeve.signal(rustix::process::Signal::HUP);
    assert!(reeve.logged("cannot fetch the keys").await.contains("1048576"));
    assert_eq!(status("100").await, 200);
}
