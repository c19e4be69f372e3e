//! `boundary` in the config.

use serde_json::json;

use super::{pair, server};
use crate::policy::run;
use crate::support::{Process, Rig, programs, until};

fn allowing(tools: &str) -> String {
    server(&format!("rules: [{{ allow: {{ tool: {{ any: [{tools}] }} }} }}]"))
}

#[tokio::test]
async fn a_reload_that_leaves_the_boundary_is_refused_until_the_boundary_moves() {
    let rig = pair("", &allowing("echo, wait"));
    let upstream = rig.fixture("s").stdio();
    rig.configure(&[&upstream], json!({"boundary": "boundary.yaml"}));
    rig.policy(&allowing("echo"));
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp/s").connect().await;
    assert_eq!(client.tools().await, ["echo"]);

    rig.policy(&allowing("echo, sum"));
    let error = || rig.ps()[0]["reload_error"].as_str().map(String::from);
    until("a refusal", || {
        error().is_some_and(|it| it.contains(r#"exceeds the boundary: s: tools/call {"name":"sum"}"#))
    })
    .await;
    client.call("sum", json!({"a": 1, "b": 2})).await.assert_denied();
    assert!(upstream.calls_of("sum").is_empty());

    rig.write("boundary.yaml", format!("version: 1\n{}", allowing("echo, sum")));
    until("a reload", || error().is_none()).await;
    assert_eq!(client.call("sum", json!({"a": 1, "b": 2})).await.text(), "3");
}

#[tokio::test]
async fn a_clients_policy_and_a_providers_rules_are_proved_before_any_command_runs() {
    let token = json!({"command": ["sh", "-c", "touch ran; echo 0123456789abcdef"]});
    let client = json!({"clients": {"bot": {"token": token, "policy": "candidate.yaml"}}});
    let provider = json!({"providers": {"p": {"credentials": {"KEY": token}, "profile": "profile.yaml"}}});
    for (mut config, example) in
        [(client, r#"tools/call {"name":"sum"}"#), (provider, "connect to api.example.com:443")]
    {
        let rig = pair(&allowing("sum"), &allowing("echo"));
        rig.write(
            "profile.yaml",
            "{ id: p, endpoints: [{ host: api.example.com, port: 443 }], binaries: [/bin/a] }",
        );
        rig.policy(&allowing("echo"));
        config["boundary"] = "boundary.yaml".into();
        rig.configure(&[], config);
        for command in ["serve", "mcp"] {
            let reeve = Process::spawn(&mut rig.instance(command));
            assert_eq!(reeve.exited().await.code(), Some(2));
            reeve.logged(example).await;
        }
        let ran = run(&rig, "check --config reeve.yaml", &[]);
        assert!(ran.code == 1 && ran.stdout.contains(example), "{ran:?}");
        assert!(!rig.path("ran").exists());
    }
}

#[tokio::test]
async fn without_a_boundary_that_loads_or_a_prover_nothing_starts() {
    let rig = Rig::new();
    rig.policy("");
    rig.configure(&[], json!({}));
    assert!(run(&rig, "check --config reeve.yaml", &[]).stdout.contains("the config has no `boundary`"));
    assert_eq!(run(&rig, "check --config reeve.yaml --boundary policy.yaml", &[]).code, 0);

    rig.configure(&[], json!({"boundary": "boundary.yaml"}));
    let reeve = Process::spawn(&mut rig.instance("serve"));
    assert_eq!(reeve.exited().await.code(), Some(2));
    reeve.logged("boundary.yaml").await;

    rig.write("boundary.yaml", "version: 1");
    let folder = programs::reeve_alone();
    let mut alone = std::process::Command::new(folder.path().join("reeve"));
    alone
        .args(["mcp", "--config", "reeve.yaml", "--state-dir", "state"])
        .current_dir(rig.path(""))
        .env_clear();
    let reeve = Process::spawn(&mut alone);
    assert_eq!(reeve.exited().await.code(), Some(2));
    reeve.logged("cannot start `reeve-prover`").await;
}

#[test]
fn a_written_rule_is_not_taken_for_an_approved_one_by_its_name() {
    let rig = pair("tool_policies: { approved_tools: { access: full } }", "");
    rig.write("reeve.yaml", "{ version: 1, policy: candidate.yaml, boundary: boundary.yaml }");
    let (code, _, error) = crate::control::run(&mut rig.instance("mcp"));
    assert!(code == 2 && error.contains("narrow the policy") && !error.contains("rollback"), "{error}");
}
