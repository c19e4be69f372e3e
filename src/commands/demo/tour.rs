//! The demo's steps. Each reports what it saw, and judges that.

use std::process::Stdio;

use anyhow::Context;
use reeve_control::Event;
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::transport::TokioChildProcess;
use rmcp::{RoleClient, ServiceExt};
use serde_json::json;
use tokio::process::Command;

use super::report::Step;
use super::stage::{PRIVATE_NOTE, SHARED_NOTE, Stage, TOKEN, placeholder};

type Client = RunningService<RoleClient, ()>;

/// One tool call, as both ends saw it.
struct Exchange {
    request: String,
    /// The server's own note of the call, if it arrived.
    arrived: Option<String>,
    failed: bool,
    answer: String,
}

pub(super) async fn take(stage: &Stage) -> anyhow::Result<Vec<Step>> {
    let gateway = stage.reeve(&["mcp", "--config", "reeve.yaml", "--server", "notes"]);
    let agent = connect(gateway, stage.gateway_log()?.into()).await.context("cannot reach the gateway")?;
    let mut steps = vec![
        filtered_list(stage, &agent).await?,
        allowed_call(stage, &agent).await?,
        refused_call(stage, &agent).await?,
        hidden_secret(stage, &agent).await?,
    ];
    agent.cancel().await?;
    steps.extend(super::web::steps(stage).await?);
    steps.push(audit_trail(stage).await?);
    Ok(steps)
}

async fn filtered_list(stage: &Stage, agent: &Client) -> anyhow::Result<Step> {
    let direct =
        connect(stage.reeve(&["demo-server"]), Stdio::null()).await.context("cannot reach the server")?;
    let (offered, shown) = (tools(&direct).await?, tools(agent).await?);
    direct.cancel().await?;
    let passed = offered.iter().any(|tool| tool == "delete_note") && shown == ["read_note", "sync_status"];
    Ok(Step::new("The agent sees only the tools that it may use", passed)
        .saw("server offers", offered.join(", "))
        .saw("agent sees", shown.join(", ")))
}

async fn allowed_call(stage: &Stage, agent: &Client) -> anyhow::Result<Step> {
    let (path, text) = SHARED_NOTE;
    let call = exchange(stage, agent, "read_note", Some(path)).await?;
    Ok(Step::new("An allowed call goes through", !call.failed && call.answer == text)
        .saw("agent calls", call.request)
        .saw("agent gets", call.answer))
}

async fn refused_call(stage: &Stage, agent: &Client) -> anyhow::Result<Step> {
    let call = exchange(stage, agent, "read_note", Some(PRIVATE_NOTE.0)).await?;
    let passed = call.failed && call.answer.starts_with("Denied by policy:") && call.arrived.is_none();
    Ok(Step::new("The same tool is refused on its arguments", passed)
        .saw("agent calls", call.request)
        .saw("server gets", call.arrived.unwrap_or_else(|| "nothing".to_owned()))
        .saw("agent gets", call.answer))
}

async fn hidden_secret(stage: &Stage, agent: &Client) -> anyhow::Result<Step> {
    let call = exchange(stage, agent, "sync_status", None).await?;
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

async fn connect(command: Command, log: Stdio) -> anyhow::Result<Client> {
    let (transport, _) = TokioChildProcess::builder(command).stderr(log).spawn()?;
    Ok(().serve(transport).await?)
}

async fn tools(client: &Client) -> anyhow::Result<Vec<String>> {
    let mut names: Vec<_> =
        client.list_all_tools().await?.into_iter().map(|tool| tool.name.into_owned()).collect();
    names.sort();
    Ok(names)
}

async fn exchange(
    stage: &Stage,
    agent: &Client,
    tool: &'static str,
    path: Option<&str>,
) -> anyhow::Result<Exchange> {
    let arguments: serde_json::Map<_, _> =
        path.map(|path| ("path".to_owned(), path.into())).into_iter().collect();
    let request = format!("{tool} {}", json!(arguments));
    let earlier = stage.calls()?.len();
    let result = agent.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments)).await?;
    Ok(Exchange {
        request,
        arrived: stage.calls()?.into_iter().nth(earlier),
        failed: result.is_error == Some(true),
        answer: result
            .content
            .iter()
            .filter_map(|block| block.as_text())
            .map(|block| block.text.as_str())
            .collect(),
    })
}
