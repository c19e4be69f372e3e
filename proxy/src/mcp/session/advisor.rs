//! Where a session meets the advisor: calls that are held, tools that are withheld, and Reeve's own two tools.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use reeve_control::Event;
use reeve_control::counsel::{MAX_PROPOSAL_BYTES, Pinning, REQUEST_TOOL, WAIT_TOOL};
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Reply};
use serde_json::{Value, json};

use super::Session;
use super::relay::{Relay, Target};
use super::turn::Turn;
use crate::mcp::protocol::List;
use crate::mcp::upstream::Link;
use crate::pipeline::{PROGRESS_EVERY, Permit, Refusal, progress, withheld};

impl Relay {
    /// For a call that the pipeline has answered with `event`, an ask.
    pub(super) async fn hold(&self, event: Event, call: &Call) -> Result<Permit, Refusal> {
        let (session, target) = (&self.session, self.target());
        let given_up = async {
            let Some(target) = &target else { return };
            tokio::select! {
                biased;
                () = target.turn.outlet.gone() => {}
                () = session.ending.cancelled() => {}
                () = self.report_waiting(target) => {}
            }
        };
        let (pipeline, server) = (&session.gateway.pipeline, self.seat.server());
        let permit = pipeline.hold_call(&session.origin, event, server, call.clone(), given_up).await?;
        *self.approved.lock() = permit.approval().map(|approval| (call.method.clone(), approval));
        Ok(permit)
    }

    /// Never returns.
    async fn report_waiting(&self, target: &Target) {
        let Some(token) = &target.progress_token else { return std::future::pending().await };
        loop {
            let count = self.own_progress.fetch_add(1, Ordering::Relaxed);
            target.turn.outlet.offer(&progress(token.as_json(), count));
            tokio::time::sleep(PROGRESS_EVERY).await;
        }
    }

    /// Progress must only ever grow, so a server's goes on from where Reeve's own stopped.
    pub(super) fn after_own_progress(&self, params: JsonBuf) -> JsonBuf {
        let start = self.own_progress.load(Ordering::Relaxed);
        let Some(mut members) = params.as_json().as_object().filter(|_| start > 0) else { return params };
        let moved = |members: &Object<'_>, key| {
            let value: f64 = members.get(key)?.text().parse().ok()?;
            Some((key, JsonBuf::from(json!(value + f64::from(start)))))
        };
        let moved = ["progress", "total"].map(|key| moved(&members, key));
        moved.iter().flatten().for_each(|(key, value)| members.set(*key, value.as_json()));
        members.to_buf()
    }

    /// Refuses a call to a tool that has a pin, and that this connection describes otherwise.
    pub(super) async fn check_pin(&self, link: &Link, call: &Call) -> Result<(), Refusal> {
        let (pipeline, server) = (&self.session.gateway.pipeline, self.seat.server());
        let Some(name) = (call.method == "tools/call").then(|| call.param("name")?.as_str()).flatten() else {
            return Ok(());
        };
        let refuse = |why: String| {
            let refusal = Refusal::NotApproved(why);
            pipeline.refuse_target(&self.session.origin, Some(server), &call.method, &name, refusal)
        };
        let pinning = pipeline.counsel.clone().pinning(server, &name).await;
        if pinning.map_err(|unchecked| refuse(unchecked.to_string()))? == Pinning::Unpinned {
            return Ok(());
        }
        let tool = link.tool_as_last_listed(&name).await.map_err(|failure| self.unavailable(&failure))?;
        let Some(tool) = tool else { return Ok(()) };
        match pipeline.counsel.clone().vet(server, &[tool.definition(&name, link)]).await {
            Ok(verdicts) if verdicts == [true] => Ok(()),
            Ok(_) => Err(refuse(withheld(&name))),
            Err(unchecked) => Err(refuse(unchecked.to_string())),
        }
    }
}

impl Session {
    pub(super) fn takes_proposals(&self) -> bool {
        self.gateway.pipeline.counsel.takes_proposals()
    }

    pub(super) fn is_own_tool(&self, name: &str) -> bool {
        [REQUEST_TOOL, WAIT_TOOL].contains(&name) && self.takes_proposals()
    }

    /// What Reeve adds to the page that `call` asks for.
    pub(super) fn own_items(&self, list: List, call: &Call) -> Vec<JsonBuf> {
        let is_first = call.params().get("cursor").is_none_or(|cursor| cursor == Json::NULL);
        match list == List::Tools && is_first && self.takes_proposals() {
            true => self.gateway.pipeline.counsel.tools().into_iter().map(JsonBuf::from).collect(),
            false => Vec::new(),
        }
    }
}

impl Turn {
    pub(super) async fn call_own_tool(self: &Arc<Self>, tool: &str, call: &Call) -> Result<Reply, Refusal> {
        self.subject(call)?;
        let arguments =
            call.params().get("arguments").filter(|it| *it != Json::NULL).unwrap_or(Json::EMPTY_OBJECT);
        let asker = self.session.origin.caller.asker(None);
        let said = match arguments.text().len() > MAX_PROPOSAL_BYTES {
            true => Err(format!("The arguments are over {} KiB.", MAX_PROPOSAL_BYTES >> 10)),
            false => {
                self.session.gateway.pipeline.counsel.clone().call_tool(asker, tool, arguments.text()).await
            }
        };
        let is_error = said.is_err();
        let content: Value = json!([{ "type": "text", "text": said.unwrap_or_else(|why| why) }]);
        let reply = Reply::result(json!({ "content": content, "isError": is_error }));
        Ok(if self.wants_task(call) { self.session.settled_task(reply) } else { reply })
    }
}
