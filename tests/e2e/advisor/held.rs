//! Calls through the gateway that an ask rule holds.

use serde_json::{Value, json};

use super::office::{Office, id, text};
use crate::support::{Door, LEGACY, MODERN, Rig, Route, Setup, Wire, cap, in_every_setup, until};

const ASK: &str = "{ ask_rules: [{ tool: echo }] }";

in_every_setup!(a_call_runs_once_if_approved_and_never_if_rejected, the_client_gives_up_first);

fn saying(words: &str) -> Value {
    json!({"text": words})
}

async fn a_call_runs_once_if_approved_and_never_if_rejected(setup: Setup) {
    let scene = setup.scene(ASK).await;
    let params =
        json!({"name": scene.name("echo"), "arguments": saying("hi"), "_meta": {"progressToken": "p"}});
    let call = scene.client.start("tools/call", params);
    assert_eq!(scene.client.notified("notifications/progress").await["params"]["progressToken"], "p");
    let item = scene.rig.held().await;
    assert!(text(&item, "request").contains(r#""text": "hi""#) && item["deadline"].is_string(), "{item}");
    assert!(scene.server.calls_of("echo").is_empty());
    scene.rig.says(&["approve", id(&item)]).await;
    assert_eq!(scene.client.response_to(&call.id).await.text(), "hi");
    scene.rig.fails(&["approve", id(&item)], "nothing waits").await;

    let reject = scene.rig.answer_held(&["reject", "--reason", "once is enough"]);
    let (again, _) = tokio::join!(scene.call("echo", saying("hi")), reject);
    assert!(again.assert_denied().contains("once is enough"));
    assert_eq!(scene.server.calls_of("echo").len(), 1);

    let records: Vec<Value> = scene.rig.audit_log().lines().map(|line| line.parse().unwrap()).collect();
    let records: Vec<_> = records.iter().filter(|record| record["target"] == "echo").collect();
    assert_eq!(
        records.iter().map(|it| text(it, "verdict")).collect::<Vec<_>>(),
        ["ask", "allow", "ask", "deny"]
    );
    assert_eq!(records[1]["approval"], item["id"]);
}

async fn the_client_gives_up_first(setup: Setup) {
    let scene = setup.scene(ASK).await;
    let call =
        scene.client.start("tools/call", json!({"name": scene.name("echo"), "arguments": saying("hi")}));
    scene.rig.held().await;
    scene.client.cancel(&call).await;
    let said = scene.rig.says(&["approve", id(&scene.rig.abandoned().await)]).await;
    assert!(said.contains("one identical retry"), "{said}");

    let rejected = async |words| {
        tokio::join!(scene.call("echo", saying(words)), scene.rig.answer_held(&["reject"])).0.assert_denied();
    };
    rejected("another").await;
    assert!(scene.server.calls_of("echo").is_empty());
    assert_eq!(scene.call("echo", saying("hi")).await.text(), "hi");
    rejected("hi").await;
    assert_eq!(scene.server.calls_of("echo").len(), 1);
}

#[tokio::test]
async fn a_call_that_nobody_answers_never_runs() {
    cap::apply();
    let office = Office::in_rig(Rig::new(), ASK, json!({"approvals": {"timeout": "200ms"}})).await;
    assert!(office.client.call("echo", saying("hi")).await.assert_denied().contains("none answered"));
    assert!(office.rig.queue().await.is_empty() && office.server.calls_of("echo").is_empty());
}

#[tokio::test]
async fn always_adds_a_rule_for_that_call_alone_and_frees_its_twins() {
    let office = Office::new(ASK).await;
    let start = || office.client.start("tools/call", json!({"name": "echo", "arguments": saying("a")}));
    let first = start();
    let item = office.rig.held().await;
    let twin = start();
    office.rig.waiting(|other| other["id"] != item["id"]).await;
    assert!(office.rig.says(&["approve", id(&item), "--always"]).await.contains("overrides_ask: true"));
    for call in [first, twin] {
        assert_eq!(office.client.response_to(&call.id).await.text(), "a");
    }
    assert!(office.echoes("a").await);
    assert!(!tokio::join!(office.echoes("b"), office.rig.answer_held(&["reject"])).0);
}

#[tokio::test]
async fn a_reload_decides_a_held_call_that_no_longer_needs_an_answer() {
    let office = Office::new(ASK).await;
    for (entry, runs) in
        [("{ rules: [{ allow: { tool: echo } }] }", true), ("{ deny_rules: [{ tool: echo }] }", false)]
    {
        let edit = async {
            office.rig.held().await;
            office.rig.policy(&format!("tool_policies: {{ main: {entry} }}"));
        };
        assert_eq!(tokio::join!(office.echoes("a"), edit).0, runs);
        assert!(office.rig.queue().await.is_empty());
        if runs {
            office.rig.policy(&format!("tool_policies: {{ main: {ASK} }}"));
            until("a reload", || office.reeve.stderr().matches("reloaded").count() == 2).await;
        }
    }
}

#[tokio::test]
async fn one_yes_lasts_through_the_questions_that_reeve_carries() {
    for (client, server, yeses) in [(LEGACY, MODERN, 1), (MODERN, LEGACY, 1), (MODERN, MODERN, 2)] {
        let setup = Setup { route: Route::Single, door: Door::Stdio, wire: Wire::Stdio, client, server };
        let scene = setup.scene("{ ask_rules: [{ tool: ask }] }").await;
        let operator = async {
            for _ in 0..yeses {
                scene.rig.answer_held(&["approve"]).await;
            }
        };
        tokio::join!(scene.call("ask", json!({"kind": "elicitation", "text": "Well?"})), operator).0.text();
        assert_eq!(scene.client.questions().len(), 1);
    }
}
