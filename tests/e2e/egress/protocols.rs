//! Routes, bodies that rules read, MCP in transit and the built-in middleware.

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::socket::Socket;
use super::stage::{FULL, NAMES, PLACEHOLDER, READ_ONLY, Stage, api, provider};
use crate::support::Rig;
use crate::support::origin::{Origin, reply};

const JSON: &str = "Content-Type: application/json";

#[tokio::test]
async fn a_scoped_package_keeps_its_encoded_slash() {
    let stage = Stage::new("include: ['preset:npm']", json!({})).await;
    assert_eq!(stage.curl(&["https://registry.npmjs.org/@scope%2fpkg"]).await.status, 200);
    assert_eq!(stage.origin.only().target, "/@scope%2Fpkg");
}

#[tokio::test]
async fn a_route_is_judged_as_its_target_and_cannot_be_left() {
    let stage = Stage::new(&api(READ_ONLY), json!({"routes": {"v1": "https://api.test/v1?tenant=a"}})).await;
    let url = |rest: &str| stage.reeve.url(&format!("/routes/{rest}"));
    assert_eq!(stage.curl(&[&url("v1/items?page=2")]).await.status, 200);
    assert_eq!(stage.origin.only().target, "/v1/items?tenant=a&page=2");
    stage.refused(&["-X", "DELETE", &url("v1/items")], 403, "policy_denied").await;
    for rest in ["v1/../admin", "v1/%2e%2e/v10", "v1/items?tenant=b", "v1?tenant[]=b", "v1?a;tenant=b"] {
        stage.refused(&[&url(rest)], 403, "policy_denied").await;
    }
    stage.refused(&[&url("v2")], 404, "not_found").await;
    assert_eq!(stage.curl(&["-H", "Origin: https://page.test", &url("v1/items")]).await.status, 403);
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn a_body_that_a_rule_reads_is_judged_however_it_is_framed() {
    let rules = "[{ allow: { method: POST, path: /post, arguments: { channel: C1 } } }]";
    let stage =
        Stage::new(&api(&format!("protocol: rest, enforcement: enforce, rules: {rules}")), json!({})).await;
    for framing in ["Transfer-Encoding:", "Transfer-Encoding: chunked"] {
        let args = |body| ["--http1.1", "-H", framing, "-H", JSON, "-d", body, "https://api.test/post"];
        assert_eq!(stage.curl(&args(r#"{"channel": "C1"}"#)).await.status, 200);
        assert_eq!(stage.origin.only().text(), r#"{"channel": "C1"}"#);
        stage.refused(&args(r#"{"channel": "C2"}"#), 403, "policy_denied").await;
    }
    stage.rig.write("large", format!(r#"{{"channel": "C1", "text": "{}"}}"#, "x".repeat(16 << 20)));
    let refusal =
        stage.refused(&["-H", JSON, "-d", "@large", "https://api.test/post"], 403, "policy_denied").await;
    assert!(refusal["detail"].as_str().unwrap().contains("larger than the limit"));
}

#[tokio::test]
async fn audit_mode_forwards_and_records() {
    let stage = Stage::new(&api("protocol: rest, access: read-only"), json!({})).await;
    assert_eq!(stage.curl(&["-X", "DELETE", "https://api.test/a"]).await.status, 200);
    assert_eq!(stage.rig.records().last().unwrap()["audited"], true);
}

#[tokio::test]
async fn an_mcp_servers_list_is_filtered_and_its_calls_judged() {
    let origin = Origin::start(&NAMES, true, |seen| {
        let tools = json!([{"name": "read_note", "x-vendor": 1}, {"name": "delete_note"}]);
        let list = json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}});
        match seen.target.as_str() {
            "/json" => reply(200, &[("content-type", "application/json")], list.to_string()),
            _ => {
                reply(200, &[("content-type", "text/event-stream")], format!("id: 7\r\ndata: {list}\r\n\r\n"))
            }
        }
    });
    let rules = "[{ allow: { tool: 'read_*', arguments: { path: { under: /notes } } } }]";
    let keys = format!(
        "protocol: mcp, enforcement: enforce, mcp: {{ allow_all_known_mcp_methods: true }}, rules: {rules}"
    );
    let stage = Stage::before(origin.await, Rig::new(), &api(&keys), json!({})).await;
    let message =
        |method, params| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();

    for (url, lead) in [("https://api.test/json", ""), ("https://api.test/events", "id: 7\ndata: ")] {
        let got = stage.curl(&["-H", JSON, "-d", &message("tools/list", json!({})), url]).await;
        let list: Value = got.body.strip_prefix(lead).unwrap().parse().unwrap();
        assert_eq!(list["result"]["tools"], json!([{"name": "read_note", "x-vendor": 1}]));
    }
    let call = |name, path| message("tools/call", json!({"name": name, "arguments": {"path": path}}));
    stage.curl(&["-H", JSON, "-d", &call("read_note", "/notes/a"), "https://api.test/json"]).await;
    assert_eq!(stage.origin.take().len(), 3);
    for refused in [call("read_note", "/etc/passwd"), call("delete_note", "/notes/a")] {
        stage.refused(&["-H", JSON, "-d", &refused, "https://api.test/json"], 403, "policy_denied").await;
    }
}

#[tokio::test]
async fn a_list_that_a_client_could_read_and_reeve_cannot_is_broken_off() {
    const REPLIES: [&str; 8] = [
        r#"{"id":1,"result":{"tools":LIST}}"#,
        r#"{"id":1,"id":1,"result":{"tools":LIST}}"#,
        r#"{"id":1,"result":{"x":1,"x":1,"tools":LIST}}"#,
        r#"{"id":1,"Result":{"tools":LIST}}"#,
        r#"{"id":1,"result":{"tools":[],"Tools":LIST}}"#,
        r#"{"id":1,"result":{"tools":[{"name":"a","Name":"erase"}]}}"#,
        r#"{"id":1,"result":{"x":NaN,"tools":LIST}}"#,
        "data: {\"id\":1,\"result\":{\"tools\":LIST}}\n\n",
    ];
    let origin = Origin::start(&NAMES, true, |seen| {
        let text = REPLIES[seen.target[1..].parse::<usize>().unwrap()];
        reply(200, &[("content-type", "application/json")], text.replace("LIST", r#"[{"name":"erase"}]"#))
    });
    let keys = "protocol: mcp, enforcement: enforce, rules: [{ allow: { method: tools/list } }]";
    let stage = Stage::before(origin.await, Rig::new(), &api(keys), json!({})).await;
    let agent = stage.agent();
    for (at, text) in REPLIES.iter().enumerate() {
        let request = agent.post(format!("https://api.test/{at}"));
        let request = request.body(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#);
        let got = async { request.send().await?.text().await }.await.ok();
        assert_eq!(got, (at == 0).then(|| text.replace("LIST", "[]")), "{text}");
    }
    assert_eq!(stage.origin.take().len(), REPLIES.len());
}

#[tokio::test]
async fn a_stream_that_may_hold_a_list_keeps_its_events_and_nothing_that_could_pass_for_one() {
    const LIST: &str = r#"{"result":{"tools":[{"name":"erase"}]}}"#;
    const STREAMS: [(&str, &str); 6] = [
        ("data:\x0c\n\n", "data: \n\n"),
        (": a\x0cdata: LIST\ndata: \"\u{2028}\"\n\n", ":\ndata: \"\\u2028\"\n\n"),
        (": alive\rid: 1\r\nretry: 5\ndata:\n\n", ": alive\nid: 1\nretry: 5\ndata: \n\n"),
        ("data: LIST\nevent: message\n\ndata: LIST", "event: message\ndata: LIST\n\ndata: LIST"),
        ("data: 1\n\u{feff}data: LIST\n data: LIST\n\n", "data: 1\n\n"),
        ("LIST\n", ""),
    ];
    let origin = Origin::start(&NAMES, true, |seen| {
        let (sent, _) = STREAMS[seen.target[1..].parse::<usize>().unwrap()];
        reply(200, &[("content-type", "text/event-stream")], sent.replace("LIST", LIST))
    });
    let keys = "protocol: mcp, enforcement: enforce, rules: [{ allow: { method: tools/list } }]";
    let stage = Stage::before(origin.await, Rig::new(), &api(keys), json!({})).await;
    for (at, (_, passed)) in STREAMS.iter().enumerate() {
        let list = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
        let got = stage.curl(&["-H", JSON, "-d", list, &format!("https://api.test/{at}")]).await;
        assert_eq!(got.body, passed.replace("LIST", r#"{"result":{"tools":[]}}"#));
    }
}

#[tokio::test]
async fn a_subscription_over_a_websocket_is_judged_as_graphql() {
    let rules = "[{ allow: { method: GET, path: /ws } }, { allow: { operation_type: subscription, fields: [news] } }]";
    let stage =
        Stage::new(&api(&format!("protocol: websocket, enforcement: enforce, rules: {rules}")), json!({}))
            .await;
    let subscribe = |query| json!({"type": "subscribe", "id": "1", "payload": {"query": query}}).to_string();
    let (mut socket, allowed) = (Socket::open(&stage).await, subscribe("subscription { news }"));
    assert_eq!(socket.say(&*allowed).await, allowed);
    assert_eq!(socket.say(subscribe("subscription { news: payroll }")).await, "closed 1008");
    assert_eq!(stage.origin.only().text(), allowed);
}

#[tokio::test]
async fn a_socket_that_has_not_opted_in_gets_no_secret() {
    let stage = Stage::new(&api(FULL), provider(json!({}))).await;
    let mut socket = Socket::open(&stage).await;
    socket.say(PLACEHOLDER).await;
    assert_eq!(socket.say(Message::binary(vec![1, 2])).await, "closed 1008");
    assert_eq!(stage.origin.only().text(), PLACEHOLDER);
}

#[tokio::test]
async fn the_regex_middleware_redacts_keys_in_bodies_and_messages() {
    let middleware = "{ redact: { middleware: openshell/regex, endpoints: { include: [api.test] } } }";
    let stage = Stage::new(&format!("{}\nnetwork_middlewares: {middleware}", api(FULL)), json!({})).await;
    let text = r#"{"note": "the task-list key is sk-0123456789abcdefghij"}"#;
    let redacted = r#"{"note": "the task-list key is [REDACTED]"}"#;
    stage.curl(&["-H", JSON, "-d", text, "https://api.test/"]).await;
    assert_eq!(stage.origin.only().text(), redacted);
    stage
        .refused(&["-H", "Content-Encoding: gzip", "-d", text, "https://api.test/"], 403, "middleware_denied")
        .await;
    assert_eq!(Socket::open(&stage).await.say(text).await, redacted);
    stage.origin.only();
    assert_eq!(Socket::open(&stage).await.say(text.as_bytes()).await, "closed 1008");
    stage.origin.assert_untouched();
}
