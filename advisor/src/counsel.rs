//! All that an agent's traffic can cause. None of it answers an item.

use std::sync::Arc;

use reeve_control::counsel::{Asker, Attempt, Counsel, Definition, Later, Pinning, Ruling};
use serde_json::Value;

use crate::{Advisor, Error, agent};

fn warn_unpinned(error: &Error) {
    tracing::error!("tools are withheld, since their pins cannot be checked: {error}");
}

impl Counsel for Advisor {
    fn takes_proposals(&self) -> bool {
        self.situation.read().options.takes_proposals
    }

    fn refused(self: Arc<Self>, attempt: Attempt) {
        self.agents.note_refusal(&attempt.event);
        if attempt.request.is_some() {
            self.queue_draft(attempt);
        }
    }

    fn hold(self: Arc<Self>, attempt: Attempt, identity: [u8; 32]) -> Later<Ruling> {
        Box::pin(self.hold_call(attempt, identity))
    }

    fn pinning(&self, server: &str, tool: &str) -> Pinning {
        if !self.situation.read().options.pins_tools {
            return Pinning::Unpinned;
        }
        self.pinning_of(server, tool).inspect_err(warn_unpinned).unwrap_or(Pinning::Broken)
    }

    fn vet(&self, server: &str, tools: &[Definition<'_>]) -> Vec<bool> {
        if !self.situation.read().options.pins_tools || self.pins.all_match(server, tools) {
            return vec![true; tools.len()];
        }
        self.check_pins(server, tools).inspect_err(warn_unpinned).unwrap_or_else(|_| vec![false; tools.len()])
    }

    fn tools(&self) -> Vec<Value> {
        agent::tools()
    }

    fn call_tool(
        self: Arc<Self>,
        asker: Asker,
        tool: &str,
        arguments: &str,
    ) -> Later<Result<String, String>> {
        Box::pin(self.run_tool(asker, tool.into(), arguments.into()))
    }

    fn serve(self: Arc<Self>, asker: Asker, method: &str, target: &str, body: &[u8]) -> Later<(u16, Value)> {
        Box::pin(self.serve_api(asker, method.into(), target.into(), body.into()))
    }
}
