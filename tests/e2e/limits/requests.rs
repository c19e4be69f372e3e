//! Requests through the proxy, their responses, and WebSocket messages.

use async_compression::tokio::bufread::GzipEncoder;
use hyper::body::Bytes;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{exchange, list, nested, post};
use crate::egress::socket::Socket;
use crate::egress::stage::{
    BEARER, FULL, NAMES, PLACEHOLDER, SECRET, Stage, api, ask, merged, policy, provider, rest,
};
use crate::support::origin::{Origin, reply};
use crate::support::{Rig, in_time};

/// A gibibyte of spaces, in about a thousandth of that.
async fn gzip_bomb() -> Bytes {
    let mut member = Vec::new();
    GzipEncoder::new(&vec![b' '; 1 << 20][..]).read_to_end(&mut member).await.unwrap();
    member.repeat(1024).into()
}

/// Its fragments, if they were written out, would hold `last` 2 to the power of 60 times.
fn fragment_bomb(last: &str) -> String {
    let fragments: String =
        (0..60).map(|n| format!("fragment f{n} on Q {{ ...f{0} ...f{0} }} ", n + 1)).collect();
    format!("{{ ...f0 }} {fragments} fragment f60 on Q {{ {last} }}")
}

#[tokio::test]
async fn a_request_past_a_limit_is_refused_with_that_limit() {
    let endpoints = [
        "path: /rest, protocol: rest, rules: [{ allow: { method: POST, path: /rest, arguments: { a: 1 } } }]",
        "path: /graphql, protocol: graphql, rules: [{ allow: { operation_type: query, fields: [a] } }]",
        "path: /small, protocol: graphql, access: read-only, graphql_max_body_bytes: 100",
        "path: /rpc, protocol: json-rpc, rules: [{ allow: { method: a } }]",
        "path: /mcp, protocol: mcp, rules: [{ allow: { method: ping } }]",
    ];
    let endpoints = endpoints.map(|keys| format!("host: api.test, port: 80, enforcement: enforce, {keys}"));
    let config = json!({"routes": {"api": "http://api.test"}, "advisor": {"enabled": true}});
    let stage = Stage::new(&policy(&endpoints.each_ref().map(String::as_str)), config).await;
    let to = |path: &str, body: String| post(&format!("/routes/api{path}"), "", body);
    let with = |headers: String| post("/routes/api/rest", &headers, r#"{"a":1}"#);
    let query = |document: String| to("/graphql", json!({"query": document}).to_string());
    let calls = |count, method: &str| {
        list(count, |id| json!({"jsonrpc": "2.0", "id": id, "method": method}).to_string())
    };
    let endless = "POST /routes/api/graphql HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nffffffffff\r\n";
    let propose = |body: String| post("http://policy.local/v1/proposals", "", body);
    for (request, status, limit) in [
        (with(format!("X: {}\r\n", "x".repeat(1 << 20))), 431, ""),
        (with("X: x\r\n".repeat(98)), 431, ""),
        (to(&format!("/rest?{}", "x".repeat(64 << 10)), String::new()), 414, ""),
        (to(&format!("/rest/{}", "x".repeat(4096)), String::new()), 403, "4096"),
        (to(&format!("/rest?{}", "a&".repeat(1000)), String::new()), 403, "1,000 pairs"),
        ((endless.to_owned() + &" ".repeat(17 << 20)).into_bytes(), 403, "larger"),
        (to("/small", json!({"query": "{ a }", "x": "x".repeat(100)}).to_string()), 403, "larger"),
        (to("/rest", format!(r#"{{"a":1,"b":{}}}"#, nested(500_000))), 403, "100 levels"),
        (query(format!("{{ a(x: {}) }}", nested(500_000))), 403, "128 levels"),
        (query("{ a ".repeat(66) + &"}".repeat(66)), 403, "too deep"),
        (query(format!("{{ {} }}", "a ".repeat(20_000))), 403, "20000 tokens"),
        (query(fragment_bomb("secret")), 403, "secret"),
        (to("/graphql", list(1001, |_| r#"{"query":"{ a }"}"#.into())), 403, "1 to 1000"),
        (post("/routes/api/graphql", "Content-Encoding: gzip\r\n", gzip_bomb().await), 403, "compressed"),
        (to("/rpc", calls(1001, "a")), 403, "1 to 1000"),
        (to("/mcp", calls(65, "ping")), 400, "64 messages"),
        (propose(format!(r#"{{"operations":{}}}"#, list(17, |_| "{}".into()))), 400, "1 to 16"),
        (propose(nested(30_000)), 400, "100 levels"),
    ] {
        let (got, said) = exchange(stage.port().await, &request).await;
        assert!(got == status && said.contains(limit), "{status} {limit}: {got} {said:.300}");
        stage.origin.assert_untouched();
        assert_eq!(exchange(stage.port().await, &with(String::new())).await.0, 200);
        stage.origin.only();
    }
    for within in [
        with("X: x\r\n".repeat(97)),
        query(fragment_bomb("a")),
        to("/rpc", calls(1000, "a")),
        to("/mcp", calls(64, "ping")),
    ] {
        let (status, said) = exchange(stage.port().await, &within).await;
        assert_eq!(status, 200, "{said}");
    }
}

#[tokio::test]
async fn a_compressed_response_is_never_unpacked_whole() {
    let bomb = gzip_bomb().await;
    let origin = Origin::start(&NAMES, false, move |seen| {
        let codings = if seen.target == "/thrice" { "gzip, gzip, gzip" } else { "gzip" };
        reply(200, &[("content-type", "application/json"), ("content-encoding", codings)], bomb.clone())
    });
    let listed = "host: other.test, port: 443, protocol: mcp, enforcement: enforce, rules: [{ allow: { method: tools/list } }]";
    let endpoints = policy(&[&format!("host: api.test, port: 443, {FULL}"), listed]);
    let config = merged(provider(json!({})), json!({"limits": {"max_message_bytes": "1MiB"}}));
    let stage = Stage::before(origin.await, Rig::new(), &endpoints, config).await;

    let get = |path| format!("GET {path} HTTP/1.1\r\nHost: api.test\r\n{BEARER}\r\n\r\n");
    let mut scrubbed = stage.secure("api.test", "http/1.1").await;
    assert!(ask(&mut scrubbed, &get("/once")).await.starts_with("HTTP/1.1 200"));
    in_time("its start", scrubbed.read_exact(&mut vec![0; 2 << 20])).await.unwrap();
    drop(scrubbed);

    let request = post("/", "", r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#);
    let mut filtered = stage.secure("other.test", "http/1.1").await;
    filtered
        .write_all(String::from_utf8(request).unwrap().replace("localhost", "other.test").as_bytes())
        .await
        .unwrap();
    let broken_off = rest(&mut filtered).await;
    assert!(broken_off.len() < 1024 && stage.origin.take().len() == 2, "{broken_off:.1024}");

    assert_eq!(exchange(stage.secure("api.test", "http/1.1").await, get("/thrice").as_bytes()).await.0, 502);
}

#[tokio::test]
async fn a_websocket_message_past_the_limit_closes_its_socket() {
    let stage = Stage::new(&api("protocol: websocket, enforcement: enforce, access: full"), json!({})).await;
    for length in [(64 << 20) + 1, 1_u64 << 40] {
        let mut socket = Socket::open(&stage).await;
        let masked_text = [&[0x81, 0xff][..], &length.to_be_bytes(), &[0; 4]].concat();
        socket.0.get_mut().write_all(&masked_text).await.unwrap();
        assert_eq!(socket.next().await, "closed 1009");
    }
    assert_eq!(Socket::open(&stage).await.say("hi").await, "hi");
}

#[tokio::test]
async fn a_first_line_that_does_not_end_is_not_taken_for_http() {
    let stage = Stage::new(&api(FULL), json!({})).await;
    let line = format!("GET /{}", "x".repeat(64 << 10));
    assert_eq!(exchange(stage.connect("api.test:443").await.unwrap(), line.as_bytes()).await.0, 403);
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn a_body_past_the_limit_keeps_its_placeholder() {
    let stage =
        Stage::new(&api(&format!("{FULL}, request_body_credential_rewrite: true")), provider(json!({})))
            .await;
    for (bytes, sent) in [(256 << 10, SECRET), ((256 << 10) + 1, PLACEHOLDER)] {
        stage.rig.write("body", PLACEHOLDER.to_owned() + &" ".repeat(bytes - PLACEHOLDER.len()));
        stage.curl(&["-H", "Content-Type: text/plain", "--data-binary", "@body", "https://api.test/"]).await;
        assert_eq!(stage.origin.only().text().trim_end(), sent);
    }
}

/// Each thread keeps its own connections to upstreams, which is how the origin can tell.
#[tokio::test]
async fn a_thread_takes_32_connections_before_the_next_is_used_unless_there_are_clients() {
    for (config, seats) in [(json!({}), 32), (json!({"clients": {"a": {"token": {"file": "a"}}}}), 1)] {
        let (origin, rig) = (Origin::start(&NAMES, false, |_| reply(200, &[], "a")).await, Rig::new());
        let token = "a-token-that-is-long-enough-for-a-client";
        rig.write("a", token);
        let config = merged(config, json!({"routes": {"api": "https://api.test"}}));
        let stage = Stage::before(origin, rig, &api(FULL), config).await;
        let request = post("/routes/api/a", &format!("Proxy-Authorization: Bearer {token}\r\n"), "");
        let (mut open, mut peers) = (Vec::new(), Vec::new());
        for _ in 0..=seats {
            assert_eq!(exchange(open.push_mut(stage.port().await), &request).await.0, 200);
            peers.push(stage.origin.only().peer);
        }
        let has_another = std::thread::available_parallelism().unwrap().get() > 1;
        let on_the_first = peers.iter().take_while(|peer| **peer == peers[0]).count();
        assert_eq!(on_the_first, seats + usize::from(!has_another), "{peers:?}");
    }
}
