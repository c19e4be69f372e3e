//! Secrets that are no provider's: the agent's own, and those written into a server's entry.

use serde_json::json;

use super::office::{advised, findings, id, text};
use crate::egress::stage::{READ_ONLY, Stage, api};
use crate::support::Rig;

#[tokio::test]
async fn an_agents_own_keys_are_neither_shown_nor_quoted_in_a_rule() {
    let policy = api(&format!("{READ_ONLY}, ask_rules: [{{ method: POST, path: /x }}]"));
    let stage = Stage::new(&policy, advised(json!({}))).await;
    let keys = ["-H", "X-Vault-Token: hunter2", "-H", "Cookie: sid=hunter2; theme=dark"];
    let send = async |method| {
        stage
            .curl(&[&keys[..], &["-X", method, "https://api.test/x?a=1&access%5Ftoken=hunter2"]].concat())
            .await
            .status
    };
    let operator = async {
        let item = stage.rig.held().await;
        let item = stage.rig.reports(&["pending", id(&item)]).await;
        assert!(!item.to_string().contains("hunter2") && text(&item, "request").contains("?a=1&"), "{item}");
        stage.rig.fails(&["approve", id(&item), "--always"], "may be a secret").await;
        stage.rig.says(&["approve", id(&item)]).await;
    };
    assert_eq!(tokio::join!(send("POST"), operator).0, 200);
    assert_eq!(stage.origin.only().header("x-vault-token"), "hunter2");

    assert_eq!(send("PUT").await, 403);
    let draft = stage.rig.waiting(|item| item["kind"] == "proposal").await;
    assert!(draft["request"].is_string() && !draft.to_string().contains("hunter2"), "{draft}");
}

#[tokio::test]
async fn a_key_in_a_servers_entry_is_a_credential() {
    let rig = Rig::new();
    let servers = json!({
        "env": {"command": ["true"], "env": {"GITHUB_TOKEN": "ghp_literal123456"}},
        "flag": {"command": ["true", "--api-key", "literal123456"]},
        "url": {"url": "http://127.0.0.1:1/mcp?api_key=literal123456"},
        "plain": {"command": ["true"], "env": {"LOG": "debug"}},
    });
    rig.configure(&[], advised(json!({"servers": servers})));
    rig.policy("");
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp").connect().await;
    for server in ["env", "flag", "url", "plain"] {
        let item =
            rig.reports(&["pending", &client.ask_for(json!({"server": server, "tool": "t"})).await]).await;
        assert_eq!(findings(&item).contains(&"credential_reach_expansion"), server != "plain", "{server}");
    }
}
