//! Clients never see each other's replies, notifications, questions or tasks.

use reqwest::Method;
use serde_json::{Value, json};

use super::tasks;
use crate::support::{Client, ERAS, LEGACY, MODERN, Reeve, Rig, Upstream, Wire, eventually, http, until};

/// One server, with the named clients `ada` and `bob`.
struct Office {
    reeve: Reeve,
    server: Upstream,
    rig: Rig,
}

impl Office {
    async fn open(server_era: &str, wire: Wire, shared: bool) -> Self {
        let rig = Rig::new();
        let mut server = rig.fixture("a").revisions(&[server_era]).over(wire).await;
        if shared {
            server = server.with("shared", true);
        }
        let client =
            |name: &str| json!({"token": {"file": rig.write(name, token(name))}, "policy": "policy.yaml"});
        rig.configure(&[&server], json!({"clients": {"ada": client("ada"), "bob": client("bob")}}));
        rig.allow_all(&[&server]);
        Office { reeve: rig.serve().await, server, rig }
    }

    async fn enter(&self, era: &'static str) -> (Client, Client) {
        let client =
            |name| self.reeve.client("/mcp/a").bearer(&token(name)).capabilities(tasks::capabilities());
        (client("ada").revision(era).connect().await, client("bob").revision(era).connect().await)
    }
}

fn token(name: &str) -> String {
    format!("the-bearer-token-of-{name}-0123456789")
}

/// Each client era, server era and way of running the server.
fn arrangements() -> impl Iterator<Item = (&'static str, &'static str, Wire, bool)> {
    let ways = [(Wire::Stdio, false), (Wire::Stdio, true), (Wire::Http, false)];
    let eras = ERAS.into_iter().flat_map(|client| ERAS.map(|server| (client, server)));
    let all =
        eras.flat_map(move |(client, server)| ways.map(|(wire, shared)| (client, server, wire, shared)));
    all.inspect(|arrangement| eprintln!("{arrangement:?}"))
}

fn heard(client: &Client, word: &str) -> bool {
    client.inbox().iter().any(|message| message.raw.contains(word))
}

#[tokio::test]
async fn equal_ids_and_progress_tokens_do_not_cross() {
    for (client_era, server_era, wire, shared) in arrangements() {
        let office = Office::open(server_era, wire, shared).await;
        let (ada, bob) = office.enter(client_era).await;
        let wait = |client: &Client, text| {
            let arguments = json!({"file": office.rig.path("go"), "text": text});
            client.start(
                "tools/call",
                json!({"name": "wait", "arguments": arguments, "_meta": {"progressToken": 1}}),
            )
        };
        let (of_ada, of_bob) = (wait(&ada, "for-ada"), wait(&bob, "for-bob"));
        assert_eq!(ada.notified("notifications/progress").await["params"]["message"], "for-ada");
        assert_eq!(bob.notified("notifications/progress").await["params"]["message"], "for-bob");

        bob.cancel(&of_bob).await;
        until("the cancellation", || !office.server.events("cancelled").is_empty()).await;
        office.rig.write("go", "");
        assert_eq!(ada.response_to(&of_ada.id).await.text(), "for-ada");
        assert!(!heard(&ada, "for-bob") && !heard(&bob, "for-ada"));
    }
}

#[tokio::test]
async fn logs_questions_and_updates_go_only_to_their_own_client() {
    for (client_era, server_era, wire, shared) in arrangements() {
        let office = Office::open(server_era, wire, shared).await;
        let (ada, bob) = office.enter(client_era).await;
        let note = "fixture://a/public/note";
        for (client, uris) in [(&ada, &[note][..]), (&bob, &[])] {
            client.set_log_level("debug").await;
            client.watch(uris).await;
        }
        // A call in flight gives the gateway a wrong place to put things.
        let idle =
            bob.start("tools/call", json!({"name": "wait", "arguments": {"file": office.rig.path("go")}}));
        until("the call to arrive", || !office.server.calls_of("wait").is_empty()).await;

        ada.call("test_logging_tool", json!({})).await.text();
        ada.call("ask", json!({"kind": "elicitation", "text": "for-ada"})).await;
        assert!(shared || heard(&ada, "for-ada"));
        eventually("an update", async || {
            ada.call("announce", json!({"uri": note})).await.text();
            ada.notifications("notifications/resources/updated").pop()
        })
        .await;

        office.rig.write("go", "");
        bob.response_to(&idle.id).await.text();
        assert!(!["a problem", "for-ada", note].iter().any(|word| heard(&bob, word)), "{:?}", bob.inbox());
    }
}

