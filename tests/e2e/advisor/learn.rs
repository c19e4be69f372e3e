//! `reeve policy learn`

use serde_json::json;

use super::office::{JSON, Office};
use crate::egress::stage::{Stage, policy};
use crate::support::{Reeve, Rig};

/// Puts what was learned in force.
async fn adopt(rig: &Rig, reeve: &Reeve, flags: &[&str]) -> String {
    let learned = rig.says(&[&["policy", "learn"], flags].concat()).await;
    rig.write("policy.yaml", &learned);
    rig.says(&["policy", "validate", "--strict", "policy.yaml"]).await;
    reeve.logged("reloaded").await;
    learned
}

#[tokio::test]
async fn a_run_in_audit_mode_becomes_a_policy_that_allows_it_and_little_else() {
    let endpoints = [
        "host: api.test, port: 443, protocol: rest, access: read-only",
        "host: other.test, port: 443, path: /graphql, protocol: graphql, access: read-only",
        "host: other.test, port: 443, path: /rpc, protocol: json-rpc, rules: [{ allow: { method: a } }]",
    ];
    let stage = Stage::new(&policy(&endpoints), json!({})).await;
    let graphql = |body| vec!["-H", JSON, "-d", body, "https://other.test/graphql"];
    let rpc = |body| vec!["-H", JSON, "-d", body, "https://other.test/rpc"];
    let seen = [
        vec!["https://api.test/repos/acme/issues/1"],
        vec!["https://api.test/repos/acme/issues/2?state=open"],
        vec!["-X", "PUT", "https://api.test/a*b"],
        graphql(r#"{"query": "{ me }"}"#),
        graphql(r#"{"query": "mutation { star }"}"#),
        rpc(r#"{"jsonrpc": "2.0", "id": 1, "method": "send"}"#),
    ];
    let replay = async || {
        for request in &seen {
            assert_eq!(stage.curl(request).await.status, 200, "{request:?}");
        }
        assert_eq!(stage.origin.take().len(), seen.len());
    };
    replay().await;
    let learned = adopt(&stage.rig, &stage.reeve, &[]).await;
    assert_eq!(learned.matches("allow:").count(), 5, "{learned}");
    replay().await;
    for unseen in [
        vec!["https://api.test/repos/other/issues/1"],
        vec!["-X", "DELETE", "https://api.test/repos/acme/issues/1"],
        vec!["-X", "PUT", "https://api.test/axb"],
        graphql(r#"{"query": "mutation { wipe }"}"#),
        rpc(r#"{"jsonrpc": "2.0", "id": 1, "method": "a"}"#),
    ] {
        stage.refused(&unseen, 403, "policy_denied").await;
    }
}

#[tokio::test]
async fn tools_prompts_and_resources_are_learned() {
    let office = Office::new("{ enforcement: audit }").await;
    let client = &office.client;
    let replay = async || {
        assert!(office.echoes("a").await);
        client.request("prompts/get", json!({"name": "test_simple_prompt"})).await.result();
        client.request("resources/read", json!({"uri": "fixture://main/public/note"})).await.result();
    };
    replay().await;
    adopt(&office.rig, &office.reeve, &[]).await;
    replay().await;
    client.call("sum", json!({})).await.assert_denied();
    client.request("resources/read", json!({"uri": "fixture://main/private/diary"})).await.error_code();
    assert!(office.server.calls_of("sum").is_empty() && !office.server.saw("diary"));
}

#[tokio::test]
async fn refusals_are_learned_only_on_request_and_never_against_a_deny_rule() {
    let office = Office::new("{ deny_rules: [{ tool: sum }] }").await;
    assert!(!office.echoes("a").await);
    office.client.call("sum", json!({})).await.assert_denied();
    assert!(!office.rig.says(&["policy", "learn"]).await.contains("echo"));
    office.rig.fails(&["policy", "learn", "--caller", "nobody"], "nothing to learn").await;
    let (.., warned) =
        crate::support::programs::run(office.rig.reeve(&["policy", "learn", "--denied"])).await;
    assert!(warned.contains("no allow rule would") && !warned.contains("--denied"), "{warned}");
    let learned = adopt(&office.rig, &office.reeve, &["--denied"]).await;
    assert!(office.echoes("a").await && !learned.contains("sum"), "{learned}");
}
