//! Secrets go only to the servers that their provider names, and never come back.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{
    ERAS, EVERYTHING, Extras, Reeve, Rig, Setup, UNAVAILABLE, Upstream, Wire, in_every_setup, until,
};

in_every_setup!(a_secret_that_comes_back_is_hidden, a_placeholder_in_arguments_stays_as_it_is);

/// Each encoding spells it differently, and `CORE` survives all but base64.
const SECRET: &str = "tok/\"Zq7xK2mVw9Rt4\"+é=";
const CORE: &str = "Zq7xK2mVw9Rt4";
const PLACEHOLDER: &str = "reeve:resolve:env:TOKEN";

/// The server writes a few bytes at a time, so every secret is split across reads.
async fn a_secret_that_comes_back_is_hidden(setup: Setup) {
    let extras = Extras { secret: Some(SECRET), flags: &["--dribble"], ..Extras::default() };
    let scene = setup.scene_with(EVERYTHING, extras).await;
    let client = &scene.client;
    client.set_log_level("debug").await;
    let places = ["result", "error", "log", "progress", "question"].map(|place| ("plain", place));
    let encodings = ["percent", "base64", "json", "escapes"].map(|encoding| (encoding, "result"));

    for (encoding, place) in places.into_iter().chain(encodings) {
        let earlier = client.inbox().len();
        let arguments = json!({"name": "TOKEN", "as": encoding, "in": place});
        let params =
            json!({"name": scene.name("leak"), "arguments": arguments, "_meta": {"progressToken": place}});
        client.converse("tools/call", params).await;
        let hidden =
            || client.inbox()[earlier..].iter().any(|message| message.to_string().contains(PLACEHOLDER));
        until(&format!("the placeholder of a {encoding} secret in a {place}"), hidden).await;
    }
    let everything: String = client.inbox().iter().map(|message| message.to_string()).collect();
    assert!(!everything.contains(CORE) && !everything.contains(&BASE64_STANDARD.encode(SECRET)[4..20]));
}

async fn a_placeholder_in_arguments_stays_as_it_is(setup: Setup) {
    let scene = setup.scene_with(EVERYTHING, Extras { secret: Some(SECRET), ..Extras::default() }).await;
    scene.client.tools().await;
    scene.call("echo", json!({"text": PLACEHOLDER})).await.text();
    scene.call("regional", json!({"region": PLACEHOLDER})).await.text();
    assert_eq!(scene.server.calls_of("echo")[0].body["params"]["arguments"]["text"], PLACEHOLDER);
    assert!(!scene.server.saw(CORE));
}

/// Serves with `TOKEN` set to `CORE` and given to the first server, logging all there is to log.
async fn serve_with_token(rig: &Rig, servers: &[&Upstream]) -> Reeve {
    let provider = json!({"credentials": {"TOKEN": {"env": "REAL_TOKEN"}}, "servers": [servers[0].name]});
    rig.configure(servers, json!({"providers": {"p": provider}}));
    rig.allow_all(servers);
    Reeve::start(rig.instance("serve").env("REAL_TOKEN", CORE).env("REEVE_LOG", "trace")).await
}

#[tokio::test]
async fn each_source_fills_a_childs_environment_and_nothing_else_is_inherited() {
    let rig = Rig::new();
    let mut fixture = rig.fixture("a");
    for name in ["FROM_ENV", "FROM_FILE", "FROM_COMMAND"] {
        fixture = fixture.env(name, &format!("[reeve:resolve:env:{name}]"));
    }
    rig.write("work/token", "value-in-a-file\n");
    let (server, other) = (fixture.stdio().with("cwd", "work"), rig.fixture("other").stdio());
    let credentials = json!({
        "FROM_ENV": {"env": "SOURCE"},
        "FROM_FILE": {"file": "work/token"},
        "FROM_COMMAND": {"command": ["echo", "value-of-a-command"]},
    });
    rig.configure(
        &[&server, &other],
        json!({"providers": {"p": {"credentials": credentials, "servers": ["a"]}}}),
    );
    rig.allow_all(&[&server, &other]);
    let reeve =
        Reeve::start(rig.instance("serve").env("SOURCE", "value-in-the-env").env("UNRELATED", "1")).await;
    reeve.client("/mcp").connect().await.tools().await;

    let start = &server.events("start")[0];
    let values =
        ["FROM_ENV", "FROM_FILE", "FROM_COMMAND", "SOURCE", "UNRELATED"].map(|name| &start["env"][name]);
    assert_eq!(
        json!(values),
        json!(["[value-in-the-env]", "[value-in-a-file]", "[value-of-a-command]", null, null])
    );
    assert!(start["env"]["PATH"].is_string());
    assert_eq!(start["cwd"], json!(rig.path("work").canonicalize().unwrap()));
    assert!(!other.events("start")[0].to_string().contains("value-"));
}

