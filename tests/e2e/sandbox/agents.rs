//! The presets of coding agents. A script stands in for each agent, and makes the requests that the real one does.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use super::yard::{Yard, in_every_yard, ran, started};
use crate::support::eventually;
use crate::support::origin::{Origin, echo};

in_every_yard!(claude_code_runs_on_the_stored_login_and_never_sees_it);

const HOSTS: [&str; 5] = [
    "api.anthropic.com",
    "api.openai.com",
    "chatgpt.com",
    "generativelanguage.googleapis.com",
    "api.github.com",
];
const TOKEN: &str = "the-real-access-token";
const KEY: &str = "the-real-api-key";
const STORE: &str = "home/.claude/.credentials.json";
const ASK_CLAUDE: &str = r#"curl -sS -d {} -H "Authorization: Bearer $CLAUDE_CODE_OAUTH_TOKEN" https://api.anthropic.com/v1/messages"#;

/// The user's own config, which only says where the hosts are.
async fn stage(yard: &Yard, providers: Value) -> Origin {
    let origin = Origin::start(&HOSTS, true, echo).await;
    let hosts = origin.hosts(&HOSTS);
    let ca = yard.write("origin-ca.pem", &origin.ca);
    let config = json!({"version": 1, "hosts": hosts, "upstream_ca": ca, "providers": providers});
    yard.write("home/.config/reeve/reeve.yaml", config.to_string());
    origin
}

fn log_in(yard: &Yard, token: &str) {
    yard.write(
        STORE,
        json!({"claudeAiOauth": {"accessToken": token, "refreshToken": "never-sent"}}).to_string(),
    );
}

fn sh(yard: &Yard, flags: &str, script: &str) -> Command {
    yard.reeve(&[&["run"], &Vec::from_iter(flags.split(' '))[..], &["--", "sh", "-c", script]].concat())
}

async fn claude_code_runs_on_the_stored_login_and_never_sees_it(yard: Yard) {
    let origin = stage(&yard, json!({})).await;
    log_in(&yard, TOKEN);
    yard.write("home/.claude/CLAUDE.md", "Be brief.\n");
    let script = format!(
        "#!/bin/sh\n{ASK_CLAUDE}; env; cat ~/.claude/CLAUDE.md ~/.claude.json {}; echo edited >file
        curl -sS -d {{}} https://api.github.com/gists; curl -sS https://api.github.com/zen",
        yard.text(STORE)
    );
    let program = yard.write_program("home/.local/share/claude/versions/2.0.0", script);
    std::fs::create_dir(yard.path("home/.local/bin")).unwrap();
    symlink(program, yard.path("home/.local/bin/claude")).unwrap();

    let mut run =
        yard.reeve(&["run", "--preset", "claude-code", "--preset", "github-readonly", "--", "claude"]);
    run.env("PATH", format!("{}:{}:/usr/bin", yard.text("home/.local/bin"), yard.text("bin")));
    let ran = ran(run).await;
    ran.assert(0, "claude-code logs in with your stored login");
    assert!(!ran.stderr.contains("is skipped"), "{ran:?}");
    assert!(ran.stdout.contains("Be brief.") && ran.stdout.contains("hasCompletedOnboarding"), "{ran:?}");
    assert!(ran.stdout.contains("policy_denied"), "{ran:?}");
    for secret in [TOKEN, "never-sent"] {
        assert!(!(format!("{ran:?}") + &yard.audit_log()).contains(secret), "{ran:?}");
    }
    let seen = origin.take();
    assert_eq!(Vec::from_iter(seen.iter().map(|it| it.target.as_str())), ["/v1/messages", "/zen"]);
    assert_eq!(seen[0].header("authorization"), format!("Bearer {TOKEN}"));
    assert_eq!(yard.read("work/file"), "edited\n");
    assert!(!yard.path("home/.claude.json").exists());
}

