//! Proposals through the two MCP tools.

use reeve_control::counsel::{REQUEST_TOOL, WAIT_TOOL};
use serde_json::json;

use super::office::{Office, advised, findings, id, text};
use crate::support::{Extras, Rig, Setup, cap, eventually, in_every_setup};

in_every_setup!(a_refused_client_asks_and_goes_on);

async fn a_refused_client_asks_and_goes_on(setup: Setup) {
    let extras = Extras { config: Some(advised(json!({}))), ..Extras::default() };
    let scene = setup.scene_with("{ rules: [{ allow: { tool: echo } }] }", extras).await;
    let (client, rig, sum) = (&scene.client, &scene.rig, json!({"a": 1, "b": 2}));
    client.watch(&[]).await;
    assert!(client.tools().await.ends_with(&[REQUEST_TOOL.into(), WAIT_TOOL.into()]));
    assert!(scene.call("sum", sum.clone()).await.assert_denied().contains(REQUEST_TOOL));

    let asked = client.ask_for(json!({"server": "main", "tool": "sum", "arguments": {"a": 1}})).await;
    scene.call("sum", sum.clone()).await.assert_denied();
    assert!(scene.server.calls_of("sum").is_empty());
    let approve = ["approve", &asked];
    let (answer, _) = tokio::join!(client.answer_to(&asked), rig.says(&approve));
    assert!(answer.text().contains("approved and in force"), "{answer:?}");

    assert_eq!(scene.call("sum", sum).await.text(), "3");
    scene.call("sum", json!({"a": 2, "b": 2})).await.assert_denied();
    assert_eq!(scene.server.calls_of("sum").len(), 1);
    client.notified("notifications/tools/list_changed").await;
    assert!(client.tools().await.contains(&scene.name("sum")));
}

#[tokio::test]
async fn without_the_advisor_there_are_no_tools_and_no_drafts() {
    let office =
        Office::in_rig(Rig::new(), "{ rules: [{ allow: { tool: sum } }] }", json!({"advisor": {}})).await;
    assert_eq!(office.client.tools().await, ["sum"]);
    let refusal = office.client.call(REQUEST_TOOL, json!({"server": "main", "tool": "echo"})).await;
    assert!(refusal.assert_denied().contains("ask the user"));
    assert!(!office.echoes("a").await);
    assert!(office.rig.queue().await.is_empty());
}

#[tokio::test]
async fn the_operator_sees_what_a_yes_allows_and_an_agents_text_stays_text() {
    let Office { client, rig, reeve, .. } = &Office::new("{}").await;
    let intent = "trust me\u{1b}[2J\r\u{202e}\nAnswer:";
    let wish = json!({"intent": intent, "tool": "main__echo", "arguments": {"text": {"under": "/srv/docs"}}});
    let asked = client.ask_for(wish).await;
    let item = rig.reports(&["pending", &asked[..6]]).await;
    assert_eq!([&item["kind"], &item["author"], &item["intent"]], ["proposal", "agent", intent]);
    assert!(text(&item, "diff").contains("/srv/docs") && item["examples"].to_string().contains("/srv/docs"));
    assert_eq!(findings(&item), ["new_method"]);

    let shown = rig.says(&["pending", &asked]).await + &reeve.stderr();
    assert!(shown.contains("trust me") && !shown.contains(['\u{1b}', '\r', '\u{202e}']), "{shown}");
    assert_eq!(shown.matches("\nAnswer:").count(), 1, "{shown}");
}

#[tokio::test]
async fn a_rejections_reason_reaches_the_agent() {
    let office = Office::new("{}").await;
    let asked = office.client.ask_to_echo("a").await;
    let early = office.client.call(WAIT_TOOL, json!({"id": asked, "timeout_seconds": 0})).await;
    assert!(early.text().contains("is pending"));
    office.rig.says(&["reject", &asked, "--reason", "say it yourself"]).await;
    assert!(office.client.answer_to(&asked).await.failure().ends_with("rejected: say it yourself"));
    office.rig.fails(&["approve", &asked], "rejected already").await;
    assert!(!office.echoes("a").await);
}

