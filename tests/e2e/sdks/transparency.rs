//! Under a policy that allows everything, `/mcp/NAME` answers as `server-everything` itself does.

use serde_json::json;

use super::everything;
use crate::support::{Client, Rig};

#[tokio::test]
async fn a_single_route_changes_no_answer() {
    let rig = Rig::new();
    let (server, _process) = everything("streamableHttp").await;
    let reeve = rig.serve_all(&[&server]).await;
    let direct = Client::http(&server.url()).connect().await;
    let proxied = reeve.client("/mcp/everything").connect().await;

    let document = direct.list("resources", "uri").await.remove(0);
    let department = json!({"name": "department", "value": "E"});
    let operation = json!({"name": "trigger-long-running-operation", "arguments": {"duration": 0.3, "steps": 3}, "_meta": {"progressToken": 7}});
    for (method, params) in [
        ("prompts/list", json!({})),
        ("resources/list", json!({})),
        ("resources/templates/list", json!({})),
        ("resources/read", json!({"uri": document})),
        ("prompts/get", json!({"name": "args-prompt", "arguments": {"city": "Oslo"}})),
        (
            "completion/complete",
            json!({"ref": {"type": "ref/prompt", "name": "completable-prompt"}, "argument": department}),
        ),
        ("tools/call", json!({"name": "get-tiny-image"})),
        ("tools/call", json!({"name": "get-structured-content", "arguments": {"location": "Chicago"}})),
        ("tools/call", operation),
        ("tools/list", json!({})),
    ] {
        let (expected, seen) =
            (direct.request(method, params.clone()).await, proxied.request(method, params).await);
        assert_eq!(seen.result(), expected.result(), "{method}");
    }
    let progress = |client: &Client| client.notifications("notifications/progress");
    assert_eq!(progress(&direct).len(), 3);
    assert_eq!(progress(&proxied), progress(&direct));
}
