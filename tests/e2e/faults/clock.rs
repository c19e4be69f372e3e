//! A clock that jumps, forward and back. libfaketime sets it for the one instance.

use std::process::Command;

use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::site::{Agent, DENIED, POLICY, Site, WAYS, Way};
use crate::egress::stage::{ask, rest};
use crate::operating::issuer::{Issuer, in_seconds};
use crate::support::programs::{self, FAKETIME};
use crate::support::{MODERN, eventually, in_time};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// To this many seconds from the real time.
fn set_clock(site: &Site, offset: i64) {
    site.rig.write("clock", format!("{offset:+}"));
}

async fn start(site: &Site) -> Agent {
    set_clock(site, 0);
    let wrapper = ["bwrap --die-with-parent --dev-bind / /", &FAKETIME].join(" ");
    let mut serve = site.serve(&wrapper.split(' ').collect::<Vec<_>>());
    site.start_with(
        serve.env("FAKETIME_TIMESTAMP_FILE", site.rig.path("clock")).env("FAKETIME_NO_CACHE", "1"),
    )
    .await
}

async fn reload(site: &Site, agent: &Agent) {
    site.rig.policy(&POLICY.replace("/open", "/reloaded"));
    agent.until_passing("/reloaded/a").await;
}

#[tokio::test]
async fn a_grant_that_a_jump_forward_has_ended_stays_ended_when_the_clock_comes_back() {
    let site = Site::new(json!({})).await;
    let (rig, agent) = (&site.rig, start(&site).await);
    agent.grant(rig, "/hour", &["--for", "1h"]).await;
    agent.grant(rig, "/day", &["--for", "1d"]).await;
    agent.passes("/hour").await;

    set_clock(&site, 2 * HOUR);
    agent.until_refused("/hour", DENIED).await;
    let export = async || rig.says(&["policy", "export", "--config", "reeve.yaml"]).await;
    eventually("its end on disk", async || (!export().await.contains("/hour")).then_some(())).await;
    set_clock(&site, 0);
    reload(&site, &agent).await;
    agent.is_refused("/hour").await;
    agent.passes("/day").await;

    agent.grant(rig, "/again", &["--for", "1min"]).await;
    agent.passes("/again").await;
    site.start().await.is_refused("/hour").await;
}

#[tokio::test]
async fn a_jump_back_does_not_lengthen_a_grant() {
    let site = Site::new(json!({})).await;
    let (rig, agent) = (&site.rig, start(&site).await);
    agent.grant(rig, "/hour", &["--for", "1h"]).await;
    agent.grant(rig, "/brief", &["--for", "10s"]).await;
    set_clock(&site, -DAY);
    agent.passes("/brief").await;
    agent.until_refused("/brief", DENIED).await;
    agent.passes("/hour").await;
}

#[tokio::test]
async fn a_jump_neither_refills_a_rate_limit_nor_breaks_the_audit_chain() {
    let site = Site::new(json!({})).await;
    let token = site.rig.write("token", "a-token-that-is-long-enough");
    let bot = json!({"token": {"file": token}, "rate_limit": "6/h"});
    site.configure(json!({"clients": {"bot": bot}, "audit": {"max_file_bytes": "2KiB"}}));
    let agent = start(&site).await.holding("a-token-that-is-long-enough");
    let offsets = [0, 400 * DAY, -400 * DAY];
    for (at, offset) in offsets.into_iter().enumerate() {
        set_clock(&site, offset);
        agent.passes(&format!("/open/{at}")).await;
    }
    for offset in offsets {
        set_clock(&site, offset);
        for way in WAYS {
            assert!(agent.send(way, "/open/over").await.unwrap_err().contains("rate limit"));
        }
    }

    let events = site.rig.says(&["events", "--output", "json"]).await;
    assert_eq!(events, site.rig.audit_log());
    let time = |path: &str| -> Value {
        site.rig.records().iter().find(|it| it["target"] == path).unwrap()["time"].clone()
    };
    assert!(
        time("/open/2").as_str() < time("/open/0").as_str()
            && time("/open/0").as_str() < time("/open/1").as_str()
    );
    site.assert_accounted_for(&["/open/0", "/open/1", "/open/2"]).await;
}

impl Agent {
    fn holding(self, token: &str) -> Self {
        let proxy = reqwest::Proxy::all(&self.reeve.origin).unwrap();
        let proxy = proxy.custom_http_auth(format!("Bearer {token}").parse().unwrap());
        let http = reqwest::Client::builder().proxy(proxy).tls_certs_only([]).build().unwrap();
        Agent { mcp: self.reeve.client("/mcp/main").revision(MODERN).bearer(token).build(), http, ..self }
    }
}

#[tokio::test]
async fn a_jwt_and_what_it_opened_last_only_while_the_clock_is_within_its_times() {
    let (issuer, site) = (Issuer::start().await, Site::new(json!({})).await);
    site.configure(issuer.for_anyone());
    let token = issuer.token(json!({"nbf": in_seconds(0), "exp": in_seconds(HOUR)}));
    let agent = start(&site).await.holding(&token);
    agent.until_passing("/open/before").await;
    let listen =
        agent.mcp.compose("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let listen = in_time("a stream", agent.mcp.post(listen).send()).await.unwrap();
    let mut tunnel = TcpStream::connect(agent.reeve.address()).await.unwrap();
    let head = ask(
        &mut tunnel,
        &format!("CONNECT api.test:80 HTTP/1.1\r\nProxy-Authorization: Bearer {token}\r\n\r\n"),
    )
    .await;
    assert!(head.contains(" 200 ") && listen.status() == 200, "{head}");
    ask(&mut tunnel, "HEAD /open/before HTTP/1.1\r\nHost: api.test\r\n\r\n").await;

    set_clock(&site, 2 * HOUR);
    agent.is_refused("/open/late").await;
    in_time("the listen's end", listen.bytes()).await.ok();
    rest(&mut tunnel).await;
    set_clock(&site, -HOUR);
    agent.is_refused("/open/early").await;
    set_clock(&site, 0);
    agent.until_passing("/open/after").await;
    site.assert_accounted_for(&["/open/before", "/open/after"]).await;
}

#[tokio::test]
async fn a_leaf_certificate_is_good_by_the_clock_of_the_moment() {
    let site = Site::new(json!({})).await;
    site.trust_the_authority().await;
    let agent = start(&site).await;
    for offset in [0, 400 * DAY, 0, -12 * HOUR] {
        set_clock(&site, offset);
        let mut client = Command::new("openssl");
        client.args([
            "s_client",
            "-verify_return_error",
            "-connect",
            "api.test:443",
            "-servername",
            "api.test",
        ]);
        client.arg("-proxy").arg(agent.reeve.address());
        client.arg("-CAfile").arg(site.rig.path("ca.pem")).arg("-attime").arg(in_seconds(offset).to_string());
        let (is_good, _, error) = programs::run(client).await;
        assert!(is_good, "{offset}: {error}");
    }
    assert_eq!(agent.send(Way::Tunnel, "/open/a").await, Ok(()));
}
