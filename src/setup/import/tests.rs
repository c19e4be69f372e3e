use std::path::Path;

use serde_json::{Value, json};

use super::variables::Variables;
use super::{Launch, Secret, entry, fit_name};
use crate::setup::client::Client::{self, ClaudeCode, ClaudeDesktop, Codex, Cursor, Gemini, Vscode};

const TOKEN: &str = "a1b2c3d4e5f6a7b8c9d0";

/// The entry on one line, with `<what was moved>` or `<$VARIABLE>` for each placeholder.
fn imported(client: Client, entry: &Value) -> Result<String, String> {
    let look_up = |name: &str| match name {
        "MY_TOKEN" => Some("hunter22".into()),
        "LEVEL" => Some("debug".into()),
        "UV_INDEX_URL" => Some("https://me:pw@index.test/".into()),
        "NPM_CONFIG_REGISTRY" => Some("https://npm.test/".into()),
        _ => None,
    };
    let variables = Variables { client, home: Path::new("/home/u"), project: None, look_up };
    let (definition, _) = entry::read(entry, &variables)?;
    let (words, pairs) = match definition.launch {
        Launch::Program { command, env, .. } => (command, env),
        Launch::Remote { url, headers, .. } => (vec![url], headers),
    };
    let pairs = pairs.into_iter().map(|(name, value)| format!("| {name}={value}"));
    let mut line = words.into_iter().chain(pairs).collect::<Vec<_>>().join(" ");
    for credential in definition.credentials.iter().rev() {
        let shown = match &credential.secret {
            Secret::Inline(secret) => format!("<{secret}>"),
            Secret::Variable(name) => format!("<${name}>"),
        };
        line = line.replace(&format!("reeve:resolve:env:{}", credential.key), &shown);
    }
    Ok(line.replace(TOKEN, "T"))
}

