//! The issuer's keys: their algorithms, their rotation, and an issuer that is down.

use std::time::Instant;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::callers::knock;
use super::issuer::{Issuer, in_seconds, jwk, sign};
use super::{get, parsed, start};
use crate::egress::stage::{FULL, Stage, ask, policy, rest};
use crate::support::{Rig, eventually};

#[tokio::test]
async fn tokens_that_pyjwt_signs_pass_in_every_algorithm() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let made = parsed(&rig, "jwts", issuer.claims(json!({}))).await;
    issuer.serve(made["keys"].clone());
    let (server, reeve) = start(&rig, issuer.for_anyone()).await;
    for (algorithm, token) in made["tokens"].as_object().unwrap() {
        let token = token.as_str().unwrap();
        assert_eq!(knock(&reeve, "/mcp", token).await.status, 200, "{algorithm}");
        let forged = sign("own", json!({}), &issuer.claims(json!({"sub": "root"})));
        let mut parts: Vec<_> = token.split('.').collect();
        parts[1] = forged.split('.').nth(1).unwrap();
        assert_eq!(knock(&reeve, "/mcp", &parts.join(".")).await.status, 401, "{algorithm}");
    }
    assert_eq!(server.calls_of("echo").len(), 9);
}

#[tokio::test]
async fn a_new_key_works_at_once_and_unknown_ones_cause_few_fetches() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let (_, reeve) = start(&rig, issuer.for_anyone()).await;
    let status = async |key: String| {
        knock(&reeve, "/mcp", &sign(&key, json!({}), &issuer.claims(json!({})))).await.status
    };
    eventually("the keys", async || (get(&reeve.url("/readyz")).await.0 == 200).then_some(())).await;
    assert_eq!([status("first".into()).await, status("first".into()).await], [200, 200]);
    assert_eq!(issuer.fetches(), 1);

    let started = Instant::now();
    let brief = sign("late", json!({}), &issuer.claims(json!({"exp": in_seconds(4)})));
    issuer.serve(json!([jwk("second")]));
    assert_eq!(status("second".into()).await, 200);
    let flood = (0..30).map(|number| format!("unknown-{number}")).chain(["first".into()]);
    issuer.serve(json!([jwk("second"), jwk("late")]));
    // It expires while it waits for the next fetch.
    let (flood, late) = tokio::join!(join_all(flood.map(status)), knock(&reeve, "/mcp", &brief));
    assert_eq!(flood, [401; 31]);
    assert!(late.status == 401 && late.body.raw.contains("has expired"), "{late:?}");
    assert!(issuer.fetches() as u64 <= 1 + started.elapsed().as_secs() / 5);

    issuer.serve(json!([jwk("third")]));
    reeve.signal(Signal::HUP);
    eventually("the key to be dropped", async || (status("second".into()).await == 401).then_some(())).await;
}

#[tokio::test]
async fn a_withdrawn_key_ends_the_tunnels_that_it_opened_and_no_others() {
    let issuer = Issuer::start().await;
    issuer.serve(json!([jwk("stolen"), jwk("kept")]));
    let endpoints =
        policy(&[&format!("host: api.test, port: 80, {FULL}"), "host: other.test, port: 80, protocol: tcp"]);
    let stage = Stage::new(&endpoints, issuer.for_anyone()).await;
    let head = |host| format!("HEAD /a HTTP/1.1\r\nHost: {host}\r\n\r\n");
    let open = async |key, host| {
        let (mut stream, token) = (stage.port().await, sign(key, json!({}), &issuer.claims(json!({}))));
        let connect = format!("CONNECT {host}:80 HTTP/1.1\r\nProxy-Authorization: Bearer {token}\r\n\r\n");
        for request in [connect, head(host)] {
            assert!(ask(&mut stream, &request).await.contains(" 200 "), "{request}");
        }
        stream
    };
    let mut tunnels = Vec::new();
    for host in ["api.test", "other.test"] {
        tunnels.push((host, open("stolen", host).await, open("kept", host).await));
    }
    // A key stays the same one through a fetch that still lists it.
    for keys in [json!([jwk("kept"), jwk("stolen")]), json!([jwk("kept")])] {
        issuer.fetches();
        issuer.serve(keys);
        stage.reeve.signal(Signal::HUP);
        eventually("a fetch", async || (issuer.fetches() > 0).then_some(())).await;
    }
    for (host, mut stolen, mut kept) in tunnels {
        rest(&mut stolen).await;
        stage.origin.take();
        stolen.write_all(head(host).as_bytes()).await.ok();
        assert!(ask(&mut kept, &head(host)).await.contains(" 200 "));
        stage.origin.only();
    }
}

#[tokio::test]
async fn an_issuer_that_is_down_lets_in_only_the_keys_that_are_known() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    issuer.serve(Value::Null);
    let (server, reeve) = start(&rig, issuer.for_anyone()).await;
    assert!(reeve.logged("cannot fetch the keys").await.contains("HTTP 500"));
    assert_eq!(get(&reeve.url("/readyz")).await, (503, "the issuer's keys cannot be fetched\n".into()));
    assert_eq!(knock(&reeve, "/mcp", &issuer.token(json!({}))).await.status, 503);
    assert!(server.pids().is_empty());

    issuer.serve(json!([jwk("first")]));
    reeve.logged("can be fetched again").await;
    issuer.serve(Value::Null);
    reeve.signal(Signal::HUP);
    eventually("a failure", async || {
        (reeve.stderr().matches("cannot fetch the keys").count() == 2).then_some(())
    })
    .await;
    assert_eq!(knock(&reeve, "/mcp", &issuer.token(json!({}))).await.status, 200);
    assert_eq!(get(&reeve.url("/readyz")).await.0, 200);
}

#[tokio::test]
async fn an_instance_is_not_ready_while_its_issuer_lists_no_key() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    issuer.serve(json!([{"kty": "oct", "k": "AAAA"}]));
    let (_, reeve) = start(&rig, issuer.for_anyone()).await;
    let is_ready = async |status, why: &str| {
        let expected = (status, format!("{why}\n"));
        eventually(why, async || (get(&reeve.url("/readyz")).await == expected).then_some(())).await;
    };
    is_ready(503, "the issuer lists no key that can be used").await;
    reeve.logged("every JWT is refused").await;
    issuer.serve(json!([jwk("first")]));
    is_ready(200, "ok").await;
}

#[tokio::test]
async fn metadata_must_be_the_issuers_own_unless_the_keys_are_named() {
    let (rig, issuer) = (Rig::new(), Issuer::start().await);
    let (mut config, spelled) = (issuer.for_anyone(), format!("{}/", issuer.url));
    config["oidc"] = json!({"issuer": spelled, "audience": ["one", "two"]});
    let (server, reeve) = start(&rig, config.clone()).await;
    assert!(reeve.logged("its metadata names the issuer").await.contains(&issuer.url));
    assert_eq!(issuer.fetches(), 0);

    config["oidc"]["jwks_uri"] = format!("{}/keys", issuer.url).into();
    rig.configure(&[&server], config);
    reeve.logged("can be fetched again").await;
    assert_eq!(knock(&reeve, "/mcp", &issuer.token(json!({"iss": spelled, "aud": "two"}))).await.status, 200);
    let metadata = get(&reeve.url("/.well-known/oauth-protected-resource/mcp")).await.1;
    assert_eq!(metadata.parse::<Value>().unwrap()["resource"], reeve.url("/mcp"));
}
