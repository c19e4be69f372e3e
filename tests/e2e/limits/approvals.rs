//! What an agent can put before an operator, and how long it waits there.

use futures_util::future::select_all;
use futures_util::{FutureExt, SinkExt};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::tungstenite::Message;

use super::{exchange, post};
use crate::egress::socket::Socket;
use crate::egress::stage::{NAMES, Stage, api, policy};
use crate::support::origin::{Origin, echo, reply};
use crate::support::{Clock, Rig, cap, eventually, until};

const ASKING: &str = "host: api.test, port: 80, protocol: rest, enforcement: enforce, access: read-only, \
    ask_rules: [{ method: POST, path: /x }]";

async fn stage(rig: Rig, more: Value) -> Stage {
    let config =
        json!({"routes": {"api": "http://api.test"}, "advisor": {"enabled": true}, "approvals": more});
    Stage::before(Origin::start(&NAMES, true, echo).await, rig, &policy(&[ASKING]), config).await
}

/// It asks to read so many new hosts. Returns its id.
async fn propose(stage: &Stage, intent: &str, hosts: usize) -> String {
    let rules = json!([{"allow": {"method": "GET", "path": "/"}}]);
    let endpoint = |n| json!({"host": format!("h{n}.test"), "port": 443, "protocol": "rest", "rules": rules});
    let add = json!({"ruleName": "r", "rule": {"endpoints": (0..hosts).map(endpoint).collect::<Value>()}});
    let body = json!({"intent_summary": intent, "operations": [{"addRule": add}]}).to_string();
    let (_, said) = exchange(stage.port().await, &post("http://policy.local/v1/proposals", "", body)).await;
    said.parse::<Value>().unwrap()["accepted_chunk_ids"][0].as_str().expect(&said).into()
}

fn wait_for(id: &str) -> Vec<u8> {
    format!(
        "GET http://policy.local/v1/proposals/{id}/wait?timeout=9999 HTTP/1.1\r\nHost: policy.local\r\n\r\n"
    )
    .into()
}

#[tokio::test]
async fn long_words_are_cut_and_long_lists_are_counted() {
    let (stage, long) = (stage(Rig::new(), json!({})).await, "x".repeat(2007));
    let id = propose(&stage, &long, 26).await;
    let item = stage.rig.reports(&["pending", &id]).await;
    assert_eq!(item["intent"], format!("{:.2000}[7 more bytes]", long));
    assert_eq!(
        [&item["examples"][20], &item["findings"][50]["message"]],
        ["and 6 more", "2 more findings are not listed"]
    );
    stage.rig.fails(&["approve", &id, "--for", "366d"], "365").await;
    stage.rig.says(&["reject", &id, "--reason", &long]).await;
    assert!(exchange(stage.port().await, &wait_for(&id)).await.1.contains("x[7 more bytes]"));
}

