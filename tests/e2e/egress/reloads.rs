//! What a changed policy or secret does to traffic that is under way.

use serde_json::json;

use super::replies::next;
use super::socket::Socket;
use super::stage::{
    BEARER, FULL, NAMES, PLACEHOLDER, READ_ONLY, SECRET, Stage, api, ask, policy, provider, rest,
};
use crate::support::origin::{Origin, reply, write};
use crate::support::{Rig, eventually, in_time, until};

async fn change(stage: &Stage, policy: &str) {
    let reloads = || stage.reeve.stderr().matches("reloaded").count();
    let before = reloads();
    stage.rig.policy(policy);
    until("a reload", || reloads() > before).await;
}

#[tokio::test]
async fn only_what_has_lost_permission_is_ended() {
    let (api, tcp) =
        (format!("host: api.test, port: 443, {FULL}"), "host: api.test, port: 5432, protocol: tcp");
    let other = format!("host: other.test, port: 443, {FULL}");
    let stage = Stage::new(&policy(&[&api, tcp]), json!({})).await;
    let mut socket = Socket::open(&stage).await;
    let mut relay = stage.connect("api.test:5432").await.unwrap();
    let mut events = stage.agent().get("https://api.test/stream").send().await.unwrap();
    let feed = stage.origin.feed();

    change(&stage, &policy(&[&api, tcp, &other])).await;
    write(&feed, "data: 1\n\n");
    assert_eq!(next(&mut events, 9).await, "data: 1\n\n");
    assert_eq!(socket.say("hello").await, "hello");
    assert!(ask(&mut relay, "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n").await.starts_with("HTTP/1.1 200"));
    let mut kept = stage.agent().get("https://other.test/stream").send().await.unwrap();
    let kept_feed = stage.origin.feed();

    change(&stage, &policy(&[&other])).await;
    assert!(in_time("the stream's end", events.chunk()).await.is_err());
    assert_eq!(socket.next().await, "closed 1008");
    assert_eq!(rest(&mut relay).await, "");
    in_time("the upstream to be let go", feed.closed()).await;
    write(&kept_feed, "data: 2\n\n");
    assert_eq!(next(&mut kept, 9).await, "data: 2\n\n");
    assert_eq!(stage.rig.audit_log().matches("ended by a reload").count(), 3);
}

#[tokio::test]
async fn an_open_connections_next_request_meets_the_new_policy() {
    let origin = Origin::start(&NAMES, true, |_| reply(204, &[], "")).await;
    let stage = Stage::before(origin, Rig::new(), &api(FULL), json!({})).await;
    let (mut stream, delete) =
        (stage.secure("api.test", "http/1.1").await, "DELETE / HTTP/1.1\r\nHost: api.test\r\n\r\n");
    assert!(ask(&mut stream, delete).await.starts_with("HTTP/1.1 204"));
    change(&stage, &api(READ_ONLY)).await;
    assert!(ask(&mut stream, delete).await.starts_with("HTTP/1.1 403"));
    stage.origin.only();
}

#[tokio::test]
async fn a_rotated_secret_needs_no_restart() {
    let command = json!({"command": ["cat", "token"]});
    let timed = json!({"command": ["cat", "token"], "refresh": "100ms"});
    // The plain command is run again only because the upstream turns its secret down.
    for (source, status) in [(json!({"file": "token"}), 200), (timed, 200), (command, 401)] {
        let origin = Origin::start(&NAMES, true, move |_| reply(status, &[], SECRET)).await;
        let mut config = provider(json!({}));
        config["providers"]["p"]["credentials"]["TOKEN"] = source;
        let stage = Stage::before(origin, Rig::new(), &api(FULL), config).await;
        stage.rig.write("token", "the-next-secret");
        let got = eventually("the new secret", async || {
            let got = stage.curl(&["-H", BEARER, "https://api.test/"]).await;
            (stage.origin.only().header("authorization") == "Bearer the-next-secret").then_some(got)
        });
        assert_eq!(got.await.body, PLACEHOLDER, "the old secret is still hidden");
    }
}
