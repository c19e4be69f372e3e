use std::os::unix::fs::{PermissionsExt, symlink};

use reeve_terminal::Terminal;
use serde_json::{Value, json};

use super::first_minute::launched;
use super::home::{CODEX, CONFIG, CURSOR, Home, entry, with};

/// Servers that do not start are imported all the same.
const JSONC: &str = "{\r\n  // mine\r\n  \"theme\": \"dark\",\r\n  \"mcpServers\": {\r\n    \"a\": {\r\n      \
    \"command\": \"no-a\", // why\r\n      \"env\": { \"TOKEN\": \"made-up-token\" }\r\n    },\r\n    \"b\": { \"command\": \"no-b\" }\r\n  }\r\n}\r\n";
const TOML: &str = "model = \"o3\"\n\n[mcp_servers.a]\ncommand = \"no-a\" # why\n\n[tui]\nbell = true\n";

async fn imported() -> Home {
    let home = Home::new();
    home.write(CURSOR, JSONC);
    home.write(CODEX, TOML);
    home.says(&["init"]).await;
    home
}

#[tokio::test]
async fn the_change_is_shown_and_needs_a_yes() {
    let home = imported().await;
    home.fails(&["connect", "cursor"], 1, "pass --yes").await;
    let said = home.says(&["connect", "cursor", "--dry-run"]).await;
    assert!(
        said.contains("- mcpServers.a  behind Reeve as `a`") && said.contains("+ mcpServers.reeve"),
        "{said}"
    );
    assert!(!said.contains("made-up-token"));
    for (command, answer, is_connected) in [
        ("connect", "n", false),
        ("connect", "y", true),
        ("disconnect", "", true),
        ("disconnect", "yes", false),
    ] {
        let mut terminal = Terminal::run(&home.command(&[command, "cursor"]), 200, 30).unwrap();
        assert!(terminal.wait_for("Make this change? [y/N]").unwrap().contains("mcpServers.b"));
        terminal.press(&format!("{answer}\r")).unwrap();
        assert_eq!(terminal.exited().unwrap().success(), answer.starts_with('y'));
        assert_eq!(home.read(CURSOR) != JSONC, is_connected);
    }
}

#[tokio::test]
async fn a_file_that_changes_during_the_question_is_left_alone() {
    let home = imported().await;
    let mut terminal = Terminal::run(&home.command(&["connect", "cursor"]), 200, 30).unwrap();
    terminal.wait_for("[y/N]").unwrap();
    home.edit(CURSOR, "dark", "light");
    terminal.press("y\r").unwrap();
    terminal.wait_for("has changed meanwhile").unwrap();
    assert_eq!(
        (terminal.exited().unwrap().code(), home.read(CURSOR)),
        (Some(1), JSONC.replace("dark", "light"))
    );
}

