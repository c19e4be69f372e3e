//! All that an agent's traffic can cause. None of it answers an item.

use std::future::ready;
use std::sync::Arc;

use reeve_control::counsel::{Asker, Attempt, Counsel, Definition, Later, Pinning, Ruling, Unchecked};
use serde_json::Value;

use crate::store::BUSY_TIMEOUT;
use crate::{Advisor, Error, agent};

impl Advisor {
    /// The store may be locked, so no request's thread reads it. One at a time, so that a wait ties up one thread.
    fn with_pins<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Advisor) -> Result<T, Error> + Send + 'static,
    ) -> Later<Result<T, Unchecked>> {
        Box::pin(async move {
            let done = match tokio::time::timeout(BUSY_TIMEOUT, self.pins.turn.clone().lock_owned()).await {
                Ok(turn) => {
                    let in_turn = move |advisor: &Advisor| {
                        let _turn = turn;
                        work(advisor)
                    };
                    self.off_thread(in_turn).await
                }
                Err(_) => Err(self.store.busy()),
            };
            done.map_err(|error| {
                tracing::error!("tools are withheld, since their pins cannot be checked: {error}");
                Unchecked
            })
        })
    }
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

    fn pinning(self: Arc<Self>, server: &str, tool: &str) -> Later<Result<Pinning, Unchecked>> {
        if let Some(known) = self.known_pinning(server, tool) {
            return Box::pin(ready(Ok(known)));
        }
        let (server, tool) = (server.to_owned(), tool.to_owned());
        self.with_pins(move |advisor| advisor.pinning_of(&server, &tool))
    }

    fn vet(self: Arc<Self>, server: &str, tools: &[Definition<'_>]) -> Later<Result<Vec<bool>, Unchecked>> {
        if !self.situation.read().options.pins_tools || self.pins.all_match(server, tools) {
            return Box::pin(ready(Ok(vec![true; tools.len()])));
        }
        let server = server.to_owned();
        let tools: Vec<_> =
            tools.iter().map(|it| (it.name.to_owned(), it.json.to_owned(), it.revision)).collect();
        self.with_pins(move |advisor| {
            let tools: Vec<_> =
                tools.iter().map(|(name, json, revision)| Definition { name, json, revision }).collect();
            match advisor.pins.all_match(&server, &tools) {
                true => Ok(vec![true; tools.len()]),
                false => advisor.check_pins(&server, &tools),
            }
        })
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
