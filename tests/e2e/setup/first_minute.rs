//! From six clients' own files to a protected agent, and back.

use jsonc_parser::ast;
use serde_json::{Value, json};

use super::home::{CODEX, CONFIG, CURSOR, Home, POLICY, entry, was_given, with};
use crate::sdks::Sdk;
use crate::support::programs::{installed, node};
use crate::support::{Client, Upstream, Wire};

const INLINE: &str = "ghp_0123456789abcdefghijABCDEFGHIJ";
const BEARER: &str = "a-token-for-the-remote-server";
const EXPORTED: &str = "a-token-from-the-shell";

/// Each client's name, file, key for its servers, and an SDK to stand in for it.
const CLIENTS: [(&str, &str, &str, Sdk); 6] = [
    ("claude-code", ".claude.json", "mcpServers", Sdk::TypeScript1),
    ("claude-desktop", ".config/Claude/claude_desktop_config.json", "mcpServers", Sdk::TypeScript2),
    ("cursor", CURSOR, "mcpServers", Sdk::Python),
    ("vscode", ".config/Code/User/mcp.json", "servers", Sdk::Rust),
    ("codex", CODEX, "mcp_servers", Sdk::Rust),
    ("gemini", ".gemini/settings.json", "mcpServers", Sdk::Rust),
];

const TEXTS: [&str; 6] = [
    r#"{
  "numStartups": 41,
  "userID": 123456789012345678901234567890,
  "mcpServers": {
    "notes": { "type": "stdio", "command": COMMAND, "args": ARGS, "env": { "NOTES_TOKEN": "INLINE" } }
  },
  "projects": {
    "PROJECT": {
      "history": [{ "display": "cut in the middle of \ud83d" }],
      "mcpServers": { "issues": { "type": "http", "url": "REMOTE", "headers": { "Authorization": "Bearer BEARER" } } }
    }
  }
}"#,
    "{\r\n  \"globalShortcut\": \"Ctrl+Space\",\r\n  \"mcpServers\": {\r\n    \"files\": {\r\n      \"command\": NODE,\r\n      \
     \"args\": FILES\r\n    }\r\n  }\r\n}\r\n",
    "\u{feff}{\"mcpServers\":{\"notes\":{\"command\":COMMAND,\"args\":ARGS,\"env\":{\"NOTES_TOKEN\":\"INLINE\"}}}}",
    "// My servers\r\n{\r\n\t\"inputs\": [{ \"id\": \"key\", \"type\": \"promptString\", \"password\": true }],\r\n\t\"servers\": {\r\n\
     \t\t// The tracker\r\n\t\t\"issues\": { \"type\": \"http\", \"url\": \"REMOTE\", \"headers\": { \"Authorization\": \"Bearer BEARER\" } },\r\n\
     \t\t/* asks for its key */\r\n\t\t\"search\": { \"command\": \"search\", \"env\": { \"KEY\": \"${input:key}\" } },\r\n\t},\r\n}\r\n",
    "# My Codex\r\nmodel = \"o3\"  # for now\r\n\r\n[mcp_servers.notes]\r\ncommand = COMMAND\r\nargs = ARGS\r\n\r\n\
     [mcp_servers.notes.env]\r\nNOTES_TOKEN = 'INLINE'\r\n\r\n# Trusted\r\n[projects.\"PROJECT\"]\r\ntrust_level = \"trusted\"\r\n",
    r#"{
    // Dark, please
    "ui": { "theme": "Dracula" },
    "mcpServers": {
        "issues": { "httpUrl": "REMOTE", "headers": { "Authorization": "Bearer BEARER" }, "timeout": 30000 }
    }
}
"#,
];

/// What must still be in each file once it is connected.
const KEPT: [&[&str]; 6] = [
    &["123456789012345678901234567890", r"middle of \ud83d"],
    &["\"globalShortcut\": \"Ctrl+Space\",\r\n"],
    &["\u{feff}"],
    &["// My servers\r\n", "// The tracker", "/* asks for its key */", "${input:key}", "promptString"],
    &["# My Codex\r\nmodel = \"o3\"  # for now\r\n", "# Trusted\r\n[projects."],
    &["// Dark, please\n    \"ui\": { \"theme\": \"Dracula\" },"],
];