#[tokio::test]
async fn a_link_and_a_mode_stay_and_the_backup_is_private() {
    let home = imported().await;
    std::fs::rename(home.path(CURSOR), home.path("dotfile")).unwrap();
    std::fs::set_permissions(home.path("dotfile"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("../dotfile", home.path(CURSOR)).unwrap();
    let report = home.reports(&["connect", "cursor", "--yes"]).await;
    let backup = report["files"][0]["backup"].as_str().unwrap();
    assert_eq!((home.read(backup).as_str(), home.mode(backup)), (JSONC, 0o600));
    assert!(home.path(CURSOR).is_symlink() && home.read("dotfile").contains("\"reeve\""));
    assert_eq!((home.mode("dotfile"), &report["changed"]), (0o640, &json!(true)));
}

#[tokio::test]
async fn edits_made_in_between_are_kept() {
    let home = imported().await;
    for (client, file, original, old, new) in [
        ("cursor", CURSOR, JSONC, "\"dark\",", "\"light\", // new"),
        ("codex", CODEX, TOML, "\"o3\"", "\"o4\" # new"),
    ] {
        home.says(&["connect", client, "--yes"]).await;
        home.edit(file, old, new);
        home.says(&["disconnect", client, "--yes"]).await;
        assert_eq!(home.read(file), original.replace(old, new));
    }

    // Among the servers themselves, where the lines clash.
    home.says(&["connect", "cursor", "--yes"]).await;
    home.edit(
        CURSOR,
        "\"reeve\": {",
        "\"b\": {\"command\": \"my-b\"}, /* new */ \"c\": {}, \"reeve\": { \"timeout\": 5,",
    );
    assert!(home.says(&["connect", "cursor", "--yes"]).await.contains("connected already"));
    assert!(
        home.says(&["disconnect", "cursor", "--yes"])
            .await
            .contains("! mcpServers.b  you have added it again")
    );
    let text = home.read(CURSOR);
    let kept = ["my-b", "/* new */ \"c\": {}", "\"no-a\", // why\r\n", "made-up-token", "// mine"];
    assert!(
        kept.iter().all(|it| text.contains(it)) && !text.contains("reeve") && !text.contains("no-b"),
        "{text}"
    );

    home.says(&["connect", "codex", "--yes"]).await;
    home.edit(
        CODEX,
        "[mcp_servers.reeve]\n",
        "[mcp_servers.c]\nurl = 'x'\n[mcp_servers.reeve]\ntool_timeout_sec = 9\n",
    );
    home.says(&["disconnect", "codex", "--yes"]).await;
    let text = home.read(CODEX);
    assert!(text.contains("[mcp_servers.c]\nurl = 'x'\n") && text.contains("\"no-a\" # why\n"), "{text}");
    assert!(!text.contains("reeve") && !text.contains("tool_timeout"), "{text}");
}

#[tokio::test]
async fn a_client_that_rewrites_its_whole_file_gets_its_servers_back() {
    let home = Home::new();
    let project = |servers: Value| json!({home.path("app").to_str().unwrap(): {"mcpServers": servers}});
    let mut before = json!({"numStartups": 1, "projects": project(json!({"a": {"command": "no-a"}}))});
    home.write(".claude.json", format!("{before:#}"));
    home.says(&["init"]).await;
    home.says(&["connect", "claude-code", "--yes"]).await;
    let mut now: Value = home.read(".claude.json").parse().unwrap();
    assert!(now["mcpServers"].is_null(), "Reeve is offered only where the server was");
    (now["numStartups"], before["numStartups"]) = (json!(2), json!(2));
    home.write(".claude.json", now);
    home.says(&["disconnect", "claude-code", "--yes"]).await;
    assert_eq!(home.read(".claude.json").parse::<Value>().unwrap(), before);
}

#[tokio::test]
async fn only_what_the_config_has_is_taken_out() {
    let home = imported().await;
    home.edit(CURSOR, "made-up-token", "another-token");
    home.edit(CONFIG, "\n  b:", "\n  renamed:");
    let said = home.says(&["connect", "cursor", "--yes"]).await;
    assert!(said.contains("a  outside Reeve: it has changed") && said.contains("no longer has it"), "{said}");
    assert!(["another-token", "no-b", "\"reeve\""].iter().all(|it| home.read(CURSOR).contains(it)));

    // Imported afresh while it is connected, it loses nothing, and one `disconnect` undoes both.
    home.says(&["connect", "codex", "--yes"]).await;
    assert_eq!(home.reports(&["init", "--force"]).await["servers"].as_array().unwrap().len(), 3);
    home.says(&["connect", "cursor", "--yes"]).await;
    assert!(!home.read(CURSOR).contains("no-"));
    home.says(&["disconnect", "cursor", "--yes"]).await;
    assert_eq!(home.read(CURSOR), JSONC.replace("made-up-token", "another-token"));
}

#[tokio::test]
async fn a_config_and_an_entry_that_were_written_by_hand_are_taken_over() {
    let home = Home::new();
    home.write(CONFIG, "version: 1\nservers: { a: { command: [no-a, x] }, b: { command: [no-b] } }");
    let servers = json!({
        "a": {"command": "no-a", "args": ["x"]},
        "b": {"command": "no-b", "args": ["other"]},
        "reeve": {"command": "reeve", "args": ["mcp"]},
    });
    home.write(CURSOR, json!({"mcpServers": servers}));
    let before = home.snapshot();
    for client in ["cursor", "vscode", "codex"] {
        home.says(&["connect", client, "--yes"]).await;
    }
    assert!(!home.read(CURSOR).contains("no-a") && home.read(CURSOR).contains("no-b"));
    assert_eq!(launched(&home.read(CURSOR), "mcpServers"), launched(&home.read(CODEX), "mcp_servers"));
    for client in ["cursor", "vscode", "codex"] {
        home.says(&["disconnect", client, "--yes"]).await;
    }
    assert_eq!(home.snapshot(), before, "the files and folders that were made are gone");
}

#[tokio::test]
async fn what_cannot_be_edited_safely_is_refused_untouched() {
    let home = imported().await;
    home.says(&["connect", "codex", "--yes"]).await;
    let record = std::fs::read_dir(home.path(".local/state/reeve/clients/connected/codex")).unwrap().next();
    home.edit(
        record.unwrap().unwrap().path().strip_prefix(home.path("")).unwrap().to_str().unwrap(),
        ":1,",
        ":2,",
    );
    home.write(CURSOR, "{\n\"mcpServers\": {]");
    home.write(".gemini/settings.json", json!({"mcpServers": {"reeve": {"command": "other"}}}));
    let before = home.snapshot();
    home.fails(&["connect", "cursor", "--yes"], 2, "~/.cursor/mcp.json: line 2: not valid JSON").await;
    home.fails(&["connect", "gemini", "--yes"], 2, "another server has the name").await;
    home.fails(&["disconnect", "codex", "--yes"], 1, "a later version").await;
    home.fails(&["connect", "emacs"], 2, "claude-code").await;
    assert_eq!(home.snapshot(), before);
}

#[tokio::test]
async fn a_client_starts_a_projects_config_only_while_it_is_trusted() {
    let home = Home::new();
    home.write("app/reeve.yaml", "version: 1");
    home.fails(&["connect", "cursor", "--yes"], 2, "has not been trusted").await;
    assert!(!home.path(CURSOR).exists());

    let notes = with(entry(&home.server("notes")), "env", json!({"TOKEN": "made-up-token"}));
    home.write("app/.cursor/mcp.json", json!({"mcpServers": {"notes": notes}}));
    home.says(&["init", "--config", ".", "--force", "--yes"]).await;
    assert!(home.read("app/reeve.yaml").contains("~/.config/reeve/secrets/notes.TOKEN"));
    home.says(&["connect", "cursor", "--yes"]).await;
    let words = launched(&home.read("app/.cursor/mcp.json"), "mcpServers");
    let args: Vec<_> = words.iter().skip(1).map(String::as_str).collect();
    home.says(&args).await;
    home.edit(
        "app/reeve.yaml",
        "providers:",
        "providers:\n  p: { credentials: { K: { command: [touch, ran] } } }",
    );
    for args in [&args[..], &["connect", "codex", "--yes"]] {
        home.fails(args, 2, "has changed since it was trusted").await;
    }
    home.fails(&["doctor", "--only", "servers"], 1, "run `reeve trust`").await;
    home.says(&["trust", "--revoke"]).await;
    home.fails(&args, 2, "has not been trusted").await;
    assert!(
        home.says(&["doctor", "--only", "config,servers"]).await.contains("is not trusted, and is not used")
    );
    assert!(!home.path("app/ran").exists());
}

#[tokio::test]
async fn a_project_that_is_connected_twice_leaves_the_users_file_alone() {
    let home = Home::new();
    home.write("app/.mcp.json", json!({"mcpServers": {"a": {"command": "no-a"}}}));
    home.says(&["init", "--yes"]).await;
    home.says(&["connect", "claude-code", "--yes"]).await;
    let connected = home.snapshot();
    assert!(home.says(&["connect", "claude-code", "--yes"]).await.contains("connected already"));
    assert!(!home.says(&["doctor", "--only", "clients"]).await.contains("warn"));
    home.edit("app/.mcp.json", "reeve.yaml", "gone.yaml");
    home.says(&["connect", "claude-code", "--yes"]).await;
    assert_eq!(home.snapshot(), connected);
}

#[tokio::test]
async fn a_renewed_entry_keeps_what_the_user_added() {
    let home = Home::new();
    home.write(CONFIG, "version: 1\nproviders: { p: { credentials: { K: { env: NEW } } } }");
    let args = ["mcp", "--client", "narrow", "-c", "old.yaml", "--server=a"];
    let own = json!({"command": "reeve", "args": args, "env": {"MINE": "1"}, "timeout": 5});
    home.write(CURSOR, json!({"mcpServers": {"reeve": own}}));
    let keys =
        "command = 'reeve'\nenv_vars = ['MINE']\nstartup_timeout_sec = 99\ndisabled_tools = ['a__wipe']";
    home.write(CODEX, format!("[mcp_servers.reeve]\n{keys}\nargs = {args:?}\n"));
    let before = home.snapshot();
    for (client, file, key, kept) in [
        ("cursor", CURSOR, "mcpServers", ["\"MINE\": \"1\"", "${env:NEW}", "\"timeout\": 5"]),
        ("codex", CODEX, "mcp_servers", ["[\"MINE\", \"NEW\"]", "= 99", "a__wipe"]),
    ] {
        assert!(home.says(&["connect", client, "--yes"]).await.contains("with what you had added"));
        let text = home.read(file);
        assert_eq!(launched(&text, key)[6..], ["--client", "narrow", "--server=a"]);
        assert!(kept.iter().all(|it| text.contains(it)) && !text.contains("old.yaml"), "{text}");
        assert!(home.says(&["connect", client, "--yes"]).await.contains("connected already"));
        home.says(&["disconnect", client, "--yes"]).await;
    }
    assert_eq!(home.snapshot(), before);
}

#[tokio::test]
async fn no_other_config_takes_the_place_of_one_that_is_lost() {
    let home = Home::new();
    home.says(&["init"]).await;
    home.says(&["init", "--config", "."]).await;
    std::fs::remove_file(home.path("app/reeve.yaml")).unwrap();
    for args in [&["mcp"][..], &["run", "--", "true"]] {
        home.fails(args, 2, "reeve trust --revoke").await;
    }
    home.says(&["trust", "--revoke"]).await;
    home.says(&["mcp"]).await;

    std::fs::remove_file(home.path(CONFIG)).unwrap();
    symlink("moved.yaml", home.path(CONFIG)).unwrap();
    home.fails(&["run", "--", "true"], 2, "cannot read").await;
}

#[tokio::test]
async fn a_file_that_is_missing_for_a_while_can_still_be_disconnected() {
    let home = imported().await;
    home.says(&["connect", "cursor", "--yes"]).await;
    std::fs::rename(home.path(CURSOR), home.path("aside")).unwrap();
    assert!(home.says(&["disconnect", "cursor", "--yes"]).await.contains("the file is missing"));
    assert!(!home.path(CURSOR).exists());
    std::fs::rename(home.path("aside"), home.path(CURSOR)).unwrap();
    home.says(&["disconnect", "cursor", "--yes"]).await;
    assert_eq!(home.read(CURSOR), JSONC);
}
