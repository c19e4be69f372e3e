//! Nothing past the boundary is approved, by a person or by `approval: auto`.

use serde_json::{Value, json};

use super::office::{Office, advised, id, rest, text};
use crate::egress::stage::{FULL, NAMES, READ_ONLY, Stage, merged, policy, provider};
use crate::support::origin::{Origin, echo};
use crate::support::{Rig, until};

/// At most `echo`, of what lies under `folder`.
fn bound(rig: &Rig, folder: &str) {
    let rule = json!({"allow": {"tool": "echo", "arguments": {"text": {"under": folder}}}});
    rig.write(
        "boundary.yaml",
        json!({"version": 1, "tool_policies": {"main": {"rules": [rule]}}}).to_string(),
    );
}

async fn bounded(entry: &str) -> Office {
    let rig = Rig::new();
    bound(&rig, "/srv");
    Office::in_rig(rig, entry, json!({"boundary": "boundary.yaml"})).await
}

#[tokio::test]
async fn a_proposal_past_the_boundary_is_shown_and_cannot_be_approved() {
    let office = bounded("{}").await;
    let (rig, asked) = (&office.rig, office.client.ask_to_echo("/etc/passwd").await);
    let item = rig.reports(&["pending", &asked]).await;
    assert_eq!([&item["boundary"]["result"], &item["terms"]], [&json!("exceeds_boundary"), &json!([])]);
    assert!(text(&item["boundary"], "detail").contains("/etc/passwd"), "{item}");
    rig.fails(&["approve", &asked], "exceeds the boundary").await;
    rig.fails(&["approve", &asked, "--for", "1min"], "exceeds the boundary").await;

    let within = office.client.ask_to_echo("/srv/a").await;
    rig.write("wide.yaml", "tool_policies: { main: { rules: [{ allow: { tool: echo } }] } }");
    rig.fails(&["approve", &within, "--rule", "wide.yaml"], "exceeds the boundary").await;
    assert!(!office.echoes("/etc/passwd").await && rig.revisions().await.is_empty());
    // The edit that failed has not taken the proposal's place.
    rig.says(&["approve", &within]).await;
    assert!(office.echoes("/srv/a").await);
}

#[tokio::test]
async fn an_approval_is_proved_against_the_boundary_as_it_is_now() {
    let office = bounded("{}").await;
    let (rig, asked) = (&office.rig, office.client.ask_to_echo("/srv/a").await);
    assert_eq!(rig.reports(&["pending", &asked]).await["boundary"]["result"], "within_boundary");
    bound(rig, "/srv/docs");
    office.reeve.logged("reloaded").await;
    rig.fails(&["approve", &asked], "exceeds the boundary").await;
    assert!(!office.echoes("/srv/a").await);

    drop(office.reeve);
    rig.fails(&["approve", &asked], "exceeds the boundary").await;
}

/// The reload has proved the old rules against a narrower boundary, and waits for a credential's command.
#[tokio::test]
async fn an_approval_during_a_reload_is_proved_against_the_boundary_that_the_reload_brings() {
    let office = bounded("{}").await;
    let (rig, asked) = (&office.rig, office.client.ask_to_echo("/srv/a").await);
    rig.write("narrow.yaml", "{ version: 1, tool_policies: { main: {} } }");
    let script = "touch loading; for _ in $(seq 500); do [ -e go ] || sleep 0.05; done; echo a-long-secret";
    let providers = json!({"p": {"credentials": {"KEY": {"command": ["sh", "-c", script]}}}});
    rig.configure(&[&office.server], advised(json!({"boundary": "narrow.yaml", "providers": providers})));
    until("the reload", || rig.path("loading").exists()).await;

    let finish_the_reload = async {
        until("the approval to take its lock", || rig.path("state/approved").exists()).await;
        rig.write("go", "");
    };
    let approval = ["approve", &asked];
    tokio::join!(rig.fails(&approval, "exceeds the boundary"), finish_the_reload);
    assert!(!office.echoes("/srv/a").await && rig.revisions().await.is_empty());
}

#[tokio::test]
async fn approved_rules_that_a_new_boundary_forbids_can_be_rolled_back_with_no_instance() {
    let Office { client, reeve, rig, .. } = bounded("{}").await;
    rig.says(&["approve", &client.ask_to_echo("/srv/a").await]).await;
    drop(reeve);
    bound(&rig, "/srv/docs");
    rig.fails(&["mcp", "--config", "reeve.yaml"], "reeve policy rollback").await;
    rig.says(&["policy", "rollback", "0"]).await;
    rig.says(&["mcp", "--config", "reeve.yaml"]).await;
}

#[tokio::test]
async fn always_cannot_lift_an_ask_that_the_boundary_has_too() {
    let (rig, entry) = (Rig::new(), "{ ask_rules: [{ tool: echo }] }");
    rig.write("boundary.yaml", format!("{{ version: 1, tool_policies: {{ main: {entry} }} }}"));
    let office = Office::in_rig(rig, entry, json!({"boundary": "boundary.yaml"})).await;
    let operator = async {
        let item = office.rig.held().await;
        office.rig.fails(&["approve", id(&item), "--always"], "exceeds the boundary").await;
        assert!(office.server.calls_of("echo").is_empty());
        office.rig.says(&["approve", id(&item)]).await;
    };
    assert!(tokio::join!(office.echoes("a"), operator).0);
}

#[tokio::test]
async fn auto_approves_only_what_is_inside_the_boundary_and_carries_no_credential() {
    let rig = Rig::new();
    let listed =
        [format!("host: api.test, port: 443, {FULL}"), format!("host: other.test, port: 443, {READ_ONLY}")];
    rig.write("boundary.yaml", format!("version: 1\n{}", policy(&[&listed[0], &listed[1]])));
    let config = json!({"advisor": {"enabled": true, "approval": "auto"}, "boundary": "boundary.yaml"});
    let config = advised(merged(provider(json!({})), config));
    let stage = Stage::before(Origin::start(&NAMES, true, echo).await, rig, "", config).await;
    let status = async |endpoint: Value| {
        stage.api(&format!("proposals/{}", stage.propose(endpoint).await), &[]).await.1["status"].clone()
    };

    assert_eq!(status(rest("other.test", "GET", "/a")).await, "approved");
    assert_eq!(stage.curl(&["https://other.test/a"]).await.status, 200);
    stage.origin.only();
    for (host, method) in [("github.com", "GET"), ("other.test", "PUT"), ("api.test", "GET")] {
        assert_eq!(status(rest(host, method, "/a")).await, "pending", "{host}");
    }
    stage.connect("github.com:443").await.unwrap_err();
    stage.connect("api.test:443").await.unwrap_err();

    // A draft is inside the boundary too, and still waits for a person.
    stage.refused(&["https://other.test/b"], 403, "policy_denied").await;
    let draft = stage.rig.waiting(|item| item["title"] == "other.test:443: GET /b").await;
    assert_eq!(draft["boundary"]["result"], "within_boundary");
    stage.refused(&["https://other.test/b"], 403, "policy_denied").await;
    assert_eq!(
        stage.rig.revisions().await.iter().map(|it| text(it, "cause")).collect::<Vec<_>>(),
        ["automatic"]
    );
}