/// The command in Reeve's entry, read as the client would read it.
pub(super) fn launched(text: &str, key: &str) -> Vec<String> {
    if key == "mcp_servers" {
        let document = toml_edit::Document::parse(text).unwrap();
        let own = &document[key]["reeve"];
        let args = own["args"].as_array().unwrap().iter().map(|arg| arg.as_str());
        return [own["command"].as_str()].into_iter().chain(args).map(|word| word.unwrap().into()).collect();
    }
    let text = text.trim_start_matches('\u{feff}').replace(r"\ud83d", "");
    let parsed =
        jsonc_parser::parse_to_ast(&text, &Default::default(), &Default::default()).unwrap().value.unwrap();
    let own = parsed.as_object().unwrap().get_object(key).unwrap().get_object("reeve").unwrap();
    let args = own.get_array("args").unwrap().elements.iter().map(ast::Value::as_string_lit);
    [own.get_string("command")].into_iter().chain(args).map(|word| word.unwrap().value.to_string()).collect()
}

fn furnish(home: &Home, notes: &Upstream, issues: &Upstream) {
    let script = installed("node/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    let values = [
        ("INLINE", INLINE.into()),
        ("BEARER", BEARER.into()),
        ("REMOTE", issues.url()),
        ("PROJECT", home.path("app").display().to_string()),
        ("COMMAND", entry(notes)["command"].to_string()),
        ("ARGS", entry(notes)["args"].to_string()),
        ("NODE", json!(node()).to_string()),
        ("FILES", json!([script, home.path("docs")]).to_string()),
    ];
    for ((_, file, ..), text) in CLIENTS.iter().zip(TEXTS) {
        home.write(
            file,
            values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value)),
        );
    }
    home.write("docs/plan.txt", "Ship on Friday.");
}

#[tokio::test]
async fn six_clients_are_connected_used_and_restored() {
    let (home, call) =
        (Home::new(), |name: &str, arguments: Value| json!({"name": name, "arguments": arguments}));
    let notes = home.server("notes");
    let issues = home.rig.fixture("issues").args(&["--bearer", BEARER]).over(Wire::Http).await;
    furnish(&home, &notes, &issues);
    let before = home.snapshot();

    let mut said = home.says(&["init"]).await;
    assert_eq!(home.snapshot(), before, "init changes no client's file");
    assert!(said.contains("`search` in ~/.config/Code/User/mcp.json: only the editor knows"), "{said}");
    assert!(home.read(POLICY).contains("the server's own claim"));
    for (file, secret) in [("notes.NOTES_TOKEN", INLINE), ("issues.TOKEN", BEARER)] {
        let file = format!(".config/reeve/secrets/{file}");
        assert_eq!((home.read(&file).as_str(), home.mode(&file)), (secret, 0o600));
    }
    // On a loaded machine Node can take longer to start than a list waits.
    home.edit(CONFIG, "list_timeout: 10s", "list_timeout: 25s");

    for (at, ((client, file, key, sdk), kept)) in CLIENTS.into_iter().zip(KEPT).enumerate() {
        said += &home.says(&["connect", client, "--yes"]).await;
        let text = home.read(file);
        assert!(kept.iter().all(|kept| text.contains(kept)), "{text}");
        assert!(
            [INLINE, BEARER, "mcp-fixture", "server-filesystem"].iter().all(|gone| !text.contains(gone)),
            "{text}"
        );
        assert_eq!(
            text.matches('\n').count() == text.matches("\r\n").count(),
            !matches!(at, 0 | 2 | 5),
            "{text:?}"
        );
        if !["vscode", "codex", "gemini"].contains(&client) {
            // These take no comment and no trailing comma.
            text.trim_start_matches('\u{feff}').replace(r"\ud83d", "").parse::<Value>().unwrap();
        }
        assert!(home.says(&["connect", client, "--yes"]).await.contains("connected already"));
        assert_eq!(home.read(file), text);

        let calls = [
            call("files__read_text_file", json!({"path": home.path("docs/plan.txt")})),
            call("notes__leak", json!({"name": "NOTES_TOKEN", "as": "plain", "in": "text"})),
            call("issues__echo", json!({"text": client})),
        ];
        let operator = async {
            let id = home.held().await;
            assert_eq!(notes.calls_of("leak").len(), at, "a held call has not reached its server");
            home.says(&["approve", &id]).await;
            let id = home.held().await;
            assert!(was_given(&notes, &format!("NOTES_TOKEN={INLINE}")));
            home.says(&["reject", &id, "--reason", "not today"]).await;
        };
        let at_home = vec!["env".into(), format!("HOME={}", home.path("").display())];
        let plan =
            json!({"command": ([at_home, launched(&text, key)].concat()), "modern": false, "calls": calls});
        let (report, ()) = tokio::join!(sdk.carry_out(&plan), operator);
        let expected =
            [(false, "Ship on Friday."), (false, "reeve:resolve:env:NOTES_TOKEN"), (true, "not today")];
        for (at, (failed, text)) in expected.into_iter().enumerate() {
            let result = &report["results"][at];
            assert!(
                result["failed"] == failed && result["text"].as_str().unwrap().contains(text),
                "{client}: {result}"
            );
        }
        assert!(report["tools"].as_array().unwrap().contains(&json!("issues__echo")), "{report}");
    }
    assert!(issues.calls_of("echo").is_empty());
    assert_eq!(home.decision("files", "write_file").await, "ask");

    for (client, ..) in CLIENTS {
        said += &home.says(&["disconnect", client, "--yes"]).await;
        assert!(home.says(&["disconnect", client, "--yes"]).await.contains("no change"));
    }
    assert_eq!(home.snapshot(), before);
    let written = [said, home.read(CONFIG), home.read(POLICY)].concat();
    assert!(!written.contains(INLINE) && !written.contains(BEARER), "{written}");
}

