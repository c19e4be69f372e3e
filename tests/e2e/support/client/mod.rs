//! A small MCP client for every revision, over HTTP or stdio, which keeps all that it receives.

mod builder;
mod link;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::task::AbortHandle;

pub(crate) use self::builder::ClientBuilder;
use self::link::{Carrier, Link, VERSION_KEY, answer};
use super::{MODERN, Message, Process, in_time};

pub(crate) struct Client {
    link: Arc<Link>,
    revision: &'static str,
    capabilities: Value,
    /// Every client counts its requests from 1.
    next_id: AtomicU64,
    log_level: Mutex<Option<String>>,
    /// The result of `initialize` or `server/discover`.
    pub(crate) introduction: Value,
}

/// A request that has been sent.
pub(crate) struct Pending {
    pub(crate) id: Value,
    stream: Option<AbortHandle>,
}

impl Client {
    pub(crate) fn is_modern(&self) -> bool {
        self.revision == MODERN
    }

    fn is_http(&self) -> bool {
        matches!(self.link.carrier, Carrier::Http { .. })
    }

    /// The request that opens a conversation in this client's era.
    pub(crate) fn greeting(&self) -> Value {
        let info = json!({"name": "e2e", "version": "1"});
        let hello =
            json!({"protocolVersion": self.revision, "capabilities": self.capabilities, "clientInfo": info});
        let (method, params) =
            if self.is_modern() { ("server/discover", json!({})) } else { ("initialize", hello) };
        self.envelope("hello".into(), method, params)
    }

    /// A request with a new id, and the `_meta` of this client's era.
    pub(crate) fn compose(&self, method: &str, params: Value) -> Value {
        self.envelope(self.next_id.fetch_add(1, Ordering::Relaxed).into(), method, params)
    }

    fn envelope(&self, id: Value, method: &str, mut params: Value) -> Value {
        if self.is_modern() {
            let meta = &mut params["_meta"];
            meta[VERSION_KEY] = MODERN.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
            if let Some(level) = self.log_level.lock().unwrap().clone() {
                meta["io.modelcontextprotocol/logLevel"] = level.into();
            }
        }
        json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    }

    /// Sends any text as a message.
    pub(crate) fn send(&self, text: String) {
        self.link.send(text);
    }

    /// A POST of any text with the headers that it calls for, to alter and hand to `http::exchange`.
    pub(crate) fn post(&self, text: impl ToString) -> RequestBuilder {
        self.link.post(text.to_string())
    }

    /// An HTTP request with the session's headers.
    pub(crate) fn http_request(&self, method: Method) -> RequestBuilder {
        self.link.request(method)
    }

    pub(crate) async fn notify(&self, method: &str, params: Value) {
        self.link.tell(json!({"jsonrpc": "2.0", "method": method, "params": params})).await;
    }

    pub(crate) fn start(&self, method: &str, params: Value) -> Pending {
        let request = self.compose(method, params);
        Pending { stream: self.link.send(request.to_string()), id: request["id"].clone() }
    }

    pub(crate) async fn response_to(&self, id: &Value) -> Message {
        let is_response = |message: &Message| message["id"] == *id && message.get("method").is_none();
        self.receive(&format!("the response to request {id}"), is_response).await
    }

    /// Cancels a request in the way of this client's era and transport.
    pub(crate) async fn cancel(&self, pending: &Pending) {
        match &pending.stream {
            Some(stream) if self.is_modern() => stream.abort(),
            _ => self.notify("notifications/cancelled", json!({"requestId": pending.id})).await,
        }
    }

    /// One request and its response.
    pub(crate) async fn request(&self, method: &str, params: Value) -> Message {
        self.response_to(&self.start(method, params).id).await
    }

    /// A request, retried with answers for as long as it needs input.
    pub(crate) async fn converse(&self, method: &str, mut params: Value) -> Message {
        for _ in 0..10 {
            let response = self.request(method, params.clone()).await;
            if response["result"]["resultType"] != "input_required" {
                return response;
            }
            params["inputResponses"] = Client::answers(&response["result"]["inputRequests"]);
            if let Some(state) = response["result"].get("requestState") {
                params["requestState"] = state.clone();
            }
        }
        panic!("{method} keeps asking for input");
    }

