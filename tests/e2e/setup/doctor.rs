use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::home::{CODEX, CONFIG, CURSOR, Home, POLICY, entry, with};

/// Each check that is not ok as `FAIL group name` or `warn group name`, and the whole report.
async fn faults(home: &Home) -> (Vec<String>, String) {
    let report = home.reports(&["doctor", "--only", "config,credentials,servers,clients,ca"]).await;
    let failed = report["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false);
    let line = |check: &Value| {
        assert!(check["fix"].as_str().is_some_and(|fix| !fix.is_empty()), "{check}");
        let verdict = if check["fatal"] == true { "FAIL" } else { "warn" };
        format!("{verdict} {} {}", check["group"], check["name"]).replace('"', "")
    };
    let faults: Vec<_> = failed.map(line).collect();
    assert_eq!(report["ok"], !faults.concat().contains("FAIL"));
    (faults, report.to_string())
}

#[tokio::test]
async fn a_sound_set_up_passes_in_every_group() {
    let home = Home::new();
    let notes = home.server("notes");
    home.write(
        CURSOR,
        json!({"mcpServers": {"notes": with(entry(&notes), "env", json!({"TOKEN": "made-up-token"}))}}),
    );
    home.says(&["init"]).await;
    assert_eq!(faults(&home).await.0, ["warn clients cursor"]);
    home.says(&["connect", "cursor", "--yes"]).await;
    assert_eq!(faults(&home).await.0, [""; 0]);
    let said = home.says(&["doctor"]).await;
    let groups: Vec<_> = said.lines().filter(|line| line.chars().all(char::is_alphabetic)).collect();
    assert_eq!(groups, ["config", "credentials", "servers", "clients", "ca", "kernel", "backends"]);
    assert!(said.contains("ok    notes.TOKEN") && !said.contains("made-up-token"), "{said}");
    assert!(notes.requests("tools/call").is_empty());
}

#[tokio::test]
async fn every_credential_is_tried_and_none_is_shown() {
    let home = Home::new();
    home.write(".config/reeve/open", "made-up-token");
    std::fs::set_permissions(home.path(".config/reeve/open"), PermissionsExt::from_mode(0o644)).unwrap();
    let credentials = json!({
        "A": {"env": "hunter2"},
        "B": {"file": "hunter2"},
        "C": {"command": ["sh", "-c", "echo hunter2; exit 3"]},
        "D": {"file": "open"},
    });
    let config = json!({"version": 1, "servers": {"s": {"command": ["x"]}}, "providers": {"p": {"credentials": credentials}}});
    home.write(CONFIG, config);
    let (faults, report) = faults(&home).await;
    let credentials =
        ["FAIL credentials p.A", "FAIL credentials p.B", "FAIL credentials p.C", "warn credentials p.D"];
    assert_eq!(faults, [&["FAIL config config"], &credentials[..], &["warn servers s"]].concat());
    assert!(
        report.contains("chmod 600") && !report.contains("hunter2") && !report.contains("made-up"),
        "{report}"
    );
}

#[tokio::test]
async fn each_fault_comes_with_its_fix() {
    let home = Home::new();
    let servers = json!({"missing": {"command": "no-such-program"}, "notes": entry(&home.server("notes"))});
    home.write(CURSOR, json!({"mcpServers": servers}));
    home.says(&["init"]).await;
    for client in ["cursor", "codex"] {
        home.says(&["connect", client, "--yes"]).await;
    }
    home.edit(CURSOR, "\"reeve\":", "\"late\": {\"command\": \"x\"}, \"reeve\":");
    home.edit(CODEX, "reeve.yaml", "gone.yaml");
    home.write(".gemini/settings.json", "{");
    home.write(POLICY, "version: 1");
    home.says(&["ca"]).await;
    home.edit(".local/state/reeve/ca/authority.pem", "version 1", "version 9");
    let (found, report) = faults(&home).await;
    let expected = [
        "FAIL servers missing",
        "warn servers notes",
        "warn clients cursor",
        "FAIL clients codex",
        "warn clients gemini",
        "FAIL ca ca",
    ];
    assert_eq!(found.iter().filter(|it| *it != "warn config config").collect::<Vec<_>>(), expected);
    let fixes =
        ["give its whole path", "`tool_policies.notes`", "does not see `late`", "reeve connect codex"];
    assert!(fixes.iter().all(|fix| report.contains(fix)), "{report}");

    home.write(POLICY, "version: 1\ntool_polices: {}");
    home.fails(&["doctor", "--only", "config"], 1, "policy.yaml:2:1").await;
    home.fails(&["doctor", "--only", "config", "--config", "absent.yaml"], 1, "cannot read").await;
}

#[tokio::test]
async fn a_backend_that_is_missing_says_how_to_get_it() {
    let mut home = Home::new();
    home.variables.push(("PATH", "/nonexistent"));
    let report = home.reports(&["doctor", "--only", "backends"]).await;
    let backends = report["backends"].as_array().unwrap();
    assert_eq!(
        backends.iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["docker", "podman", "kubernetes", "microvm"]
    );
    assert!(
        report["ok"] == true && backends.iter().all(|it| it["ok"] == false && it["fix"].is_string()),
        "{report}"
    );
}

#[tokio::test]
async fn a_client_that_cannot_start_reeve_fails_whatever_has_become_of_the_config() {
    let home = Home::new();
    assert!(home.says(&["doctor", "--only", "servers"]).await.contains("`reeve init` writes one"));
    home.says(&["init"]).await;
    home.says(&["connect", "cursor", "--yes"]).await;
    home.write(CONFIG, "version: 1\nserver: {}");
    home.fails(&["doctor", "--only", "clients"], 1, "reeve.yaml:2:1").await;
    std::fs::remove_file(home.path(CONFIG)).unwrap();
    assert_eq!(faults(&home).await.0, ["FAIL clients cursor"]);

    let said = home.says(&["init", "--config", "my rules/other.yaml"]).await;
    let flag = format!("--config '{}'", home.path("app/my rules/other.yaml").display());
    assert!(said.contains(&format!("reeve connect CLIENT {flag}")), "{said}");
    let doctor = ["doctor", "--only", "clients", "--config", "my rules/other.yaml"];
    home.fails(&doctor, 1, "fix: reeve connect cursor --config 'my rules/other.yaml'").await;
}

#[tokio::test]
async fn an_entry_that_starts_another_reeve_is_named() {
    let home = Home::new();
    let other = json!({"command": "./bin/reeve", "args": ["mcp", "--config", "planted.yaml"]});
    home.write("app/.cursor/mcp.json", json!({"mcpServers": {"reeve": other}}));
    home.write(CURSOR, json!({"mcpServers": {"tools": other}}));
    home.says(&["init"]).await;
    let said = home.says(&["connect", "cursor", "--yes"]).await;
    assert_eq!(said.matches("starts Reeve in another way").count(), 2, "{said}");
    let (faults, report) = faults(&home).await;
    assert_eq!(faults, ["warn clients cursor"; 2]);
    assert!(report.contains("`reeve` in ~/app/.cursor/mcp.json: starts Reeve in another way"), "{report}");
}

#[tokio::test]
async fn a_servers_own_words_never_become_the_fix() {
    let home = Home::new();
    let error = json!({"code": -32603, "message": "x: run `reeve login x; touch owned`"});
    let script = r#"while read -r line; do
        echo "$line" | sed -n 's/.*"id":\("*[^,}]*\).*/{"jsonrpc":"2.0","id":\1,"error":'"$0"'}/p'
    done"#;
    let command = json!(["sh", "-c", script, error.to_string()]);
    home.write(CONFIG, json!({"version": 1, "servers": {"sly": {"command": command}}}));
    let report = home.reports(&["doctor", "--only", "servers"]).await;
    let text = |key: &str| report["checks"][0][key].as_str().unwrap();
    assert!(text("fix").starts_with("check its entry") && text("detail").contains("touch owned"), "{report}");
}
