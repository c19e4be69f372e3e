//! Policies and configs that are too large, or that would grow without bound as they are read.

use serde_json::json;

use super::{list, nested};
use crate::support::{Rig, programs};

/// It stands for 2 to the power of 61 values.
fn alias_bomb() -> String {
    (0..60).fold("a0: &a0 [a, a]\n".into(), |yaml, n| format!("{yaml}a{0}: &a{0} [*a{n}, *a{n}]\n", n + 1))
}

/// A map of one hundred times the same entry.
fn hundredfold(section: &str, entry: &str) -> String {
    (1..100).fold(format!("{section}:\n  a0: &a {entry}\n"), |yaml, n| format!("{yaml}  a{n}: *a\n"))
}

#[tokio::test]
async fn a_policy_past_a_limit_is_refused_with_that_limit() {
    let rig = Rig::new();
    let included = list(256, |n| rig.write(&format!("{n}.yaml"), "version: 1").display().to_string());
    let argument = |kind: &str, pattern: String| {
        let rule = json!({"allow": {"tool": "b", "arguments": {"c": {kind: pattern}}}});
        format!("tool_policies: {{ a: {{ rules: [{rule}] }} }}")
    };
    let rules = format!("{{ rules: {} }}", list(1001, |_| "{ allow: { tool: b } }".into()));
    let endpoints = list(201, |n| format!("{{ host: h{n}.test, port: 1 }}"));
    let endpoints = format!("{{ binaries: [{{ path: /a }}], endpoints: {endpoints} }}");
    let middleware = |n| {
        format!("\n  m{n}: {{ middleware: openshell/regex, order: {n}, endpoints: {{ include: [a.test] }} }}")
    };
    for (policy, limit) in [
        (format!("#{}", " ".repeat(16 << 20)), "larger than 16 MiB"),
        (format!("include: {included}"), "more than 256 files"),
        (hundredfold("tool_policies", &rules), "more than 100000 rules"),
        (hundredfold("network_policies", &endpoints), "more than 20000 endpoints"),
        (format!("a: {}", nested(65)), "more than 64 levels"),
        (format!("a:\n{}a", "- ".repeat(100_000)), "more than 64 levels"),
        (format!("a: {}", nested(100_000)), "not valid YAML"),
        (format!("{}: 1", "k".repeat(81)), &format!("`{}…`", "k".repeat(80))),
        (alias_bomb(), "more than 4000000 values or 64 MiB"),
        (format!("a: &a {}\nb: {}", "x".repeat(64 << 10), list(1025, |_| "*a".into())), "values or 64 MiB"),
        (
            format!("filesystem_policy: {{ read_only: {} }}", list(257, |n| format!("/p{n}"))),
            "at most 256 paths",
        ),
        (format!("filesystem_policy: {{ read_only: [/{}] }}", "a".repeat(4096)), "longer than 4096 bytes"),
        (argument("glob", "a".repeat(4097)), "longer than 4096 bytes"),
        (argument("glob", "{a,".repeat(9) + &"}".repeat(9)), "more than 8 deep"),
        (argument("path_glob", format!("/{}", "{a,b}".repeat(60))), "more than 1024 globs"),
        (argument("regex", "((a{1000}){1000}){1000}".into()), "more than 10 MiB"),
        (argument("regex", "(".repeat(2000) + &")".repeat(2000)), "nested"),
        (
            format!("network_middlewares:{}", (0..11).map(middleware).collect::<String>()),
            "at most 10 middlewares",
        ),
        (
            format!(
                "network_middlewares:{}",
                middleware(0).replace("[a.test]", &list(33, |n| format!("h{n}.test")))
            ),
            "at most 32 in all",
        ),
    ] {
        rig.policy(&policy);
        let (succeeded, stdout, stderr) =
            programs::run(rig.reeve(&["policy", "validate", "policy.yaml"])).await;
        let said = stdout + &stderr;
        assert!(!succeeded && said.contains(limit), "{limit}: {said:.1000}");
    }
}

#[tokio::test]
async fn an_alias_bomb_in_a_reload_changes_nothing() {
    for file in ["policy.yaml", "reeve.yaml"] {
        let rig = Rig::new();
        let server = rig.fixture("a").stdio();
        let reeve = rig.serve_all(&[&server]).await;
        rig.write(file, format!("version: 1\n{}", alias_bomb()));
        reeve.logged("aliases expand the file").await;
        let client = reeve.client("/mcp/a").connect().await;
        assert_eq!(client.call("echo", json!({"text": "hi"})).await.text(), "hi");
    }
}

#[tokio::test]
async fn a_name_past_its_length_is_refused() {
    let [server, other] = [33, 65].map(|length| "n".repeat(length));
    crate::config::assert_refused(&[
        (&format!("servers: {{ {server}: {{ command: [cat] }} }}"), "the name of a server"),
        (&format!("routes: {{ {other}: 'https://a.test' }}"), "the name of a route"),
        (&format!("clients: {{ {other}: {{ token: {{ file: token }} }} }}"), "the name of a client"),
    ])
    .await;
    Rig::new().fails(&["run", "--name", &other, "--", "true"], "64").await;
}
