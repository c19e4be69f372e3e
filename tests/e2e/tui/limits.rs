//! How much of the past the screen takes, how often it is drawn, and how long it waits for an instance.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use super::Operator;
use crate::support::Rig;

#[tokio::test(flavor = "multi_thread")]
async fn the_past_is_the_last_mebibyte_of_the_audit_log() {
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({}));
    rig.policy("tool_policies: { a: {} }");
    let client = rig.mcp(&["--server", "a"]).connect().await;
    for _ in 0..300 {
        client.call(&"x".repeat(4000), json!({})).await.assert_denied();
    }
    let log = rig.audit_log();
    let recent = log[log.len() - (1 << 20) - 1..].lines().count() - 1;
    assert!(recent < 300);
    Operator::at(&rig).sees(&format!(" {recent} denied"));
}

/// A slow machine only makes it truer.
#[tokio::test(flavor = "multi_thread")]
async fn fifty_frames_take_a_second() {
    let rig = Rig::new();
    let (operator, start) = (Operator::at(&rig), Instant::now());
    for _ in 0..26 {
        operator.presses("4").sees("No instance is running").presses("3").sees("Nothing has been denied");
    }
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_instance_that_is_silent_for_five_seconds_is_shown_as_such() {
    let rig = Rig::new();
    let (reeve, start) = (rig.serve_all(&[]).await, Instant::now());
    let operator = Operator::at(&rig);
    operator.sees("1 instance");
    reeve.signal(Signal::STOP);
    operator.sees("does not answer");
    assert!(start.elapsed() >= Duration::from_secs(5));
    operator.presses("4").sees("said nothing for 5s");
}
