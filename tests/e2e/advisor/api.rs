//! Proposals through `http://policy.local` and the forward proxy.

use serde_json::{Value, json};

use super::office::{JSON, advised, findings, proposal, rest, text};
use crate::egress::socket::Socket;
use crate::egress::stage::{BEARER, READ_ONLY, SECRET, Stage, api, merged, provider};
use crate::support::cap;

#[tokio::test]
async fn a_refused_request_tells_how_to_ask_and_passes_once_approved() {
    let stage = Stage::new(&api(READ_ONLY), advised(json!({}))).await;
    let put = ["-X", "PUT", "https://api.test/docs/a?key=hush"];
    let refusal = stage.refused(&put, 403, "policy_denied").await;
    assert!(text(&refusal, "message").contains("http://policy.local/v1/proposals"));
    for step in refusal["next_steps"].as_array().unwrap().iter().filter(|step| step["method"] == "GET") {
        assert_eq!(stage.curl(&[text(step, "url")]).await.status, 200, "{step}");
    }
    assert!(text(&stage.api("policy/current", &[]).await.1, "policy_yaml").contains("api.test"));
    let denials = stage.api("denials?last=1", &[]).await.1["denials"].to_string();
    assert!(denials.contains("PUT api.test:443 /docs/a") && !denials.contains("hush"), "{denials}");

    let asked = stage.propose(rest("api.test", "PUT", "/docs/*")).await;
    let early = stage.api(&format!("proposals/{asked}/wait?timeout=1"), &[]).await.1;
    assert_eq!([&early["status"], &early["timed_out"]], [&json!("pending"), &json!(true)]);
    stage.refused(&put, 403, "policy_denied").await;

    let (wait, approve) = (format!("proposals/{asked}/wait"), ["approve", &asked]);
    let ((_, answer), _) = tokio::join!(stage.api(&wait, &[]), stage.rig.says(&approve));
    assert_eq!([&answer["status"], &answer["policy_reloaded"]], [&json!("approved"), &json!(true)]);
    assert_eq!(stage.curl(&put).await.status, 200);
    stage.origin.only();
    assert_eq!(
        stage.rig.records().last().unwrap()["policy_revision"],
        answer["candidate_effective_policy_hash"]
    );
    stage.refused(&["-X", "PUT", "https://api.test/src/a"], 403, "policy_denied").await;
}

#[tokio::test]
async fn a_rejection_is_reported_with_its_reason() {
    let stage = Stage::new("", advised(json!({}))).await;
    assert!(stage.connect("other.test:443").await.unwrap_err().contains("policy.local"));
    let asked = stage.propose(rest("other.test", "GET", "/")).await;
    stage.rig.says(&["reject", &asked, "--reason", "use the mirror"]).await;
    let answer = stage.api(&format!("proposals/{asked}/wait"), &[]).await.1;
    assert_eq!([&answer["status"], &answer["rejection_reason"]], ["rejected", "use the mirror"]);
    stage.connect("other.test:443").await.unwrap_err();
}

#[tokio::test]
async fn every_route_is_off_until_the_advisor_is_on() {
    let stage = Stage::new(&api(READ_ONLY), json!({})).await;
    for (status, body) in
        [stage.api("policy/current", &[]).await, stage.submit(rest("a.test", "GET", "/")).await]
    {
        assert_eq!((status, text(&body, "error")), (404, "feature_disabled"));
    }
    let refusal = stage.refused(&["-X", "PUT", "https://api.test/"], 403, "policy_denied").await;
    assert!(!refusal.to_string().contains("policy.local"));
    assert!(stage.rig.queue().await.is_empty() && !stage.rig.path("state/advisor").exists());
}