#[tokio::test]
async fn headers_and_urls_are_filled_for_the_named_server_only() {
    for era in ERAS {
        let rig = Rig::new();
        let named = rig.fixture("named").args(&["--bearer", CORE]).over(Wire::Http).await;
        let url = format!("{}?key={PLACEHOLDER}", named.url());
        let named =
            named.with("url", url).with("headers", json!({"Authorization": format!("Bearer {PLACEHOLDER}")}));
        let other = rig.fixture("other").over(Wire::Http).await;
        let reeve = serve_with_token(&rig, &[&named, &other]).await;
        let client = reeve.client("/mcp").bearer("the-agents-own").header("cookie", "a=the-agents-own");
        let client = client.revision(era).connect().await;

        for tool in ["named__echo", "other__echo"] {
            assert_eq!(client.call(tool, json!({"text": "hi"})).await.text(), "hi");
        }
        assert_eq!(named.calls_of("echo")[0].entry["target"], format!("/mcp?key={CORE}"));
        assert!(!other.saw(CORE) && !other.saw("the-agents-own") && !named.saw("the-agents-own"));
        assert!(!reeve.stderr().contains(CORE) && !rig.audit_log().contains(CORE));
    }
}

#[tokio::test]
async fn a_placeholder_of_another_servers_provider_stops_the_start() {
    let rig = Rig::new();
    let (named, other) =
        (rig.fixture("named").stdio(), rig.fixture("other").env("TOKEN", PLACEHOLDER).stdio());
    let provider = json!({"credentials": {"TOKEN": {"env": "REAL_TOKEN"}}, "servers": ["named"]});
    rig.configure(&[&named, &other], json!({"providers": {"p": provider}}));
    rig.allow_all(&[&named, &other]);

    let output = rig.instance("mcp").env("REAL_TOKEN", CORE).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr.contains("TOKEN") && stderr.contains("other") && !stderr.contains(CORE), "{stderr}");
    assert!(other.pids().is_empty());
}

#[tokio::test]
async fn a_failing_server_gives_no_secret_away() {
    let rig = Rig::new();
    // This server repeats a wrong token in the body of its 401.
    let server = rig.fixture("a").args(&["--bearer", "another"]).over(Wire::Http).await;
    let url = format!("{}?key={PLACEHOLDER}", server.url());
    let server =
        server.with("url", url).with("headers", json!({"Authorization": format!("Bearer {PLACEHOLDER}")}));
    let reeve = serve_with_token(&rig, &[&server]).await;
    let client = reeve.client("/mcp").connect().await;

    let refused = client.call("a__echo", json!({})).await;
    assert!(refused.error_code() == UNAVAILABLE && refused.raw.contains("401"), "{refused:?}");
    server.stop().await;
    client.request("tools/list", json!({})).await;
    let status: Value = super::field::status(&rig, "a");
    for text in [format!("{:?}", client.inbox()), reeve.stderr(), rig.audit_log(), status.to_string()] {
        assert!(!text.contains(CORE), "{text}");
    }
}

#[tokio::test]
async fn a_secret_on_a_childs_stderr_is_hidden_in_the_log() {
    let rig = Rig::new();
    let reeve = serve_with_token(&rig, &[&rig.fixture("a").env("TOKEN", PLACEHOLDER).stdio()]).await;
    let client = reeve.client("/mcp/a").connect().await;
    client.call("leak", json!({"name": "TOKEN", "in": "stderr"})).await.text();
    reeve.logged(&format!("<{PLACEHOLDER}>")).await;
    assert!(!reeve.stderr().contains(CORE));
}
