//! A tool that differs from its pin is neither listed nor called.

use reeve_control::counsel::Definition;
use reeve_policies::json::Json;
use reeve_policies::text::Quoted;

use super::Pipeline;

pub(crate) fn withheld(tool: &str) -> String {
    format!("the tool {} has changed, and is withheld until an operator accepts the change", Quoted(tool))
}

impl Pipeline {
    /// Those of a server's tools that match their pins. One that is new gets its pin now.
    pub(crate) fn as_pinned<'a>(&self, server: &str, mut tools: Vec<Json<'a>>) -> Vec<Json<'a>> {
        let names: Vec<_> =
            tools.iter().map(|tool| tool.get("name").and_then(Json::as_str).unwrap_or_default()).collect();
        let definitions = names.iter().zip(&tools).map(|(name, tool)| Definition { name, json: tool.text() });
        let mut verdicts = self.counsel.vet(server, &definitions.collect::<Vec<_>>()).into_iter();
        tools.retain(|_| verdicts.next() == Some(true));
        tools
    }
}