#[tokio::test]
async fn a_bad_proposal_is_refused_with_its_cause() {
    cap::apply();
    let stage = Stage::new(&api(READ_ONLY), advised(json!({}))).await;
    let with = |keys: Value| proposal(merged(rest("other.test", "GET", "/"), keys));
    for (body, why) in [
        ("{".into(), "the body is refused"),
        (r#"{"operations": []}"#.into(), "from 1 to 16"),
        (r#"{"operations": [{"removeRule": {"ruleName": "test"}}]}"#.into(), "can only add"),
        (with(json!({"enforcement": "audit"})), "cannot set `enforcement`"),
        (with(json!({"addresses": "private"})), "cannot set `addresses`"),
        (with(json!({"allowed_ips": ["10.0.0.0/8"]})), "cannot set `allowed_ips`"),
        (with(json!({"tls": "skip"})), "cannot set `tls`"),
        (with(json!({"port": 70000})), "from 0 to 65535"),
        (with(json!({"host": "169.254.169.254"})), "no rule can open"),
        (with(json!({"host": "x".repeat(65 << 10)})), "over 64 KiB"),
        (proposal(rest("api.test", "GET", "/a")), "nothing new"),
    ] {
        let (status, said) = stage.api("proposals", &["-H", JSON, "-d", &body]).await;
        assert_eq!((status, text(&said, "error")), (400, "invalid_proposal"), "{body:.200}");
        assert!(text(&said, "detail").contains(why), "{why}: {said}");
    }
    assert_eq!(stage.api("proposals/0123", &[]).await.1["error"], "chunk_not_found");
    assert!(stage.rig.queue().await.is_empty());
}

#[tokio::test]
async fn findings_name_each_risk() {
    let stage = Stage::new(&api(READ_ONLY), advised(provider(json!({})))).await;
    for (endpoint, expected) in [
        (rest("other.test", "GET", "/a"), vec!["new_host", "new_method"]),
        (rest("api.test", "DELETE", "/a"), vec!["credential_reach_expansion", "new_method"]),
        (rest("*.cdn.test", "GET", "/a"), vec!["wildcard", "new_host", "new_method"]),
        (rest("10.0.0.5", "GET", "/a"), vec!["private_address", "new_host", "new_method"]),
        (rest("metadata.google.internal", "GET", "/a"), vec!["link_local_reach", "new_host", "new_method"]),
        (json!({"host": "db.test", "port": 5432, "protocol": "tcp"}), vec!["uninspected", "new_host"]),
    ] {
        let item = stage.rig.reports(&["pending", &stage.propose(endpoint).await]).await;
        assert_eq!(findings(&item), expected, "{item}");
    }
}

#[tokio::test]
async fn an_approved_request_gets_its_credential_and_the_queue_never_holds_it() {
    let stage = Stage::new(&api(READ_ONLY), advised(provider(json!({})))).await;
    let post = ["-H", BEARER, "-H", "Cookie: S3cret", "-d", "a", "https://api.test/issues"];
    stage.refused(&post, 403, "policy_denied").await;
    let draft = stage.rig.waiting(|_| true).await;
    assert!(!draft.to_string().contains("S3cret"), "{draft}");
    stage.rig.says(&["approve", text(&draft, "id")]).await;
    assert_eq!(stage.curl(&["-H", BEARER, "-d", "a", "https://api.test/issues"]).await.status, 200);
    assert_eq!(stage.origin.only().header("authorization"), format!("Bearer {SECRET}"));
}

#[tokio::test]
async fn proposals_cover_every_protocol() {
    let stage = Stage::new("", advised(json!({}))).await;
    let grant = async |protocol: &str, path: &str, allows: Value| {
        let rules: Value = allows.as_array().unwrap().iter().map(|allow| json!({"allow": allow})).collect();
        let endpoint =
            json!({"host": "api.test", "port": 443, "protocol": protocol, "path": path, "rules": rules});
        stage.rig.says(&["approve", &stage.propose(endpoint).await]).await;
    };
    let rpc =
        |method: &str, params: Value| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let tool = |name: &str| rpc("tools/call", json!({"name": name}));
    let query = |text: &str| json!({"query": text});
    for (protocol, allow, allowed, refused) in [
        ("graphql", json!({"operation_type": "query", "fields": ["me"]}), query("{ me }"), query("{ you }")),
        ("json-rpc", json!({"method": "eth_call"}), rpc("eth_call", json!([])), rpc("eth_send", json!([]))),
        ("mcp", json!({"method": "tools/call", "tool": "read"}), tool("read"), tool("write")),
    ] {
        grant(protocol, &format!("/{protocol}"), json!([allow])).await;
        let url = format!("https://api.test/{protocol}");
        stage.refused(&["-H", JSON, "-d", &refused.to_string(), &url], 403, "policy_denied").await;
        stage.curl(&["-H", JSON, "-d", &allowed.to_string(), &url]).await;
        assert_eq!(stage.origin.only().text(), allowed.to_string());
    }
    grant("websocket", "/ws", json!([{"method": "GET", "path": "/ws"}])).await;
    assert_eq!(Socket::open(&stage).await.say("hi").await, "closed 1008");
    grant("websocket", "/ws", json!([{"method": "WEBSOCKET_TEXT", "path": "/ws"}])).await;
    assert_eq!(Socket::open(&stage).await.say("hi").await, "hi");

    stage.connect("other.test:5432").await.unwrap_err();
    let asked = stage.propose(json!({"host": "other.test", "port": 5432, "protocol": "tcp"})).await;
    stage.rig.says(&["approve", &asked]).await;
    stage.connect("other.test:5432").await.unwrap();
}

#[tokio::test]
async fn proposals_that_fail_count_against_the_rate_too() {
    cap::apply();
    let stage = Stage::new("", advised(json!({}))).await;
    let operations = vec![json!({"addToolRule": {"server": "none", "rules": []}}); 15];
    let body = json!({"operations": operations}).to_string();
    for _ in 0..4 {
        assert_eq!(stage.api("proposals", &["-d", &body]).await.0, 400);
    }
    let (status, said) = stage.submit(rest("api.test", "GET", "/")).await;
    assert_eq!((status, text(&said, "error")), (429, "too_many_proposals"));
}
