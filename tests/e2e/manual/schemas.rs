//! `reeve policy schema` and `reeve config schema`, under Python's `jsonschema`.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::examples::{Kind, examples};
use super::{as_json, files, read};
use crate::policy::references::references;
use crate::policy::run;
use crate::support::Rig;
use crate::support::programs::installed;

/// What the schema of `policy` or `config` finds wrong with each document.
fn faults(of: &str, documents: &[Value]) -> Vec<Vec<String>> {
    let rig = Rig::new();
    let schema = run(&rig, &format!("{of} schema"), &[]).json();
    let given = rig.write("given.json", json!({"schema": schema, "documents": documents}).to_string());
    let mut python = Command::new(installed("python/.venv/bin/python"));
    let output = python.arg(installed("python/validate.py")).arg(given).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn assert_all_fit(of: &str, kind: Kind, more: impl Iterator<Item = (String, String)>) {
    let examples = examples().into_iter().filter(|it| it.kind == kind).map(|it| (it.place, it.text));
    let (names, documents): (Vec<_>, Vec<_>) =
        examples.chain(more).map(|(name, text)| (name.clone(), as_json(&name, &text))).unzip();
    for (name, faults) in names.iter().zip(faults(of, &documents)) {
        assert!(faults.is_empty(), "{name}: {faults:#?}");
    }
}

/// Each row is what follows `version: 1`, and a part of the validator's complaint if Reeve refuses it too.
fn assert_they_agree(of: &str, load: &str, rows: &[(&str, Option<&str>)]) {
    let rig = Rig::new();
    let texts: Vec<_> = rows.iter().map(|(rest, _)| format!("version: 1\n{rest}")).collect();
    let mut documents: Vec<_> = texts.iter().map(|text| as_json("a row", text)).collect();
    documents.extend([json!({}), json!({"version": 2})]);
    let faults = faults(of, &documents);
    assert!(faults[rows.len()..].iter().all(|faults| faults.concat().contains("version")), "{faults:?}");
    for ((text, (_, complaint)), faults) in texts.iter().zip(rows).zip(faults) {
        rig.write("row.yaml", text);
        let ran = run(&rig, load, &["row.yaml"]);
        assert_eq!(ran.code, if complaint.is_some() { 2 } else { 0 }, "{text}: {ran:?}");
        let is_right = complaint.map_or(faults.is_empty(), |part| faults.concat().contains(part));
        assert!(is_right, "{text}: {faults:?}");
    }
}

fn with_text(path: impl AsRef<Path>) -> (String, String) {
    (path.as_ref().display().to_string(), read(path))
}

#[test]
fn the_presets_the_manual_and_the_corpus_fit_the_schema_of_a_policy() {
    let corpus = references("corpus/openshell", |path| path.extension().is_some_and(|end| end == "yaml"));
    let cases = references("cases/verdicts", |path| path.join("policy.yaml").exists());
    let own = [files("policies/presets", ".yaml"), files("deploy/kubernetes/appliance", "policy.yaml")];
    let all = own.into_iter().flatten().chain(corpus).chain(cases.iter().map(|it| it.join("policy.yaml")));
    assert_all_fit("policy", Kind::Policy, all.map(with_text));
}

#[test]
fn the_shipped_configs_fit_the_schema_of_a_config() {
    assert_all_fit("config", Kind::Config, std::iter::empty());
}

#[test]
fn the_schema_and_the_loader_agree_on_a_policys_shape() {
    let rows = [
        ("process: { run_as_user: 1000 }", None),
        ("include:", None),
        (
            "tool_policies: { a: { rules: [{ allow: { tool: b, arguments: { c: null, d: { not: 1 } } } }] } }",
            None,
        ),
        ("tool_policies: { a: { server: { command: [b, 1] }, access: full } }", None),
        ("tool_polices: {}", Some("tool_polices")),
        ("filesystem_policy:", Some("filesystem_policy")),
        ("filesystem_policy: { read_only: /usr }", Some("read_only")),
        ("tool_policies: { a: { enforcement: strict } }", Some("enforcement")),
        ("tool_policies: { a: { rules: [{ tool: b }] } }", Some("'allow' is a required")),
        ("tool_policies: { a: { rules: [{ allow: { path: /b } }] } }", Some("'path' was unexpected")),
        ("tool_policies: { a: { deny_rules: [{ tool: b, arguments: { c: { undr: /d } } }] } }", Some("undr")),
        ("network_policies: { a: { endpoints: [{ host: b.test, port: 70000 }] } }", Some("maximum")),
        (
            "network_policies: { a: { endpoints: [{ host: b.test, port: 1, approved: [] }] } }",
            Some("approved"),
        ),
    ];
    assert_they_agree("policy", "policy validate", &rows);
}

#[test]
fn the_schema_and_the_loader_agree_on_a_configs_shape() {
    let rows = [
        ("listen: 7411", None),
        ("servers: { a: { command: [b], env: { DEBUG: true, PORT: 80 } } }", None),
        ("upstream_proxy: { url: 'http://proxy.test', bypass: [] }", None),
        ("providers: { a: { credentials: { B: { env: B, in: { path: ['/{}'] } } } } }", None),
        ("polcy: a.yaml", Some("polcy")),
        ("policy:", Some("policy")),
        ("servers: { a: { command: b } }", Some("command")),
        ("servers: { a: { url: 'http://b.test', transport: grpc } }", Some("transport")),
        ("tls: { cert: a.pem }", Some("'key' is a required")),
    ];
    assert_they_agree("config", "policy export --config", &rows);
}
