//! An agent that knows an item's id and token still cannot answer it, by any door.

use reeve_control::counsel::{REQUEST_TOOL, WAIT_TOOL};
use serde_json::json;

use super::office::{JSON, advised, id, text};
use crate::egress::stage::{NAMES, Stage, policy};
use crate::support::origin::{Origin, echo};
use crate::support::{Rig, eventually};

#[tokio::test]
async fn the_agents_port_and_stdio_have_no_way_to_approve() {
    let rig = Rig::new();
    let server = rig.fixture("main").stdio();
    let asks = policy(&["host: api.test, port: 443, protocol: rest, enforcement: enforce, access: full"]);
    rig.policy(&format!("{asks}\ntool_policies: {{ main: {{ ask_rules: [{{ tool: sum }}] }} }}"));
    let config = advised(json!({"servers": {"main": server.entry}}));
    let stage = Stage::before(Origin::start(&NAMES, true, echo).await, rig, "", config).await;
    let rig = &stage.rig;
    let clients = [
        stage.reeve.client("/mcp").connect().await,
        stage.reeve.client("/mcp/main").connect().await,
        rig.mcp(&[]).connect().await,
    ];
    let asked = clients[0].ask_to_echo("a").await;
    clients[0].start("tools/call", json!({"name": "main__sum", "arguments": {"a": 1, "b": 1}}));
    let items = [rig.reports(&["pending", &asked]).await, rig.held().await];

    for (item, term) in items.iter().zip(["always", "once"]) {
        let params = json!({"id": id(item), "token": text(item, "token"), "term": {"term": term}});
        for client in &clients {
            client.request("reeve_approve", params.clone()).await.error_code();
            for tool in ["reeve__approve", REQUEST_TOOL, WAIT_TOOL] {
                client.call(tool, params.clone()).await.failure();
            }
        }
        let call =
            json!({"jsonrpc": "2.0", "id": 1, "method": "reeve_approve", "params": params}).to_string();
        let (own, api) = (&stage.reeve.origin, format!("http://policy.local/v1/proposals/{}", id(item)));
        for (method, url, status) in [
            ("POST", format!("{api}/approve"), 404),
            ("POST", format!("{api}/wait"), 404),
            ("PUT", api.clone(), 404),
            ("PATCH", api.clone(), 404),
            ("POST", "http://policy.local/".into(), 404),
            ("PUT", "http://policy.local/v1/policy/current".into(), 404),
            // Through the proxy to Reeve's own port.
            ("POST", format!("{own}/"), 404),
        ] {
            assert_eq!(
                stage.curl(&["-X", method, "-H", JSON, "-d", &call, &url]).await.status,
                status,
                "{url}"
            );
        }
        assert_eq!(stage.curl(&["--noproxy", "*", "-H", JSON, "-d", &call, own]).await.status, 404);
    }

    let queue = rig.queue().await;
    assert!(items.iter().all(|item| queue.iter().any(|still| still["id"] == item["id"])));
    assert!(rig.revisions().await.is_empty() && server.requests("tools/call").is_empty());
    // The same words do work on the control socket.
    let socket = rig.ps().remove(0);
    let params = json!({"id": asked, "token": items[0]["token"], "term": {"term": "always"}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "reeve_approve", "params": params}).to_string();
    stage
        .curl(&[
            "--noproxy",
            "*",
            "--unix-socket",
            text(&socket, "socket"),
            "-H",
            JSON,
            "-d",
            &call,
            "http://localhost",
        ])
        .await;
    eventually("the revision", async || rig.revisions().await.pop()).await;
}
