//! Which code answers each method, and which server a name stands for.

use std::sync::Arc;

use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::jsonrpc::{Call, Malformed, Reply};
use reeve_policies::mcp::{Request, Revision, Subject};

use super::relay::Relay;
use super::turn::Turn;
use super::{Mount, names};
use crate::mcp::protocol::{Level, List, code, with_member};
use crate::pipeline::Refusal;

const LEGACY_ONLY: [&str; 7] = [
    "initialize",
    "ping",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
    "tasks/result",
    "tasks/list",
];
const MODERN_ONLY: [&str; 3] = ["server/discover", "subscriptions/listen", "tasks/update"];

impl Turn {
    /// The rarer methods are boxed, or the future of every call would be as large as the largest.
    pub(super) async fn dispatch(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        let method = call.method.as_str();
        let foreign: &[&str] = if self.client.is_modern() { &LEGACY_ONLY } else { &MODERN_ONLY };
        // Sent with an id, a notification would get past the mapping of ids that keeps clients apart.
        if foreign.contains(&method) || method.starts_with("notifications/") {
            return Err(self.no_such_method(method));
        }
        if let Some(list) = List::of_method(method) {
            return Box::pin(self.list(list, call)).await;
        }
        match method {
            "tools/call" => self.call_tool(call).await,
            "prompts/get" => Box::pin(self.work_on_named(List::Prompts, call)).await,
            "resources/read" => Box::pin(self.read(call)).await,
            "resources/subscribe" => Box::pin(self.subscribe(call)).await,
            "resources/unsubscribe" => Box::pin(self.unsubscribe(call)).await,
            "subscriptions/listen" => Box::pin(self.listen(call)).await,
            "completion/complete" => Box::pin(self.complete(call)).await,
            "initialize" | "server/discover" => Box::pin(self.greet(call)).await,
            "tasks/get" | "tasks/result" | "tasks/update" | "tasks/cancel" => {
                Box::pin(self.on_task(call)).await
            }
            "tasks/list" => Box::pin(self.list_tasks(call)).await,
            "logging/setLevel" => Box::pin(self.set_level(call)).await,
            "ping" => Box::pin(self.legacy_only(call)).await,
            _ => match &self.session.mount {
                Mount::One(server) => Box::pin(self.work(server, call)).await,
                Mount::Merged => Err(self.no_such_method(method)),
            },
        }
    }

    async fn call_tool(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        if self.session.takes_proposals()
            && let Some(tool) =
                call.param("name").and_then(Json::as_str).filter(|name| self.session.is_own_tool(name))
        {
            return Box::pin(self.call_own_tool(&tool, &call)).await;
        }
        let wants_task = self.wants_task(&call);
        match self.work_on_named(List::Tools, call).await {
            // The client reads this reply as a task's handle, and would drop a plain result unread.
            Err(refusal) if wants_task => Ok(self
                .session
                .settled_task(refusal.into_advice("tools/call", self.session.takes_proposals()))),
            outcome => outcome,
        }
    }

    async fn work_on_named(self: &Arc<Self>, list: List, mut call: Call) -> Result<Reply, Refusal> {
        if let Mount::One(server) = &self.session.mount {
            return self.work(server, call).await;
        }
        let params = call.params();
        let merged =
            params.get_str("name").ok_or_else(|| self.bad_params(&call, "`name` must be a string"))?;
        let (server, name) = self.resolve(list, &call.method, &merged).await?;
        call.params = Some(params.with("name", name.as_json()).to_buf());
        self.work(&server, call).await
    }

    /// The server, and its own name, for a tool or prompt of the merged list.
    async fn resolve(
        self: &Arc<Self>,
        list: List,
        method: &str,
        merged: &str,
    ) -> Result<(String, JsonBuf), Refusal> {
        let Some((server, name)) = names::split(merged) else {
            let reason = format!("`{merged:.100}` names no server; names here have the form SERVER__NAME");
            return Err(self.session.gateway.pipeline.refuse_target(
                &self.session.origin,
                None,
                method,
                merged,
                Refusal::Denied(reason),
            ));
        };
        let mut own = None;
        if names::looks_hashed(name) && self.session.policy().knows_server(server) {
            let relay = Relay::new(self, server, method)?;
            let search = async {
                relay.seat.channel.link().await?.find(list, |own| names::merge(server, own) == merged).await
            };
            own = Box::pin(search).await.map_err(|failure| relay.unavailable(&failure))?;
        }
        Ok((server.into(), JsonBuf::string(own.as_deref().unwrap_or(name))))
    }

    async fn complete(self: &Arc<Self>, mut call: Call) -> Result<Reply, Refusal> {
        let server = match (&self.session.mount, self.subject(&call)?) {
            (Mount::One(server), _) => server.clone(),
            (Mount::Merged, Subject::CompletePrompt { name }) => {
                let (server, name) = self.resolve(List::Prompts, &call.method, &name).await?;
                call.params =
                    Some(with_member(call.params(), "ref", |prompt| prompt.set("name", name.as_json())));
                server
            }
            (Mount::Merged, _) => self.owners(&call).await?.remove(0),
        };
        let relay = Relay::new(self, &server, &call.method)?;
        let (permit, link) = relay.reach(&call).await?;
        // The merged mount offers completion whether or not every server does. In 2024-11-05 none said so.
        if self.session.mount == Mount::Merged
            && !link.greeting.offers(&["completions"])
            && link.greeting.revision > Revision::V2024_11_05
        {
            return Ok(Reply::result(serde_json::json!({ "completion": { "values": [] } })));
        }
        let (reply, link) = relay.forward(permit, link, &call).await?;
        Ok(relay.fit(&call.method, reply, &link))
    }

    async fn set_level(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        let level = call.params().get("level").and_then(Level::parse);
        let level = level.ok_or_else(|| self.bad_params(&call, "`level` is not one of MCP's log levels"))?;
        if let Some(server) = self.session.mount.server()
            && let Some(link) = Relay::new(self, server, &call.method)?.seat.channel.current()
        {
            link.logs_at(level);
        }
        let reply = self.legacy_only(call).await?;
        if let (Ok(_), Some(legacy)) = (&reply.outcome, &self.session.legacy) {
            *legacy.level.lock() = Some(level);
        }
        Ok(reply)
    }

    /// A request about the session itself. It goes on to a server that shares that session, and to no other.
    async fn legacy_only(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        if let Mount::One(server) = &self.session.mount {
            let relay = Relay::new(self, server, &call.method)?;
            let (permit, link) = relay.reach(&call).await?;
            if !link.is_modern() && !relay.seat.channel.is_shared() {
                return Ok(relay.forward(permit, link, &call).await?.0);
            }
        }
        Ok(Reply::result(Json::EMPTY_OBJECT.to_buf()))
    }

    pub(super) fn subject<'a>(&self, call: &'a Call) -> Result<Subject<'a>, Refusal> {
        Request::of(call)
            .map(|request| request.subject)
            .map_err(|bad| self.session.refuse(&call.method, bad.into()))
    }

    pub(super) fn bad_params(&self, call: &Call, reason: &str) -> Refusal {
        self.session.refuse(&call.method, Malformed::params(reason).into())
    }

    fn no_such_method(&self, method: &str) -> Refusal {
        let reason = format!("Method not found: {method:.100}");
        self.session.refuse(method, Malformed { code: code::METHOD_NOT_FOUND, reason }.into())
    }
}
