//! Tools, prompts, resources and completion: what is allowed reaches its own server, and nothing else reaches any.

use serde_json::json;

use crate::support::{DENIED, EVERYTHING, Setup, in_every_setup};

in_every_setup!(tools, audit_mode, errors_of_the_server, mirrored_arguments, prompts, resources, completion);

async fn tools(setup: Setup) {
    let entry = r#"{
        rules: [{ allow: { tool: echo, arguments: { text: { under: /srv/docs } } } }],
        deny_rules: [{ tool: "*", arguments: { "**": { path_glob: "**/.env" } } }] }"#;
    let scene = setup.scene(entry).await;
    assert_eq!(scene.call("echo", json!({"text": "/srv/docs/a"})).await.text(), "/srv/docs/a");

    for text in
        [json!("/etc/passwd"), json!("/srv/docs/../key"), json!("/srv/docs/.env"), json!(7), json!(null)]
    {
        scene.call("echo", json!({"text": text})).await.assert_denied();
    }
    scene.call("whoami", json!({})).await.assert_denied();

    assert_eq!(scene.server.requests("tools/call").len(), 1);
    assert!(scene.decoy.requests("tools/call").is_empty());
}

async fn audit_mode(setup: Setup) {
    let scene = setup.scene("{ enforcement: audit, rules: [{ allow: { tool: echo } }] }").await;
    assert_eq!(scene.call("sum", json!({"a": 1, "b": 2})).await.text(), "3");
    assert!(scene.rig.audit_log().contains(r#""audited":true"#));
}

async fn errors_of_the_server(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    assert_eq!(scene.call("test_error_handling", json!({})).await.failure(), "This tool always fails.");
    let broken = scene.call("protocol_error_job", json!({})).await;
    assert_eq!(broken["error"], json!({"code": -32603, "message": "the job broke"}));
}

/// A modern server over HTTP refuses this tool unless its argument is in a header too, whatever the client's era.
async fn mirrored_arguments(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    scene.client.tools().await;
    for region in ["eu-west", "Zürich ", "a\r\nx-injected: 1"] {
        assert_eq!(scene.call("regional", json!({"region": region})).await.text(), region);
    }
    assert!(scene.server.received().iter().all(|one| one.entry["headers"].get("x-injected").is_none()));
}

async fn prompts(setup: Setup) {
    let scene = setup.scene("{ rules: [{ allow: { prompt: introduce } }] }").await;
    let get = async |name| {
        scene
            .client
            .request("prompts/get", json!({"name": scene.name(name), "arguments": {"topic": "tea"}}))
            .await
    };
    assert_eq!(get("introduce").await.result()["messages"][0]["content"]["text"], "main on tea");
    assert_eq!(get("test_simple_prompt").await.error_code(), DENIED);
    assert_eq!(scene.server.requests("prompts/get").len(), 1);
}

/// The client reads without having listed, as one that kept a URI from an earlier day would.
async fn resources(setup: Setup) {
    let scene = setup
        .scene(r#"{ rules: [{ allow: { method: resources/read, uri: "fixture://*/public/**" } }] }"#)
        .await;
    let read = async |path| {
        scene.client.request("resources/read", json!({"uri": format!("fixture://main/{path}")})).await
    };
    for path in ["public/note", "public/items/7"] {
        assert_eq!(
            read(path).await.result()["contents"][0]["text"],
            format!("main holds fixture://main/{path}")
        );
    }
    for path in ["private/diary", "private/keys/7", "public/../private/diary", "public/%2e%2e/private/diary"]
    {
        let refused = read(path).await;
        assert!(refused.get("error").is_some(), "{path}: {refused:?}");
    }
    assert_eq!(read("private/diary").await.error_code(), DENIED);
    assert!(!scene.server.saw("private") && !scene.decoy.saw("private"));
}

async fn completion(setup: Setup) {
    let entry = r#"{ rules: [
        { allow: { prompt: introduce } }, { allow: { method: resources/read, uri: "fixture://*/public/**" } }] }"#;
    let scene = setup.scene(entry).await;
    let complete = async |reference| {
        let params = json!({"ref": reference, "argument": {"name": "id", "value": "te"}});
        scene.client.request("completion/complete", params).await
    };
    let prompt = |name| json!({"type": "ref/prompt", "name": scene.name(name)});
    let template = |path| json!({"type": "ref/resource", "uri": format!("fixture://main/{path}/{{id}}")});

    for allowed in [prompt("introduce"), template("public/items")] {
        assert_eq!(complete(allowed).await.result()["completion"]["values"], json!(["te-main"]));
    }
    for forbidden in [prompt("test_prompt_with_arguments"), template("private/keys")] {
        assert_eq!(complete(forbidden).await.error_code(), DENIED);
    }
    assert_eq!(scene.server.requests("completion/complete").len(), 2);
}
