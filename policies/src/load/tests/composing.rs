//! Includes, expiry, revisions and the file grants that come of them.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::Verdict::{Allow, Deny};
use crate::files::{FileAccess, Folders};
use crate::schema::Profile;
use crate::testing::{ask, policy};
use crate::{Composer, Decision, LoadError, Loaded, Policy, Request, Source, decide};

/// Loads the first of the files in 2030.
fn load(files: &[(&str, &str)]) -> (TempDir, Result<Loaded, LoadError>) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("sub")).unwrap();
    for (name, yaml) in files {
        fs::write(folder.path().join(name), format!("version: 1\n{yaml}")).unwrap();
    }
    let loaded = Policy::load(&folder.path().join(files[0].0), "2030-01-01T00:00:00Z".parse().unwrap());
    (folder, loaded)
}

fn call<'p>(policy: &'p Policy, tool: &str) -> Decision<'p> {
    ask(
        policy,
        &json!({ "server": "s", "body": { "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": tool } } }),
    )
}

#[test]
fn grants_add_up_and_denies_stay() {
    let (_folder, loaded) = load(&[
        (
            "a.yaml",
            "include: [sub/b.yaml, c.yaml, 'preset:pypi']\ntool_policies: { s: { rules: [{ allow: { tool: 'a*' } }] } }",
        ),
        (
            "sub/b.yaml",
            "include: [../c.yaml, 'preset:pypi']\ntool_policies: { s: { rules: [{ allow: { tool: b } }] } }",
        ),
        ("c.yaml", "tool_policies: { s: { deny_rules: [{ tool: admin }] } }"),
    ]);
    let Loaded { policy, .. } = loaded.unwrap();
    assert_eq!(
        ["a", "b", "admin", "c"].map(|tool| call(&policy, tool).verdict()),
        [Allow, Allow, Deny, Deny]
    );
    assert_eq!(call(&policy, "b").rule(), Some("sub/b.yaml#tool_policies.s.rules[0]"));
    assert_eq!((policy.servers()["s"].rules.all().len(), policy.network().endpoints.len()), (3, 2));
}

#[test]
fn a_file_reached_by_two_names_brings_the_includes_beside_each() {
    let (folder, _) = load(&[
        ("a.yaml", "include: [b.yaml, sub/b.yaml]"),
        ("b.yaml", "include: [own.yaml]\ntool_policies: { s: { access: full } }"),
        ("own.yaml", "tool_policies: { s: { deny_rules: [{ tool: a }] } }"),
        ("sub/own.yaml", "tool_policies: { s: { deny_rules: [{ tool: b }] } }"),
    ]);
    std::os::unix::fs::symlink("../b.yaml", folder.path().join("sub/b.yaml")).unwrap();
    let policy = Composer::new(None).file(&folder.path().join("a.yaml")).finish().unwrap().policy;
    assert_eq!(["a", "b", "c"].map(|tool| call(&policy, tool).verdict()), [Deny, Deny, Allow]);
}

#[test]
fn one_key_in_two_files_does_not_mix_their_programs_and_hosts() {
    let rule = |name| {
        format!(
            "network_policies: {{ n: {{ binaries: [{{ path: /{name} }}], endpoints: [{{ host: {name}.test, port: 1 }}] }} }}"
        )
    };
    let policy = load(&[("a.yaml", &format!("include: [b.yaml]\n{}", rule("a"))), ("b.yaml", &rule("b"))])
        .1
        .unwrap()
        .policy;
    let verdict = |binary| ask(&policy, &json!({ "connect": "b.test:1", "binary": binary })).verdict();
    assert_eq!(["/a", "/b"].map(verdict), [Deny, Allow]);
}

#[test]
fn settings_that_conflict_name_both_files() {
    for (a, b) in [
        ("tool_policies: { s: {} }", "tool_policies: { s: { enforcement: audit } }"),
        (
            "tool_policies: { s: { server: { command: [a] } } }",
            "tool_policies: { s: { server: { command: [b] } } }",
        ),
        ("tool_policies: { s: { sandboxed: true } }", "tool_policies: { s: { sandboxed: false } }"),
        ("process: { run_as_user: 1 }", "process: { run_as_user: 2 }"),
        ("landlock: { compatibility: best_effort }", "landlock: { compatibility: hard_requirement }"),
        ("filesystem_policy: { include_workdir: false }", "filesystem_policy: { include_workdir: true }"),
    ] {
        let error =
            load(&[("a.yaml", &format!("include: [b.yaml]\n{a}")), ("b.yaml", b)]).1.unwrap_err().to_string();
        assert!(
            error.contains("disagree") && error.contains("a.yaml:3:") && error.contains("b.yaml:2:"),
            "{error}"
        );
    }
}

#[test]
fn a_failed_load_lists_the_files_to_watch() {
    let (folder, loaded) =
        load(&[("a.yaml", "include: [b.yaml]"), ("b.yaml", "include: [missing.yaml, ./a.yaml]")]);
    let error = loaded.unwrap_err();
    assert_eq!(error.files, ["a.yaml", "b.yaml", "missing.yaml"].map(|name| folder.path().join(name)));
    assert!(
        error.errors[0].message().starts_with("cannot read")
            && error.errors[1].message().ends_with("includes itself")
    );
}

