//! Running Reeve for a team: JWT callers, who approved, metrics, traces, logs, the webhook and draining.

mod answers;
mod callers;
mod config;
mod draining;
pub(crate) mod issuer;
mod keys;
mod logs;
mod metrics;
mod traces;
mod webhook;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::http::agent;
use crate::support::programs::{installed, run};
use crate::support::{Reeve, Rig, Upstream, in_time};

/// `echo` and `wait` are allowed, `sum` is held, and all else is denied.
const POLICY: &str = "tool_policies: { main: { rules: [{ allow: { tool: { any: [echo, wait] } } }], ask_rules: [{ tool: sum }] } }";

fn sum() -> Value {
    json!({"a": 1, "b": 2})
}

fn hi() -> Value {
    json!({"text": "hi"})
}

fn monitored() -> Value {
    json!({"metrics": {"listen": "127.0.0.1:0"}})
}

/// The fixture server `main` under [`POLICY`].
async fn start(rig: &Rig, config: Value) -> (Upstream, Reeve) {
    let server = rig.fixture("main").stdio();
    rig.configure(&[&server], config);
    rig.policy(POLICY);
    (server, rig.serve().await)
}

async fn get(url: &str) -> (u16, String) {
    let response = in_time("a response", agent(None).get(url).send()).await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// A path on the metrics listener.
async fn monitor(reeve: &Reeve, path: &str) -> String {
    reeve.logged("metrics are at ").await.replace("/metrics", path)
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| line.parse().unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

/// What a parser that is not Reeve's makes of `input`. See `tests/python/formats.py`.
async fn parsed(rig: &Rig, format: &str, input: Value) -> Value {
    let mut python = Command::new(installed("python/.venv/bin/python"));
    python.arg(installed("python/formats.py")).arg(format).arg(rig.write("input.json", input.to_string()));
    let (succeeded, stdout, stderr) = run(python).await;
    assert!(succeeded, "{stderr}");
    stdout.parse().unwrap()
}
