//! What a server asks of the client: by its own request in the legacy era, by `input_required` in the modern one.

use serde_json::{Value, json};

use crate::support::{Client, EVERYTHING, LEGACY, MODERN, Rig, Scene, Setup, in_every_setup, until};

in_every_setup!(
    permitted_questions_are_answered,
    several_questions_and_rounds,
    only_elicitation_is_permitted_by_default,
    nothing_is_asked_when_nothing_is_permitted,
);

fn methods_asked(scene: &Scene) -> Vec<Value> {
    scene.client.questions().iter().map(|question| question["method"].clone()).collect()
}

async fn permitted_questions_are_answered(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    for (kind, answer) in [("sampling", "sampled"), ("elicitation", "elicited"), ("roots", "file:///rooted")]
    {
        let response = scene.call("ask", json!({"kind": kind, "text": "Well?"})).await;
        assert!(response.text().contains(answer), "{response:?}");
    }
    assert_eq!(methods_asked(&scene), ["sampling/createMessage", "elicitation/create", "roots/list"]);
    assert_eq!(scene.client.questions()[1]["params"]["message"], "Well?");
    if setup.server == LEGACY {
        assert_eq!(scene.server.calls_of("ask").len(), 3, "a retry must continue the call, not repeat it");
    }
}

async fn several_questions_and_rounds(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    let at_once = scene.call("test_input_required_result_multiple_inputs", json!({})).await;
    assert!(
        ["sampled", "elicited", "rooted"].iter().all(|answer| at_once.text().contains(answer)),
        "{at_once:?}"
    );
    let in_turn = scene.call("test_input_required_result_multi_round", json!({})).await;
    assert_eq!(in_turn.text().matches("elicited").count(), 2);
    let prompt = json!({"name": scene.name("test_input_required_result_prompt")});
    assert!(scene.client.converse("prompts/get", prompt).await.result().to_string().contains("elicited"));
}

/// The tool `ask` asks even if the client seems unable to answer.
async fn only_elicitation_is_permitted_by_default(setup: Setup) {
    let scene = setup.scene("{ access: full }").await;
    for kind in ["sampling", "roots", "vendor/unheard-of"] {
        let response = scene.call("ask", json!({"kind": kind})).await;
        assert!(response.get("error").is_some() || response["result"]["isError"] == true, "{response:?}");
    }
    assert!(scene.call("ask", json!({"kind": "elicitation"})).await.text().contains("elicited"));
    assert_eq!(methods_asked(&scene), ["elicitation/create"]);

    let seen: Value = scene.call("whoami", json!({})).await.text().parse().unwrap();
    let told = |capability| seen["capabilities"].get(capability).is_some();
    assert_eq!(["sampling", "roots", "elicitation"].map(told), [false, false, true]);
    let refusal =
        |line: &str| line.contains("sampling/createMessage") && line.contains(r#""verdict":"deny""#);
    assert!(scene.rig.audit_log().lines().any(refusal));
}

async fn nothing_is_asked_when_nothing_is_permitted(setup: Setup) {
    let scene = setup.scene("{ access: full, server_requests: [] }").await;
    let response = scene.call("ask", json!({"kind": "elicitation"})).await;
    assert!(response.get("error").is_some() || response["result"]["isError"] == true, "{response:?}");
    assert!(scene.client.questions().is_empty());
}

#[tokio::test]
async fn a_retry_is_judged_afresh() {
    for era in [LEGACY, MODERN] {
        let rig = Rig::new();
        let server = rig.fixture("a").revisions(&[era]).stdio();
        rig.configure(&[&server], json!({}));
        rig.policy("tool_policies: { a: { rules: [{ allow: { tool: ask, arguments: { text: fine } } }] } }");
        let reeve = rig.serve().await;
        let client = reeve.client("/mcp/a").revision(MODERN).connect().await;

        let mut params = json!({"name": "ask", "arguments": {"kind": "elicitation", "text": "fine"}});
        let first = client.request("tools/call", params.clone()).await;
        params["inputResponses"] = Client::answers(&first.result()["inputRequests"]);
        params["requestState"] = first.result()["requestState"].clone();
        params["arguments"]["text"] = "forbidden".into();
        let retry = client.request("tools/call", params).await;
        if era == MODERN {
            retry.assert_denied();
        } else {
            assert_eq!(retry.error_code(), -32602, "state that Reeve mints is bound to its request");
        }
        assert!(!server.saw("forbidden") && !server.saw("elicited"));
    }
}

#[tokio::test]
async fn a_shared_child_may_ask_nothing() {
    let rig = Rig::new();
    let server = rig.fixture("a").revisions(&[LEGACY]).stdio().with("shared", true);
    let reeve = rig.serve_all(&[&server]).await;
    let client = reeve.client("/mcp/a").connect().await;
    assert_eq!(
        client.call("ask", json!({"kind": "elicitation"})).await["error"]["message"],
        "the client refused"
    );
    assert!(client.questions().is_empty());
}

#[tokio::test]
async fn changed_roots_are_announced_only_to_servers_that_may_ask_for_them() {
    let rig = Rig::new();
    let (trusted, other) = (rig.fixture("trusted").stdio(), rig.fixture("other").stdio());
    rig.configure(&[&other, &trusted], json!({}));
    rig.policy(&format!("tool_policies: {{ trusted: {EVERYTHING}, other: {{ access: full }} }}"));
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp").capabilities(json!({"roots": {"listChanged": true}})).connect().await;
    client.tools().await;

    let changed = "notifications/roots/list_changed";
    client.notify(changed, json!({})).await;
    until("the announcement", || !trusted.requests(changed).is_empty()).await;
    client.call("other__echo", json!({})).await.text();
    assert!(other.requests(changed).is_empty());
}

#[tokio::test]
async fn a_question_is_not_left_with_a_parked_call() {
    let rig = Rig::new();
    let server = rig.fixture("a").revisions(&[LEGACY]).stdio();
    rig.configure(&[&server], json!({}));
    rig.allow_all(&[&server]);
    let client = rig.mcp(&["--server", "a"]).revision(MODERN).connect().await;
    let open = client.start("tools/call", json!({"name": "wait", "arguments": {"file": "never"}}));
    until("the call", || !server.calls_of("wait").is_empty()).await;

    let question = json!({"jsonrpc": "2.0", "id": "late", "method": "roots/list"}).to_string();
    let parked =
        client.request("tools/call", json!({"name": "ask", "arguments": {"kind": "elicitation"}})).await;
    assert_eq!(parked.result()["resultType"], "input_required");
    // A method that is no work lets the server speak without becoming the latest call.
    client.request("fixture/emit", json!({"text": question})).await.result();
    assert!(client.response_to(&open.id).await.raw.contains("roots/list"));
}
