//! Each file that people write, as Windows, editors and pasting leave it: the same result, or the cause.

use std::fs;

use serde_json::{Value, json};

use crate::policy::run;
use crate::support::{Identity, Rig, Wire, http, until};

/// By name. Every one of them means what `text` does.
fn savings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        ("UTF-16", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16, big-endian", windows.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("a byte order mark and CRLF", windows.into()),
        ("lone CR", text.replace('\n', "\r").into()),
        ("trailing spaces", text.replace('\n', " \t\n").into()),
        ("indented, with no last line break", format!("  {}", text.trim_end().replace('\n', "\n  ")).into()),
    ]
}

const POLICY: &str = "version: 1\ninclude: [base.yaml]\ntool_policies:\n  files:\n    access: full\n";
const BASE: &str = "version: 1\ntool_policies:\n  files:\n    deny_rules:\n      - tool: löschen\n";
const PROFILE: &str = "id: p\nendpoints:\n  - host: a.test\n    port: 443\nbinaries: [/bin/a]\n";
const CASES: &str = "\
- request:
    server: files
    body: { jsonrpc: '2.0', id: 1, method: tools/call, params: { name: löschen } }
  expect: deny
  rule: base.yaml#tool_policies.files.deny_rules[0]
- request: { connect: 'a.test:443' }
  expect: allow
";
const REQUESTS: &str = "{\"connect\": \"a.test:443\"}\n{\"connect\": \"b.test:443\"}\n";

#[test]
fn policies_includes_profiles_cases_and_requests_read_the_same() {
    let files = [
        ("policy.yaml", POLICY),
        ("base.yaml", BASE),
        ("profile.yaml", PROFILE),
        ("cases.yaml", CASES),
        ("requests.jsonl", REQUESTS),
    ];
    for (at, (how, _)) in savings("").into_iter().enumerate() {
        let rig = Rig::new();
        files.iter().for_each(|(name, text)| drop(rig.write(name, &savings(text)[at].1)));
        let tested = run(&rig, "policy test cases.yaml --policy policy.yaml --profile profile.yaml", &[]);
        assert_eq!(tested.stdout, "2 passed, 0 failed\n", "{how}: {tested:?}");
        let answers = run(&rig, "explain --profile profile.yaml --requests requests.jsonl", &[]).stdout;
        let decisions = answers.lines().map(|line| line.parse::<Value>().unwrap()["decision"].take());
        assert_eq!(Vec::from_iter(decisions), ["allow", "deny"], "{how}");
    }
}

#[test]
fn a_request_with_a_stray_carriage_return_gets_one_answer() {
    let rig = Rig::new();
    rig.write("profile.yaml", PROFILE);
    rig.write("requests.jsonl", "{\"connect\":\r\"a.test:443\"}\n");
    let answer = run(&rig, "explain --profile profile.yaml --requests requests.jsonl", &[]).json();
    assert_eq!(answer["decision"], "allow");
}

#[test]
fn a_boundary_holds_however_it_was_saved() {
    let rig = Rig::new();
    rig.write("open.yaml", "version: 1\ntool_policies: { files: { access: full } }");
    for (how, boundary) in savings(&BASE.replace("    deny_rules", "    access: full\n    deny_rules")) {
        rig.write("boundary.yaml", boundary);
        let checked = run(&rig, "check open.yaml --boundary boundary.yaml", &[]);
        assert!(checked.code == 1 && checked.stdout.contains("löschen"), "{how}: {checked:?}");
    }
}

#[test]
fn a_deny_that_pasting_has_spoiled_never_loads_in_silence() {
    let rig = Rig::new();
    for (tool, code, cause) in [
        ("delete\u{200b}", 1, "invisible character U+200B"),
        ("delete\u{a0}# never", 1, "invisible character U+00A0"),
        ("delete\u{a0}", 2, "no-break space"),
        ("\"delete\u{200b}\"", 1, "invisible character U+200B"),
    ] {
        rig.write("policy.yaml", BASE.replace("löschen", tool));
        let validated = run(&rig, "policy validate --strict --output json policy.yaml", &[]);
        let said = &validated.json()["files"][0]["diagnostics"][0];
        assert_eq!((validated.code, &said["line"]), (code, &json!(5)), "{said}");
        assert!(said["message"].as_str().unwrap().contains(cause), "{said}");
    }
}