#[test]
fn a_variable_is_a_secret_by_its_name_or_its_looks() {
    let is_moved = |name: &str, value: &str| {
        imported(ClaudeDesktop, &json!({"command": "x", "env": {name: value}})).unwrap().contains('<')
    };
    for (name, value) in [
        ("GITHUB_PERSONAL_ACCESS_TOKEN", "x"),
        ("GH_PAT", "short"),
        ("API_KEY_2", "short"),
        ("API_KEY_PROD", "short"),
        ("SECRET_KEY_BASE", "short"),
        ("AWS_SECRET_ACCESS_KEY", "/bPxRfi/CYEXAMPLEKEY"),
        ("DATABASE_URL", "postgres://app:pw@db/app"),
        ("MONGO", "mongodb://app:pw@a:1,b:2/app"),
        ("CONNECTION", "Server=db;Password=pw"),
        ("HOOK", &format!("https://hooks.example.com/{TOKEN}")),
        ("ANYTHING", TOKEN),
        ("ANYTHING", "xoxb-not-a-real-one"),
    ] {
        assert!(is_moved(name, value), "{name}={value}");
    }
    for (name, value) in [
        ("GIT_AUTHOR_NAME", "Jo"),
        ("AUTH_MODE", "oauth2"),
        ("MAX_TOKENS", "4096"),
        ("TOKEN_TYPE", "bearer"),
        ("USE_API_KEY", "true"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/key.json"),
        ("DATABASE_URL", "postgres://app@db/app"),
        ("API_KEY", ""),
    ] {
        assert!(!is_moved(name, value), "{name}={value}");
    }
}

#[test]
fn only_the_secret_part_of_a_word_is_moved() {
    let pin = format!("mcp/x@sha256:{TOKEN}");
    for (args, expected) in [
        (json!(["--api-key", "a=b", "--port", 80]), "--api-key <a=b> --port 80"),
        (json!(["--token=abc", "--no-auth", "--verbose"]), "--token=<abc> --no-auth --verbose"),
        (json!(["--header", "Authorization: Bearer abc"]), "--header Authorization: Bearer <abc>"),
        (json!(["--header", "Authorization:${AUTH}"]), "--header Authorization:${AUTH}"),
        (json!(["postgres://a:b@c/d", pin]), "<postgres://a:b@c/d> mcp/x@sha256:T"),
    ] {
        let line = imported(ClaudeDesktop, &json!({"command": "x", "args": args}));
        assert_eq!(line.unwrap(), format!("x {expected}"));
    }
    let args = json!(["run", "-ie", "A_TOKEN=abc", "-e", "B=1", "-e", "MY_TOKEN", "image", "-e", "LEVEL"]);
    assert_eq!(
        imported(Cursor, &json!({"command": "docker", "args": args})).unwrap(),
        "docker run -ie A_TOKEN -e B=1 -e MY_TOKEN image -e LEVEL | A_TOKEN=<abc> | MY_TOKEN=<$MY_TOKEN>"
    );
}

#[test]
fn a_secret_inside_a_longer_word_is_found() {
    let is_moved = |word: &str| {
        imported(ClaudeDesktop, &json!({"command": "x", "args": ["-c", word]})).unwrap().contains('<')
    };
    for word in [
        "npx -y @acme/server --token abc",
        "cd /srv && export API_KEY=abc && npx @acme/server",
        &format!("/usr/bin/npx @acme/server {TOKEN}"),
        "npx @acme/server postgres://a:b@c/d",
        r#"{"email":"jo@a.test","apiToken":"abc"}"#,
        "--env=TOKEN=abc",
        "Server=db;Uid=jo;Pwd=abc",
        &format!("jo:{TOKEN}@tcp(db)/app"),
    ] {
        assert!(is_moved(word), "{word}");
    }
    for word in [
        "npx @acme/server --token $TOKEN --key-file /etc/key.pem --no-auth --verbose",
        r#"{"email":"jo@a.test","useAuth":true}"#,
        &format!("/srv/My Drive/{TOKEN}"),
        &format!("docker run mcp/x@sha256:{TOKEN}"),
    ] {
        assert!(!is_moved(word), "{word}");
    }
}

#[test]
fn cursors_command_may_be_a_whole_line() {
    let entry = json!({"command": "npx @acme/server --api-key abc", "args": ["-v"]});
    assert_eq!(
        imported(Cursor, &entry).unwrap(),
        "npx @acme/server --api-key <abc> -v | NPM_CONFIG_REGISTRY=https://npm.test/"
    );
    for (client, line) in [(Vscode, "x --key abc"), (Cursor, "x --key 'a c'"), (Cursor, "KEY=abc x")] {
        assert!(imported(client, &json!({"command": line})).unwrap_err().contains("has spaces"), "{line}");
    }
    let program = tempfile::Builder::new().prefix("my server").tempfile().unwrap();
    let program = program.path().to_str().unwrap();
    assert_eq!(imported(Vscode, &json!({"command": program})).unwrap(), program);
}

#[test]
fn a_url_keeps_its_host_and_loses_its_secrets() {
    for (url, expected) in [
        ("https://a.test/mcp?key=k&keyboard=1".into(), "https://a.test/mcp?key=k"),
        (format!("https://a.test/s/{TOKEN}/sse?v=2&apiKey=abc"), "https://a.test/s/<T>/sse?v=2&apiKey=<abc>"),
        (format!("https://a.test/{TOKEN}==/mcp"), "<https://a.test/T==/mcp>"),
        ("https://me:p%40ss@a.test/".into(), "https://a.test/ | Authorization=Basic <bWU6cEBzcw==>"),
    ] {
        let expected = expected.replace("key=k", "key=<k>&keyboard=1");
        assert_eq!(imported(Cursor, &json!({"url": url})).unwrap(), expected);
    }
}

#[test]
fn each_client_has_its_own_references() {
    for (client, value, expected) in [
        (ClaudeCode, "${MY_TOKEN}/${LEVEL}/${UNSET:-x}/$LEVEL", "<$MY_TOKEN>/debug/x/$LEVEL"),
        (ClaudeCode, "${MY_TOKEN}x", "<hunter22x>"),
        (Cursor, "${env:MY_TOKEN} ${userHome}${/} ${LEVEL}", "<$MY_TOKEN> /home/u/ ${LEVEL}"),
        (Gemini, "$MY_TOKEN", "<$MY_TOKEN>"),
        (Gemini, "a$UNSET-$LEVEL$", "a$UNSET-debug$"),
        (ClaudeDesktop, "${LEVEL}", "${LEVEL}"),
    ] {
        let line = imported(client, &json!({"command": "x", "env": {"V": value}}));
        assert_eq!(line.unwrap(), format!("x | V={expected}"));
    }
    let headers = json!({"X-Level": "LEVEL", "X-Unset": "UNSET"});
    let entry =
        json!({"url": "https://a.test/", "bearer_token_env_var": "MY_TOKEN", "env_http_headers": headers});
    assert_eq!(
        imported(Codex, &entry).unwrap(),
        "https://a.test/ | Authorization=Bearer <$MY_TOKEN> | X-Level=debug"
    );
}

#[test]
fn a_launcher_keeps_the_variables_that_lead_it_to_its_registry() {
    for (entry, expected) in [
        (json!({"command": "/usr/bin/npx"}), "/usr/bin/npx | NPM_CONFIG_REGISTRY=https://npm.test/"),
        (json!({"command": "npx", "env": {"NPM_CONFIG_REGISTRY": "own"}}), "npx | NPM_CONFIG_REGISTRY=own"),
        (json!({"command": "uvx"}), "uvx | UV_INDEX_URL=<$UV_INDEX_URL>"),
    ] {
        assert_eq!(imported(Cursor, &entry).unwrap(), expected);
    }
}

#[test]
fn what_would_work_differently_is_left_with_the_reason() {
    for (client, entry, reason) in [
        (Vscode, json!({"command": "x", "env": {"K": "${input:key}"}}), "only the editor knows"),
        (Cursor, json!({"command": "x", "args": ["${workspaceFolder}"]}), "depends on the folder"),
        (Cursor, json!({"command": "x", "args": ["--root=."]}), "depends on the folder"),
        (Cursor, json!({"command": "./x"}), "depends on the folder"),
        (ClaudeCode, json!({"command": "x", "env": {"K": "${UNSET}"}}), "`UNSET`, which is not set"),
        (ClaudeCode, json!({"url": "https://a.test", "headersHelper": "x"}), "cannot be carried over"),
        (Cursor, json!({"command": "x", "env": {"K": "reeve:resolve:env:OTHER"}}), "placeholder"),
        (Cursor, json!({"url": "http://localhost:7411/mcp"}), "Reeve's own"),
        (Cursor, json!({"command": "x", "args": "-y"}), "not a list"),
        (Cursor, json!("x"), "exactly one of"),
    ] {
        assert!(imported(client, &entry).unwrap_err().contains(reason), "{entry}");
    }
}

#[test]
fn any_name_is_made_to_fit() {
    assert_eq!(fit_name("io.github/My  Server__2_", ""), "io-github-My-Server_2");
    assert_eq!(fit_name("日本", "-2"), "server-2");
    assert_eq!(fit_name(&"abc_".repeat(20), "-vscode"), format!("{}a-vscode", "abc_".repeat(6)));
}
