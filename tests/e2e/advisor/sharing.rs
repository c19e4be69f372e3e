//! Two configs with one policy file.

use serde_json::json;

use super::office::Office;
use crate::support::{Reeve, Rig};

/// The office approves any `echo` by itself. The other config has the same server, and `boundary`.
async fn two_configs(boundary: &str) -> (Office, Reeve) {
    let rig = Rig::new();
    let rule = json!({"allow": {"tool": "echo"}});
    rig.write("wide.yaml", json!({"version": 1, "tool_policies": {"main": {"rules": [rule]}}}).to_string());
    rig.write("narrow.yaml", "{ version: 1, tool_policies: { main: {} } }");
    let config = json!({"advisor": {"enabled": true, "approval": "auto"}, "boundary": "wide.yaml"});
    let office = Office::in_rig(rig, "{}", config).await;
    let own = std::fs::read_to_string(office.rig.path("reeve.yaml")).unwrap();
    office.rig.write("other.yaml", own.replace("wide.yaml", boundary));
    let other = start_other(&office.rig).await;
    (office, other)
}

async fn start_other(rig: &Rig) -> Reeve {
    Reeve::start(&mut rig.reeve(&["serve", "--config", "other.yaml"])).await
}

#[tokio::test]
async fn what_is_approved_automatically_holds_only_under_its_own_config() {
    let (office, other) = two_configs("wide.yaml").await;
    office.client.ask_to_echo("a").await;
    assert!(office.echoes("a").await);
    let restarted = start_other(&office.rig).await;
    // A rollback returns once every instance has the file as it is.
    office.rig.says(&["policy", "rollback", "1"]).await;
    for reeve in [other, restarted] {
        let client = reeve.client("/mcp/main").connect().await;
        assert_eq!(client.call("echo", json!({"text": "a"})).await.result()["isError"], true);
    }
    assert_eq!(office.server.calls_of("echo").len(), 1);
    assert!(office.echoes("a").await);
}

#[tokio::test]
async fn an_approval_names_an_instance_that_cannot_load_it() {
    let (office, _other) = two_configs("narrow.yaml").await;
    office.client.ask_to_echo("a").await;
    drop(start_other(&office.rig).await);

    let asked = office.client.ask_for(json!({"server": "main", "tool": "other"})).await;
    office.rig.write("rule.yaml", "tool_policies: { main: { rules: [{ allow: { tool: echo } }] } }");
    let said = office.rig.says(&["approve", &asked, "--rule", "rule.yaml"]).await;
    assert!(
        ["has not followed", "other.yaml", "exceeds the boundary"].iter().all(|it| said.contains(it)),
        "{said}"
    );
}
