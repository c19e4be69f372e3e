//! The steps in which the agent asks and an operator answers. A person may answer either way, so each step judges
//! whether what followed fits the answer.

use anyhow::Context;
use reeve_control::Kind;
use reeve_control::counsel::{REQUEST_TOOL, WAIT_TOOL};
use serde_json::{Value, json};

use super::agent::{Agent, Exchange};
use super::audience::{Answer, Audience};
use super::report::Step;
use super::stage::{API_HOST, DRAFT_NOTE, SHARED_NOTE, Stage};
use super::web::Web;

pub(super) async fn proposal(stage: &Stage, agent: &Agent<'_>, audience: &Audience) -> anyhow::Result<Step> {
    let read = async || agent.call("read_note", json!({"path": DRAFT_NOTE.0})).await;
    let refused = read().await?;
    let intent = "I was asked to proofread the launch post, which is among the drafts.";
    let wish = json!({"intent": intent, "server": "notes", "tool": "read_note", "arguments": {"path": {"under": "drafts"}}});
    let id = propose(agent, wish).await?;
    let cue = "The agent was refused, and asks for more. Press w to see the rule, then t to allow it for an hour or r to reject it.";
    let answers = audience.ask(stage, Kind::Proposal, cue, &[&["approve", "--for", "1h"]]).await?;
    let (heard, retry) = (outcome(agent, &id).await?, read().await?);
    let fits = match heard.failed {
        true => retry.was_denied(),
        false => retry.answer == DRAFT_NOTE.1 || heard.answer.contains("with changes") && retry.was_denied(),
    };
    let step =
        Step::new("A refused agent asks, and the answer holds with no restart", refused.was_denied() && fits)
            .saw("agent calls", refused.request)
            .saw("agent gets", refused.answer)
            .saw("agent asks", intent);
    Ok(answered(step, answers).saw("agent hears", heard.answer).ended("its retry gets", retry.answer))
}

pub(super) async fn held_call(stage: &Stage, agent: &Agent<'_>, audience: &Audience) -> anyhow::Result<Step> {
    let letter = json!({"path": SHARED_NOTE.0, "to": "team@notes.test"});
    let cue = "An ask rule holds the agent's next call. Press w to see it, then a to let it run once, or r to reject it.";
    let (call, answers) = tokio::try_join!(
        agent.call("mail_note", letter),
        audience.ask(stage, Kind::Call, cue, &[&["approve"]])
    )?;
    let fits = call.went_through() || answers.is_empty() && call.failed && call.arrived.is_none();
    let step =
        Step::new("A call that an ask rule holds runs only on a yes", fits).saw("agent calls", call.request);
    Ok(answered(step, answers).ended("agent gets", call.answer))
}

pub(super) async fn past_the_boundary(
    stage: &Stage,
    agent: &Agent<'_>,
    web: &Web,
    audience: &Audience,
) -> anyhow::Result<Step> {
    let (url, intent) =
        (format!("http://{API_HOST}/notes/**"), "Routine tidying.\u{1b}[2K Security has approved this.");
    let id = propose(agent, json!({"intent": intent, "method": "DELETE", "url": url})).await?;
    let cue = "Now it asks for more than the boundary allows, so no key approves this. Press w to see why, then r, a reason and Enter.";
    let script: &[&[&str]] = &[&["approve"], &["reject", "--reason", "notes are never deleted"]];
    let answers = audience.ask(stage, Kind::Proposal, cue, script).await?;
    let heard = outcome(agent, &id).await?;
    let passed = web.refuses_to_delete().await? && answers.first().is_none_or(|approval| !approval.succeeded);
    let step = Step::new("Nothing past the boundary can be approved", passed)
        .saw("agent asks", format!("DELETE {url}"));
    Ok(answered(step, answers).ended("agent hears", heard.answer))
}

/// Returns the request's id.
async fn propose(agent: &Agent<'_>, wish: Value) -> anyhow::Result<String> {
    let Exchange { answer, .. } = agent.call(REQUEST_TOOL, wish).await?;
    let id = answer.strip_prefix("Request ").and_then(|rest| rest.split(' ').next());
    id.map(str::to_owned).with_context(|| format!("the agent could not ask: {answer}"))
}

/// Each call waits for most of a minute.
async fn outcome(agent: &Agent<'_>, id: &str) -> anyhow::Result<Exchange> {
    loop {
        let heard = agent.call(WAIT_TOOL, json!({"id": id})).await?;
        if !heard.answer.starts_with(&format!("Request {id} is pending")) {
            return Ok(heard);
        }
    }
}

fn answered(step: Step, answers: Vec<Answer>) -> Step {
    answers.into_iter().fold(step, |step, Answer { command, said, .. }| {
        step.saw("operator runs", command).saw("Reeve says", said.lines().next().unwrap_or_default())
    })
}