#[tokio::test]
async fn waits_for_an_answer_are_bounded_in_number_and_time() {
    let stage = stage(Rig::with_clock(), json!({})).await;
    let mut clock = Clock::of(&stage.rig, &stage.reeve);
    let request = wait_for(&propose(&stage, "", 1).await);
    let waits = (0..=64).map(|_| stage.port().then(|stream| exchange(stream, &request)).boxed_local());
    let ((status, said), _, others) = select_all(waits).await;
    assert!(status == 429 && said.contains("64 waits"), "{said}");
    drop(others);

    let answer = stage.port().then(|stream| exchange(stream, &request));
    eventually("room", async || {
        let now = String::from_utf8_lossy(&request).replace("/wait?timeout=9999", "");
        (exchange(stage.port().await, now.as_bytes()).await.0 == 200).then_some(())
    })
    .await;
    assert!(clock.times(300, answer).await.1.contains(r#""timed_out":true"#));
}

#[tokio::test]
async fn a_held_request_is_bounded_in_size_and_time() {
    let stage = stage(Rig::with_clock(), json!({})).await;
    let mut clock = Clock::of(&stage.rig, &stage.reeve);
    let (status, said) =
        exchange(stage.port().await, &post("/routes/api/x", "", " ".repeat((16 << 20) + 1))).await;
    assert!(status == 403 && said.contains("over 16 MiB cannot be held"), "{said}");

    let mut held = stage.port().await;
    held.write_all(&post("/routes/api/x", "", "{}")).await.unwrap();
    let (_, said) = clock.times(50, exchange(held, b"")).await;
    assert!(said.contains("none answered within 50s"), "{said}");
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn a_notice_is_tried_three_more_times_however_long_its_webhook_asks_for() {
    let hook = Origin::start(&["localhost"], false, |_| reply(503, &[("retry-after", "9999")], "")).await;
    let stage =
        stage(Rig::with_clock(), json!({"webhook": {"url": format!("http://{}", hook.address)}})).await;
    let mut clock = Clock::of(&stage.rig, &stage.reeve);
    let attempt = || until("an attempt", || !hook.take().is_empty());
    propose(&stage, "", 1).await;
    attempt().await;
    for _ in 0..3 {
        clock.times(30, attempt()).await;
    }
    assert!(stage.reeve.logged("the webhook is not told").await.contains("HTTP 503"));
}

#[tokio::test]
async fn a_websocket_is_closed_past_the_messages_or_the_bytes_that_may_wait_behind_a_held_one() {
    let keys = "protocol: websocket, enforcement: enforce, access: read-only, ask_rules: [{ method: WEBSOCKET_TEXT, path: /ws }]";
    cap::raise_by(64);
    let stage = Stage::new(&api(keys), json!({})).await;
    for (count, bytes) in [(1022, 1), (63, 1 << 20)] {
        let (mut socket, behind) = (Socket::open(&stage).await, Message::binary(vec![0; bytes]));
        socket.0.feed("held".into()).await.unwrap();
        for _ in 0..count {
            socket.0.feed(behind.clone()).await.unwrap();
        }
        // A ping waits behind it too, and its pong shows that the socket is still open.
        socket.0.send(Message::Ping("open".into())).await.unwrap();
        assert_eq!(socket.next().await, "open");
        assert_eq!(socket.say(behind).await, "closed 1008");
    }
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn a_refused_request_past_64_kibibytes_gets_no_draft() {
    let stage = stage(Rig::new(), json!({})).await;
    stage.rig.policy(&policy(&["host: api.test, port: 80, protocol: json-rpc, enforcement: enforce, rules: [{ allow: { method: a } }]"]));
    stage.reeve.logged("reloaded").await;
    // Drafts are made in order, so the second shows that the first has had its turn.
    for (method, bytes) in [("large", (64 << 10) + 1), ("small", 64 << 10)] {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": method}).to_string();
        let request = post("/routes/api/", "", call.clone() + &" ".repeat(bytes - call.len()));
        assert_eq!(exchange(stage.port().await, &request).await.0, 403);
    }
    stage.rig.waiting(|item| item["title"] == "api.test:80: small").await;
    assert_eq!((stage.rig.queue().await.len(), stage.rig.audit_log().contains("large")), (1, true));
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn nothing_is_automatic_past_128_kibibytes_of_approved_rules() {
    let rig = Rig::new();
    let server = rig.fixture("main").stdio();
    rig.write(
        "wide.yaml",
        format!(
            "version: 1\ntool_policies: {{ main: {{ access: full }} }}\n{}",
            policy(&["host: a.test, port: 1"])
        ),
    );
    rig.configure(
        &[&server],
        json!({"advisor": {"enabled": true, "approval": "auto"}, "boundary": "wide.yaml"}),
    );
    rig.policy("tool_policies: { main: {} }");
    let client = rig.mcp(&["--server", "main"]).connect().await;
    client.ask_to_echo("0").await;
    let mut files = std::fs::read_dir(rig.path("state/approved")).unwrap().map(|file| file.unwrap().path());
    let file = files.find(|path| path.extension().unwrap() == "yaml").unwrap();
    // A long name takes room in the file, and no time in a proof.
    let endpoints = json!([{"host": "a.test", "port": 1}]);
    for (kibibytes, words, waiting) in [(127, "1", 0), (128, "2", 1)] {
        let filler = json!({"filler": {"name": "x".repeat(kibibytes << 10), "endpoints": endpoints}});
        rig.write(file.to_str().unwrap(), format!("version: 1\nnetwork_policies: {filler}\n"));
        client.ask_to_echo(words).await;
        assert_eq!(rig.queue().await.len(), waiting);
    }
}
