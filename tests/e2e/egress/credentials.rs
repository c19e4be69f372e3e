//! Who gets a secret, where it may go, and what happens to the agent's own keys.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use ring::hmac;
use serde_json::json;

use super::stage::{BEARER, FULL, NAMES, PLACEHOLDER, SECRET, Stage, api, merged, policy, provider};
use crate::support::Rig;
use crate::support::origin::{Origin, echo};

const MISMATCH: &str = "credential_endpoint_mismatch";

fn both_hosts(keys: &str) -> String {
    policy(
        &["api.test", "other.test"]
            .map(|host| format!("host: {host}, port: 443, {FULL}, {keys}"))
            .each_ref()
            .map(String::as_str),
    )
}

#[tokio::test]
async fn a_secret_goes_to_the_places_that_its_credential_names() {
    let places = json!({"in": {"headers": ["X-Token"], "query": ["key"], "path": "/bot{}/**"}});
    let stage = Stage::new(&both_hosts(""), provider(places)).await;
    let sent = async |args: &[&str]| {
        let got = stage.curl(args).await;
        assert!(got.status == 200 && !got.body.contains("S3cret"), "{got:?}");
        stage.origin.only()
    };
    let (login, header) = (format!("x:{PLACEHOLDER}"), format!("X-Token: {PLACEHOLDER}"));
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("x:{SECRET}")));
    assert_eq!(sent(&["-u", &login, "https://api.test/"]).await.header("authorization"), basic);
    assert_eq!(sent(&["-H", &header, "https://api.test/"]).await.header("x-token"), SECRET);
    let query = sent(&["https://api.test/?a=b+c&key=reeve%3Aresolve%3Aenv%3ATOKEN"]).await;
    assert_eq!(query.target, "/?a=b+c&key=ghp_r3al%3AS3cret%2BValue");
    let path = sent(&[&format!("https://api.test/bot{PLACEHOLDER}/send")]).await;
    assert_eq!(path.target, "/botghp_r3al:S3cret%2BValue/send");
    assert_eq!(stage.rig.records().last().unwrap()["credentials"], json!(["p/TOKEN"]));

    for args in [
        ["-H", BEARER, "https://other.test/"],
        ["-u", &login, "https://other.test/"],
        ["-H", &format!("X-File-Name: {PLACEHOLDER}"), "https://api.test/"],
        ["-H", &format!("X-Token: a=b; c={PLACEHOLDER}"), "https://api.test/"],
        ["-X", "GET", &format!("https://api.test/?name={PLACEHOLDER}")],
        ["-X", "GET", &format!("https://api.test/?key=own%20{PLACEHOLDER}")],
        ["-u", &format!("x:own {PLACEHOLDER}"), "https://api.test/"],
        ["-X", "PUT", &format!("https://api.test/files/{PLACEHOLDER}")],
        ["-X", "PUT", &format!("https://api.test/bot{PLACEHOLDER}/{PLACEHOLDER}")],
    ] {
        stage.refused(&args, 403, MISMATCH).await;
    }
    stage.refused(&["-H", &format!("{BEARER}S"), "https://api.test/"], 500, "credential_unavailable").await;
    stage.assert_no_log_holds_the_secret();
}

#[tokio::test]
async fn a_providers_path_binds_the_secret_and_grants_nothing() {
    let mut config = provider(json!({}));
    config["providers"]["p"]["endpoints"] =
        json!([{"host": "api.test", "port": 443, "path": "/repos/**"}, {"host": "other.test", "port": 443}]);
    let stage = Stage::new(&api(FULL), config).await;
    assert_eq!(stage.curl(&["-H", BEARER, "https://api.test/repos"]).await.status, 200);
    stage.origin.only();
    stage.refused(&["-H", BEARER, "https://api.test/repos/../gists"], 403, MISMATCH).await;
    assert!(stage.connect("other.test:443").await.unwrap_err().contains("policy_denied"));
}

