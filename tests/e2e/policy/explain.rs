use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{TOOLS, run, utf16};
use crate::support::Rig;

const NETWORK: &str = "
network_policies:
  api:
    binaries: [{ path: /usr/bin/gh }]
    endpoints:
      - { host: audited.test, port: 443, protocol: rest, enforcement: audit, access: read-only }
      - host: a.test
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules: [{ allow: { method: POST, path: /chat, headers: { X-Team: a }, arguments: { channel: C1 } } }]";

fn rig() -> Rig {
    let rig = Rig::new();
    rig.policy(&format!("{TOOLS}{NETWORK}"));
    rig
}

#[test]
fn a_person_is_told_why_and_where() {
    let ran = run(
        &rig(),
        r#"explain --policy policy.yaml --server files --tool read --arguments {"path":"/etc/passwd"}"#,
        &[],
    );
    let expected = "\
decision: deny
reason:   no rule allows calling the tool `read` like this: for tool_policies.files.rules[0], \
the argument `path` must be a path under `/srv`
nearest:  tool_policies.files.rules[0] at policy.yaml:5:16
";
    assert_eq!((ran.code, ran.stdout.as_str()), (0, expected));
}

#[test]
fn every_kind_of_request_has_flags() {
    let rig = rig();
    for (flags, decision) in [
        (r#"--server files --tool read --arguments {"path":"/srv/a"}"#, "allow"),
        (r#"--server files --tool read --arguments {"path":"/a","path":"/srv/a"}"#, "deny"),
        ("--server files --tool write", "ask"),
        ("--server files --prompt read", "deny"),
        ("--server files --uri file:///srv/a", "deny"),
        ("--server files --method tools/list", "allow"),
        ("--server files --method elicitation/create --from-server", "allow"),
        ("--server files --method roots/list --from-server", "deny"),
        (r#"POST https://a.test/chat -H X-Team:a --body {"channel":"C1"}"#, "allow"),
        (r#"POST https://a.test/chat --body {"channel":"C1"}"#, "deny"),
        ("--connect a.test:443 --binary /usr/bin/sh --ancestor /usr/bin/gh", "allow"),
        ("--connect a.test:443 --binary /usr/bin/sh", "deny"),
        ("--connect a.test:443 --ip 10.0.0.1", "deny"),
        ("--connect a.test:443 --raw", "deny"),
        ("--file /usr/bin/gh", "allow"),
        ("--file /srv/app/a --access write", "deny"),
        ("--file /srv/app/a --access write --workdir /srv/app", "allow"),
    ] {
        let ran = run(&rig, &format!("explain --policy policy.yaml --output json {flags}"), &[]);
        assert_eq!(ran.json()["decision"], decision, "{flags}: {ran:?}");
    }
}

#[test]
fn flags_that_describe_no_request_are_bad_usage() {
    let rig = rig();
    for flags in [
        "--server files",
        "--tool read",
        "--server files --tool read --arguments {",
        "--server files --tool read --binary /a",
        "GET",
        "GET a.test",
        "GET https://a.test --raw",
        "--connect a.test",
        "--requests missing.jsonl",
        "--requests - --binary /a",
    ] {
        let ran = run(&rig, &format!("explain --policy policy.yaml {flags}"), &[]);
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "{flags}");
    }
}

#[test]
fn each_line_gets_one_answer_and_a_malformed_one_is_denied() {
    let rig = rig();
    let lines = r#"{"method":"GET","url":"https://audited.test/"}
not json

{"method":"PUT","url":"https://audited.test/"}
{"method":"GET","url":"https://audited.test/","binnary":"/a"}
["files"]
{"server":"files","body":{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call"}}
{"file":"/tmp/a","access":"write","binary":null}"#;
    for bytes in [format!("\u{feff}{lines}\n").into_bytes(), utf16(lines)] {
        rig.write("requests.jsonl", bytes);
        let answers = run(&rig, "explain --policy policy.yaml --requests requests.jsonl", &[]).json_lines();
        let decisions: Vec<_> = answers.iter().map(|answer| answer["decision"].as_str().unwrap()).collect();
        assert_eq!(decisions, ["allow", "deny", "allow", "deny", "deny", "deny", "allow"]);
        let rule = "network_policies.api.endpoints[0].access";
        assert_eq!(answers[0], json!({ "decision": "allow", "rule": rule, "reason": "a rule allows it" }));
        assert_eq!(answers[2]["audited"], true);
    }
}

#[test]
fn a_program_gets_each_answer_before_it_sends_the_next_line() {
    let rig = rig();
    let mut command = rig.reeve(&["explain", "--policy", "policy.yaml", "--requests", "-"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (sender, answers) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(stdout).lines().try_for_each(|line| sender.send(line.unwrap()))
    });
    for (path, decision) in [("/usr/a", "allow"), ("/root/a", "deny")] {
        writeln!(stdin, "{}", json!({ "file": path, "access": "read" })).unwrap();
        let answer = answers.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        assert_eq!(answer.parse::<Value>().unwrap()["decision"], decision);
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}
