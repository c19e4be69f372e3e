//! Every answer is in the audit log's chain, with who gave it.

use std::process::Command;

use rustix::process::{Signal, geteuid};
use serde_json::{Value, json};

use super::{hi, lines, start, sum};
use crate::support::{Rig, programs};

const NOTHING: &str = "tool_policies: { main: { rules: [{ allow: { tool: wait } }] } }";

async fn as_ada(rig: &Rig, args: &[&str]) {
    let mut command = rig.reeve(args);
    command.env("REEVE_OPERATOR", "ada@example.com");
    let (succeeded, _, stderr) = programs::run(command).await;
    assert!(succeeded, "{args:?}: {stderr}");
}

async fn answers(rig: &Rig) -> Vec<Value> {
    rig.says(&["audit", "verify"]).await;
    let mut records = lines(&rig.says(&["events", "--output", "json"]).await);
    records.retain(|record| record["kind"] == "answer");
    records
}

fn told(record: &Value) -> Value {
    json!([record["answer"], record["item"], record["approval"], record["by"]["claimed"]])
}

#[tokio::test]
async fn a_held_call_is_answered_on_record_before_it_runs() {
    let rig = Rig::new();
    let (_, reeve) = start(&rig, json!({})).await;
    let (client, mut ids) = (reeve.client("/mcp/main").connect().await, Vec::new());
    for answer in [&["approve"][..], &["reject", "--reason", "not \x1b[31mnow"], &["approve", "--for", "1h"]]
    {
        let answering = async {
            ids.push(rig.held().await["id"].as_str().unwrap().to_owned());
            as_ada(&rig, &[answer, &[ids.last().unwrap()]].concat()).await;
        };
        tokio::join!(client.call("sum", json!({"a": 987_654_321, "b": 2})), answering);
    }
    let records = answers(&rig).await;
    let expected = ["approved", "rejected", "approved"].iter().zip(&ids);
    assert_eq!(
        records.iter().map(told).collect::<Vec<_>>(),
        expected.map(|(answer, id)| json!([answer, "call", id, "ada@example.com"])).collect::<Vec<_>>()
    );
    assert_eq!(
        json!([records[0]["term"], records[2]["seconds"], records[2]["revision"]]),
        json!(["once", 3600, 1])
    );
    let mut id = Command::new("id");
    id.arg("-un");
    assert_eq!(records[0]["by"]["user"], programs::run(id).await.1.trim());
    assert_eq!(records[0]["by"]["uid"], geteuid().as_raw());
    let all = lines(&rig.audit_log());
    let kinds: Vec<_> =
        all.iter().filter(|record| record["approval"] == ids[0]).map(|record| &record["kind"]).collect();
    assert_eq!(kinds, ["answer", "decision"]);
    assert!(!rig.audit_log().contains("987654321"));
    let shown = rig.says(&["events"]).await;
    assert!(
        shown.contains("approved once by ")
            && shown.contains("(for \"ada@example.com\")")
            && !shown.contains('\x1b'),
        "{shown}"
    );
}

#[tokio::test]
async fn proposals_and_rollbacks_are_on_record_with_or_without_an_instance() {
    let rig = Rig::new();
    let (_, reeve) = start(&rig, json!({"advisor": {"enabled": true}})).await;
    rig.policy(NOTHING);
    reeve.logged("reloaded").await;
    let (client, mut ids) = (reeve.client("/mcp/main").connect().await, Vec::new());
    for words in ["a", "b", "c", "d"] {
        ids.push(client.ask_to_echo(words).await);
    }
    for (at, pair) in ids.chunks(2).enumerate() {
        if at == 1 {
            reeve.signal(Signal::TERM);
            reeve.exited().await;
        }
        for args in [&["approve", &pair[0]][..], &["reject", &pair[1]], &["policy", "rollback", "0"]] {
            as_ada(&rig, args).await;
        }
    }
    let ada = "ada@example.com";
    let expected = ids.chunks(2).flat_map(|pair| {
        [
            json!(["approved", "proposal", pair[0], ada]),
            json!(["rejected", "proposal", pair[1], ada]),
            json!(["rolled_back", null, null, ada]),
        ]
    });
    let records = answers(&rig).await;
    assert_eq!(records.iter().map(told).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    assert_eq!(
        records.iter().filter_map(|record| record["revision"].as_u64()).collect::<Vec<_>>(),
        [1, 2, 3, 4]
    );
    assert_eq!(rig.revisions().await.iter().filter(|revision| revision["by"]["claimed"] == ada).count(), 4);
    assert!(rig.says(&["policy", "history"]).await.contains(ada));
}

#[tokio::test]
async fn an_automatic_approval_and_a_changed_tool_are_on_record() {
    let rig = Rig::new();
    rig.write("boundary.yaml", "version: 1\ntool_policies: { main: { access: full } }");
    let config = json!({"advisor": {"enabled": true, "approval": "auto"}, "boundary": "boundary.yaml"});
    let server = |description: &str| {
        let tool = json!({"name": "note", "description": description, "inputSchema": {"type": "object"}});
        rig.configure(
            &[&rig.fixture("main").args(&["--raw-tool", &tool.to_string()]).stdio()],
            config.clone(),
        );
    };
    server("before");
    rig.policy(&NOTHING.replace("wait", "note"));
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp/main").connect().await;
    client.tools().await;
    server("after");
    reeve.logged("reloaded").await;
    client.tools().await;
    let change = rig.waiting(|item| item["kind"] == "tool_change").await;
    as_ada(&rig, &["approve", change["id"].as_str().unwrap()]).await;
    let proposal = client.ask_to_echo("hi").await;
    assert_eq!(client.call("echo", hi()).await.text(), "hi");
    let records = answers(&rig).await;
    assert_eq!(
        records.iter().map(told).collect::<Vec<_>>(),
        [
            json!(["approved", "tool_change", change["id"], "ada@example.com"]),
            json!(["approved", "proposal", proposal, null])
        ]
    );
    assert!(records[1]["by"].is_null());
}

#[tokio::test]
async fn an_answer_that_cannot_be_recorded_does_nothing() {
    let rig = Rig::new();
    let (server, reeve) = start(&rig, json!({})).await;
    let client = reeve.client("/mcp/main").connect().await;
    let call = client.start("tools/call", json!({"name": "sum", "arguments": sum()}));
    let item = rig.held().await;
    let approve = ["approve", item["id"].as_str().unwrap()];
    reeve.limit_file_size(Some(rig.audit_log().len() as u64));
    rig.fails(&approve, "cannot be recorded").await;
    assert!(server.calls_of("sum").is_empty());
    reeve.limit_file_size(None);
    rig.says(&approve).await;
    assert_eq!((client.response_to(&call.id).await.text(), answers(&rig).await.len()), ("3", 1));
}
