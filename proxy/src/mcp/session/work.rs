//! Calls that do something: tools, prompts, reads and extensions. The server may come back with questions or
//! with a task, in the manner of its own era, and the client must get them in the manner of its own.

use std::sync::Arc;

use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Malformed, Reply};

use super::relay::Relay;
use super::turn::Turn;
use crate::mcp::bridge;
use crate::mcp::protocol::{code, may_need_input};
use crate::mcp::upstream::Link;
use crate::pipeline::Refusal;

/// How often a modern server may come back for more input during one call of a legacy client.
const MAX_ROUNDS: usize = 32;

impl Turn {
    pub(super) async fn work(self: &Arc<Self>, server: &str, call: Call) -> Result<Reply, Refusal> {
        if self.client.is_modern() && may_need_input(&call.method) {
            return Box::pin(self.work_with_parking(server, call)).await;
        }
        let relay = Relay::new(self, server, &call.method)?;
        relay.aim(self, &call);
        relay.work(&call).await
    }

    pub(super) fn wants_task(&self, call: &Call) -> bool {
        !self.client.is_modern() && asks_for_task(call)
    }
}

fn asks_for_task(call: &Call) -> bool {
    call.method == "tools/call" && call.param("task").is_some_and(|task| task != Json::NULL)
}

impl Relay {
    pub(super) async fn work(self: &Arc<Self>, call: &Call) -> Result<Reply, Refusal> {
        let params = call.params();
        self.judge_answers(&params)?;
        let (permit, link) = self.reach(call).await?;
        if self.client.is_modern() && !link.is_modern() && params.has("requestState") {
            return Err(Malformed::params("`requestState` was not issued for this request").into());
        }
        let (reply, link) = self.forward(permit, link, call).await?;
        if reply.error_code() == Some(code::LEGACY_URL_ELICITATION_REQUIRED) {
            self.session.judge_ask(&self.seat, "elicitation/create", &self.client)?;
            if self.client.is_modern() && !params.has("inputResponses") {
                return Ok(bridge::url_elicitations(reply));
            }
        }
        let wants_task = !self.client.is_modern() && params.has("task") && asks_for_task(call);
        match (self.client.is_modern(), link.is_modern()) {
            (false, false) if !wants_task => Ok(self.fit(&call.method, reply, &link)),
            (true, true) => self.pass_between_moderns(reply, &link),
            (false, true) => Box::pin(self.see_through(call, reply, link, wants_task)).await,
            (_, false) => Box::pin(self.from_legacy(call, reply, &link, wants_task)).await,
        }
    }

    fn pass_between_moderns(self: &Arc<Self>, reply: Reply, link: &Arc<Link>) -> Result<Reply, Refusal> {
        let Ok(result) = &reply.outcome else { return Ok(reply) };
        let result = self.open(result)?;
        self.judge_questions(&result)?;
        if result.get_str("resultType").as_deref() != Some("task") {
            return Ok(reply);
        }
        let handle = self.adopt_task(result, link)?;
        Ok(Reply { outcome: Ok(handle), ..reply })
    }

    /// Plays the modern client's part for a legacy one: puts the server's questions to it, and retries.
    async fn see_through(
        self: &Arc<Self>,
        call: &Call,
        mut reply: Reply,
        mut link: Arc<Link>,
        wants_task: bool,
    ) -> Result<Reply, Refusal> {
        for _ in 0..MAX_ROUNDS {
            let Ok(result) = &reply.outcome else { return Ok(self.fit(&call.method, reply, &link)) };
            let result = self.open(result)?;
            match result.get_str("resultType").as_deref() {
                Some("input_required") => {}
                Some("task") if wants_task => return self.hand_task_to_legacy(result, &link),
                Some("task") => return self.await_task(result, &link).await,
                _ if wants_task => {
                    return Ok(self.session.settled_task(self.fit(&call.method, reply, &link)));
                }
                _ => return Ok(self.fit(&call.method, reply, &link)),
            }
            let answers = match self.put_questions(&result, |_| true).await? {
                Ok(answers) => answers,
                Err(client_error) => return Ok(client_error),
            };
            let mut params = call.params();
            params.retain(|key| key != "inputResponses" && key != "requestState");
            if result.has("inputRequests") {
                params.set("inputResponses", answers.as_json());
            }
            if let Some(state) = result.get("requestState") {
                params.set("requestState", state);
            }
            (reply, link) = self.send(&Call { params: Some(params.to_buf()), ..call.clone() }).await?;
        }
        Err(self.server_fault(&format!("it still needed input after {MAX_ROUNDS} rounds")))
    }

    /// A legacy server's reply, which may be a task that the client, or Reeve on its behalf, has asked for.
    async fn from_legacy(
        self: &Arc<Self>,
        call: &Call,
        reply: Reply,
        link: &Arc<Link>,
        wants_task: bool,
    ) -> Result<Reply, Refusal> {
        let may_be_task = wants_task || (call.method == "tools/call" && link.greeting.offers(&["tasks"]));
        let result = reply
            .outcome
            .as_ref()
            .ok()
            .filter(|_| may_be_task)
            .and_then(|result| result.as_json().as_object());
        match result.filter(|result| result.get_object("task").is_some_and(|task| task.has("taskId"))) {
            Some(handle) if wants_task => Ok(Reply { outcome: Ok(self.adopt_task(handle, link)?), ..reply }),
            Some(handle) if self.client.has_tasks_extension() => self.hand_task_to_modern(handle, link),
            Some(handle) => self.await_task(handle, link).await,
            // The merged mount offers tasks whether or not every server does.
            None if wants_task && self.session.mount.server().is_none() => {
                Ok(self.session.settled_task(self.fit(&call.method, reply, link)))
            }
            None => Ok(self.fit(&call.method, reply, link)),
        }
    }

    /// A result that could be read in two ways might hide a question from us.
    pub(super) fn open<'a>(&self, result: &'a JsonBuf) -> Result<Object<'a>, Refusal> {
        let result = result.as_json().as_object();
        let result =
            result.filter(|result| result.case_variant_of(&["resultType", "inputRequests"]).is_none());
        result.ok_or_else(|| self.server_fault("its result is not an object with unique keys"))
    }
}
