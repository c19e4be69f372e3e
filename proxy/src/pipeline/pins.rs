//! A tool that differs from its pin is neither listed nor called.

use std::borrow::Cow;

use reeve_control::counsel::{Definition, Unchecked};
use reeve_policies::json::Json;
use reeve_policies::mcp::Revision;
use reeve_policies::text::Quoted;

use super::Pipeline;
use crate::credentials::Scrubber;

pub(crate) fn withheld(tool: &str) -> String {
    format!("the tool {} has changed, and is withheld until an operator accepts the change", Quoted(tool))
}

impl Pipeline {
    /// Those of a server's tools that match their pins. One that is new gets its pin now. Pins are stored and
    /// shown, so tools that have not been scrubbed yet need a `scrubber`.
    pub(crate) async fn as_pinned<'a>(
        &self,
        server: &str,
        revision: Revision,
        mut tools: Vec<Json<'a>>,
        scrubber: Option<&Scrubber>,
    ) -> Result<Vec<Json<'a>>, Unchecked> {
        let vetting = {
            let clean = |text| scrubber.map_or(Cow::Borrowed(text), |scrubber| scrubber.scrub_text(text));
            let names: Vec<_> = tools
                .iter()
                .map(|tool| tool.get("name").and_then(Json::as_str).unwrap_or_default())
                .collect();
            let texts: Vec<_> =
                names.iter().zip(&tools).map(|(name, tool)| (clean(name), clean(tool.text()))).collect();
            let definitions =
                texts.iter().map(|(name, json)| Definition { name, json, revision: revision.as_str() });
            self.counsel.clone().vet(server, &definitions.collect::<Vec<_>>())
        };
        let mut verdicts = vetting.await?.into_iter();
        tools.retain(|_| verdicts.next() == Some(true));
        Ok(tools)
    }
}
