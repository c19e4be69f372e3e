//! No approved rule gets round a written deny or ask, whichever came first.

use serde_json::{Value, json};

use super::office::{JSON, advised, findings, proposal, rest};
use crate::egress::stage::{FULL, Stage, api, merged};

const RPC: &str = "protocol: json-rpc, enforcement: enforce, rules: [{ allow: { method: ping } }], deny_rules: [{ method: wipe }]";
const WIPE: [&str; 5] =
    ["-H", JSON, "-d", r#"{"jsonrpc": "2.0", "id": 1, "method": "wipe"}"#, "https://api.test/rpc"];

fn rest_at_rpc(method: &str, ports: &[u16]) -> Value {
    merged(rest("api.test", method, "/rpc"), json!({"path": "/rpc", "ports": ports}))
}

#[tokio::test]
async fn a_second_port_brings_no_other_parser() {
    let stage = Stage::new(&api(RPC), advised(json!({}))).await;
    stage.rig.says(&["approve", &stage.propose(rest_at_rpc("GET", &[8443])).await]).await;
    let (status, body) = stage.submit(rest_at_rpc("*", &[443, 8443])).await;
    assert!(status == 400 && body.to_string().contains("must use its `protocol`"), "{body}");
    stage.refused(&WIPE, 403, "policy_denied").await;
}

#[tokio::test]
async fn a_deny_that_is_written_later_holds() {
    let stage = Stage::new("", advised(json!({}))).await;
    stage.rig.says(&["approve", &stage.propose(rest_at_rpc("POST", &[443])).await]).await;
    let waiting = stage.propose(rest_at_rpc("*", &[443])).await;
    assert_eq!(stage.curl(&WIPE).await.status, 200);
    stage.origin.only();

    stage.rig.policy(&api(RPC));
    stage.reeve.logged("reloaded").await;
    stage.reeve.logged("an approved rule is left out").await;
    stage.refused(&WIPE, 403, "policy_denied").await;
    stage.rig.fails(&["approve", &waiting], "must use its `protocol`").await;
    stage.refused(&WIPE, 403, "policy_denied").await;
    assert!(!stage.rig.says(&["policy", "export", "--policy", "policy.yaml"]).await.contains("/rpc"));
}

#[tokio::test]
async fn a_program_is_judged_at_each_port() {
    let rule = |program: &str, port: u16, more: &str| {
        format!(
            "{program}: {{ binaries: [{{ path: /bin/{program} }}], endpoints: [{{ host: api.test, port: {port}, {more} }}] }}"
        )
    };
    let denying = format!("{FULL}, deny_rules: [{{ method: DELETE, path: '/**' }}]");
    let reading = "protocol: rest, enforcement: enforce, access: read-only";
    let policy = |keys| {
        format!("network_policies: {{ {}, {} }}", rule("curl", 443, keys), rule("wget", 8443, &denying))
    };
    let stage = Stage::new(&policy(reading), advised(json!({}))).await;
    let mut wish: Value =
        proposal(merged(rest("api.test", "*", "/**"), json!({"ports": [443, 8443]}))).parse().unwrap();
    wish["operations"][0]["addRule"]["rule"]["binaries"] = json!([{"path": "/bin/wget"}]);
    let (_, taken) = stage.api("proposals", &["-H", JSON, "-d", &wish.to_string()]).await;
    let asked = taken["accepted_chunk_ids"][0].as_str().unwrap();
    assert!(findings(&stage.rig.reports(&["pending", asked]).await).contains(&"new_program"));

    stage.rig.policy(&policy(&denying));
    stage.reeve.logged("reloaded").await;
    stage.rig.fails(&["approve", asked], "would not bind `/bin/wget`").await;
    assert!(stage.rig.revisions().await.is_empty());
}