#[test]
fn an_expired_rule_is_dropped_and_its_endpoint_stays() {
    let yaml = "
tool_policies:
  s:
    rules:
      - { allow: { tool: old }, expires: 2030-01-01T01:00:00+01:00 }
      - { allow: { tool: new }, expires: 2031-01-01T00:00:00Z }
network_policies:
  n:
    endpoints:
      - host: a.test
        port: 443
        protocol: rest
        enforcement: enforce
        rules: [{ allow: { method: GET, path: / }, expires: 2029-01-01T00:00:00Z }]";
    let now = load(&[("a.yaml", yaml)]).1.unwrap().policy;
    assert_eq!(
        (call(&now, "old").verdict(), call(&now, "new").rule()),
        (Deny, Some("tool_policies.s.rules[1]"))
    );
    assert_eq!(now.next_expiry(), "2031-01-01T00:00:00Z".parse().ok());
    assert_eq!(ask(&now, &json!({ "method": "GET", "url": "https://a.test/" })).verdict(), Deny);
    assert_eq!(ask(&now, &json!({ "connect": "a.test:443", "raw": true })).verdict(), Deny);
    assert_ne!(now.revision(), policy(yaml).revision());
}

#[test]
fn the_revision_follows_the_meaning() {
    let revision = |arguments: &str| {
        policy(&format!(
            "tool_policies: {{ s: {{ rules: [{{ allow: {{ tool: t, arguments: {arguments} }} }}] }} }}"
        ))
        .revision()
        .to_owned()
    };
    let plain = revision("{ a: 1, b: x }");
    assert_eq!(plain, revision("{ \"b\": { any: ['x'] }, # same\n   a: 1.0 }"));
    for other in [
        "{ a: '1', b: x }",
        "{ a: 1, c: x }",
        "{ a: 1, b: { any: [x], ignore_case: true } }",
        "{ a: 1, b: { any: [x], optional: true } }",
    ] {
        assert_ne!(plain, revision(other), "{other}");
    }
}

#[test]
fn a_profile_adds_a_rule_for_its_provider() {
    let source = Source::new(
        "p.yaml",
        "id: my-api\nendpoints: [{ host: a.test, port: 1 }]\nbinaries: [/a, { path: /b }]",
    );
    let composer = Composer::new(None).source(&Source::new("a.yaml", "version: 1"));
    let policy = composer.profile("work", &Profile::parse(&source).unwrap()).finish().unwrap().policy;
    let rule = |binary| ask(&policy, &json!({ "connect": "a.test:1", "binary": binary })).rule();
    let granted = Some("network_policies._provider_work.endpoints[0]");
    assert_eq!(["/a", "/b", "/c"].map(rule), [granted, granted, None]);
    assert!(Profile::parse(&Source::new("p.yaml", "id: My_Api")).is_err());
}

/// Which of reading, writing and connecting are allowed.
fn rights(policy: &Policy, path: &str, folders: Folders<'_>) -> String {
    let accesses = [(FileAccess::Read, 'r'), (FileAccess::Write, 'w'), (FileAccess::Connect, 'c')];
    let allowed = |access| decide(policy, &Request::File { path, access, folders }).verdict() == Allow;
    accesses.into_iter().filter(|(access, _)| allowed(*access)).map(|(_, letter)| letter).collect()
}

#[test]
fn file_grants_cover_subtrees_less_what_is_denied_or_protected() {
    let policy = policy(
        "filesystem_policy:
          { include_workdir: true, read_only: [/usr/, ~/.gitconfig], read_write: [/run], deny: ['${workdir}/.env'], unix_sockets: [/run/a.sock] }",
    );
    let bound = Folders { workdir: Some("/home/me/app"), home: Some("/home/me") };
    for (path, as_symbols, as_bound) in [
        ("/usr//bin/./a", "r", "r"),
        ("/usr2", "", ""),
        ("/usr/../etc", "", ""),
        ("/tmp", "", ""),
        ("/run/a.sock", "rwc", "rwc"),
        ("/run/b.sock", "rw", "rw"),
        ("~/.gitconfig", "r", "r"),
        ("${workdir}/a", "rw", "rw"),
        ("${workdir}/.env", "", ""),
        ("${workdir}/.git/hooks/pre-commit", "r", "r"),
        ("/home/me/app/a", "", "rw"),
        ("~/app/.env", "", ""),
    ] {
        assert_eq!(
            [Folders::default(), bound].map(|folders| rights(&policy, path, folders)),
            [as_symbols, as_bound],
            "{path}"
        );
    }
}

#[test]
fn defaults_and_the_baseline_are_expanded_at_load() {
    let paths = ["/bin/sh", "/app", "/tmp/a", "${workdir}/a"];
    let network = "network_policies: { n: { endpoints: [{ host: a.test, port: 1 }] } }";
    for (policy, expected) in [
        (Policy::empty(), ["", "", "", ""]),
        (policy(""), ["r", "", "rw", "rw"]),
        (policy("filesystem_policy: { read_only: [/] }"), ["r", "r", "r", "r"]),
        (policy(&format!("filesystem_policy: {{}}\n{network}")), ["", "r", "rw", ""]),
        (policy(&format!("filesystem_policy: {{ read_only: [/tmp] }}\n{network}")), ["", "r", "r", ""]),
    ] {
        assert_eq!(paths.map(|path| rights(&policy, path, Folders::default())), expected);
    }
}

#[test]
fn the_number_of_files_is_bounded() {
    let includes: String = (0..1000).map(|n| format!("{n}.yaml,")).collect();
    let error = load(&[("a.yaml", &format!("include: [{includes}]"))]).1.unwrap_err();
    assert_eq!(error.files.len(), crate::load::MAX_FILES);
}