#[tokio::test]
async fn a_variable_stays_a_variable_and_each_client_passes_it_on() {
    let mut home = Home::new();
    home.variables.push(("NOTES_TOKEN", EXPORTED));
    let notes = with(entry(&home.server("notes")), "env", json!({"KEY": "${env:NOTES_TOKEN}"}));
    home.write(CURSOR, json!({"mcpServers": {"notes": notes}}));
    home.says(&["init"]).await;
    assert!(home.read(CONFIG).contains("NOTES_TOKEN: { env: NOTES_TOKEN }"));
    assert!(!home.path(".config/reeve/secrets").exists());
    let passes = [
        "",
        "",
        "${env:NOTES_TOKEN}",
        "${env:NOTES_TOKEN}",
        "env_vars = [\"NOTES_TOKEN\"]",
        "${NOTES_TOKEN}",
    ];
    for ((client, file, ..), passes) in CLIENTS.into_iter().zip(passes) {
        let said = home.says(&["connect", client, "--yes"]).await;
        assert_eq!(said.contains("does not pass on `NOTES_TOKEN`"), client == "claude-desktop", "{said}");
        assert!(home.read(file).contains(passes) && !home.read(file).contains(EXPORTED));
    }
}

#[tokio::test]
async fn a_client_that_lacks_a_variable_loses_only_the_server_that_needs_it() {
    let mut home = Home::new();
    home.variables.push(("NOTES_TOKEN", EXPORTED));
    let (notes, other) = (home.server("notes"), home.server("other"));
    let needy = with(entry(&notes), "env", json!({"KEY": "${env:NOTES_TOKEN}"}));
    home.write(CURSOR, json!({"mcpServers": {"notes": needy, "other": entry(&other)}}));
    home.says(&["init"]).await;
    for is_set in [true, false] {
        home.variables = vec![("NOTES_TOKEN", if is_set { EXPORTED } else { "" })];
        let client = Client::stdio(&mut home.command(&["mcp"])).connect().await;
        let tools = client.list("tools", "name").await;
        assert!(tools.contains(&"other__look".into()), "{tools:?}");
        assert_eq!(tools.contains(&"notes__look".into()), is_set, "{tools:?}");
    }
    home.variables.clear();
    assert!(home.says(&["mcp"]).await.contains("going without `notes`"));
    home.fails(&["doctor", "--only", "credentials"], 1, "FAIL  notes.NOTES_TOKEN").await;
    home.edit(CONFIG, "optional: true", "optional: false");
    home.fails(&["mcp"], 2, "is not set").await;
    home.edit(CONFIG, "optional: false", "endpoints: [{ host: a.test, port: 443 }]\n    optional: true");
    home.fails(&["mcp"], 2, "`optional` is only for").await;
}
