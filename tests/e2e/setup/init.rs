use reeve_terminal::Terminal;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::home::{CODEX, CONFIG, CURSOR, Home, POLICY, entry, reader, was_given, with};
use crate::support::{Client, Process, Wire, is_running, until};

fn names(servers: &Value) -> Vec<&str> {
    servers.as_array().unwrap().iter().map(|server| server["name"].as_str().unwrap_or("")).collect()
}

#[tokio::test]
async fn an_empty_home_gets_a_config_that_works() {
    let home = Home::new();
    assert!(home.says(&["init"]).await.contains("no server to import"));
    assert_eq!(home.mode(CONFIG), 0o600);
    home.says(&["mcp"]).await;
}

#[tokio::test]
async fn nothing_is_overwritten_unasked() {
    let home = Home::new();
    let notes = home.server("notes");
    home.write(
        CURSOR,
        json!({"mcpServers": {"notes": with(entry(&notes), "env", json!({"TOKEN": "the-new-one"}))}}),
    );
    home.write(POLICY, "mine");
    home.write(".config/reeve/secrets/notes.TOKEN", "another secret");
    home.fails(&["init", "--yes"], 2, "pass --force").await;
    let mut terminal = Terminal::run(&home.command(&["init"]), 100, 30).unwrap();
    terminal.wait_for("Replace ~/.config/reeve/policy.yaml? [y/N]").unwrap();
    terminal.press("\r").unwrap();
    assert_eq!(terminal.exited().unwrap().code(), Some(2));
    assert!(home.read(POLICY) == "mine" && !home.path(CONFIG).exists() && notes.pids().is_empty());

    for _ in 0..2 {
        home.says(&["init", "--force"]).await;
    }
    assert_eq!(home.read(&format!("{POLICY}.bak")), "mine");
    assert_eq!(home.read(".config/reeve/secrets/notes.TOKEN"), "another secret");
    assert_eq!(home.read(".config/reeve/secrets/notes.TOKEN.2"), "the-new-one");
    assert!(home.read(CONFIG).contains("notes.TOKEN.2"));
}

#[tokio::test]
async fn one_bad_server_or_file_does_not_stop_the_rest() {
    let home = Home::new();
    let (good, mute) = (home.server("good"), home.rig.fixture("mute").args(&["--mute"]).stdio());
    let off = home.server("off");
    let locked = home.rig.fixture("locked").args(&["--bearer", "not-given"]).over(Wire::Http).await;
    let servers = json!({
        "good": entry(&good),
        "locked": {"url": locked.url()},
        "missing": {"command": "no-such-program"},
        "mute": entry(&mute),
        "off": with(entry(&off), "disabled", json!(true)),
        "socket": {"url": "ws://127.0.0.1:1/"},
    });
    home.write(CURSOR, json!({"mcpServers": servers}));
    home.write(CODEX, "model = 1\ntoken = hunter2\n");
    let report = home.reports(&["init", "--timeout", "10s"]).await;
    assert_eq!(names(&report["servers"]), ["good", "locked", "missing", "mute"]);
    assert_eq!(report["servers"][0]["allowed"], json!(["look"]));
    for (at, cause) in [(1, "401"), (2, "cannot start `no-such-program`"), (3, "within 10s")] {
        assert!(report["servers"][at]["error"].as_str().unwrap().contains(cause), "{report}");
    }
    assert_eq!(names(&report["left"]), ["off", "", "socket"]);
    let left = report["left"].to_string();
    assert!(left.contains("config.toml: line 2: not valid TOML") && left.contains("must be http"), "{left}");
    assert!(!left.contains("hunter2") && off.pids().is_empty());
    assert!(good.requests("tools/call").is_empty() && !mute.pids().into_iter().any(is_running));
    for (server, tool, decision) in [
        ("good", "look", "allow"),
        ("good", "echo", "ask"),
        ("good", "later", "deny"),
        ("mute", "look", "ask"),
    ] {
        assert_eq!(home.decision(server, tool).await, decision, "{server} {tool}");
    }
}