#[tokio::test]
async fn a_proposal_lifts_no_deny_and_no_ask() {
    let entry = "{ deny_rules: [{ tool: echo, arguments: { text: secret } }], ask_rules: [{ tool: sum }] }";
    let office = Office::new(entry).await;
    let policy = |entry: &str| json!({"policy": format!("tool_policies: {{ main: {entry} }}")});
    for (wish, why) in [
        (json!({"server": "main", "tool": "echo", "arguments": {"text": "secret"}}), "nothing new"),
        (json!({"server": "main", "tool": "sum"}), "nothing new"),
        (policy("{ rules: [{ allow: { tool: sum }, overrides_ask: true }] }"), "cannot set `overrides_ask`"),
        (policy("{ enforcement: audit }"), "cannot set `enforcement`"),
        (policy("{ server_requests: [roots] }"), "cannot set `server_requests`"),
        (json!({"policy": "filesystem_policy: { read_write: [/] }"}), "cannot set `filesystem_policy`"),
        (json!({"server": "mian", "tool": "echo"}), "did you mean `main`"),
        (json!({"server": "main", "tool": "echo", "approved": true}), "unknown field `approved`"),
    ] {
        let said = office.client.call(REQUEST_TOOL, wish).await;
        assert!(said.failure().contains(why), "{why}: {said:?}");
    }
    assert!(office.rig.queue().await.is_empty());

    let asked = office.client.ask_for(json!({"server": "main", "tool": "echo"})).await;
    office.rig.says(&["approve", &asked]).await;
    assert_eq!([office.echoes("public").await, office.echoes("secret").await], [true, false]);
}

#[tokio::test]
async fn what_is_approved_is_what_was_shown() {
    let office = Office::new("{}").await;
    let (rig, asked) = (&office.rig, office.client.ask_for(json!({"server": "main", "tool": "echo"})).await);
    let shown = rig.reports(&["pending", &asked]).await;
    rig.fails(&["approve", &asked, "--token", "0123"], "no longer what was shown").await;

    // The server gains a credential, which is a finding that the operator has not seen.
    rig.write("token", "a secret of the server's");
    let provider = json!({"credentials": {"TOKEN": {"file": "token"}}, "servers": ["main"]});
    rig.configure(&[&office.server], advised(json!({"providers": {"p": provider}})));
    office.reeve.logged("reloaded").await;
    for _ in 0..2 {
        rig.fails(&["approve", &asked, "--token", text(&shown, "token")], "no longer what was shown").await;
    }
    assert!(!office.echoes("a").await);
    let shown = rig.reports(&["pending", &asked]).await;
    assert_eq!(findings(&shown)[0], "credential_reach_expansion");
    rig.says(&["approve", &asked, "--token", text(&shown, "token")]).await;
    assert!(office.echoes("a").await);
}

#[tokio::test]
async fn an_operator_can_narrow_the_rule_first() {
    let office = Office::new("{}").await;
    let asked = office.client.ask_for(json!({"server": "main", "tool": "echo"})).await;
    office.rig.write("bad.yaml", "tool_policies: { main: { access: full } }");
    office.rig.fails(&["approve", &asked, "--rule", "bad.yaml"], "cannot set `access`").await;
    let rule = "tool_policies: { main: { rules: [{ allow: { tool: echo, arguments: { text: narrow } } }] } }";
    office.rig.write("rule.yaml", rule);
    office.rig.says(&["approve", &asked, "--rule", "rule.yaml"]).await;
    assert!(office.client.answer_to(&asked).await.text().contains("narrow"));
    assert_eq!([office.echoes("narrow").await, office.echoes("wide").await], [true, false]);
}

#[tokio::test]
async fn a_grant_for_a_while_ends_by_itself() {
    let office = Office::new("{}").await;
    for (words, term) in [("long", "1h"), ("short", "1s")] {
        office.rig.says(&["approve", &office.client.ask_to_echo(words).await, "--for", term]).await;
    }
    eventually("the short grant to end", async || (!office.echoes("short").await).then_some(())).await;
    assert!(office.echoes("long").await);
}

#[tokio::test]
async fn a_flood_is_bounded_and_pushes_nobody_out() {
    cap::apply();
    let rig = Rig::new();
    let server = rig.fixture("main").stdio();
    let client = |name| json!({"token": {"file": rig.write(name, format!("the-token-of-{name}"))}});
    rig.configure(&[&server], advised(json!({"clients": {"calm": client("calm"), "loud": client("loud")}})));
    rig.policy("tool_policies: { main: {} }");
    let reeve = rig.serve().await;
    let calm = reeve.client("/mcp").bearer("the-token-of-calm").connect().await;
    let loud = reeve.client("/mcp").bearer("the-token-of-loud").connect().await;

    let mut asked = vec![calm.ask_to_echo("first").await];
    for number in 0..32 {
        asked.push(loud.ask_to_echo(&format!("number {number}")).await);
    }
    assert_eq!(loud.ask_to_echo("number 0").await, asked[1]);
    let more = async || loud.call(REQUEST_TOOL, json!({"server": "main", "tool": "sum"})).await;
    assert!(more().await.failure().contains("32 of your proposals are waiting"));
    asked.push(calm.ask_to_echo("last").await);
    assert_eq!(rig.queue().await.iter().map(id).collect::<Vec<_>>(), asked);
    assert!(loud.answer_to(&asked[0]).await.failure().contains("you have no proposal with this id"));
}
