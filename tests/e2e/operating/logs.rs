//! JSON logs, and the audit log as OCSF's own schema reads it.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{POLICY, hi, lines, parsed, sum};
use crate::egress::stage::{NAMES, READ_ONLY, Stage, policy};
use crate::support::origin::{Origin, echo};
use crate::support::{Process, Rig, Upstream, programs, until};

#[tokio::test]
async fn every_line_of_a_json_log_is_one_object() {
    let rig = Rig::new();
    let noisy = json!({"command": ["sh", "-c", r#"printf '"}\033[31m é\n{"level":"forged"}\n' >&2; cat >/dev/null"#]});
    rig.configure(&[&Upstream::other("main", noisy)], json!({}));
    rig.policy(POLICY);
    let reeve =
        Process::spawn(rig.instance("serve").args(["--listen", "127.0.0.1:0", "--log-format", "json"]));
    reeve.listening().await;
    let listening = lines(&reeve.stderr()).pop().unwrap();
    let url = listening["message"].as_str().unwrap().strip_prefix("listening on ").unwrap();
    let client = crate::support::Client::http(&format!("{url}/mcp/main")).build();
    client.send(client.greeting().to_string());
    reeve.logged("forged").await;
    rig.write("policy.yaml", "version: 1\nbroken");
    reeve.logged("reload refused").await;
    reeve.signal(Signal::INT);
    until("the last line", || reeve.stderr().contains("stopping")).await;

    let mut failing = rig.instance("serve");
    failing.env("REEVE_LOG_FORMAT", "json");
    let text = reeve.stderr() + &programs::run(failing).await.2;
    assert!(text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "{text}");
    let entries = lines(&text);
    for entry in &entries {
        entry["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert!(
            ["info", "warn", "error"].contains(&entry["level"].as_str().unwrap())
                && entry["message"].is_string(),
            "{entry}"
        );
    }
    let last = entries.last().unwrap();
    assert!(last["level"] == "error" && last["message"].as_str().unwrap().contains("policy.yaml"), "{last}");
}

#[tokio::test]
async fn every_kind_of_record_is_valid_ocsf() {
    let rig = Rig::new();
    let server = rig.fixture("main").stdio();
    let endpoints = [
        &*format!("host: api.test, port: 443, {READ_ONLY}"),
        "host: other.test, port: 443, protocol: rest, enforcement: audit, access: read-only",
    ];
    let (policy, config) =
        (format!("{POLICY}\n{}", policy(&endpoints)), json!({"servers": {"main": server.entry}}));
    let stage = Stage::before(Origin::start(&NAMES, true, echo).await, rig, &policy, config).await;
    let (rig, client) = (&stage.rig, stage.reeve.client("/mcp/main").connect().await);
    client.tools().await;
    client.call("echo", hi()).await;
    client.call("le\u{202e}ak", hi()).await;
    client.request("made/up", json!({})).await;
    for answer in [&["reject", "--reason", "no"][..], &["approve", "--always"]] {
        tokio::join!(client.call("sum", sum()), rig.answer_held(answer));
    }
    rig.says(&["policy", "rollback", "0"]).await;
    for (method, url) in [
        ("GET", "https://api.test/a"),
        ("PURGE", "https://api.test/a"),
        ("DELETE", "https://other.test/a"),
        ("GET", "https://github.com/"),
        ("GET", &format!("http://{}/", stage.origin.address)),
    ] {
        stage.curl(&["--noproxy", "", "-X", method, url]).await;
    }

    let text = rig.says(&["events", "--output", "ocsf"]).await;
    let (events, records) = (lines(&text), stage.rig.records());
    assert!(text.is_ascii());
    assert_eq!(parsed(rig, "ocsf", events.clone().into()).await, records.len());
    assert!(events.iter().zip(&records).all(|(event, record)| event["unmapped"]["hash"] == record["hash"]));
    let find = |pointer: &str, value: Value| {
        let event = events
            .iter()
            .find(|event| event.pointer(pointer) == Some(&value))
            .unwrap_or_else(|| panic!("{pointer} {value}"));
        json!([event["type_uid"], event["disposition"]])
    };
    assert_eq!(find("/resources/0/name", "echo".into()), json!([600_399, "Allowed"]));
    assert_eq!(find("/resources/0/name", "sum".into()), json!([600_399, "Delayed"]));
    assert_eq!(find("/comment", "no".into()), json!([300_403, "Rejected"]));
    assert_eq!(find("/http_request/url/hostname", "api.test".into()), json!([400_203, "Allowed"]));
    assert_eq!(find("/activity_name", "PURGE".into()), json!([400_299, "Blocked"]));
    assert_eq!(find("/http_request/http_method", "DELETE".into()), json!([400_202, "Logged"]));
    assert_eq!(find("/dst_endpoint/hostname", "github.com".into()), json!([400_105, "Blocked"]));
}
