//! Network traffic that an ask rule holds, on every inspected protocol.

use futures_util::SinkExt;
use serde_json::{Value, json};

use super::office::{JSON, id, text};
use crate::egress::socket::Socket;
use crate::egress::stage::{BEARER, NAMES, READ_ONLY, SECRET, Stage, api, provider};
use crate::support::origin::{Origin, Seen, reply};
use crate::support::{DENIED, Process, Rig, UNAVAILABLE, in_time};

fn rpc(id: u32, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

/// Rejects, approves once and approves always a POST of `body`. After that, `other` is still held.
async fn answer_in_every_way(keys: &str, body: &str, other: &str) {
    let stage = Stage::new(&api(&format!("enforcement: enforce, {keys}")), provider(json!({}))).await;
    let post = async |body| stage.curl(&["-H", JSON, "-H", BEARER, "-d", body, "https://api.test/x"]).await;
    let (got, _) = tokio::join!(post(body), stage.rig.answer_held(&["reject", "--reason", "not now"]));
    assert!(got.status == 403 && got.body.contains("not now"), "{got:?}");
    stage.origin.assert_untouched();

    for answer in [&["approve"][..], &["approve", "--always"]] {
        let (got, item) = tokio::join!(post(body), stage.rig.answer_held(answer));
        let seen = stage.origin.only();
        assert_eq!((got.status, seen.text()), (200, body));
        assert_eq!(seen.header("authorization"), format!("Bearer {SECRET}"));
        let shown: Value = text(&item, "request").parse().unwrap();
        assert_eq!(shown["body"], body.parse::<Value>().unwrap());
        assert!(!item.to_string().contains("S3cret"));
    }
    assert_eq!(post(body).await.status, 200);
    stage.origin.only();
    assert_eq!(tokio::join!(post(other), stage.rig.answer_held(&["reject"])).0.status, 403);
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn rest() {
    let keys = "protocol: rest, access: read-only, ask_rules: [{ method: POST, path: /x }]";
    answer_in_every_way(keys, r#"{"to": "a"}"#, r#"{"to": "b"}"#).await;
}

#[tokio::test]
async fn always_names_a_forms_values_and_the_query() {
    let stage =
        Stage::new(&api(&format!("{READ_ONLY}, ask_rules: [{{ method: POST, path: /x }}]")), json!({})).await;
    let post = async |query: &str, form| {
        stage.curl(&["-d", form, &format!("https://api.test/x?{query}")]).await.status
    };
    assert_eq!(
        tokio::join!(post("v=1", "to=a+b&n=5"), stage.rig.answer_held(&["approve", "--always"])).0,
        200
    );
    assert_eq!(post("v=1", "n=5&to=a%20b").await, 200);
    assert_eq!(stage.origin.take().len(), 2);
    for (query, form) in [("v=2", "to=a+b&n=5"), ("v=1", "to=a+b&n=500"), ("v=1", "to=a+b&n=5&more=1")] {
        assert_eq!(tokio::join!(post(query, form), stage.rig.answer_held(&["reject"])).0, 403);
    }
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn always_for_no_body_admits_none_and_says_what_is_left_open() {
    let stage =
        Stage::new(&api(&format!("{READ_ONLY}, ask_rules: [{{ method: POST, path: /x }}]")), json!({})).await;
    let post = async |body| stage.curl(&["-H", JSON, "-d", body, "https://api.test/x"]).await.status;
    let (status, item) = tokio::join!(post(""), stage.rig.answer_held(&["approve", "--always"]));
    assert_eq!((status, post("").await, stage.origin.take().len()), (200, 200, 2));
    assert!(item["findings"].to_string().contains("also admits more query keys"), "{item}");
    for body in [r#"{"drop": "all"}"#, "[1]", "text"] {
        assert_eq!(tokio::join!(post(body), stage.rig.answer_held(&["reject"])).0, 403);
    }
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn graphql() {
    let keys = "protocol: graphql, access: read-only, ask_rules: [{ operation_type: mutation }]";
    answer_in_every_way(keys, r#"{"query": "mutation { star }"}"#, r#"{"query": "mutation { wipe }"}"#).await;
}

#[tokio::test]
async fn json_rpc() {
    let keys = "protocol: json-rpc, rules: [{ allow: { method: call } }], ask_rules: [{ method: send }]";
    answer_in_every_way(keys, &rpc(1, "send", json!([{"to": "a"}])), &rpc(1, "send", json!([{"to": "b"}])))
        .await;
}

const MCP: &str = "protocol: mcp, rules: [{ allow: { method: notifications/cancelled } }], ask_rules: [{ method: tools/call, tool: write }]";

fn write(id: u32, path: &str) -> String {
    rpc(id, "tools/call", json!({"name": "write", "arguments": {"path": path}}))
}

#[tokio::test]
async fn mcp() {
    answer_in_every_way(MCP, &write(1, "/a"), &write(1, "/b")).await;
}

#[tokio::test]
async fn websocket() {
    let keys = "protocol: websocket, enforcement: enforce, access: read-only, \
        ask_rules: [{ method: WEBSOCKET_TEXT, path: /ws }]";
    let stage = Stage::new(&api(keys), json!({})).await;
    let mut socket = Socket::open(&stage).await;
    let (echoed, item) = tokio::join!(socket.say("first"), stage.rig.answer_held(&["approve"]));
    assert!(echoed == "first" && text(&item, "request").contains("first"));
    stage.origin.only();
    assert_eq!(tokio::join!(socket.say("second"), stage.rig.answer_held(&["reject"])).0, "closed 1008");

    let mut socket = Socket::open(&stage).await;
    socket.0.send("third".into()).await.unwrap();
    stage.rig.held().await;
    drop(socket);
    stage.rig.says(&["approve", id(&stage.rig.abandoned().await)]).await;
    assert_eq!(Socket::open(&stage).await.say("third").await, "third");
    assert_eq!(stage.origin.only().text(), "third");
}

#[tokio::test]
async fn a_request_whose_client_has_gone_never_runs_and_its_retry_runs_once() {
    let stage =
        Stage::new(&api(&format!("{READ_ONLY}, ask_rules: [{{ method: POST, path: /x }}]")), json!({})).await;
    for version in ["--http1.1", "--http2"] {
        let post = |body| [version, "-d", body, "https://api.test/x"];
        let curl = Process::spawn(stage.program("curl").args(post("same")));
        stage.rig.held().await;
        drop(curl);
        stage.rig.says(&["approve", id(&stage.rig.abandoned().await)]).await;

        let rejected = async |body| {
            let args = post(body);
            assert_eq!(tokio::join!(stage.curl(&args), stage.rig.answer_held(&["reject"])).0.status, 403);
            stage.origin.assert_untouched();
        };
        rejected("another").await;
        assert_eq!(stage.curl(&post("same")).await.status, 200);
        assert_eq!(stage.origin.only().text(), "same");
        rejected("same").await;
    }
}

#[tokio::test]
async fn an_mcp_request_in_transit_is_given_up_by_its_cancellation() {
    let stage = Stage::new(&api(&format!("enforcement: enforce, {MCP}")), json!({})).await;
    let post = async |body: &str| stage.curl(&["-H", JSON, "-d", body, "https://api.test/x"]).await.status;
    let cancel = async {
        stage.rig.held().await;
        post(r#"{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}"#).await;
    };
    let (first, retry) = (write(1, "/a"), write(2, "/a"));
    assert_eq!(tokio::join!(post(&first), cancel).0, 403);
    stage.rig.says(&["approve", id(&stage.rig.abandoned().await)]).await;
    assert!(stage.origin.only().text().contains("cancelled"));
    assert_eq!(post(&retry).await, 200);
    assert_eq!(stage.origin.only().text(), retry);
}

#[tokio::test]
async fn an_mcp_client_in_transit_hears_progress_and_then_the_outcome() {
    const DONE: &str = "{\"jsonrpc\": \"2.0\",\r\n \"id\": 7, \"result\": {}}";
    let answer = |seen: &Seen| match seen.target.as_str() {
        "/json" => reply(200, &[("content-type", "application/json")], DONE),
        "/events" => reply(
            200,
            &[("content-type", "text/event-stream")],
            format!("data: {}\n\n", DONE.replace("\r\n", "")),
        ),
        _ => reply(404, &[], "no such session"),
    };
    let policy = api(&format!("enforcement: enforce, {MCP}"));
    let stage =
        Stage::before(Origin::start(&NAMES, true, answer).await, Rig::new(), &policy, json!({})).await;
    let call = rpc(7, "tools/call", json!({"name": "write", "_meta": {"progressToken": "p"}}));
    let start = async |path: &str| {
        let request = stage.agent().post(format!("https://api.test/{path}")).body(call.clone());
        let mut response =
            in_time("a head", request.headers(crate::support::http::content_headers()).send()).await.unwrap();
        let first = in_time("progress", response.chunk()).await.unwrap().unwrap();
        assert!(str::from_utf8(&first).unwrap().contains(r#""progressToken":"p""#), "{first:?}");
        stage.origin.assert_untouched();
        response
    };
    for (path, answer, code) in [
        ("json", "approve", None),
        ("events", "approve", None),
        ("gone", "approve", Some(UNAVAILABLE)),
        ("json", "reject", Some(DENIED)),
    ] {
        let response = start(path).await;
        stage.rig.answer_held(&[answer]).await;
        let events = in_time("the outcome", response.text()).await.unwrap();
        let last: Value = events.rsplit_once("data: ").unwrap().1.parse().unwrap();
        assert!(last["id"] == 7 && last["error"]["code"].as_i64() == code, "{events}");
        assert_eq!(stage.origin.take().len(), usize::from(answer == "approve"));
    }
    drop(start("json").await);
    stage.rig.abandoned().await;
    stage.origin.assert_untouched();
}
