//! Tasks, in the form of 2025-11-25 and as the modern extension.

use serde_json::{Value, json};

use crate::support::{
    Client, EVERYTHING, Extras, LEGACY, MODERN, Message, Rig, Route, Scene, Setup, eventually, in_every_setup,
};

in_every_setup!(
    a_task_delivers_its_result,
    a_task_can_be_cancelled,
    a_task_can_ask,
    tasks_are_judged,
    a_deferred_result_is_scrubbed,
);

pub(super) fn capabilities() -> Value {
    json!({"sampling": {}, "elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}})
}

async fn scene(setup: Setup, entry: &str, secret: Option<&str>) -> Scene {
    let capabilities = (setup.client == MODERN).then(capabilities);
    let scene = setup.scene_with(entry, Extras { capabilities, secret, ..Extras::default() }).await;
    scene.client.tools().await;
    scene
}

/// Calls a tool, offering to take a task.
pub(super) async fn offer(client: &Client, tool: &str, arguments: Value) -> Message {
    let mut params = json!({"name": tool, "arguments": arguments});
    if !client.is_modern() {
        params["task"] = json!({"ttl": 60_000});
    }
    client.converse("tools/call", params).await
}

/// The parameters that name the task in this response.
pub(super) fn handle(response: &Message) -> Option<Value> {
    let id = response["result"].get("taskId").or(response["result"]["task"].get("taskId"))?;
    Some(json!({"taskId": id}))
}

/// Calls a tool and follows the task, if one comes, to its result or error.
async fn complete(scene: &Scene, tool: &str, arguments: Value) -> Message {
    let client = &scene.client;
    let response = offer(client, &scene.name(tool), arguments).await;
    let Some(task) = handle(&response) else { return response };
    if !client.is_modern() {
        return client.request("tasks/result", task).await;
    }
    eventually("the task's end", async || {
        let state = client.request("tasks/get", task.clone()).await;
        let Some(detail) = state.get("result") else { return Some(state) };
        if let Some(requests) = detail.get("inputRequests") {
            let update = json!({"taskId": task["taskId"], "inputResponses": Client::answers(requests)});
            client.request("tasks/update", update).await.result();
        }
        (detail["status"] != "working" && detail["status"] != "input_required")
            .then(|| Message::new(detail.to_string()))
    })
    .await
}

async fn a_task_delivers_its_result(setup: Setup) {
    let scene = scene(setup, EVERYTHING, None).await;
    if setup.route == Route::Merged {
        // Both servers will have a task with the same id.
        offer(&scene.client, "decoy__slow_compute", json!({})).await.result();
    }
    let result = complete(&scene, "slow_compute", json!({"seconds": 0.1, "label": "pi"})).await;
    assert_eq!(result.text(), "main computed pi");
    assert_eq!(complete(&scene, "failing_job", json!({})).await.failure(), "The job failed.");
    assert_eq!(complete(&scene, "protocol_error_job", json!({})).await.error_code(), -32603);
    assert_eq!(scene.client.request("tasks/get", json!({"taskId": "made-up"})).await.error_code(), -32602);
}

async fn a_task_can_be_cancelled(setup: Setup) {
    let scene = scene(setup, EVERYTHING, None).await;
    let client = &scene.client;
    let response = offer(client, &scene.name("slow_compute"), json!({"seconds": 600})).await;
    let task = handle(&response).unwrap_or_else(|| panic!("expected a task: {response:?}"));

    let state = client.request("tasks/get", task.clone()).await;
    assert_eq!((&state.result()["status"], &state.result()["taskId"]), (&json!("working"), &task["taskId"]));
    assert!(state.result().get(if client.is_modern() { "ttlMs" } else { "ttl" }).is_some(), "{state:?}");
    if !client.is_modern() && !setup.is_bridged() {
        assert_eq!(json!(client.list("tasks", "taskId").await), json!([task["taskId"]]));
    }
    client.request("tasks/cancel", task.clone()).await.result();
    assert_eq!(client.request("tasks/get", task).await.result()["status"], "cancelled");
}

async fn a_task_can_ask(setup: Setup) {
    let scene = scene(setup, EVERYTHING, None).await;
    assert_eq!(complete(&scene, "multi_input", json!({})).await.text().matches("elicited").count(), 2);
}

/// Following a task needs no rule of its own, but starting one does, and so do its questions.
async fn tasks_are_judged(setup: Setup) {
    let entry = "{ rules: [{ allow: { tool: slow_compute, arguments: { label: fine } } }, { allow: { tool: slow_sampling } }] }";
    let scene = scene(setup, entry, None).await;
    assert_eq!(complete(&scene, "slow_compute", json!({"label": "fine"})).await.text(), "main computed fine");

    let refused = complete(&scene, "slow_compute", json!({"label": "forbidden"})).await;
    assert!(refused.raw.contains("Denied by policy:"), "{refused:?}");
    assert!(!scene.server.saw("forbidden"));

    complete(&scene, "slow_sampling", json!({})).await;
    assert!(scene.client.inbox().iter().all(|message| !message.raw.contains("Think it over")));
    assert!(!scene.server.saw("sampled"));
}

async fn a_deferred_result_is_scrubbed(setup: Setup) {
    let scene = scene(setup, EVERYTHING, Some("s3cr3t-of-the-task")).await;
    let result = complete(&scene, "leak", json!({"name": "TOKEN", "in": "task"})).await;
    assert_eq!(result.text(), "<reeve:resolve:env:TOKEN>");
}

#[tokio::test]
async fn a_modern_client_that_takes_no_tasks_gets_the_result_of_a_legacy_one() {
    let rig = Rig::new();
    let reeve = rig.serve_all(&[&rig.fixture("a").revisions(&[LEGACY]).stdio()]).await;
    let client = reeve.client("/mcp/a").revision(MODERN).connect().await;
    client.tools().await;
    assert_eq!(client.call("failing_job", json!({})).await.failure(), "The job failed.");
}
