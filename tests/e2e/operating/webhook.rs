//! The webhook, as the Standard Webhooks library verifies it.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{POLICY, hi, parsed, start, sum};
use crate::egress::stage::merged;
use crate::support::origin::{Origin, Seen, reply};
use crate::support::{Rig, eventually, programs};

const KEY: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

fn config(rig: &Rig, hook: &Origin) -> Value {
    rig.write("url", format!("http://{}/T0P-S3CRET", hook.address));
    rig.write("key", KEY);
    json!({
        "providers": {"chat": {"credentials": {"URL": {"file": "url"}, "KEY": {"file": "key"}}}},
        "approvals": {"webhook": {"url": "reeve:resolve:env:URL", "secret": "reeve:resolve:env:KEY"}},
        "advisor": {"enabled": true},
    })
}

async fn next(hook: &Origin) -> Seen {
    let mut seen = eventually("a notice", async || Some(hook.take()).filter(|seen| !seen.is_empty())).await;
    assert_eq!(seen.len(), 1, "{seen:?}");
    seen.remove(0)
}

#[tokio::test]
async fn each_new_item_is_told_once_signed_and_without_its_arguments() {
    let (rig, hook) = (Rig::new(), Origin::start(&["localhost"], false, |_| reply(204, &[], "")).await);
    let (_, reeve) = start(&rig, config(&rig, &hook)).await;
    // It lists the same proposals.
    let _other = rig.serve().await;
    let client = reeve.client("/mcp/main").connect().await;
    client.tools().await;
    client.start("tools/call", json!({"name": "sum", "arguments": {"a": 987_654_321, "b": 2}}));
    let mut notices = vec![next(&hook).await];
    client.call("leak", hi()).await.assert_denied();
    notices.push(next(&hook).await);
    client.call("leak", hi()).await.assert_denied();

    let changed = json!({"name": "echo", "description": "Other", "inputSchema": {"type": "object"}});
    rig.configure(
        &[&rig.fixture("main").args(&["--raw-tool", &changed.to_string()]).stdio()],
        config(&rig, &hook),
    );
    reeve.logged("reloaded").await;
    client.tools().await;
    notices.push(next(&hook).await);
    rig.policy(&POLICY.replace("echo, ", ""));
    eventually("the second reload", async || (reeve.stderr().matches("reloaded").count() == 2).then_some(()))
        .await;
    client.ask_to_echo("987654321").await;
    notices.push(next(&hook).await);

    let names = ["webhook-id", "webhook-timestamp", "webhook-signature"];
    let signed = |seen: &Seen| json!([seen.text(), names.map(|it| (it, seen.header(it)))]);
    let bodies = parsed(&rig, "webhook", json!([KEY, notices.iter().map(signed).collect::<Value>()])).await;
    let queue = rig.queue().await;
    for (at, kind) in ["call", "proposal", "tool_change", "proposal"].into_iter().enumerate() {
        let (body, data) = (&bodies[at], &bodies[at]["data"]);
        assert_eq!(
            json!([body["type"], data["kind"], notices[at].target]),
            json!(["approval.pending", kind, "/T0P-S3CRET"])
        );
        let item = queue.iter().find(|item| item["id"] == data["id"]).unwrap();
        assert!(
            body["text"].as_str().unwrap().contains(item["id"].as_str().unwrap())
                && data["title"] == item["title"]
        );
        assert!(
            !body.to_string().contains("987654321")
                && !body.to_string().contains(item["token"].as_str().unwrap())
        );
    }
}

#[tokio::test]
async fn a_resource_is_told_without_its_query() {
    let (rig, hook) = (Rig::new(), Origin::start(&["localhost"], false, |_| reply(204, &[], "")).await);
    let (_, reeve) = start(&rig, config(&rig, &hook)).await;
    let client = reeve.client("/mcp/main").connect().await;
    client.request("resources/read", json!({"uri": "https://x.test/a?sig=private"})).await;
    let notice = next(&hook).await;
    assert!(notice.text().contains("https://x.test/a") && !notice.text().contains("private"), "{notice:?}");
}

#[tokio::test]
async fn a_failure_is_tried_again_and_holds_nothing_up() {
    let has_failed = AtomicBool::new(false);
    let answer =
        move |_: &Seen| reply(if has_failed.swap(true, Ordering::Relaxed) { 404 } else { 503 }, &[], "");
    let (rig, hook) = (Rig::new(), Origin::start(&["localhost"], false, answer).await);
    let (_, reeve) = start(&rig, config(&rig, &hook)).await;
    let client = reeve.client("/mcp/main").connect().await;
    let (said, item) = tokio::join!(client.call("sum", sum()), rig.answer_held(&["approve"]));
    assert_eq!(said.text(), "3");
    assert!(reeve.logged("the webhook is not told").await.contains("HTTP 404"));
    let ids: Vec<_> = hook.take().iter().map(|seen| seen.header("webhook-id").to_owned()).collect();
    assert_eq!(json!(ids), json!([item["id"], item["id"]]));
    assert!(!reeve.stderr().contains("S3CRET"));
}

#[tokio::test]
async fn a_policy_that_a_workload_changes_is_told() {
    let (rig, hook) = (Rig::new(), Origin::start(&["localhost"], false, |_| reply(204, &[], "")).await);
    rig.write("work/policy.yaml", "version: 1\n");
    rig.write(
        "reeve.yaml",
        merged(config(&rig, &hook), json!({"version": 1, "policy": "work/policy.yaml"})).to_string(),
    );
    let _reeve = rig.serve().await;
    let mut workload = rig.reeve(&["run", "--policy"]);
    workload.arg(rig.write("workload.yaml", "version: 1\n")).args([
        "--",
        "sh",
        "-c",
        "echo '# mine' >>policy.yaml",
    ]);
    workload.current_dir(rig.path("work"));
    let (succeeded, _, stderr) = programs::run(workload).await;
    assert!(succeeded, "{stderr}");
    let notice: Value = next(&hook).await.text().parse().unwrap();
    assert_eq!(notice["data"]["id"], rig.waiting(|item| item["kind"] == "policy_change").await["id"]);
}
