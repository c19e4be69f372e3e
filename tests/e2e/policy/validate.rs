use serde_json::json;

use super::{TOOLS, run, utf16};
use crate::support::Rig;

#[test]
fn an_error_is_underlined_and_the_other_files_are_still_checked() {
    let rig = Rig::new();
    rig.policy(TOOLS);
    rig.write("bad.yaml", "version: 1\nfilesystem_policy:\n  read_onyl: [/usr]\n");
    let ran = run(&rig, "policy validate bad.yaml missing.yaml policy.yaml", &[]);
    assert_eq!(ran.code, 2);
    for part in [
        "bad.yaml:3:3",
        "read_onyl: [/usr]",
        "^^^^^^^^^",
        "did you mean `read_only`?",
        "cannot read missing.yaml",
    ] {
        assert!(ran.stderr.contains(part), "{ran:?}");
    }
    assert!(
        ran.stdout.starts_with("bad.yaml: invalid") && ran.stdout.contains("policy.yaml: valid"),
        "{ran:?}"
    );

    let report = run(&rig, "policy validate --output json bad.yaml", &[]).json();
    let error = json!({
        "severity": "error", "file": "bad.yaml", "line": 3, "column": 3, "related": [],
        "message": "unknown key `read_onyl`", "help": "did you mean `read_only`?",
    });
    let file = json!({ "file": "bad.yaml", "valid": false, "revision": null, "diagnostics": [error] });
    assert_eq!(report, json!({ "valid": false, "files": [file] }));
}

#[test]
fn a_warning_fails_only_when_strict() {
    let rig = Rig::new();
    rig.policy("network_policies: { a: { endpoints: [{ host: a.test, port: 443, protocol: rest, access: read-only }] } }");
    let ran = run(&rig, "policy validate policy.yaml", &[]);
    assert!(ran.code == 0 && ran.stderr.contains("it blocks nothing"), "{ran:?}");
    assert_eq!(run(&rig, "policy validate --strict policy.yaml", &[]).code, 1);
}

#[test]
fn a_policy_has_one_revision_however_it_was_saved() {
    let clean = "\
version: 1
network_policies:
  api:
    endpoints:
      - { host: a.test, port: 443, protocol: rest, enforcement: enforce, rules: [{ allow: { method: GET, path: /a } }] }
    binaries: [{ path: /a }]
";
    let endpoint = json!({
        "enforcement": "enforce", "host": "a.test", "port": 443, "protocol": "rest",
        "rules": [{ "allow": { "path": "/a", "method": "GET" } }],
    });
    let as_json = json!({ "network_policies": { "api": { "binaries": [{ "path": "/a" }], "endpoints": [endpoint] } }, "version": 1 });
    let rig = Rig::new();
    let revision = |bytes: Vec<u8>| {
        rig.write("policy.yaml", bytes);
        run(&rig, "policy validate -o json policy.yaml", &[]).json()["files"][0]["revision"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let expected = revision(clean.into());
    for saved in [
        utf16(clean),
        format!("\u{feff}---\n# mine\n{clean}").into(),
        format!("{as_json:#}").replace("  ", "\t").into(),
        clean.replace("443", "'443'").replace("GET", "get").replace("a.test", "A.test.").into(),
        clean.replace("path: /a } }", "path: &p /a } }").replace("[{ path: /a }]", "[{ path: *p }]").into(),
    ] {
        assert_eq!(revision(saved), expected);
    }
    assert_ne!(revision(clean.replace("GET", "PUT").into()), expected);
}