#[tokio::test]
async fn a_config_its_certificate_key_and_token_read_the_same() {
    const TOKEN: &str = "a-token-that-is-long-enough";
    let Identity { ca, certificate, key } = Identity::issue(&["127.0.0.1"]);
    let config =
        "version: 1\ntls:\n  cert: cert.pem\n  key: key.pem\nclients:\n  ci: { token: { file: token } }\n";
    let files = [
        ("reeve.yaml", config.into()),
        ("cert.pem", certificate.pem()),
        ("key.pem", key.serialize_pem()),
        ("token", format!("{TOKEN}\n")),
    ];
    for (at, (how, _)) in savings("").into_iter().enumerate() {
        let rig = Rig::new();
        files.iter().for_each(|(name, text)| drop(rig.write(name, &savings(text)[at].1)));
        let (reeve, agent) = (rig.serve().await, http::agent(Some(&rig.write("ca.pem", &ca))));
        for (token, status) in [(TOKEN, 404), ("another-token-as-long", 401)] {
            let reply = agent.post(reeve.url("/mcp/absent")).bearer_auth(token).send().await.unwrap();
            assert_eq!(reply.status(), status, "{how}");
        }
    }
}

#[tokio::test]
async fn no_certificate_of_a_bundle_is_passed_over() {
    let rig = Rig::new();
    let secure = rig.fixture("secure").over(Wire::Https).await;
    let (needed, other) = (fs::read_to_string(rig.path("ca.pem")).unwrap(), Identity::issue(&["a.test"]).ca);
    rig.configure(&[&secure], json!({"upstream_ca": "bundle.pem"}));
    rig.allow_all(&[&secure]);
    for bundle in [
        format!("\u{feff}{other}\u{feff}{needed}").into_bytes(),
        format!("{}{needed}", other.trim_end()).into(),
        [b"# Caf\xe9\n", needed.replace('\n', "\u{a0}\n").as_bytes()].concat(),
    ] {
        rig.write("bundle.pem", bundle);
        let client = rig.mcp(&["--server", "secure"]).connect().await;
        assert_eq!(client.call("echo", json!({"text": "hi"})).await.text(), "hi");
    }
    rig.write("bundle.pem", Identity::issue(&["a.test"]).certificate.der());
    let refused = run(&rig, "mcp --config reeve.yaml", &[]);
    assert!(refused.code == 2 && format!("{refused:?}").contains("is DER"), "{refused:?}");
}

#[tokio::test]
async fn an_editors_backup_and_swap_files_are_never_loaded() {
    let rig = Rig::new();
    let files = rig.fixture("files").stdio();
    rig.configure(&[&files], json!({}));
    rig.policy("tool_policies: { files: { rules: [{ allow: { tool: echo } }] } }");
    for name in ["policy.yaml~", "policy.yaml.bak", "#policy.yaml#", ".policy.yaml.swp", "policy.yml"] {
        rig.write(name, "version: 1\ntool_policies: { files: { access: full } }");
    }
    std::os::unix::fs::symlink("me@host.1", rig.path(".#policy.yaml")).unwrap();
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp/files").connect().await;
    fs::rename(rig.path("policy.yaml"), rig.path("4913")).unwrap();
    until("the gap to be noticed", || rig.ps()[0]["reload_error"].is_string()).await;
    assert_eq!(client.tools().await, ["echo"]);
    rig.policy("tool_policies: { files: { rules: [{ allow: { tool: sum } }] } }");
    until("the new file", || rig.ps()[0]["reload_error"].is_null()).await;
    assert_eq!(client.tools().await, ["sum"]);
}