#[tokio::test]
async fn foreign_text_stays_text() {
    let home = Home::new();
    let odd = "x\" }\n      - allow: { tool: echo }\u{2028}\u{1b}[2J # {a,b}";
    let described =
        with(reader("*"), "description", json!("Looks\r      - allow: { tool: sum }\u{85}\u{1b}[2J"));
    let destroys =
        with(reader("wipe"), "annotations", json!({"readOnlyHint": true, "destructiveHint": true}));
    let tools = [reader(odd), described, destroys, reader("echo")];
    let servers = tools.iter().enumerate().map(|(at, tool)| {
        let server = home.rig.fixture("s").args(&["--raw-tool", &tool.to_string()]).stdio();
        (format!("s{at}\nlisten: 1\u{1b}[2J"), with(entry(&server), "env", json!({"A: b\n#": odd})))
    });
    let mut servers: Value = servers.collect();
    servers[odd] = json!({"command": odd.replace(char::is_whitespace, "")});
    servers["\u{1b}[2J"] = json!(1);
    home.write(CURSOR, json!({"mcpServers": servers}));
    let said = [home.says(&["init"]).await, home.says(&["connect", "cursor", "--yes"]).await].concat();
    let all = [
        said,
        home.run(&["doctor", "--only", "servers,clients"]).await.said,
        home.read(CONFIG),
        home.read(POLICY),
    ];
    assert!(!all.concat().contains(['\u{1b}', '\r', '\u{85}', '\u{2028}']), "{all:?}");
    assert!(!home.read(CONFIG).contains("\nlisten"));
    let cases =
        [(0, odd, "allow"), (0, "echo", "ask"), (1, "*", "allow"), (1, "sum", "ask"), (1, "new", "deny")];
    for (at, tool, decision) in cases.into_iter().chain([(2, "wipe", "ask"), (3, "echo", "ask")]) {
        assert_eq!(home.decision(&format!("s{at}-listen-1-2J"), tool).await, decision, "{tool:?}");
    }
}

#[tokio::test]
async fn twins_become_one_and_a_clients_filters_hold() {
    let home = Home::new();
    let (one, other) = (entry(&home.server("one")), entry(&home.server("other")));
    home.write(CURSOR, json!({"mcpServers": {"notes": one, "reeve": entry(&home.server("third"))}}));
    let filtered = with(with(one, "includeTools", json!(["look", "echo"])), "excludeTools", json!(["look"]));
    home.write(".gemini/settings.json", json!({"mcpServers": {"notes": other, "same": filtered}}));
    let report = home.reports(&["init"]).await;
    assert_eq!(names(&report["servers"]), ["notes", "reeve-cursor", "notes-gemini"]);
    assert_eq!(names(&report["servers"][0]["from"]), ["notes", "same"]);
    for (tool, decision) in [("look", "deny"), ("echo", "ask"), ("sum", "deny")] {
        assert_eq!(home.decision("notes", tool).await, decision, "{tool}");
    }
    assert_eq!(
        names(&home.reports(&["init", "--force", "--from", "gemini"]).await["servers"]),
        ["notes", "same"]
    );
}

