//! Proposals and held requests, from inside each backend.

use serde_json::{Value, json};

use super::yard::{Yard, on_every_backend, ran, rest, rule};
use crate::support::eventually;
use crate::support::origin::echo;

on_every_backend!(a_held_request_and_a_proposal_are_answered_from_outside);

async fn a_held_request_and_a_proposal_are_answered_from_outside(yard: Yard) {
    let origin = yard.origin(echo).await;
    let mut config = Yard::config_for(&origin);
    config["advisor"] = json!({"enabled": true});
    config["approvals"] = json!({"timeout": "170s"});
    yard.configure(config);
    let asks = "ask_rules: [{ method: POST, path: /held }]";
    yard.policy(&rule("/usr/bin/curl", &format!("{}, {asks}", rest("api.test", "read-only"))));
    let _supervisor = yard.start(&[]).await;
    let curl = async |words: &[&str]| yard.exec(&[&["curl", "-sSf"], words].concat()).await;
    let answer = async |verb: &str, key: &str, value: &str| {
        let item = eventually("an item in the queue", async || {
            let queue = ran(yard.reeve(&["pending", "--output", "json"])).await.ok();
            serde_json::from_str::<Vec<Value>>(&queue).unwrap().into_iter().find(|item| item[key] == value)
        });
        let item = item.await;
        origin.assert_untouched();
        ran(yard.reeve(&[verb, item["id"].as_str().unwrap()])).await.ok();
    };

    let held = ["-X", "POST", "https://api.test/held"];
    tokio::join!(curl(&held), answer("reject", "kind", "call")).0.assert(22, "403");
    tokio::join!(curl(&held), answer("approve", "kind", "call")).0.ok();
    assert_eq!(origin.only().target, "/held");

    let wanted = ["-X", "PUT", "https://api.test/wanted"];
    curl(&wanted).await.assert(22, "403");
    let allow = json!({"allow": {"method": "PUT", "path": "/wanted"}});
    let endpoint = json!({"host": "api.test", "port": 443, "protocol": "rest", "rules": [allow]});
    let add = json!({"ruleName": "wanted", "rule": {"name": "wanted", "endpoints": [endpoint]}});
    let proposal = json!({"intent_summary": "the task needs it", "operations": [{"addRule": add}]});
    curl(&["-d", &proposal.to_string(), "http://policy.local/v1/proposals"]).await.ok();
    answer("approve", "author", "agent").await;
    curl(&wanted).await.ok();
    assert_eq!(origin.only().target, "/wanted");
}
