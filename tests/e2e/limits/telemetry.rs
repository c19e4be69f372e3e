//! A collector and a webhook that take nothing, and what may wait for them.

use rustix::process::Signal;
use serde_json::json;

use super::{list, silent_server};
use crate::egress::stage::merged;
use crate::operating::issuer::Issuer;
use crate::support::origin::{Origin, reply};
use crate::support::{Clock, MODERN, Reeve, Rig, eventually, http, in_time};

async fn dropped(reeve: &Reeve, peer: &str) -> usize {
    let scrape = http::agent(None).get(reeve.logged("metrics are at ").await).send().await.unwrap();
    let name = format!("reeve_dropped_total{{peer=\"{peer}\"}} ");
    scrape.text().await.unwrap().lines().find_map(|line| line.strip_prefix(&name)?.parse().ok()).unwrap_or(0)
}

#[tokio::test]
async fn a_span_holds_a_kibibyte_of_a_long_name() {
    let (rig, collector) =
        (Rig::new(), Origin::start(&["localhost"], false, |_| reply(200, &[], "{}")).await);
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({"traces": {"endpoint": format!("http://{}", collector.address)}}));
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    reeve.client("/mcp/a").connect().await.call(&"~".repeat(100_000), json!({})).await;
    let spans =
        eventually("its span", async || collector.take().into_iter().find(|it| it.text().contains('~')))
            .await;
    assert_eq!(spans.text().split(|it| it != '~').map(str::len).max(), Some(1024));
}

#[tokio::test]
async fn spans_past_those_that_may_wait_are_dropped_and_the_rest_hold_the_exit_up_for_three_seconds() {
    let (rig, (collector, url)) = (Rig::with_clock(), silent_server().await);
    rig.configure(&[], json!({"traces": {"endpoint": url}, "metrics": {"listen": "127.0.0.1:0"}}));
    rig.allow_all(&[]);
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp").revision("2025-03-26").connect().await;
    let _unanswered = in_time("the first spans", collector.accept()).await.unwrap();
    let batch = || list(64, |_| client.compose("tools/call", json!({"name": "none"})).to_string());
    for _ in 0..2048 / 64 + 1 {
        assert_eq!(http::exchange(client.post(batch())).await.status, 200);
    }
    // On a slow machine, some of the handshake's spans miss that post and wait too.
    assert!((64..=66).contains(&dropped(&reeve, "traces").await));

    let mut clock = Clock::of(&rig, &reeve);
    reeve.signal(Signal::INT);
    assert!(clock.times(3, reeve.exited()).await.success());
}

#[tokio::test]
async fn notices_past_those_that_may_wait_are_dropped() {
    let (rig, issuer, (hook, url)) = (Rig::new(), Issuer::start().await, silent_server().await);
    let server = rig.fixture("a").stdio().with("shared", true);
    let config = json!({"approvals": {"webhook": {"url": url}}, "metrics": {"listen": "127.0.0.1:0"}});
    rig.configure(&[&server], merged(issuer.for_anyone(), config));
    rig.policy("tool_policies: { a: { ask_rules: [{ tool: echo }] } }");
    let (reeve, mut unanswered) = (rig.serve().await, None);
    // Each subject stays within its own thirty a minute.
    for subject in 0..9 {
        let token = issuer.token(json!({"sub": subject.to_string()}));
        let client = reeve.client("/mcp/a").revision(MODERN).bearer(&token).build();
        for number in 0..30 {
            // No rule may quote a password, so none is proved.
            client
                .start("tools/call", json!({"name": "echo", "arguments": {"password": number.to_string()}}));
            if unanswered.is_none() {
                unanswered = Some(in_time("the first notice", hook.accept()).await.unwrap());
            }
        }
    }
    eventually("every call to be held", async || (rig.queue().await.len() == 270).then_some(())).await;
    eventually("the count", async || (dropped(&reeve, "webhook").await == 270 - 1 - 256).then_some(())).await;
    reeve.logged("too many came at once").await;
    assert!(server.calls_of("echo").is_empty());
}
