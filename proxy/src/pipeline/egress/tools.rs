//! The tools of an MCP server that an agent reaches over the network: which are listed, and which are withheld.

use std::borrow::Cow;

use reeve_control::counsel::Pinning;
use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::mcp::Revision;

use super::{Asked, Denial, Grant};
use crate::mcp::headers::VERSION;
use crate::pipeline::Pipeline;
use crate::pipeline::pins::withheld;

/// What an MCP request has to do with tools.
#[derive(Default)]
pub(super) struct ToolUse<'a> {
    /// Whether its response may list them.
    pub(super) may_list: bool,
    pub(super) called: Vec<Cow<'a, str>>,
}

impl Asked {
    pub(super) fn tool_use(&self) -> ToolUse<'_> {
        let Some(json) = self.body.as_ref().and_then(|body| Json::parse(body).ok()) else {
            // A stream may replay any earlier reply.
            return ToolUse { may_list: true, called: Vec::new() };
        };
        let mut found = ToolUse::default();
        for message in json.as_array().unwrap_or_else(|| vec![json]).into_iter().filter_map(Json::as_object) {
            match message.get_str("method").as_deref() {
                Some("tools/list") => found.may_list = true,
                Some("tools/call") => {
                    found.called.extend(message.get_object("params").and_then(|it| it.get_str("name")));
                }
                _ => {}
            }
        }
        found
    }

    /// What its tools are pinned under. `path` is canonical.
    fn server_name(&self, path: &str) -> String {
        format!("{}{path}", self.passage.place)
    }
}

impl Pipeline {
    /// The result of a `tools/list`, without the tools that could never be called or that have changed. None if it
    /// cannot be passed on.
    pub(crate) async fn filter_tools(&self, grant: &Grant, result: Json<'_>) -> Option<JsonBuf> {
        let (policy, asked) = (self.policy(&grant.asked.passage.caller), &grant.asked);
        let (shown, server) = asked.with_head(|head| {
            let route = policy.route(&asked.passage.destination(), head).ok()?;
            Some((route.filter_tools(result)?, asked.server_name(route.path())))
        })?;
        let shown = shown.as_json().as_object()?;
        // Only the first revisions' clients name none.
        let revision = asked.headers.get(VERSION).and_then(|it| Revision::parse(it.to_str().ok()?));
        let revision = revision.unwrap_or(Revision::V2024_11_05);
        let tools =
            self.as_pinned(&server, revision, shown.get("tools")?.as_array()?, grant.scrubber.as_deref());
        // The response's head has gone, so there is no better way to fail than to list none.
        let tools = JsonBuf::array(tools.await.unwrap_or_default());
        Some(shown.with("tools", tools.as_json()).to_buf())
    }

    /// Refuses a call to a tool that was left out of its last list for having changed.
    pub(super) async fn check_pins(
        &self,
        asked: &Asked,
        path: &str,
        tools: &[Cow<'_, str>],
    ) -> Result<(), Denial> {
        let server = asked.server_name(path);
        for tool in tools {
            match self.counsel.clone().pinning(&server, tool).await {
                Ok(Pinning::Unpinned | Pinning::Kept) => {}
                Ok(Pinning::Broken) => return Err(Denial::not_approved(withheld(tool))),
                Err(unchecked) => return Err(Denial::not_approved(unchecked.to_string())),
            }
        }
        Ok(())
    }
}
