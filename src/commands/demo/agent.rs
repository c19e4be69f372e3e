//! The demo's agent: a real MCP client that follows a script.

use std::process::Stdio;

use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::transport::TokioChildProcess;
use rmcp::{RoleClient, ServiceExt};
use serde_json::Value;

use super::stage::Stage;

pub(super) struct Agent<'s> {
    client: RunningService<RoleClient, ()>,
    stage: &'s Stage,
}

/// One tool call, as both ends saw it.
pub(super) struct Exchange {
    pub request: String,
    /// The server's own note of the call, if it arrived.
    pub arrived: Option<String>,
    pub failed: bool,
    pub answer: String,
}

impl<'s> Agent<'s> {
    /// To `reeve ARGS`.
    pub(super) async fn connect(stage: &'s Stage, args: &[&str], log: Stdio) -> anyhow::Result<Self> {
        let (transport, _) = TokioChildProcess::builder(stage.reeve(args)).stderr(log).spawn()?;
        Ok(Agent { client: ().serve(transport).await?, stage })
    }

    pub(super) async fn leave(self) -> anyhow::Result<()> {
        Ok(self.client.cancel().await.map(drop)?)
    }

    pub(super) async fn tools(&self) -> anyhow::Result<Vec<String>> {
        let mut names: Vec<_> =
            self.client.list_all_tools().await?.into_iter().map(|tool| tool.name.into_owned()).collect();
        names.sort();
        Ok(names)
    }

    pub(super) async fn call(&self, tool: &'static str, arguments: Value) -> anyhow::Result<Exchange> {
        let (request, earlier) = (format!("{tool} {arguments}"), self.stage.calls()?.len());
        let call = CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(arguments)?);
        let result = self.client.call_tool(call).await?;
        let texts = result.content.iter().filter_map(|block| block.as_text());
        Ok(Exchange {
            request,
            arrived: self.stage.calls()?.into_iter().nth(earlier),
            failed: result.is_error == Some(true),
            answer: texts.map(|block| block.text.as_str()).collect(),
        })
    }
}

impl Exchange {
    pub(super) fn was_denied(&self) -> bool {
        self.failed && self.answer.starts_with("Denied by policy:") && self.arrived.is_none()
    }

    pub(super) fn went_through(&self) -> bool {
        !self.failed && self.arrived.is_some()
    }
}
