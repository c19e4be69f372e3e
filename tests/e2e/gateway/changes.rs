//! Changed lists, and subscriptions to resources.

use serde_json::json;

use crate::support::{DENIED, EVERYTHING, Setup, eventually, in_every_setup};

in_every_setup!(changed_lists_are_announced, subscriptions_are_relayed, subscriptions_are_judged);

const UPDATED: &str = "notifications/resources/updated";
const NOTE: &str = "fixture://main/public/note";
const NEWS: &str = "fixture://main/public/news";
const DIARY: &str = "fixture://main/private/diary";

async fn changed_lists_are_announced(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    scene.client.watch(&[]).await;
    for list in ["tools", "prompts", "resources"] {
        let params =
            scene.announce(json!({"list": list}), &format!("notifications/{list}/list_changed")).await;
        if scene.client.is_modern() {
            assert_eq!(params["_meta"]["io.modelcontextprotocol/subscriptionId"], 1);
        }
    }
}

async fn subscriptions_are_relayed(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    let client = &scene.client;
    if client.is_modern() {
        client.watch(&[NOTE]).await;
    } else {
        client.watch(&[NOTE, NEWS]).await;
        client.request("resources/unsubscribe", json!({"uri": NEWS})).await.result();
    }
    eventually("an update", async || {
        scene.call("announce", json!({"uri": NEWS})).await.text();
        scene.call("announce", json!({"uri": NOTE})).await.text();
        client.notifications(UPDATED).pop()
    })
    .await;
    assert!(client.notifications(UPDATED).iter().all(|update| update["uri"] == NOTE));
}

async fn subscriptions_are_judged(setup: Setup) {
    let entry = r#"{ rules: [
        { allow: { tool: announce } }, { allow: { method: resources/subscribe, uri: "fixture://*/public/**" } }] }"#;
    let scene = setup.scene(entry).await;
    let client = &scene.client;
    if client.is_modern() {
        // The whole request may be refused, or the URI may be left out of the acknowledgement.
        client.start("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": [DIARY]}}));
        let answer = client.receive("an answer", |message| message["id"] != "hello").await;
        let acknowledged =
            answer["method"] == "notifications/subscriptions/acknowledged" && !answer.raw.contains(DIARY);
        assert!(acknowledged || answer["error"]["code"] == DENIED, "{answer:?}");
    } else {
        assert_eq!(client.request("resources/subscribe", json!({"uri": DIARY})).await.error_code(), DENIED);
    }
    client.watch(&[NOTE]).await;
    assert_eq!(scene.announce(json!({"uri": NOTE}), UPDATED).await["uri"], NOTE);
    assert!(!scene.server.saw(DIARY) && !scene.decoy.saw(DIARY));
}
