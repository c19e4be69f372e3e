//! What happens while a call runs: progress, logs and cancellation.

use serde_json::{Value, json};

use crate::support::{EVERYTHING, LEGACY, Rig, Setup, Wire, in_every_setup, until};

in_every_setup!(progress_arrives_before_the_result, logs_follow_the_level, cancellation_reaches_the_server);

/// The server cannot finish until the client has seen its progress, so a relay that buffers would hang.
async fn progress_arrives_before_the_result(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    let arguments = json!({"file": scene.rig.path("go"), "text": "half way"});
    let params =
        json!({"name": scene.name("wait"), "arguments": arguments, "_meta": {"progressToken": "mine"}});
    let pending = scene.client.start("tools/call", params);

    let progress = scene.client.notified("notifications/progress").await;
    assert_eq!(
        progress["params"],
        json!({"progressToken": "mine", "progress": 1, "total": 100, "message": "half way"})
    );
    assert_eq!(scene.call("echo", json!({"text": "meanwhile"})).await.text(), "meanwhile");

    scene.rig.write("go", "");
    assert_eq!(scene.client.response_to(&pending.id).await.text(), "half way");
}

async fn logs_follow_the_level(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    let logged = || -> Vec<Value> {
        scene.client.notifications("notifications/message").iter().map(|log| log["data"].clone()).collect()
    };
    for (level, total) in [("warning", 1), ("debug", 3)] {
        scene.client.set_log_level(level).await;
        scene.call("test_logging_tool", json!({})).await.text();
        until("the logs", || logged().len() >= total).await;
    }
    assert_eq!(logged(), ["a problem", "a detail", "a problem"]);
}

async fn cancellation_reaches_the_server(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    let wait = |file| {
        let arguments = json!({"file": scene.rig.path(file), "text": file});
        let params =
            json!({"name": scene.name("wait"), "arguments": arguments, "_meta": {"progressToken": file}});
        scene.client.start("tools/call", params)
    };
    let (kept, abandoned) = (wait("go"), wait("never"));
    until("both calls to run", || scene.client.notifications("notifications/progress").len() == 2).await;

    scene.client.cancel(&abandoned).await;
    let cancelled =
        || scene.server.events("cancelled").iter().filter(|one| one["method"] == "tools/call").count();
    until("the server to stop the call", || cancelled() == 1).await;
    scene.rig.write("go", "");
    assert_eq!(scene.client.response_to(&kept.id).await.text(), "go");
}

#[tokio::test]
async fn a_stream_that_the_server_closes_early_is_resumed() {
    let rig = Rig::new();
    let server = rig.fixture("a").revisions(&[LEGACY]).over(Wire::Http).await;
    let reeve = rig.serve_all(&[&server]).await;
    let client = reeve.client("/mcp/a").connect().await;
    assert_eq!(client.call("test_reconnection", json!({})).await.text(), "done");
    assert_eq!(server.calls_of("test_reconnection").len(), 1);
}
