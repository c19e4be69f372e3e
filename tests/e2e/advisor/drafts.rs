//! The rules that Reeve drafts from refusals.

use serde_json::{Value, json};

use super::office::{JSON, Office, advised, id, text};
use crate::egress::stage::{Stage, api, policy};
use crate::support::cap;

const ZEN: &str = "protocol: rest, enforcement: enforce, rules: [{ allow: { method: GET, path: /zen } }]";

#[tokio::test]
async fn repeats_and_near_repeats_become_one_draft() {
    let stage = Stage::new(&api(ZEN), advised(json!({}))).await;
    let refused =
        async |path: &str| stage.refused(&[&format!("https://api.test{path}")], 403, "policy_denied").await;
    refused("/issues/1").await;
    refused("/issues/1").await;
    let narrow = stage.rig.waiting(|item| item["count"] == 2).await;
    assert_eq!([&narrow["author"], &narrow["title"]], ["reeve", "api.test:443: GET /issues/1"]);

    refused("/issues/2").await;
    refused("/issues/30").await;
    let merged = stage.rig.waiting(|item| item["count"] == 4).await;
    assert_eq!(stage.rig.queue().await, std::slice::from_ref(&merged));
    // A yes to the narrow one must not allow the wider one.
    stage.rig.fails(&["approve", id(&narrow)], &format!("`{}` has taken its place", id(&merged))).await;

    stage.rig.says(&["approve", id(&merged)]).await;
    assert_eq!(stage.curl(&["https://api.test/issues/77"]).await.status, 200);
    stage.origin.only();
    refused("/issues/new").await;
    refused("/issues/1/comments").await;
    stage.refused(&["-X", "DELETE", "https://api.test/issues/1"], 403, "policy_denied").await;
}

#[tokio::test]
async fn a_tools_draft_names_its_arguments_and_gives_way_to_the_agents_own_proposal() {
    let office = Office::new("{}").await;
    assert!(!office.echoes("a").await);
    office.rig.says(&["approve", id(&office.rig.waiting(|_| true).await)]).await;
    assert_eq!([office.echoes("a").await, office.echoes("b").await], [true, false]);

    office.rig.waiting(|item| item["author"] == "reeve").await;
    let asked = office.client.ask_to_echo("b").await;
    assert_eq!(office.rig.queue().await.iter().map(id).collect::<Vec<_>>(), [asked]);
}

#[tokio::test]
async fn nothing_is_drafted_against_a_deny_rule_or_a_rejection() {
    let office = Office::new("{ deny_rules: [{ tool: whoami }] }").await;
    assert!(!office.echoes("a").await);
    office.rig.says(&["reject", id(&office.rig.waiting(|_| true).await)]).await;
    assert!(!office.echoes("a").await);
    office.client.call("whoami", json!({})).await.assert_denied();
    // Refusals are drafted in order, so those two have been dealt with once this one has.
    office.client.call("sum", json!({})).await.assert_denied();
    let last = office.rig.waiting(|item| item["title"] == "main: sum").await;
    assert_eq!(office.rig.queue().await, [last]);
}

#[tokio::test]
async fn a_body_is_drafted_by_its_operation() {
    let endpoint = |protocol: &str, allow: &str| {
        let place = format!("host: api.test, port: 443, path: /{protocol}, protocol: {protocol}");
        format!("{place}, enforcement: enforce, rules: [{{ allow: {allow} }}]")
    };
    let endpoints = [
        endpoint("graphql", "{ operation_type: query, fields: [me] }"),
        endpoint("json-rpc", "{ method: eth_call }"),
        endpoint("mcp", "{ method: initialize }"),
    ];
    let stage = Stage::new(&policy(&endpoints.each_ref().map(String::as_str)), advised(json!({}))).await;
    let rpc =
        |method: &str, params: Value| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let tool = |path: &str| rpc("tools/call", json!({"name": "read", "arguments": {"path": path}}));
    let mutation = |field: &str| json!({"query": format!("mutation {{ {field} }}")});
    for (protocol, name, wanted, other) in [
        ("graphql", "star", mutation("star"), mutation("wipe")),
        ("json-rpc", "eth_send", rpc("eth_send", json!([])), rpc("eth_sign", json!([]))),
        ("mcp", "read", tool("/a"), tool("/b")),
    ] {
        let (url, wanted) = (format!("https://api.test/{protocol}"), wanted.to_string());
        stage.refused(&["-H", JSON, "-d", &wanted, &url], 403, "policy_denied").await;
        let draft = stage.rig.waiting(|item| text(item, "title").ends_with(name)).await;
        stage.rig.says(&["approve", id(&draft)]).await;
        stage.curl(&["-H", JSON, "-d", &wanted, &url]).await;
        assert_eq!(stage.origin.only().text(), wanted);
        stage.refused(&["-H", JSON, "-d", &other.to_string(), &url], 403, "policy_denied").await;
    }
}

#[tokio::test]
async fn a_flood_of_refusals_is_bounded_and_leaves_room_for_proposals() {
    cap::apply();
    let office = Office::new("{}").await;
    for number in 0..70 {
        office.client.call(&format!("tool_{number}"), json!({})).await.assert_denied();
    }
    // Refusals are drafted in order, so this repeat is counted after all of those.
    office.client.call("tool_0", json!({"once": "more"})).await.assert_denied();
    office.rig.waiting(|item| item["count"] == 2).await;
    assert_eq!(office.rig.queue().await.len(), 64);
    office.client.ask_to_echo("a").await;
    assert_eq!(office.rig.queue().await.len(), 65);
}

#[tokio::test]
async fn a_draft_stays_while_any_of_its_refusals_is_not_covered() {
    let office = Office::new("{}").await;
    assert!(!office.echoes("a").await && !office.echoes("b").await);
    let draft = office.rig.waiting(|item| item["count"] == 2).await;
    office.rig.says(&["approve", &office.client.ask_to_echo("b").await]).await;
    assert_eq!(office.rig.queue().await, [draft]);
    office.rig.says(&["approve", &office.client.ask_to_echo("a").await]).await;
    assert!(office.rig.queue().await.is_empty());
}
