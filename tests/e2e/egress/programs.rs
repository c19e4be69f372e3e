//! Real programs, which know only the proxy's address, its CA and a placeholder.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Version;
use jsonrpsee::core::client::ClientT;
use jsonrpsee::core::params::BatchRequestBuilder;
use jsonrpsee::rpc_params;
use serde_json::{Value, json};

use super::stage::{BEARER, NAMES, PLACEHOLDER, READ_ONLY, SECRET, Stage, api, policy, provider};
use crate::support::Rig;
use crate::support::origin::{Origin, Response, Seen, echo, http_backend, reply};
use crate::support::programs::{installed, node, run};

fn github() -> Value {
    let endpoints = json!([{"host": "api.github.com", "port": 443}, {"host": "github.com", "port": 443}]);
    json!({"providers": {"github": {"credentials": {"TOKEN": {"file": "token"}}, "endpoints": endpoints}}})
}

async fn gh(stage: &Stage, args: &[&str]) -> (bool, String, String) {
    let mut gh = stage.program("gh");
    gh.arg("api").args(args).env("GH_TOKEN", PLACEHOLDER).env("GH_NO_UPDATE_NOTIFIER", "1");
    run(gh).await
}

#[tokio::test]
async fn gh_writes_only_under_docs_and_never_holds_the_token() {
    let rule = "{ allow: { method: PUT, path: '/repos/acme/app/contents/docs/**' } }";
    let endpoint =
        format!("host: api.github.com, port: 443, protocol: rest, enforcement: enforce, rules: [{rule}]");
    let stage = Stage::new(&policy(&[&endpoint]), github()).await;

    let (succeeded, stdout, stderr) =
        gh(&stage, &["-X", "PUT", "/repos/acme/app/contents/docs/a.md", "-f", "content=aGk="]).await;
    assert!(succeeded, "{stderr}");
    let seen = stage.origin.only();
    assert_eq!(
        (seen.header("authorization"), seen.text()),
        (&*format!("token {SECRET}"), r#"{"content":"aGk="}"#)
    );
    assert!(stdout.contains(PLACEHOLDER) && !stdout.contains(SECRET), "{stdout}");

    for (method, path) in [
        ("PUT", "/repos/acme/app/contents/src/a.rs"),
        ("PUT", "/repos/acme/app/contents/docs/../src/a.rs"),
        ("PUT", "/repos/acme/other/contents/docs/a.md"),
        ("DELETE", "/repos/acme/app/contents/docs/a.md"),
    ] {
        let (succeeded, _, stderr) = gh(&stage, &["-X", method, path]).await;
        assert!(!succeeded && stderr.contains("Denied by policy") && stderr.contains("HTTP 403"), "{stderr}");
    }
    stage.origin.assert_untouched();
    stage.assert_no_log_holds_the_secret();
}

#[tokio::test]
async fn gh_queries_and_does_not_mutate() {
    let stage = Stage::new("include: ['preset:github-read-only']", github()).await;
    let (succeeded, _, stderr) = gh(&stage, &["graphql", "-f", "query={ viewer { login } }"]).await;
    assert!(succeeded && stage.origin.only().text().contains("viewer"), "{stderr}");
    let (succeeded, _, stderr) =
        gh(&stage, &["graphql", "-f", "query=mutation { viewer: deleteRef { id } }"]).await;
    assert!(!succeeded && stderr.contains("deleteRef"), "{stderr}");
    stage.origin.assert_untouched();
}

fn hosting(root: &Path, seen: &Seen) -> Response {
    let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("x:{SECRET}")));
    if seen.header("authorization") != expected {
        return reply(401, &[("www-authenticate", "Basic realm=\"git\"")], "");
    }
    http_backend(root, seen)
}

