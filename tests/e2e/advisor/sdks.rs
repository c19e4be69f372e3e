//! The official SDKs' clients ask, and wait while they are held.

use reeve_control::counsel::{REQUEST_TOOL, WAIT_TOOL};
use serde_json::json;

use super::office::{Office, id, text};
use crate::sdks::Sdk;

async fn check(sdk: Sdk, is_modern: bool) {
    let Office { rig, reeve, server, .. } = &Office::new("{ ask_rules: [{ tool: echo }] }").await;
    let call = |name: &str, arguments| json!({"name": name, "arguments": arguments});
    let sum = call("main__sum", json!({"a": 1, "b": 2}));
    let calls = [
        sum.clone(),
        call(REQUEST_TOOL, json!({"intent": "to add", "tool": "main__sum"})),
        call("main__echo", json!({"text": "yes"})),
        sum,
        call("main__echo", json!({"text": "no"})),
    ];
    // The first held call keeps the client from its retry until the proposal is approved.
    let operator = async {
        rig.says(&["approve", id(&rig.waiting(|item| item["intent"] == "to add").await)]).await;
        rig.answer_held(&["approve"]).await;
        rig.answer_held(&["reject", "--reason", "not that"]).await;
    };
    let plan = json!({"url": reeve.url("/mcp"), "modern": is_modern, "calls": calls});
    let (report, ()) = tokio::join!(sdk.carry_out(&plan), operator);

    assert_eq!(report["tools"], json!(["main__echo", REQUEST_TOOL, WAIT_TOOL]));
    let expected =
        [(true, REQUEST_TOOL), (false, "Request "), (false, "yes"), (false, "3"), (true, "not that")];
    for (at, (failed, words)) in expected.into_iter().enumerate() {
        let result = &report["results"][at];
        assert!(result["failed"] == failed && text(result, "text").contains(words), "{words}: {result}");
    }
    assert_eq!(server.requests("tools/call").len(), 2);
}

#[tokio::test]
async fn typescript_legacy() {
    check(Sdk::TypeScript1, false).await;
}

#[tokio::test]
async fn typescript_modern() {
    check(Sdk::TypeScript2, true).await;
}

#[tokio::test]
async fn python_modern() {
    check(Sdk::Python, true).await;
}

#[tokio::test]
async fn rust_legacy() {
    check(Sdk::Rust, false).await;
}