#[tokio::test]
async fn a_login_goes_only_to_its_own_host_and_follows_its_file() {
    let yard = Yard::new();
    let origin = stage(&yard, json!({})).await;
    log_in(&yard, TOKEN);
    let flags = "--preset claude-code --preset github-read-only --name box";
    let _run = started(&mut sh(&yard, flags, "echo listening on nothing >&2; exec sleep 600")).await;
    let elsewhere =
        r#"curl -sS -H "Authorization: Bearer $CLAUDE_CODE_OAUTH_TOKEN" https://api.github.com/zen"#;
    assert!(yard.exec(&["sh", "-c", elsewhere]).await.ok().contains("credential_endpoint_mismatch"));
    let own_key = ASK_CLAUDE.replace("$CLAUDE_CODE_OAUTH_TOKEN", "another-accounts-key");
    assert!(yard.exec(&["sh", "-c", &own_key]).await.ok().contains("foreign_credential"));
    origin.assert_untouched();

    log_in(&yard, "a-renewed-token");
    eventually("the new token", async || {
        yard.exec(&["sh", "-c", ASK_CLAUDE]).await.ok();
        (origin.only().header("authorization") == "Bearer a-renewed-token").then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_key_in_the_environment_comes_first_and_the_configs_own_provider_before_that() {
    let yard = Yard::new();
    let ask = r#"curl -sS -d {} -H "X-Api-Key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages"#;
    log_in(&yard, TOKEN);
    let key = yard.write("key", "the-configs-key");
    let endpoints = json!([{"host": "api.anthropic.com", "port": 443}]);
    let own = json!({"credentials": {"ANTHROPIC_API_KEY": {"file": key}}, "endpoints": endpoints});
    for (providers, flags, sent) in [
        (json!({}), "--preset claude-code", KEY),
        (json!({"work": own}), "--preset claude-code", "the-configs-key"),
        (json!({"work": own, "other": {}}), "--preset claude-code --provider other", KEY),
        (
            json!({"claude-code": own, "other": {}}),
            "--preset claude-code --provider other",
            "the-configs-key",
        ),
    ] {
        let origin = stage(&yard, providers).await;
        let mut run = sh(&yard, flags, ask);
        run.env("ANTHROPIC_API_KEY", KEY);
        ran(run).await.ok();
        assert_eq!(origin.only().header("x-api-key"), sent, "{flags}");
    }
}

#[tokio::test]
async fn codex_finds_placeholders_where_it_keeps_its_login() {
    let yard = Yard::new();
    let origin = stage(&yard, json!({})).await;
    let tokens = json!({"access_token": TOKEN, "account_id": "the-real-account"});
    yard.write("home/.codex/auth.json", json!({"OPENAI_API_KEY": null, "tokens": tokens}).to_string());
    let script = r#"cat ~/.codex/auth.json; curl -sS -d {} -H "Authorization: Bearer $CHATGPT_ACCESS_TOKEN" \
        -H "ChatGPT-Account-Id: $CHATGPT_ACCOUNT_ID" https://chatgpt.com/backend-api/codex/responses >&2"#;
    let flags = "--preset codex --preset openai --name kept";
    let inside: Value = ran(sh(&yard, flags, script)).await.ok().parse().unwrap();
    assert_eq!(inside["tokens"]["access_token"], "reeve:resolve:env:CHATGPT_ACCESS_TOKEN");
    let seen = origin.only();
    assert_eq!(seen.header("authorization"), format!("Bearer {TOKEN}"));
    assert_eq!(seen.header("chatgpt-account-id"), "the-real-account");

    // A kept home follows the login, and keeps its settings.
    ran(sh(&yard, flags, "echo mine >~/.codex/config.toml")).await.ok();
    yard.write("home/.codex/auth.json", json!({"OPENAI_API_KEY": KEY}).to_string());
    let inside = ran(sh(&yard, flags, "cat ~/.codex/config.toml ~/.codex/auth.json")).await.ok();
    let inside: Value = inside.strip_prefix("mine").unwrap().parse().unwrap();
    assert_eq!(inside["OPENAI_API_KEY"], "reeve:resolve:env:OPENAI_API_KEY");
}

#[tokio::test]
async fn gemini_says_what_it_lacks_and_then_gets_its_key() {
    let yard = Yard::new();
    let origin = stage(&yard, json!({})).await;
    ran(sh(&yard, "--preset gemini", "true")).await.assert(0, "gemini has no login: set GEMINI_API_KEY");
    let script = r#"cat ~/.gemini/settings.json; curl -sS -d {} -H "X-Goog-Api-Key: $GEMINI_API_KEY" \
        'https://generativelanguage.googleapis.com/v1beta/models/a:streamGenerateContent?alt=sse' >&2"#;
    let mut run = sh(&yard, "--preset gemini-cli", script);
    run.env("GEMINI_API_KEY", KEY);
    let settings: Value = ran(run).await.ok().parse().unwrap();
    assert_eq!(settings["mcpServers"]["reeve"]["httpUrl"], "http://127.0.0.1:7411/mcp");
    assert_eq!(origin.only().header("x-goog-api-key"), KEY);
}

#[tokio::test]
async fn the_users_own_settings_are_never_written() {
    let yard = Yard::new();
    yard.write("home/.codex/auth.json", "mine");
    let policy = yard.write("wide.yaml", "{ version: 1, filesystem_policy: { read_write: [~/.codex] } }");
    let mut run = sh(&yard, &format!("--preset codex --policy {}", policy.display()), "true");
    run.env("CODEX_API_KEY", KEY);
    ran(run).await.assert(0, "codex logs in with CODEX_API_KEY");
    assert_eq!(yard.read("home/.codex/auth.json"), "mine");
    assert!(!yard.path("home/.codex/config.toml").exists());
}

#[tokio::test]
async fn a_pointer_that_finds_no_secret_is_an_error_that_shows_none() {
    let yard = Yard::new();
    for (content, origin, said) in [
        ("hunter22", json!({"file": "token", "json": "/a"}), "is not JSON"),
        (
            r#"{"a": ["hunter22"]}"#,
            json!({"file": "token", "json": "/a"}),
            "has no string where `json` points",
        ),
        (r#"{"a": "hunter22"}"#, json!({"file": "token", "json": "a"}), "`json` is a pointer"),
        ("", json!({"env": "HOME", "json": "/a"}), "`json` is a pointer"),
    ] {
        yard.write("token", content);
        yard.configure(json!({"providers": {"p": {"credentials": {"TOKEN": origin}}}}));
        let ran = yard.sh("true").await;
        ran.assert(2, said);
        assert!(!ran.stderr.contains("hunter22"));
    }
}