#[tokio::test]
async fn git_clones_and_does_not_push() {
    let rig = Rig::new();
    let root = rig.path("hosted");
    rig.write("hosted/acme/app/README", "hello");
    let origin = Origin::start(&NAMES, true, move |seen| hosting(&root, seen)).await;
    let stage = Stage::before(origin, rig, "include: ['preset:github-read-only']", github()).await;
    let git = async |line: &str| {
        let mut git = stage.program("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(line.split(' '));
        git.env("GIT_CONFIG_NOSYSTEM", "1");
        run(git).await
    };
    let clone = format!("clone https://x:{PLACEHOLDER}@github.com/acme/app copy");
    for line in
        ["init hosted/acme/app", "-C hosted/acme/app add .", "-C hosted/acme/app commit -m one", &clone]
    {
        let (succeeded, _, stderr) = git(line).await;
        assert!(succeeded, "{line}: {stderr}");
    }
    assert_eq!(std::fs::read_to_string(stage.rig.path("copy/README")).unwrap(), "hello");
    assert!(stage.origin.take().iter().any(|seen| seen.target.ends_with("/git-upload-pack")));

    let (succeeded, _, stderr) = git("-C copy push origin HEAD:refs/heads/new").await;
    assert!(!succeeded && stderr.contains("403"), "{stderr}");
    stage
        .refused(&["-d", "0000", "https://github.com/acme/app/git-receive-pack"], 403, "policy_denied")
        .await;
}

#[tokio::test]
async fn curl_works_with_either_version_on_either_leg() {
    for (offers_h2, upstream) in [(true, Version::HTTP_2), (false, Version::HTTP_11)] {
        let origin = Origin::start(&NAMES, offers_h2, echo).await;
        let stage = Stage::before(origin, Rig::new(), &api(READ_ONLY), provider(json!({}))).await;
        let mut peers = Vec::new();
        for (flag, status_line) in [("--http1.1", "HTTP/1.1 200"), ("--http2", "HTTP/2 200")] {
            let got = stage.curl(&[flag, "-H", BEARER, "https://api.test/a//b/../%63?x=%2e"]).await;
            assert!(got.head.contains(status_line), "{got:?}");
            let seen = stage.origin.only();
            assert_eq!((seen.version, &*seen.target), (upstream, "/a/c?x=%2e"));
            assert_eq!(seen.header("authorization"), format!("Bearer {SECRET}"));
            peers.push(seen.peer);
            stage.refused(&[flag, "-d", "x", "https://api.test/a"], 403, "policy_denied").await;
        }
        // An idle HTTP/1.1 connection is kept for too short a time to count on.
        assert!(!offers_h2 || peers[0] == peers[1], "the upstream connection was not kept");
    }
}

#[tokio::test]
async fn python_and_node_work() {
    let stage = Stage::new(&api(READ_ONLY), provider(json!({}))).await;
    for (program, script) in
        [(installed("python/.venv/bin/python"), "python/egress.py"), (node(), "node/dist/egress.js")]
    {
        let mut command = stage.program(program);
        command.arg(installed(script)).arg("https://api.test/items");
        let (_, stdout, stderr) = run(command).await;
        assert_eq!(stdout, "200\n403\n", "{script}: {stderr}");
        assert_eq!(stage.origin.only().header("authorization"), format!("Bearer {SECRET}"));
    }
}

#[tokio::test]
async fn a_websocket_client_is_held_to_its_rules() {
    let rules = "[{ allow: { method: GET, path: /feed } }, \
                  { allow: { method: WEBSOCKET_TEXT, path: /feed, arguments: { op: subscribe } } }]";
    let keys = format!(
        "protocol: websocket, enforcement: enforce, websocket_credential_rewrite: true, rules: {rules}"
    );
    let stage = Stage::new(&api(&keys), provider(json!({}))).await;
    let talk = async |args: &[&str]| {
        let mut client = stage.program(node());
        client.arg(installed("node/dist/egress.js")).args(args);
        run(client).await.1
    };

    let allowed = json!({"op": "subscribe", "token": PLACEHOLDER}).to_string();
    let heard = talk(&["wss://api.test/feed", &allowed, r#"{"op":"publish"}"#]).await;
    assert!(heard.starts_with(&format!("{allowed}\nclosed 1008 no rule allows")), "{heard}");
    let seen = stage.origin.take();
    assert_eq!(seen.iter().map(Seen::text).collect::<Vec<_>>(), ["", &allowed.replace(PLACEHOLDER, SECRET)]);

    assert!(talk(&["wss://api.test/admin"]).await.starts_with("closed 1006"));
    stage.origin.assert_untouched();
    assert!(talk(&["wss://api.test/feed"]).await.starts_with("closed 1000"));
    stage.assert_no_log_holds_the_secret();
}

#[tokio::test]
async fn a_jsonrpsee_client_is_held_to_its_methods_and_parameters() {
    let origin = Origin::start(&NAMES, true, |seen| {
        let id = &seen.text().parse::<Value>().unwrap()["id"];
        let answer = json!({"jsonrpc": "2.0", "id": id, "result": "0x1"});
        reply(200, &[("content-type", "application/json")], answer.to_string())
    });
    let rules = "[{ allow: { method: eth_blockNumber } }, { allow: { method: eth_call, arguments: { 0.to: '0xabc' } } }]";
    let policy = api(&format!("protocol: json-rpc, enforcement: enforce, rules: {rules}"));
    let mut config = provider(json!({}));
    config["routes"] = json!({"chain": format!("https://api.test/v2/{PLACEHOLDER}")});
    let stage = Stage::before(origin.await, Rig::new(), &policy, config).await;
    let client =
        jsonrpsee_http_client::HttpClient::builder().build(stage.reeve.url("/routes/chain")).unwrap();
    let call = async |method, to| client.request::<String, _>(method, rpc_params![json!({"to": to})]).await;

    assert_eq!(call("eth_call", "0xabc").await.unwrap(), "0x1");
    assert_eq!(stage.origin.only().target, format!("/v2/{}", SECRET.replace('+', "%2B")));
    for (method, to) in [("eth_call", "0xdef"), ("eth_sendTransaction", "0xabc")] {
        assert!(call(method, to).await.unwrap_err().to_string().contains("403"));
    }
    let mut batch = BatchRequestBuilder::new();
    ["eth_blockNumber", "eth_sign"].iter().for_each(|method| batch.insert(method, rpc_params![]).unwrap());
    assert!(client.batch_request::<String>(batch).await.unwrap_err().to_string().contains("403"));
    assert!(client.notification("eth_sign", rpc_params![]).await.is_err());
    stage.origin.assert_untouched();
    stage.assert_no_log_holds_the_secret();
}

#[tokio::test]
async fn the_authority_and_its_leaves_pass_strict_checks() {
    use std::os::unix::fs::PermissionsExt;

    let stage = Stage::new(&api(READ_ONLY), json!({})).await;
    let stream = stage.secure("api.test", "http/1.1").await;
    stage.rig.write("leaf.der", &stream.get_ref().1.peer_certificates().unwrap()[0]);
    let openssl = async |line: &str| {
        let mut openssl = stage.program("openssl");
        openssl.args(line.split(' '));
        let (succeeded, stdout, stderr) = run(openssl).await;
        assert!(succeeded, "{line}: {stdout}{stderr}");
        stdout
    };
    openssl("x509 -inform der -in leaf.der -out leaf.pem").await;
    openssl("verify -x509_strict -CAfile ca.pem ca.pem").await;
    openssl("verify -x509_strict -purpose sslserver -verify_hostname api.test -CAfile ca.pem leaf.pem").await;
    assert!(openssl("x509 -in leaf.pem -noout -text").await.contains("Authority Key Identifier"));

    let key = stage.rig.path("state/ca/authority.pem");
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!std::fs::read_to_string(stage.rig.path("ca.pem")).unwrap().contains("PRIVATE"));
    let stored = std::fs::read_to_string(&key).unwrap();
    std::fs::write(&key, stored.replace(stored.lines().nth(2).unwrap(), "AAAA")).unwrap();
    assert!(run(stage.rig.reeve(&["ca"])).await.2.contains("it is damaged"));
    std::fs::set_permissions(&key, PermissionsExt::from_mode(0o644)).unwrap();
    assert!(run(stage.rig.reeve(&["ca"])).await.2.contains("other users can read it"));
}