#[tokio::test]
async fn a_task_belongs_to_the_client_that_started_it() {
    for (client_era, server_era, wire, shared) in arrangements() {
        let office = Office::open(server_era, wire, shared).await;
        let (ada, bob) = office.enter(client_era).await;
        ada.tools().await;
        let task = tasks::handle(&tasks::offer(&ada, "slow_compute", json!({"seconds": 600})).await).unwrap();

        for params in [task.clone(), json!({"taskId": "task-1"})] {
            for method in ["tasks/get", "tasks/cancel"] {
                bob.request(method, params.clone()).await.error_code();
            }
        }
        if (client_era, server_era) == (LEGACY, LEGACY) {
            assert!(bob.list("tasks", "taskId").await.is_empty());
        }
        assert_eq!(ada.request("tasks/get", task).await.result()["status"], "working");
    }
}

#[tokio::test]
async fn a_question_cannot_be_answered_by_another_session() {
    let office = Office::open(LEGACY, Wire::Stdio, false).await;
    let (ada, bob) = office.enter(LEGACY).await;
    ada.stop_answering();
    let pending = ada.start("tools/call", json!({"name": "ask", "arguments": {"kind": "elicitation"}}));
    let question = ada.notified("elicitation/create").await;

    for (client, name) in [(&bob, "from-bob"), (&ada, "from-ada")] {
        let result = json!({"action": "accept", "content": {"name": name}});
        http::exchange(client.post(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}))).await;
    }
    assert!(ada.response_to(&pending.id).await.text().contains("from-ada"));
    assert!(!office.server.saw("from-bob"));
}

#[tokio::test]
async fn state_that_reeve_mints_serves_one_caller_once() {
    let office = Office::open(LEGACY, Wire::Stdio, false).await;
    let (ada, bob) = office.enter(MODERN).await;
    let mut retry = json!({"name": "ask", "arguments": {"kind": "elicitation"}});
    let first = ada.request("tools/call", retry.clone()).await;
    retry["inputResponses"] = Client::answers(&first.result()["inputRequests"]);
    retry["requestState"] = first.result()["requestState"].clone();
    let mut altered = retry.clone();
    altered["requestState"] = format!("{}x", retry["requestState"].as_str().unwrap()).into();

    assert_eq!(bob.request("tools/call", retry.clone()).await.error_code(), -32602);
    assert_eq!(ada.request("tools/call", altered).await.error_code(), -32602);
    assert!(ada.request("tools/call", retry.clone()).await.text().contains("elicited"));
    assert_eq!(ada.request("tools/call", retry).await.error_code(), -32602);
    assert_eq!(office.server.calls_of("ask").len(), 1);
}

#[tokio::test]
async fn a_session_is_bound_to_its_client() {
    let office = Office::open(LEGACY, Wire::Stdio, false).await;
    let (ada, _) = office.enter(LEGACY).await;
    let as_bob = http::headers(&[("authorization", &format!("Bearer {}", token("bob")))]);
    let stream = ada.http_request(Method::GET).header("accept", "text/event-stream");
    for request in [
        ada.post(ada.compose("tools/call", json!({"name": "sum"}))),
        stream,
        ada.http_request(Method::DELETE),
    ] {
        assert_eq!(http::exchange(request.headers(as_bob.clone())).await.status, 404);
    }
    assert_eq!(ada.call("echo", json!({"text": "mine"})).await.text(), "mine");
    assert!(office.server.calls_of("sum").is_empty());
}

#[tokio::test]
async fn sessionless_callers_get_one_child_for_each_name() {
    let office = Office::open(MODERN, Wire::Stdio, false).await;
    let pid = async |client: &Client| {
        client.call("whoami", json!({})).await.text().parse::<Value>().unwrap()["pid"].take()
    };
    let ((ada, bob), (ada_again, _)) = (office.enter(MODERN).await, office.enter(MODERN).await);
    assert_eq!(pid(&ada).await, pid(&ada_again).await);
    assert_ne!(pid(&ada).await, pid(&bob).await);
}

#[tokio::test]
async fn what_a_cancelled_call_says_does_not_reach_the_next_sessionless_client() {
    let rig = Rig::new();
    let server = rig.fixture("a").revisions(&[LEGACY]).stdio();
    let reeve = rig.serve_all(&[&server]).await;
    let connect = || reeve.client("/mcp/a").revision(MODERN).connect();
    let (leaver, next) = (connect().await, connect().await);
    let left = leaver.start("tools/call", json!({"name": "wait", "arguments": {"file": "never"}}));
    until("the call", || !server.calls_of("wait").is_empty()).await;
    leaver.cancel(&left).await;
    until("the cancellation", || !server.events("cancelled").is_empty()).await;

    // On the wire, this is just what a server sends that has gone on with the cancelled call.
    let stray = json!({"jsonrpc": "2.0", "method": "notifications/vendor", "params": {"text": "for-leaver"}});
    next.call("emit", json!({"text": stray.to_string()})).await.text();
    assert!(!heard(&next, "for-leaver"));
}