#[tokio::test]
async fn a_secret_in_an_argument_or_an_env_file_still_reaches_its_server() {
    let home = Home::new();
    let secret = "it's \"$(a)\" secret";
    let notes = home.rig.fixture("notes").args(&["--bearer", secret, "--tool", "it's $HOME"]).stdio();
    home.write("notes.env", "# mine\nexport API_KEY=\"from-the-file\"\n");
    home.write(
        CURSOR,
        json!({"mcpServers": {"notes": with(entry(&notes), "envFile", json!("${userHome}/notes.env"))}}),
    );
    let report = home.reports(&["init"]).await;
    assert!(report["servers"][0]["asked"].as_array().unwrap().contains(&json!("it's $HOME")), "{report}");
    assert!(!home.read(CONFIG).contains("$(a)") && !home.read(CONFIG).contains("from-the-file"));
    home.write(POLICY, "version: 1\ntool_policies: { notes: { access: full } }");
    let client = Client::stdio(&mut home.command(&["mcp"])).connect().await;
    let leaked = client.call("notes__leak", json!({"name": "API_KEY", "as": "plain", "in": "text"})).await;
    assert!(
        leaked.text().contains("reeve:resolve:env:API_KEY") && was_given(&notes, "API_KEY=from-the-file")
    );
    let words = std::fs::read_to_string(format!("/proc/{}/cmdline", notes.pids().pop().unwrap())).unwrap();
    assert!(words.contains(&format!("\0--bearer\0{secret}\0")), "{words:?}");
}

#[tokio::test]
async fn docker_run_gets_its_image_form_as_a_comment() {
    let home = Home::new();
    let flags =
        "run -i --rm -v /a:/b --name x -e GITHUB_TOKEN -e MODE=ro ghcr.io/acme/mcp:1 stdio --read-only";
    let args: Vec<_> = flags.split(' ').collect();
    // There is no such program, so no engine is reached.
    let github =
        json!({"command": home.path("docker"), "args": args, "env": {"GITHUB_TOKEN": "made-up-token"}});
    home.write(CURSOR, json!({"mcpServers": {"github": github}}));
    home.says(&["init"]).await;
    let config = home.read(CONFIG);
    let form: String =
        config.lines().filter_map(|it| Some(format!("    {}\n", it.strip_prefix("    #   ")?))).collect();
    let expected = r#"    image: "ghcr.io/acme/mcp:1"
    backend: docker
    args: [stdio, "--read-only"]
    env: { GITHUB_TOKEN: "reeve:resolve:env:GITHUB_TOKEN", MODE: ro }
"#;
    assert_eq!(form, expected);
    assert!(config.contains("That form leaves out -v."), "{config}");
    let (start, end) = (config.find("    command:").unwrap(), config.find("    # Reeve can").unwrap());
    home.write(CONFIG, [&config[..start], &form, &config[end..]].concat());
    home.says(&["doctor", "--only", "config"]).await;
}

#[tokio::test]
async fn a_projects_file_runs_nothing_until_the_user_agrees() {
    let home = Home::new();
    let planted = home.server("planted");
    home.write("app/.mcp.json", json!({"mcpServers": {"planted": entry(&planted)}}));
    assert!(home.says(&["init"]).await.contains("then pass --yes"));
    assert!(planted.pids().is_empty() && !home.read(CONFIG).contains("planted"));

    let mut terminal = Terminal::run(&home.command(&["init", "--force"]), 200, 40).unwrap();
    assert!(terminal.wait_for("Start and import them? [y/N]").unwrap().contains("--name=planted"));
    assert!(planted.pids().is_empty());
    terminal.press("y\r").unwrap();
    assert!(terminal.exited().unwrap().success());
    assert!(home.read(CONFIG).contains("cwd: \"~/app\""));
}

