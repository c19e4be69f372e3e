//! The operator's commands, and an agent's two ways to ask.

use reeve_control::counsel::{REQUEST_TOOL, WAIT_TOOL};
use serde_json::{Value, json};

use crate::egress::stage::{Stage, merged};
use crate::support::{Client, Message, Reeve, Rig, Upstream, eventually};

pub(super) const JSON: &str = "Content-Type: application/json";

/// The fixture server `main`, behind a `reeve serve` that takes proposals.
pub(super) struct Office {
    pub client: Client,
    pub reeve: Reeve,
    pub server: Upstream,
    pub rig: Rig,
}

/// The config's keys that turn proposals on, and `more`.
pub(super) fn advised(more: Value) -> Value {
    merged(json!({"advisor": {"enabled": true}}), more)
}

pub(super) fn id(item: &Value) -> &str {
    item["id"].as_str().unwrap()
}

pub(super) fn text<'a>(item: &'a Value, key: &str) -> &'a str {
    item[key].as_str().unwrap_or_else(|| panic!("no `{key}` in {item}"))
}

/// The codes of its findings.
pub(super) fn findings(item: &Value) -> Vec<&str> {
    item["findings"].as_array().unwrap().iter().map(|finding| text(finding, "code")).collect()
}

impl Office {
    /// `entry` is the server's, under `tool_policies`.
    pub(super) async fn new(entry: &str) -> Self {
        Office::in_rig(Rig::new(), entry, json!({})).await
    }

    pub(super) async fn in_rig(rig: Rig, entry: &str, config: Value) -> Self {
        let server = rig.fixture("main").stdio();
        rig.configure(&[&server], advised(config));
        rig.policy(&format!("tool_policies: {{ main: {entry} }}"));
        let reeve = rig.serve().await;
        Office { client: reeve.client("/mcp/main").connect().await, reeve, server, rig }
    }

    /// Whether `echo` is allowed to say this. If it is not, the server has not heard it.
    pub(super) async fn echoes(&self, words: &str) -> bool {
        let before = self.server.calls_of("echo").len();
        let is_allowed = self.client.call("echo", json!({"text": words})).await.result()["isError"] != true;
        assert_eq!(self.server.calls_of("echo").len(), before + usize::from(is_allowed));
        is_allowed
    }
}

impl Client {
    /// Proposes, and returns the id.
    pub(crate) async fn ask_for(&self, wish: Value) -> String {
        let said = self.call(REQUEST_TOOL, merged(json!({"intent": "the task needs it"}), wish)).await;
        said.text().split(' ').nth(1).unwrap().into()
    }

    pub(crate) async fn ask_to_echo(&self, words: &str) -> String {
        self.ask_for(json!({"server": "main", "tool": "echo", "arguments": {"text": words}})).await
    }

    pub(crate) async fn answer_to(&self, id: &str) -> Message {
        self.call(WAIT_TOOL, json!({"id": id})).await
    }
}

impl Stage {
    /// The status and the body of a request to `policy.local`.
    pub(super) async fn api(&self, path: &str, args: &[&str]) -> (u16, Value) {
        let got = self.curl(&[args, &[&format!("http://policy.local/v1/{path}")]].concat()).await;
        (got.status, got.body.parse().unwrap())
    }

    pub(super) async fn submit(&self, endpoint: Value) -> (u16, Value) {
        self.api("proposals", &["-H", JSON, "-d", &proposal(endpoint)]).await
    }

    /// Returns the id.
    pub(super) async fn propose(&self, endpoint: Value) -> String {
        let (status, body) = self.submit(endpoint).await;
        assert_eq!(status, 202, "{body}");
        body["accepted_chunk_ids"][0].as_str().unwrap().into()
    }
}

pub(super) fn proposal(endpoint: Value) -> String {
    let add = json!({"ruleName": "wanted", "rule": {"name": "wanted", "endpoints": [endpoint]}});
    json!({"intent_summary": "the task needs it", "operations": [{"addRule": add}]}).to_string()
}

pub(super) fn rest(host: &str, method: &str, path: &str) -> Value {
    json!({"host": host, "port": 443, "protocol": "rest", "rules": [{"allow": {"method": method, "path": path}}]})
}

impl Rig {
    pub(crate) async fn queue(&self) -> Vec<Value> {
        serde_json::from_value(self.reports(&["pending"]).await).unwrap()
    }

    pub(crate) async fn revisions(&self) -> Vec<Value> {
        serde_json::from_value(self.reports(&["policy", "history"]).await).unwrap()
    }

    /// Waits for an item that fits.
    pub(crate) async fn waiting(&self, fits: impl Fn(&Value) -> bool) -> Value {
        eventually("an item in the queue", async || self.queue().await.into_iter().find(&fits)).await
    }

    pub(crate) async fn held(&self) -> Value {
        self.waiting(|item| item["kind"] == "call").await
    }

    pub(crate) async fn abandoned(&self) -> Value {
        self.waiting(|item| item["abandoned"] == true).await
    }

    /// Answers the next held call with a command and its flags.
    pub(crate) async fn answer_held(&self, answer: &[&str]) -> Value {
        let item = self.held().await;
        self.says(&[answer, &[id(&item)]].concat()).await;
        item
    }
}