#[tokio::test]
async fn a_body_is_rewritten_only_where_the_endpoint_opts_in() {
    let chat = json!({"messages": [{"content": format!("is {PLACEHOLDER} set?")}]}).to_string();
    let post = async |stage: &Stage, host: &str, kind: &str, body: &str| {
        stage.curl(&["-H", &format!("Content-Type: {kind}"), "-d", body, &format!("https://{host}/")]).await;
        stage.origin.only().text().to_owned()
    };
    let stage = Stage::new(&both_hosts(""), provider(json!({}))).await;
    for host in ["api.test", "other.test"] {
        assert_eq!(post(&stage, host, "application/json", &chat).await, chat);
    }
    let stage = Stage::new(&both_hosts("request_body_credential_rewrite: true"), provider(json!({}))).await;
    assert_eq!(post(&stage, "other.test", "application/json", &chat).await, chat);
    assert_eq!(post(&stage, "api.test", "application/json", &chat).await, chat.replace(PLACEHOLDER, SECRET));
    let form =
        post(&stage, "api.test", "application/x-www-form-urlencoded", &format!("a=1&t={PLACEHOLDER}")).await;
    assert_eq!(form, "a=1&t=ghp_r3al%3AS3cret%2BValue");
    // `\r` would swallow the secret's first letter, and the rest could come back unscrubbed.
    let escaped = format!(r#"{{"a":"\{PLACEHOLDER}"}}"#);
    for kind in ["application/json", "text/plain"] {
        assert_eq!(post(&stage, "api.test", kind, &escaped).await, escaped);
    }
}

#[tokio::test]
async fn a_placeholder_can_have_a_tokens_shape() {
    let stage = Stage::new(&api(FULL), provider(json!({"prefix": "xoxb-"}))).await;
    for shaped in
        ["xoxb-REEVE-RESOLVE-ENV-TOKEN", "xoxb-OPENSHELL-RESOLVE-ENV-TOKEN", "openshell:resolve:env:v7_TOKEN"]
    {
        let got = stage.curl(&["-H", &format!("Authorization: Bearer {shaped}"), "https://api.test/"]).await;
        assert_eq!(stage.origin.only().header("authorization"), format!("Bearer {SECRET}"));
        assert!(got.body.contains("Bearer xoxb-REEVE-RESOLVE-ENV-TOKEN"), "{got:?}");
    }
}

#[tokio::test]
async fn the_agents_own_key_is_refused_on_a_providers_endpoint() {
    let mut config = provider(json!({"in": {"path": "/bot{}/**"}}));
    let stage = Stage::new(&both_hosts(""), config.clone()).await;
    let own = "Authorization: Bearer its-own";
    for args in [
        &["-H", own, "https://api.test/"][..],
        &["-H", BEARER, "-H", "X-Api-Key: its-own", "https://api.test/"],
        &["-u", "its:own", "https://api.test/"],
        &["https://api.test/?access_token=its-own"],
        &["https://api.test/?a=1;access_token=its-own"],
        &["-u", &format!("its-own-0123456789abcdef:{PLACEHOLDER}"), "https://api.test/"],
        &["-u", &format!("{PLACEHOLDER}:its-own-0123456789abcdef"), "https://api.test/"],
        &["-H", &format!("Authorization: its-own-0123456789abcdef {PLACEHOLDER}"), "https://api.test/"],
        &["https://api.test/botits-own/send"],
    ] {
        let refusal = stage.refused(args, 403, "foreign_credential").await;
        assert!(refusal["message"].as_str().unwrap().contains(PLACEHOLDER));
    }
    assert_eq!(stage.curl(&["-H", own, "https://other.test/"]).await.status, 200);
    for login in [format!("a.long.name@example.com:{PLACEHOLDER}"), format!("{PLACEHOLDER}:")] {
        assert_eq!(stage.curl(&["-u", &login, "https://api.test/"]).await.status, 200);
    }

    config["providers"]["p"]["foreign_credentials"] = "allow".into();
    let stage = Stage::new(&api(FULL), config).await;
    stage.curl(&["-H", own, "https://api.test/"]).await;
    assert_eq!(stage.origin.only().header("authorization"), "Bearer its-own");
}

#[tokio::test]
async fn a_client_has_only_the_providers_that_it_lists() {
    let rig = Rig::new();
    for name in ["with", "without"] {
        rig.write(name, format!("{name}-0123456789abcdef"));
    }
    let clients = json!({"with": {"token": {"file": "with"}, "providers": ["p"]}, "without": {"token": {"file": "without"}}});
    let routes = json!({"api": "https://api.test", "keyed": format!("https://api.test/?key={PLACEHOLDER}")});
    let config = merged(provider(json!({})), json!({"clients": clients, "routes": routes}));
    let stage = Stage::before(Origin::start(&NAMES, true, echo).await, rig, &api(FULL), config).await;

    stage.curl(&["-U", "with:with-0123456789abcdef", "-H", BEARER, "https://api.test/"]).await;
    assert_eq!(stage.origin.only().header("authorization"), format!("Bearer {SECRET}"));
    assert_eq!(stage.rig.records().last().unwrap()["caller"], "with");
    stage
        .refused(&["-U", "with:without-0123456789abcdef", "-H", BEARER, "https://api.test/"], 403, MISMATCH)
        .await;
    assert!(stage.connect("api.test:443").await.unwrap_err().starts_with("HTTP/1.1 407"));

    let (plain, keyed) = (stage.reeve.url("/routes/api/x"), stage.reeve.url("/routes/keyed"));
    assert_eq!(stage.curl(&[&plain]).await.status, 401);
    stage.refused(&["-H", "Authorization: Bearer without-0123456789abcdef", &keyed], 403, MISMATCH).await;
    assert_eq!(stage.curl(&["-H", "Authorization: Bearer with-0123456789abcdef", &keyed]).await.status, 200);
    let seen = stage.origin.only();
    assert_eq!((&*seen.target, seen.header("authorization")), ("/?key=ghp_r3al%3AS3cret%2BValue", ""));
}

#[tokio::test]
async fn a_secret_needs_tls_and_an_endpoint_that_is_inspected() {
    for (keys, refusal) in [
        (FULL.to_owned(), Some(MISMATCH)),
        ("plaintext: true".to_owned(), Some("uninspected_credentials")),
        (format!("{FULL}, plaintext: true"), None),
    ] {
        let origin = Origin::start(&NAMES, true, echo).await;
        let (port, mut config) = (origin.address.port(), provider(json!({})));
        config["providers"]["p"]["endpoints"] = json!([{"host": "host.reeve.internal", "port": port}]);
        let policy = policy(&[&format!("host: host.reeve.internal, port: {port}, {keys}")]);
        let stage = Stage::before(origin, Rig::new(), &policy, config).await;
        let args = ["-H", BEARER, &format!("http://host.reeve.internal:{port}/")];
        match refusal {
            Some(error) => drop(stage.refused(&args, 403, error).await),
            None => assert_eq!(stage.curl(&args).await.status, 200),
        }
    }
}

#[tokio::test]
async fn a_request_is_signed_again_with_the_real_aws_keys() {
    const HOST: &str = "s3.eu-west-1.aws.test";
    let rig = Rig::new();
    rig.write("id", "AKIDREAL");
    let credentials =
        json!({"AWS_ACCESS_KEY_ID": {"file": "id"}, "AWS_SECRET_ACCESS_KEY": {"file": "token"}});
    let signing =
        "credential_signing: 'sigv4:body', signing_service: s3, credential_binding: { provider: aws }";
    let policy = policy(&[&format!("host: {HOST}, port: 443, {FULL}, {signing}")]);
    let config = json!({"providers": {"aws": {"credentials": credentials}}});
    let stage = Stage::before(Origin::start(&NAMES, false, echo).await, rig, &policy, config).await;
    let url = format!("https://{HOST}/bucket/a%20b?b=2&a=1");
    let got =
        stage.curl(&["--aws-sigv4", "aws:amz:eu-west-1:s3", "-u", "any:thing", "-d", "hello", &url]).await;
    assert_eq!(got.status, 200, "{got:?}");

    let seen = stage.origin.only();
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let hash = |text: &str| hex(digest(&SHA256, text.as_bytes()).as_ref());
    let (names, time) =
        (["content-type", "host", "x-amz-content-sha256", "x-amz-date"], seen.header("x-amz-date"));
    let (headers, signed) =
        (names.map(|name| format!("{name}:{}\n", seen.header(name))).concat(), names.join(";"));
    let canonical = format!("POST\n/bucket/a%20b\na=1&b=2\n{headers}\n{signed}\n{}", hash("hello"));
    let scope = format!("{}/eu-west-1/s3/aws4_request", &time[..8]);
    let to_sign = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hash(&canonical));
    let signature =
        scope.split('/').chain([&*to_sign]).fold(format!("AWS4{SECRET}").into_bytes(), |key, text| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        });
    let expected =
        format!("Credential=AKIDREAL/{scope}, SignedHeaders={signed}, Signature={}", hex(&signature));
    assert_eq!(seen.header("authorization"), format!("AWS4-HMAC-SHA256 {expected}"));
}
