//! Peers that bend the protocol: each costs its own call at most, and nothing is left waiting.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Client, LEGACY, Rig, UNAVAILABLE, Wire, cap, http, in_time, until};

#[tokio::test]
async fn a_call_that_fails_with_the_status_of_a_lost_session_is_not_sent_again() {
    for status in ["404", "400"] {
        let rig = Rig::new();
        let fixture = rig.fixture("a").revisions(&[LEGACY]).args(&["--error-status", status]);
        let server = fixture.env("WORDS", "unknown session id").over(Wire::Http).await;
        let reeve = rig.serve_all(&[&server]).await;
        let client = reeve.client("/mcp/a").connect().await;
        let response = client.call("leak", json!({"name": "WORDS", "in": "error"})).await;
        assert_eq!(response["error"]["message"], "<unknown session id>");
        assert_eq!((server.calls_of("leak").len(), server.requests("initialize").len()), (1, 1));
    }
}

#[tokio::test]
async fn a_damaged_reply_fails_its_call() {
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    let reeve = rig.serve_all(&[&server]).await;
    let client = reeve.client("/mcp/a").connect().await;
    let emit = |text: &str| client.call("emit", json!({"text": text, "answer": false}));
    let (prefixed, bare) = tokio::join!(
        emit(r#"Loading...{"jsonrpc":"2.0","id":$ID,"result":{"content":[]}}"#),
        emit(r#"{"id":$ID,"result":{"content":[]}}"#),
    );
    assert_eq!([prefixed.error_code(), bare.error_code()], [UNAVAILABLE; 2]);

    let quoting = json!({"text": r#"sending {"jsonrpc":"2.0","id":$ID,"result":{}}"#});
    assert_eq!(client.call("emit", quoting).await.text(), "done");
}

#[tokio::test]
async fn a_server_is_told_when_its_question_or_the_answer_is_lost() {
    let rig = Rig::new();
    let server = rig.fixture("a").revisions(&[LEGACY]).stdio();
    rig.configure(&[&server], json!({"limits": {"max_message_bytes": 65536}}));
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    let answers = [json!({"name": "x".repeat(200_000)}).to_string(), r#"{"a":1,"a":2}"#.to_owned()];
    for (answer, is_http) in answers.iter().flat_map(|answer| [(answer, true), (answer, false)]) {
        let client = if is_http { reeve.client("/mcp/a") } else { rig.mcp(&["--server", "a"]) };
        let client = client.connect().await;
        client.stop_answering();
        // So that the call's id is not the question's too.
        client.tools().await;
        let call = client.start("tools/call", json!({"name": "ask", "arguments": {"kind": "elicitation"}}));
        let id = &client.notified("elicitation/create").await["id"];
        client.send(format!(r#"{{"jsonrpc":"2.0","result":{answer},"id":{id}}}"#));
        assert_eq!(client.response_to(&call.id).await["error"]["message"], "the client refused");
    }

    // Each `$ID` grows on its way back, and takes the question past the limit.
    let question =
        json!({"jsonrpc": "2.0", "id": "big", "method": "roots/list", "params": {"x": "$ID".repeat(15_000)}});
    let client = reeve.client("/mcp/a").connect().await;
    client.call("emit", json!({"text": question.to_string()})).await.text();
    let is_told =
        || server.received().iter().any(|one| one.body["id"] == "big" && one.body["error"].is_object());
    until("the error", is_told).await;
}

#[tokio::test]
async fn a_tool_of_the_wrong_shape_is_mended_on_the_merged_mount_only() {
    let rig = Rig::new();
    let odd = json!({"name": "odd", "description": null, "inputSchema": {}});
    let server = rig.fixture("a").args(&["--raw-tool", &odd.to_string()]).stdio();
    let reeve = rig.serve_all(&[&server]).await;
    let last_tool = async |path| {
        let list = reeve.client(path).connect().await.request("tools/list", json!({})).await;
        list.result()["tools"].as_array().unwrap().last().unwrap().clone()
    };
    assert_eq!(last_tool("/mcp").await, json!({"name": "a__odd", "inputSchema": {"type": "object"}}));
    assert_eq!(last_tool("/mcp/a").await, odd);
}

#[tokio::test]
async fn a_server_that_never_lists_is_not_asked_again_for_every_read() {
    cap::apply();
    let rig = Rig::new();
    let (slow, good) =
        (rig.fixture("slow").args(&["--stall=resources/list"]).stdio(), rig.fixture("good").stdio());
    let reeve = rig.serve_all(&[&slow, &good]).await;
    let client = reeve.client("/mcp").connect().await;
    for _ in 0..3 {
        client.request("resources/read", json!({"uri": "fixture://good/public/note"})).await.result();
    }
    assert!(slow.requests("resources/list").len() <= 1);
}

#[tokio::test]
async fn a_flood_of_notifications_arrives_whole() {
    cap::apply();
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({}));
    rig.allow_all(&[&server]);
    let note =
        json!({"jsonrpc": "2.0", "method": "notifications/flood", "params": {"x": "x".repeat(100_000)}});
    let call = json!({"name": "emit", "arguments": {"text": note.to_string(), "times": 200}});
    // The client starts to read only once the server has the call, and far more than a queue holds is on its way.
    let notes = converse(&rig, vec![call], move || !server.calls_of("emit").is_empty()).await;
    assert_eq!(notes.iter().filter(|line| line.contains("notifications/flood")).count(), 200);
}

#[tokio::test]
async fn an_unread_stderr_holds_up_no_call() {
    cap::apply();
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({}));
    rig.allow_all(&[&server]);
    let noise = json!({"name": "emit", "arguments": {"text": "x".repeat(2000), "times": 150}});
    let lines =
        converse(&rig, vec![noise, json!({"name": "echo", "arguments": {"text": "alive"}})], || true).await;
    assert!(lines.iter().any(|line| line.contains("alive")));
}

#[tokio::test]
async fn calls_written_together_reach_a_running_server_in_order() {
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({}));
    rig.allow_all(&[&server]);
    let calls: Vec<_> = (0..200).map(|a| json!({"name": "sum", "arguments": {"a": a}})).collect();
    converse(&rig, calls.clone(), || true).await;
    let arrived: Vec<_> = server.calls_of("sum").iter().map(|call| call.body["params"].clone()).collect();
    assert_eq!(arrived, calls);
}

/// Writes the calls to `reeve mcp` in one go, and gives its output. Nobody reads its stderr.
async fn converse(rig: &Rig, calls: Vec<Value>, may_read: impl FnMut() -> bool) -> Vec<String> {
    let mut command = rig.instance("mcp");
    command.args(["--server", "a"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut reeve = command.spawn().unwrap();
    let (mut input, output) = (reeve.stdin.take().unwrap(), reeve.stdout.take().unwrap());
    let mut lines = BufReader::new(output).lines().map(Result::unwrap);
    let author = Client::http("http://127.0.0.1").build();
    writeln!(input, "{}", author.greeting()).unwrap();
    lines.next().unwrap();
    let text: String =
        calls.into_iter().map(|call| format!("{}\n", author.compose("tools/call", call))).collect();
    input.write_all(text.as_bytes()).unwrap();
    drop(input);
    until("the cue to read", may_read).await;
    let lines = in_time("the output's end", tokio::task::spawn_blocking(|| lines.collect())).await.unwrap();
    assert!(reeve.wait().unwrap().success());
    lines
}

#[tokio::test]
async fn a_cancelled_request_gets_an_empty_stream_and_its_reason_is_judged() {
    for (entry, reason) in
        [("", json!("enough")), (", deny_rules: [{ method: notifications/cancelled }]", Value::Null)]
    {
        let rig = Rig::new();
        let server = rig.fixture("a").stdio();
        rig.configure(&[&server], json!({}));
        rig.policy(&format!("tool_policies: {{ a: {{ access: full{entry} }} }}"));
        let reeve = rig.serve().await;
        let client = reeve.client("/mcp/a").connect().await;
        let call = client.compose("tools/call", json!({"name": "wait", "arguments": {"file": "never"}}));
        let cancel = async {
            until("the call", || !server.calls_of("wait").is_empty()).await;
            client
                .notify("notifications/cancelled", json!({"requestId": call["id"], "reason": "enough"}))
                .await;
        };
        let (reply, ()) = tokio::join!(http::exchange(client.post(&call)), cancel);
        assert_eq!(
            (reply.status, reply.headers["content-type"].to_str().unwrap()),
            (200, "text/event-stream")
        );
        until("the cancellation", || !server.requests("notifications/cancelled").is_empty()).await;
        assert_eq!(server.requests("notifications/cancelled")[0].body["params"]["reason"], reason);
    }
}
