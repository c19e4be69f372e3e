//! A server that asks, lists or says too much.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::egress::stage::merged;
use crate::support::origin::{Origin, Seen, reply};
use crate::support::{Client, LEGACY, MODERN, Reeve, Rig, UNAVAILABLE, Upstream, Wire, until};

/// A modern server, `a`. Its script is given each request's method and params, and how many requests came before.
struct Scripted {
    origin: Origin,
    reeve: Reeve,
    rig: Rig,
}

impl Scripted {
    async fn new(script: fn(&str, &Value, usize) -> Value) -> Self {
        let count = AtomicUsize::new(0);
        let answer = move |seen: &Seen| {
            let request: Value = seen.text().parse().unwrap();
            let result = match request["method"].as_str().unwrap() {
                "server/discover" => {
                    json!({"supportedVersions": [MODERN], "capabilities": {"tools": {}, "resources": {}}})
                }
                method => script(method, &request["params"], count.fetch_add(1, Ordering::Relaxed)),
            };
            let response = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
            reply(200, &[("content-type", "application/json")], response.to_string())
        };
        let (rig, origin) = (Rig::new(), Origin::start(&["localhost"], false, answer).await);
        let server = Upstream::other("a", json!({"url": format!("http://{}/mcp", origin.address)}));
        let other = rig.fixture("b").stdio();
        rig.configure(&[&server, &other], json!({"limits": {"list_timeout": "25s"}}));
        rig.allow_all(&[&server, &other]);
        let reeve = rig.serve().await;
        Scripted { origin, reeve, rig }
    }
}

fn questions(count: usize, round: usize) -> Value {
    (0..count).map(|n| (format!("{round}-{n}"), json!({"method": "roots/list"}))).collect()
}

#[tokio::test]
async fn a_call_fails_past_its_rounds_its_questions_or_the_length_of_its_tasks_id() {
    let server = Scripted::new(|method, params, count| match params["name"].as_str().unwrap_or(method) {
        "rounds" => json!({"resultType": "input_required", "inputRequests": questions(1, count)}),
        "questions" => json!({"resultType": "input_required", "inputRequests": questions(65, count)}),
        "id" => json!({"resultType": "task", "taskId": "x".repeat(1025), "status": "working"}),
        "task" => json!({"resultType": "task", "taskId": "t", "status": "working"}),
        "tasks/get" => {
            json!({"status": "input_required", "pollIntervalMs": 0, "inputRequests": questions(64, count)})
        }
        _ => json!({"tools": []}),
    })
    .await;
    let client = server.reeve.client("/mcp/a").connect().await;
    for (tool, limit, asked) in [
        ("rounds", "after 32 rounds", 32),
        ("questions", "more than 64", 0),
        ("id", "no usable id", 0),
        ("task", "more than 1024 questions", 1024 + 64),
    ] {
        let before = client.questions().len();
        let refusal = client.call(tool, json!({})).await;
        assert!(refusal.error_code() == UNAVAILABLE && refusal.raw.contains(limit), "{refusal:?}");
        assert_eq!(client.questions().len() - before, asked, "{tool}");
    }
}

