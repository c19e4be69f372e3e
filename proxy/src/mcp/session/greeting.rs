//! The answers to `initialize` and `server/discover`.

use std::sync::Arc;

use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Malformed, Reply};
use serde_json::json;

use super::relay::Relay;
use super::turn::Turn;
use super::{Client, Mount, Session};
use crate::mcp::protocol::{List, dig, key, own_info, with_member};
use crate::mcp::upstream::Greeting;
use crate::pipeline::Refusal;

impl Turn {
    pub(super) async fn greet(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        if self.session.legacy.as_ref().is_some_and(|legacy| legacy.greeted.set(()).is_err()) {
            return Err(self.session.refuse(&call.method, Malformed::request("Already initialized").into()));
        }
        let greeting = match &self.session.mount {
            Mount::One(server) => self.greeting_of(server, &call).await,
            Mount::Merged => Ok(merged()),
        };
        if greeting.is_err() && self.session.legacy.is_some() {
            self.session.gateway.sessions.close(&self.session);
        }
        Ok(Reply::result(present(&greeting?, &self.client)))
    }

    async fn greeting_of(self: &Arc<Self>, server: &str, call: &Call) -> Result<Greeting, Refusal> {
        let (_, link) = Relay::new(self, server, &call.method)?.reach(call).await?;
        Ok(link.greeting.clone())
    }
}

impl Session {
    /// Whether the client was told that there is such a list. In doubt, it was.
    pub(super) fn has_list(&self, list: List) -> bool {
        let link =
            self.mount.server().and_then(|_| self.seats().iter().find_map(|seat| seat.channel.current()));
        link.is_none_or(|link| link.greeting.offers(&[list.capability()]))
    }
}

/// Servers start only when needed, and a reload may add any kind, so the merged mount offers everything.
fn merged() -> Greeting {
    let capabilities = json!({
        "tools": {},
        "prompts": {},
        "resources": { "subscribe": true },
        "completions": {},
        "logging": {},
        "extensions": { key::TASKS: {} },
    });
    let result = json!({ "capabilities": capabilities }).into();
    Greeting { revision: reeve_policies::mcp::Revision::LATEST, capabilities: capabilities.into(), result }
}

/// The server's own words, in the form of the client's era.
fn present(greeting: &Greeting, client: &Client) -> JsonBuf {
    let mut result = greeting.result.as_json().as_object().unwrap_or_default();
    let own = own_info();
    let info = result.get("serverInfo").or(dig(greeting.result.as_json(), &["_meta", key::SERVER_INFO]));
    let info = info.unwrap_or(own.as_json());
    let capabilities = capabilities(greeting, client);
    result.set("capabilities", capabilities.as_json());
    if client.is_modern() {
        let supported = JsonBuf::from(json!(Client::supported()));
        result.retain(|key| !matches!(key, "protocolVersion" | "serverInfo" | "resultType"));
        let result = result.with("supportedVersions", supported.as_json());
        return with_member(result, "_meta", |meta| meta.set(key::SERVER_INFO, info));
    }
    let version = JsonBuf::string(client.revision.as_str());
    if greeting.revision.is_modern() {
        result.retain(|key| !matches!(key, "supportedVersions" | "resultType" | "ttlMs" | "cacheScope"));
    }
    let result = result.with("protocolVersion", version.as_json()).with("serverInfo", info);
    with_member(result, "_meta", |meta| meta.retain(|key| key != key::SERVER_INFO))
}

fn capabilities(greeting: &Greeting, client: &Client) -> JsonBuf {
    let mut capabilities = greeting.capabilities.clone();
    // Any list can change, since the policy can.
    for list in List::WATCHED.into_iter().filter(|list| greeting.offers(&[list.capability()])) {
        capabilities =
            with_member(open(&capabilities), list.capability(), |list| list.set("listChanged", Json::TRUE));
    }
    let mut all = open(&capabilities);
    match (greeting.revision.is_modern(), client.is_modern()) {
        (true, false) if greeting.offers(&["extensions", key::TASKS]) => {
            let tasks =
                JsonBuf::from(json!({ "list": {}, "cancel": {}, "requests": { "tools": { "call": {} } } }));
            with_member(all.with("tasks", tasks.as_json()), "extensions", |all| {
                all.retain(|key| key != key::TASKS)
            })
        }
        (false, true) if all.remove("tasks").is_some() => {
            with_member(all, "extensions", |all| all.set(key::TASKS, Json::EMPTY_OBJECT))
        }
        _ => capabilities.clone(),
    }
}

fn open(capabilities: &JsonBuf) -> Object<'_> {
    capabilities.as_json().as_object().unwrap_or_default()
}
