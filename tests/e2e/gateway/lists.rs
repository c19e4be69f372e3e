//! Lists are merged, paged and filtered.

use serde_json::json;

use crate::support::{EVERYTHING, Extras, MODERN, Rig, Setup, in_every_setup};

in_every_setup!(lists_hold_only_what_is_allowed, paging_loses_nothing, a_made_up_cursor_is_refused);

const SOME: &str = r#"{
    rules: [
      { allow: { tool: { any: [echo, sum, exit] } } },
      { allow: { prompt: introduce } },
      { allow: { method: resources/read, uri: "fixture://*/public/**" } } ],
    ask_rules: [{ tool: whoami }],
    deny_rules: [{ tool: exit }, { tool: sum, arguments: { a: 13 } }] }"#;

async fn lists_hold_only_what_is_allowed(setup: Setup) {
    assert_filtered(setup, &[]).await;
}

/// Most pages hold nothing that is allowed.
async fn paging_loses_nothing(setup: Setup) {
    assert_filtered(setup, &["--page-size=2"]).await;
}

async fn assert_filtered(setup: Setup, flags: &[&str]) {
    let scene = setup.scene_with(SOME, Extras { flags, ..Extras::default() }).await;
    let client = &scene.client;
    assert_eq!(client.tools().await, scene.listing(&["echo", "sum", "whoami"]));
    assert_eq!(client.list("prompts", "name").await, scene.listing(&["introduce"]));
    let resources = scene.listing(&["fixture://{}/public/note", "fixture://{}/public/news"]);
    assert_eq!(client.list("resources", "uri").await, resources);
    let templates = scene.listing(&["fixture://{}/public/items/{id}"]);
    assert_eq!(client.list("resources/templates", "uriTemplate").await, templates);

    if setup.client == MODERN {
        let page = client.request("tools/list", json!({})).await;
        assert_eq!(page.result()["cacheScope"], "private", "a filtered list must not be cached for others");
        assert!(page.result()["ttlMs"].is_u64() && page.result()["resultType"] == "complete", "{page:?}");
    }
}

async fn a_made_up_cursor_is_refused(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    assert_eq!(scene.client.request("tools/list", json!({"cursor": "made-up"})).await.error_code(), -32602);
}

#[tokio::test]
async fn a_server_without_a_policy_entry_offers_nothing() {
    let rig = Rig::new();
    let (listed, unlisted) = (rig.fixture("listed").stdio(), rig.fixture("unlisted").stdio());
    rig.configure(&[&unlisted, &listed], json!({}));
    rig.policy("tool_policies: { listed: { rules: [{ allow: { tool: echo } }] } }");
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp").connect().await;

    assert_eq!(client.tools().await, ["listed__echo"]);
    client.call("unlisted__echo", json!({})).await.assert_denied();
    assert!(unlisted.requests("tools/call").is_empty());
}

#[tokio::test]
async fn a_single_route_introduces_the_server_itself() {
    let rig = Rig::new();
    let reeve = rig.serve_all(&[&rig.fixture("a").stdio()]).await;
    let introduction = reeve.client("/mcp/a").connect().await.introduction;
    assert_eq!(introduction["serverInfo"]["name"], "a");
    assert_eq!(introduction["instructions"], "Instructions of a.");
    assert_eq!(introduction["capabilities"]["resources"]["subscribe"], true);
}