#[tokio::test]
async fn a_list_without_end_is_read_for_a_hundred_pages_or_a_mebibyte() {
    let server = Scripted::new(|method, _, count| {
        let page = match method {
            "tools/list" => {
                json!({"tools": [{"name": count.to_string(), "description": "x".repeat(300 << 10)}]})
            }
            "resources/list" => json!({"resources": [{"name": "r", "uri": format!("page:{count}")}]}),
            _ => return json!({"resourceTemplates": []}),
        };
        merged(page, json!({"nextCursor": count.to_string()}))
    })
    .await;
    let client = server.reeve.client("/mcp").connect().await;
    client.request("resources/read", json!({"uri": "page:none"})).await;
    let pages = server.origin.take().into_iter().filter(|seen| seen.header("mcp-method") == "resources/list");
    assert_eq!(pages.count(), 100);
    for (method, item, pages) in [("resources/list", r#""page:"#, 100), ("tools/list", r#""a__"#, 4)] {
        let share = client.request(method, json!({})).await;
        assert!(share.result()["nextCursor"].is_string());
        assert_eq!(share.raw.matches(item).count(), pages);
    }
}

#[tokio::test]
async fn changed_tools_past_those_that_may_wait_are_withheld_all_the_same() {
    let server = Scripted::new(|_, params, _| {
        let tool = |n: usize| json!({"name": n.to_string(), "description": params["cursor"].to_string()});
        json!({"tools": (0..=256).map(tool).collect::<Value>()})
    })
    .await;
    let client = server.reeve.client("/mcp/a").connect().await;
    assert_eq!(client.tools().await.len(), 257);
    assert_eq!(client.request("tools/list", json!({"cursor": "changed"})).await.result()["tools"], json!([]));
    assert_eq!(server.rig.queue().await.len(), 256);
}

#[tokio::test]
async fn a_mark_is_looked_for_only_sixteen_levels_down() {
    let server = Scripted::new(|_, _, _| {
        let schema = |depth| (0..depth).fold(json!({"x-mcp-header": ""}), |inner, _| json!({"properties": {"a": inner}}));
        json!({"tools": ([16, 17].map(|depth| json!({"name": depth.to_string(), "inputSchema": schema(depth)})))})
    })
    .await;
    assert_eq!(server.reeve.client("/mcp/a").connect().await.tools().await, ["17"]);
}

#[tokio::test]
async fn a_stream_that_cannot_be_resumed_is_tried_three_times() {
    let origin = Origin::start(&["localhost"], false, |seen| {
        let request: Value = seen.text().parse().unwrap_or_default();
        let hello = json!({"protocolVersion": LEGACY, "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}});
        let hello = json!({"jsonrpc": "2.0", "id": request["id"], "result": hello}).to_string();
        match request["method"].as_str() {
            Some("initialize") => reply(200, &[("content-type", "application/json")], hello),
            Some("notifications/initialized") => reply(202, &[], ""),
            Some("prompts/get") => {
                reply(200, &[("content-type", "text/event-stream")], "id: 1\nretry: 1\ndata:\n\n")
            }
            _ => reply(405, &[], ""),
        }
    });
    let (rig, origin) = (Rig::new(), origin.await);
    let reeve = rig
        .serve_all(&[&Upstream::other("a", json!({"url": format!("http://{}/mcp", origin.address)}))])
        .await;
    let client = reeve.client("/mcp/a").connect().await;
    assert_eq!(client.request("prompts/get", json!({"name": "p"})).await.error_code(), UNAVAILABLE);
    assert_eq!(origin.take().iter().filter(|seen| seen.header("last-event-id") == "1").count(), 3);
}

#[tokio::test]
async fn requests_past_those_that_may_await_a_client_get_an_error() {
    let rig = Rig::new();
    let servers = ["a", "b", "c", "d", "e"].map(|name| rig.fixture(name).revisions(&[LEGACY]).stdio());
    let reeve = rig.serve_all(&servers.each_ref()).await;
    let client = reeve.client("/mcp").connect().await;
    client.stop_answering();
    let errors =
        || servers.each_ref().map(|it| it.received().iter().filter(|it| it.body["id"] == "q").count());
    let question = json!({"jsonrpc": "2.0", "id": "q", "method": "roots/list"}).to_string();
    // The 65th of one server's, and then the oldest of all.
    for (server, times, expected) in [
        ("a", 64, [0; 5]),
        ("b", 65, [0, 1, 0, 0, 0]),
        ("c", 64, [0, 1, 0, 0, 0]),
        ("d", 64, [0, 1, 0, 0, 0]),
        ("e", 1, [1, 1, 0, 0, 0]),
    ] {
        client.call(&format!("{server}__emit"), json!({"text": question, "times": times})).await.text();
        until("the errors", || errors() == expected).await;
    }
    assert_eq!(client.questions().len(), 257);
}

#[tokio::test]
async fn the_oldest_parked_call_is_cancelled_past_their_number() {
    let rig = Rig::new();
    let fixture = |name| rig.fixture(name).revisions(&[LEGACY]).over(Wire::Http);
    let (a, b) = (fixture("a").await, fixture("b").await);
    let reeve = rig.serve_all(&[&a, &b]).await;
    let (client, mut retries) = (reeve.client("/mcp").revision(MODERN).connect().await, Vec::new());
    for number in 0..=64 {
        let params =
            json!({"name": if number < 32 { "a__ask" } else { "b__ask" }, "arguments": {"kind": "roots"}});
        let parked = client.request("tools/call", params.clone()).await;
        let (state, answers) =
            (&parked.result()["requestState"], Client::answers(&parked.result()["inputRequests"]));
        retries.push(merged(params, json!({"requestState": state, "inputResponses": answers})));
    }
    until("the cancellation", || a.requests("notifications/cancelled").len() == 1).await;
    assert!(client.request("tools/call", retries.remove(0)).await.raw.contains("unknown, used, expired"));
    assert!(client.request("tools/call", retries.remove(0)).await.text().contains("rooted"));
}

#[tokio::test]
async fn a_servers_noise_is_cut_and_then_not_logged() {
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    let reeve = rig.serve_all(&[&server]).await;
    let client = reeve.client("/mcp/a").connect().await;
    client.call("emit", json!({"text": "x".repeat(2007), "times": 401})).await.text();
    reeve.logged("is noisy").await;
    assert!((200..=400).contains(&reeve.stderr().matches("x [7 more bytes]").count()));
}

#[tokio::test]
async fn a_line_of_stderr_past_the_limit_is_dropped() {
    let rig = Rig::new();
    // The fixture puts a bracket at each end.
    let [fitting, long] = [("f", 2), ("l", 1)].map(|(letter, less)| letter.repeat((64 << 10) - less));
    let server = rig.fixture("a").env("FITTING", &fitting).env("LONG", &long).stdio();
    let reeve = rig.serve_all(&[&server]).await;
    let client = reeve.client("/mcp/a").connect().await;
    for name in ["LONG", "FITTING"] {
        client.call("leak", json!({"name": name, "in": "stderr"})).await.text();
    }
    reeve.logged("<ffff").await;
    assert!(reeve.stderr().contains("too long to log") && !reeve.stderr().contains("llll"));
}
