//! The audit log, `reeve audit verify` and `reeve events`.

use std::fs::{self, File};
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::control::{mode, run};
use crate::support::{Client, Process, Reeve, Rig, Upstream, until};

const ECHO_ONLY: &str =
    "tool_policies: { files: { rules: [{ allow: { tool: echo } }, { allow: { tool: 'n*' } }] } }";

async fn start(rig: &Rig, more: Value) -> (Upstream, Reeve, Client) {
    let files = rig.fixture("files").stdio();
    rig.configure(&[&files], more);
    rig.policy(ECHO_ONLY);
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp/files").connect().await;
    (files, reeve, client)
}

async fn echo(client: &Client) {
    assert_eq!(client.call("echo", json!({"text": "hi"})).await.text(), "hi");
}

fn verify(rig: &Rig) -> (i32, Value) {
    let (code, report, _) = run(&mut rig.reeve(&["audit", "verify", "--output", "json"]));
    (code, serde_json::from_str(&report).unwrap())
}

/// The records of tool calls.
fn calls(rig: &Rig, flags: &[&str]) -> Vec<Value> {
    let (_, lines, _) = run(rig.reeve(&["events", "--output", "json"]).args(flags));
    let records = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.filter(|record| record["method"] == "tools/call").collect()
}

#[tokio::test]
async fn a_record_says_who_what_and_why_and_holds_no_argument() {
    let rig = Rig::new();
    let (_files, _reeve, client) = start(&rig, json!({})).await;
    client.call("echo", json!({"text": "private words"})).await.text();
    client.call("sum\u{1b}[2J\u{202e}", json!({})).await;

    let [allowed, denied] = calls(&rig, &[]).try_into().unwrap();
    let instance = &rig.ps()[0];
    let expected = json!({
        "version": 1, "kind": "decision", "instance": instance["id"], "door": "http", "server": "files", "from": "client",
        "target": "echo", "verdict": "allow", "audited": false, "policy_revision": instance["policy_revision"],
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(allowed[key], *value, "{key}"));
    assert!(allowed["rule"].as_str().unwrap().contains("rules[0]"), "{allowed}");
    assert_eq!(denied["verdict"], "deny");
    assert_eq!(calls(&rig, &["--denied"]), [denied]);

    let (_, text, _) = run(&mut rig.reeve(&["events"]));
    assert!(text.contains(r"tools/call sum\u{1b}[2J\u{202e}"), "{text}");
    assert!(!rig.audit_log().contains("private words"));
    assert_eq!((mode(&rig.path("state/audit")), mode(&rig.audit_files()[0])), (0o700, 0o600));
}

#[tokio::test]
async fn every_call_that_a_server_saw_is_logged_despite_kill_9() {
    let rig = Rig::new();
    for round in 1..=3 {
        let (files, reeve, client) = start(&rig, json!({})).await;
        for call in 0..100 {
            client.start("tools/call", json!({"name": format!("n{round}-{call}")}));
        }
        until("a call to arrive", || files.saw(&format!("n{round}-"))).await;
        reeve.signal(Signal::KILL);
        reeve.exited().await;
        let logged: Vec<Value> = calls(&rig, &[]).iter().map(|record| record["target"].clone()).collect();
        for seen in files.requests("tools/call") {
            assert!(logged.contains(&seen.body["params"]["name"]), "{seen:?}");
        }
    }
    let (code, report) = verify(&rig);
    assert_eq!((code, &report["instances"]), (0, &json!(3)));
}

#[tokio::test]
async fn a_disk_that_fills_mid_record_refuses_calls_until_it_has_room() {
    let rig = Rig::new();
    let (files, reeve, client) = start(&rig, json!({})).await;
    echo(&client).await;
    reeve.limit_file_size(Some(rig.audit_log().len() as u64 + 50));
    let refused = client.call("echo", json!({"text": "unlogged"})).await;
    assert!(refused.raw.contains("audit") && !refused.raw.contains("unlogged"), "{refused:?}");
    assert!(rig.ps()[0]["audit_error"].is_string());

    reeve.limit_file_size(None);
    echo(&client).await;
    assert!(!files.saw("unlogged") && rig.ps()[0]["audit_error"].is_null());
    let (code, report) = verify(&rig);
    assert_eq!((code, &report["warnings"], calls(&rig, &[]).len()), (0, &json!([]), 2));
}

#[tokio::test]
async fn a_folder_replaced_under_the_log_loses_nothing_in_silence() {
    let rig = Rig::new();
    let (files, reeve, client) = start(&rig, json!({})).await;
    echo(&client).await;
    // A checkpoint would make the folder again.
    until("a checkpoint", || {
        let head = rig.audit_files()[0].display().to_string().replace("-000001.jsonl", ".head");
        let last: Value = serde_json::from_str(rig.audit_log().lines().last().unwrap()).unwrap();
        fs::read_to_string(head).is_ok_and(|head| head.contains(last["hash"].as_str().unwrap()))
    })
    .await;
    fs::remove_dir_all(rig.path("state/audit")).unwrap();
    rig.write("state/audit", "in the way");
    assert!(client.call("echo", json!({"text": "unlogged"})).await.raw.contains("audit"));
    reeve.logged("removed or changed while in use").await;
    let (code, _, error) = run(&mut rig.instance("mcp"));
    assert!(code == 1 && error.contains("cannot write the audit log"), "{error}");

    fs::remove_file(rig.path("state/audit")).unwrap();
    echo(&client).await;
    assert!(!files.saw("unlogged"));
    let (code, report) = verify(&rig);
    assert_eq!((code, &report["faults"][0]["problem"]), (1, &json!("the file is missing")));
    assert_eq!(calls(&rig, &[]).len(), 1);
}

#[tokio::test]
async fn a_rotated_log_verifies_and_each_kind_of_tampering_is_named() {
    let rig = Rig::new();
    let (_files, reeve, client) = start(&rig, json!({"audit": {"max_file_bytes": "2KiB"}})).await;
    for _ in 0..20 {
        echo(&client).await;
    }
    reeve.signal(Signal::TERM);
    reeve.exited().await;
    let files = rig.audit_files();
    assert!(files.len() > 3 && files.iter().all(|file| file.metadata().unwrap().len() <= 2048));
    assert_eq!((verify(&rig).0, calls(&rig, &[]).len()), (0, 20));

    let tamper = |file: &PathBuf, change: fn(&mut Vec<String>), said: &str| {
        let original = fs::read_to_string(file).unwrap();
        let mut lines = original.split_inclusive('\n').map(String::from).collect();
        change(&mut lines);
        fs::write(file, lines.concat()).unwrap();
        let (code, text, _) = run(&mut rig.reeve(&["audit", "verify"]));
        fs::write(file, original).unwrap();
        assert!(text.contains(file.file_name().unwrap().to_str().unwrap()) && text.contains(said), "{text}");
        code
    };
    let (second, last) = (&files[1], files.last().unwrap());
    assert_eq!(tamper(second, |lines| lines[1] = lines[1].replace("allow", "deny"), ".jsonl:2: record"), 1);
    assert_eq!(tamper(second, |lines| drop(lines.remove(1)), "missing or out of order"), 1);
    assert_eq!(tamper(second, |lines| lines.swap(0, 1), ".jsonl:1: record"), 1);
    assert_eq!(tamper(last, |lines| drop(lines.pop()), "the log ends here"), 1);
    assert_eq!(tamper(last, |lines| lines.push(r#"{"version":1,"ti"#.into()), "torn"), 0);

    fs::remove_file(&files[0]).unwrap();
    assert_eq!((verify(&rig).0, run(&mut rig.reeve(&["audit", "verify", "--pruned"])).0), (1, 0));
    assert_eq!(run(&mut rig.reeve(&["audit", "verify", "--state-dir", "mistyped"])).0, 2);
}

#[tokio::test]
async fn two_instances_share_a_state_folder_and_are_followed_in_order() {
    let rig = Rig::new();
    let (_files, _reeve, over_http) = start(&rig, json!({"audit": {"max_file_bytes": "2KiB"}})).await;
    let followed = rig.path("followed");
    let _follower =
        Process::spawn(rig.reeve(&["events", "--follow"]).stdout(File::create(&followed).unwrap()));
    let over_stdio = rig.mcp(&["--server", "files"]).connect().await;
    for _ in 0..10 {
        echo(&over_http).await;
        echo(&over_stdio).await;
    }
    let doors: Vec<Value> = calls(&rig, &[]).iter().map(|record| record["door"].clone()).collect();
    assert_eq!(doors, ["http", "stdio"].repeat(10));
    let (code, report) = verify(&rig);
    assert_eq!((code, &report["instances"]), (0, &json!(2)));
    until("every call, once", || {
        fs::read_to_string(&followed).unwrap().matches("tools/call echo").count() == 20
    })
    .await;
}

#[tokio::test]
async fn a_closed_pipe_ends_events_quietly() {
    let rig = Rig::new();
    let (_files, _reeve, client) = start(&rig, json!({})).await;
    echo(&client).await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let events = Process::spawn(rig.reeve(&["events"]).stdout(writer));
    assert!(events.exited().await.success());
    assert_eq!(events.stderr(), "");
}

#[tokio::test]
async fn events_spell_an_ipv6_place_as_a_url_does() {
    let rig = Rig::new();
    rig.write("reeve.yaml", "version: 1");
    let reeve = rig.serve().await;
    let mut curl = std::process::Command::new("curl");
    curl.args(["-s", "--noproxy", "", "--proxy", &reeve.origin, "http://[::1]:9/a"]);
    assert!(crate::support::programs::run(curl).await.1.contains("policy_denied"));
    let events = run(&mut rig.reeve(&["events"])).1;
    assert!(events.contains("local -> [::1]:9  GET /a"), "{events}");
}
