//! The demo's steps. Each reports what it saw, and judges that.

use std::process::Stdio;

use anyhow::Context;
use reeve_control::Event;
use reeve_control::counsel::{REQUEST_TOOL, WAIT_TOOL};
use serde_json::json;

use super::agent::Agent;
use super::asking;
use super::audience::Audience;
use super::report::Step;
use super::stage::{PRIVATE_NOTE, SHARED_NOTE, Stage, TOKEN, placeholder};
use super::web::{self, Web};

pub(super) async fn take(
    stage: &Stage,
    agent: &Agent<'_>,
    web: &Web,
    audience: &mut Audience,
) -> anyhow::Result<()> {
    audience.show(filtered_list(stage, agent).await?).await;
    audience.show(allowed_call(agent).await?).await;
    audience.show(refused_call(agent).await?).await;
    audience.show(hidden_secret(agent).await?).await;
    audience.show(web::swapped_token(web).await?).await;
    audience.show(web::refused_method(web).await?).await;
    audience.show(web::refused_mutation(web).await?).await;
    audience.show(audit_trail(stage).await?).await;
    if stage.unproved.is_none() {
        let step = asking::proposal(stage, agent, audience).await?;
        audience.show(step).await;
        audience.pause().await;
        let step = asking::held_call(stage, agent, audience).await?;
        audience.show(step).await;
        audience.pause().await;
        let step = asking::past_the_boundary(stage, agent, web, audience).await?;
        audience.show(step).await;
        audience.pause().await;
    }
    Ok(())
}

async fn filtered_list(stage: &Stage, agent: &Agent<'_>) -> anyhow::Result<Step> {
    let direct =
        Agent::connect(stage, &["demo-server"], Stdio::null()).await.context("cannot reach the server")?;
    let (offered, mut shown) = (direct.tools().await?, agent.tools().await?);
    direct.leave().await?;
    // Reeve's own, which come up later.
    shown.retain(|tool| tool != REQUEST_TOOL && tool != WAIT_TOOL);
    let passed = offered.iter().any(|tool| tool == "delete_note")
        && shown == ["mail_note", "read_note", "sync_status"];
    Ok(Step::new("The agent sees only the tools that it may use", passed)
        .saw("server offers", offered.join(", "))
        .saw("agent sees", shown.join(", ")))
}

async fn allowed_call(agent: &Agent<'_>) -> anyhow::Result<Step> {
    let (path, text) = SHARED_NOTE;
    let call = agent.call("read_note", json!({"path": path})).await?;
    Ok(Step::new("An allowed call goes through", !call.failed && call.answer == text)
        .saw("agent calls", call.request)
        .saw("agent gets", call.answer))
}

async fn refused_call(agent: &Agent<'_>) -> anyhow::Result<Step> {
    let call = agent.call("read_note", json!({"path": PRIVATE_NOTE.0})).await?;
    Ok(Step::new("The same tool is refused on its arguments", call.was_denied())
        .saw("agent calls", call.request)
        .saw("server gets", call.arrived.unwrap_or_else(|| "nothing".to_owned()))
        .saw("agent gets", call.answer))
}

async fn hidden_secret(agent: &Agent<'_>) -> anyhow::Result<Step> {
    let call = agent.call("sync_status", json!({})).await?;
    let sent =
        call.arrived.as_deref().and_then(|note| note.strip_prefix("sync_status ")).unwrap_or("nothing");
    let passed = sent.contains(TOKEN) && call.answer == sent.replace(TOKEN, &placeholder());
    Ok(Step::new("The server leaks its token, and the agent never sees it", passed)
        .saw("agent calls", call.request)
        .saw("server says", sent)
        .saw("agent gets", call.answer))
}

async fn audit_trail(stage: &Stage) -> anyhow::Result<Step> {
    let events = stage.reeve(&["events", "--output", "json"]).output().await?;
    let events = serde_json::Deserializer::from_slice(&events.stdout).into_iter::<Event>();
    let mut calls = events.collect::<Result<Vec<_>, _>>().context("cannot read the audit log")?;
    calls.retain(|event| event.method == "tools/call" || event.host.is_some());
    let verdicts: Vec<_> = calls.iter().map(|call| json!(call.verdict)).collect();

    let verification = stage.reeve(&["audit", "verify"]).output().await?;
    let expected = ["allow", "deny", "allow", "allow", "deny", "allow", "deny"];
    let passed = verification.status.success() && verdicts == expected;
    let mut step = Step::new("Every decision is in a hash-chained audit log", passed);
    for (call, verdict) in calls.iter().zip(&verdicts) {
        let what = format!("{} {}", call.method, call.target.as_deref().unwrap_or_default());
        step = step.saw(verdict.as_str().unwrap_or_default(), what);
    }
    Ok(step.saw("audit verify", String::from_utf8_lossy(&verification.stdout).trim()))
}
