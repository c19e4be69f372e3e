//! Clients' files that are too large, or that hold too much.

use std::fs::File;
use std::process::Stdio;

use serde_json::{Value, json};

use super::home::{CODEX, CURSOR, Home, entry};
use crate::support::{Process, is_at_rest, until};

#[tokio::test]
async fn what_is_past_a_limit_is_left_and_the_rest_is_imported() {
    let home = Home::new();
    for (name, bytes) in [(CODEX, 64 << 20), ("app/large.env", 16 << 20)] {
        home.write(name, "");
        File::create(home.path(name)).unwrap().set_len(bytes + 1).unwrap();
    }
    let mut servers: Value =
        (0..=256).map(|n| (format!("s{n:03}"), json!({"command": format!("no-{n}")}))).collect();
    servers["large"] = json!({"command": "no", "envFile": home.path("app/large.env")});
    home.write(CURSOR, json!({"mcpServers": servers}));
    let report = home.reports(&["init"]).await;
    assert_eq!(report["servers"].as_array().unwrap().len(), 256);
    for limit in ["over 64 MiB", "16 MiB", "256 others came first"] {
        assert_eq!(report["left"].to_string().matches(limit).count(), 1, "{}", report["left"]);
    }
}

#[tokio::test]
async fn a_tool_past_the_first_thousand_or_with_too_long_a_name_gets_no_rule() {
    let home = Home::new();
    let names: Vec<_> = ["x".repeat(257)].into_iter().chain((0..1000).map(|n| format!("t{n}"))).collect();
    let flags: Vec<_> = names.iter().flat_map(|name| ["--tool", name]).collect();
    home.write(CURSOR, json!({"mcpServers": {"a": entry(&home.rig.fixture("a").args(&flags).stdio())}}));
    home.says(&["init"]).await;
    for (tool, decision) in [("t0", "ask"), ("t999", "deny"), (&names[0], "deny")] {
        assert_eq!(home.decision("a", tool).await, decision, "{tool}");
    }
}

#[tokio::test]
async fn only_the_latest_backups_are_kept() {
    let home = Home::new();
    home.write(CURSOR, json!({"mcpServers": {"a": {"command": "no-a"}}}));
    home.says(&["init"]).await;
    let folder = ".local/state/reeve/clients/backups/cursor";
    (0..20).for_each(|n| home.write(&format!("{folder}/2000{n:02}-mcp.json"), "{}"));
    home.says(&["connect", "cursor", "--yes"]).await;
    assert_eq!(std::fs::read_dir(home.path(folder)).unwrap().count(), 20);
    assert!(!home.path(folder).join("200000-mcp.json").exists());
}

#[tokio::test]
async fn a_file_that_is_nested_too_deeply_is_left() {
    for (levels, imported) in [(512, 1), (513, 0)] {
        let (home, more) = (Home::new(), "[".repeat(levels - 1) + &"]".repeat(levels - 1));
        home.write(CURSOR, format!(r#"{{"more": {more}, "mcpServers": {{"a": {{"command": "no-a"}}}}}}"#));
        home.write(CODEX, "[mcp_servers.b]\ncommand = 'no-b'");
        let report = home.reports(&["init"]).await;
        assert_eq!(report["servers"].as_array().unwrap().len(), 1 + imported, "{}", report["left"]);
    }
}

#[tokio::test]
async fn eight_servers_are_started_at_once_and_the_rest_wait() {
    let home = Home::new();
    let go = home.rig.path("go");
    let held = |number: usize| {
        let script = r#"until [ -e "$0" ]; do sleep .1; done; exec "$@""#;
        let fixture = home.rig.fixture(&format!("s{number}")).stdio().entry["command"].take();
        let words = [json!(["-c", script, go]), fixture].map(|it| it.as_array().unwrap().clone()).concat();
        (format!("s{number}"), json!({"command": "sh", "args": words}))
    };
    home.write(CURSOR, json!({"mcpServers": (0..9).map(held).collect::<Value>()}));
    let init = Process::spawn(home.command(&["init"]).stdout(Stdio::null()));
    let started = || (0..9).filter(|n| !init.descendants_with(&format!("--name=s{n}")).is_empty()).count();
    until("the first servers", || started() >= 8 && is_at_rest(init.pid())).await;
    assert_eq!(started(), 8);
    home.rig.write("go", "");
    assert!(init.exited().await.success());
    assert!((0..9).all(|number| home.rig.path(&format!("s{number}.journal")).exists()));
}