    /// The `inputResponses` to these `inputRequests`.
    pub(crate) fn answers(requests: &Value) -> Value {
        requests
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, request)| (key.clone(), answer(request)))
            .collect()
    }

    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Message {
        self.converse("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    /// The `field` of every item on every page of a list, such as `("resources", "uri")`.
    pub(crate) async fn list(&self, kind: &str, field: &str) -> Vec<String> {
        let key = kind.replace("resources/templates", "resourceTemplates");
        let (mut found, mut params) = (Vec::new(), json!({}));
        for _ in 0..200 {
            let page = self.request(&format!("{kind}/list"), params).await;
            let items = page.result()[&key].as_array().unwrap();
            found.extend(items.iter().map(|item| item[field].as_str().unwrap().to_owned()));
            let Some(cursor) = page.result().get("nextCursor") else { return found };
            params = json!({"cursor": cursor});
        }
        panic!("the list of {kind} does not end");
    }

    pub(crate) async fn tools(&self) -> Vec<String> {
        self.list("tools", "name").await
    }

    pub(crate) async fn set_log_level(&self, level: &str) {
        *self.log_level.lock().unwrap() = Some(level.to_owned());
        if !self.is_modern() {
            self.request("logging/setLevel", json!({"level": level})).await.result();
        }
    }

    /// Subscribes to changes of every list, and to updates of these resources.
    pub(crate) async fn watch(&self, uris: &[&str]) {
        if !self.is_modern() {
            for uri in uris {
                self.request("resources/subscribe", json!({"uri": uri})).await.result();
            }
            return;
        }
        let lists = ["toolsListChanged", "promptsListChanged", "resourcesListChanged"];
        let mut filter: Value = lists.map(|list| (list, true)).into_iter().collect();
        filter["resourceSubscriptions"] = uris.into();
        let id = self.start("subscriptions/listen", json!({"notifications": filter})).id;
        let tag = "io.modelcontextprotocol/subscriptionId";
        let first = self
            .receive("an acknowledgement", |one| one["params"]["_meta"][tag] == id || one["id"] == id)
            .await;
        assert_eq!(first["method"], "notifications/subscriptions/acknowledged", "{first:?}");
    }

    /// The first message, past or future, that fits.
    pub(crate) async fn receive(&self, what: &str, fits: impl Fn(&Message) -> bool) -> Message {
        let mut inbox = self.link.inbox.subscribe();
        let inbox = in_time(what, inbox.wait_for(|inbox| inbox.iter().any(&fits))).await.unwrap();
        inbox.iter().find(|message| fits(message)).unwrap().clone()
    }

    pub(crate) async fn notified(&self, method: &str) -> Message {
        self.receive(method, |message| message["method"] == method).await
    }

    /// All that has arrived so far.
    pub(crate) fn inbox(&self) -> Vec<Message> {
        self.link.inbox.borrow().iter().filter(|message| message.get("ended").is_none()).cloned().collect()
    }

    /// The `params` of each notification with this method so far.
    pub(crate) fn notifications(&self, method: &str) -> Vec<Value> {
        self.inbox()
            .iter()
            .filter(|message| message["method"] == method)
            .map(|one| one["params"].clone())
            .collect()
    }

    /// What servers have asked so far, by request or by `inputRequests`.
    pub(crate) fn questions(&self) -> Vec<Value> {
        let questions = |message: &Message| match message["result"]["inputRequests"].as_object() {
            Some(requests) => requests.values().cloned().collect(),
            None if message.get("method").and(message.get("id")).is_some() => vec![Value::clone(message)],
            None => Vec::new(),
        };
        self.inbox().iter().flat_map(questions).collect()
    }

    /// Leaves the server's requests for the test to answer.
    pub(crate) fn stop_answering(&self) {
        self.link.answers_requests.store(false, Ordering::Relaxed);
    }

    /// The `reeve mcp` of a stdio client.
    pub(crate) fn process(&self) -> &Process {
        let Carrier::Stdio { process, .. } = &self.link.carrier else { panic!("not a stdio client") };
        process
    }

    pub(crate) fn close_stdin(&self) {
        let Carrier::Stdio { lines, .. } = &self.link.carrier else { panic!("not a stdio client") };
        lines.lock().unwrap().take();
    }
}