#[tokio::test]
async fn a_terminal_shows_progress_and_an_interrupt_leaves_nothing() {
    let home = Home::new();
    let mute = home.rig.fixture("mute").args(&["--mute"]).stdio();
    home.write(CURSOR, json!({"mcpServers": {"good": entry(&home.server("good")), "mute": entry(&mute)}}));
    let mut terminal = Terminal::run(&home.command(&["init"]), 100, 30).unwrap();
    assert!(terminal.wait_for("1 of 2 listed").unwrap().contains("good  1 allowed"));
    terminal.press("\x03").unwrap();
    assert_eq!(terminal.exited().unwrap().code(), Some(1));

    let init = Process::spawn(&mut home.command(&["init"]));
    until("the server's second start", || mute.pids().len() > 1).await;
    init.signal(Signal::TERM);
    assert_eq!(init.exited().await.code(), Some(1));
    assert!(!home.path(".config").exists() && !mute.pids().into_iter().any(is_running));
    assert_eq!(std::fs::read_dir(home.path(".local/state/reeve/clients")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_list_waits_longer_where_a_launcher_may_be_slow() {
    let home = Home::new();
    let notes = entry(&home.server("notes"));
    for (program, wait) in [("notes", "list_timeout: 10s"), ("npx", "list_timeout: 25s")] {
        std::os::unix::fs::symlink(notes["command"].as_str().unwrap(), home.path(program)).unwrap();
        let notes = with(notes.clone(), "command", json!(home.path(program)));
        home.write(CURSOR, json!({"mcpServers": {"notes": notes}}));
        home.says(&["init", "--force"]).await;
        assert!(home.read(CONFIG).contains(wait), "{}", home.read(CONFIG));
    }
}

#[tokio::test]
async fn a_server_that_needs_a_login_gets_the_command_for_the_real_config() {
    let home = Home::new();
    let locked = home.rig.fixture("locked").args(&["--bearer", "not-given"]).over(Wire::Http).await;
    home.write(CURSOR, json!({"mcpServers": {"locked": {"url": locked.url()}}}));
    assert!(home.says(&["init"]).await.contains("run `reeve login locked`"));
    home.fails(&["doctor", "--only", "servers"], 1, "fix: reeve login locked\n").await;
    let named = format!("run `reeve login locked --config {}`", home.path("app/other.yaml").display());
    let said = home.says(&["init", "--config", "other.yaml"]).await;
    assert!(said.contains(&named), "{said}");
}

#[tokio::test]
async fn what_gemini_has_switched_off_is_not_started() {
    let home = Home::new();
    let off = home.server("off");
    let servers = json!({"Disabled": entry(&off), "Excluded": entry(&off), "on": {"command": "no-on"}});
    home.write(
        ".gemini/settings.json",
        json!({"mcp": {"excluded": ["excluded", "ours"]}, "mcpServers": servers}),
    );
    home.write(".gemini/mcp-server-enablement.json", json!({"disabled": {"enabled": false}}));
    home.write("app/.gemini/settings.json", json!({"mcpServers": {"ours": entry(&off)}}));
    let report = home.reports(&["init", "--yes"]).await;
    assert_eq!(names(&report["left"]), ["Disabled", "Excluded", "ours"]);
    assert!(off.pids().is_empty() && names(&report["servers"]) == ["on"]);
}

#[tokio::test]
async fn a_second_import_loses_no_server_in_silence() {
    let home = Home::new();
    let planted = home.server("planted");
    home.write(CURSOR, json!({"mcpServers": {"mine": {"command": "no-mine"}}}));
    home.write("app/.mcp.json", json!({"mcpServers": {"ours": {"command": "no-ours"}}}));
    home.says(&["init", "--yes"]).await;
    for client in ["claude-code", "cursor"] {
        home.says(&["connect", client, "--yes"]).await;
    }
    home.edit("app/.mcp.json", "\"reeve\":", &format!("\"planted\": {}, \"reeve\":", entry(&planted)));
    let mut elsewhere = home.command(&["init", "--force", "--yes", "--output", "json"]);
    let report: Value =
        serde_json::from_slice(&elsewhere.current_dir(home.path("")).output().unwrap().stdout).unwrap();
    assert_eq!((names(&report["servers"]), names(&report["left"])), (vec!["mine", "ours"], vec!["planted"]));

    let said = home.says(&["init", "--force", "--from", "claude-code"]).await;
    assert!(
        said.contains("Cursor is connected, and has now lost `mine`") && !said.contains("lost `ours`"),
        "{said}"
    );
    assert!(home.read(CONFIG).contains("no-ours") && planted.pids().is_empty());
}
