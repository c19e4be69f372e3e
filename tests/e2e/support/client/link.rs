//! A client's transport: it sends text, collects all that arrives, and answers the server's requests.

use std::io::{BufRead, BufReader, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::support::{Message, Process, http, in_time};

pub(super) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

pub(super) struct Link {
    pub(super) inbox: watch::Sender<Vec<Message>>,
    pub(super) answers_requests: AtomicBool,
    pub(super) carrier: Carrier,
    runtime: tokio::runtime::Handle,
}

pub(super) enum Carrier {
    Http { agent: reqwest::Client, url: String, headers: Mutex<HeaderMap> },
    Stdio { process: Process, lines: Mutex<Option<mpsc::Sender<String>>> },
}

impl Link {
    fn new(carrier: Carrier) -> Arc<Self> {
        let (inbox, runtime) = (watch::Sender::default(), tokio::runtime::Handle::current());
        Arc::new(Link { inbox, answers_requests: true.into(), carrier, runtime })
    }

    pub(super) fn http(agent: reqwest::Client, url: String, headers: HeaderMap) -> Arc<Self> {
        Link::new(Carrier::Http { agent, url, headers: headers.into() })
    }

    pub(super) fn stdio(process: Process) -> Arc<Self> {
        let (mut stdin, stdout) = process.take_pipes();
        let (lines, to_write) = mpsc::channel::<String>();
        std::thread::spawn(move || {
            to_write.iter().try_for_each(|line| stdin.write_all((line + "\n").as_bytes()))
        });
        let link = Link::new(Carrier::Stdio { process, lines: Some(lines).into() });
        let reader = Arc::downgrade(&link);
        std::thread::spawn(move || {
            let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
            lines.try_for_each(|line| reader.upgrade().map(|link| link.deliver(Message::new(line))))
        });
        link
    }

    /// Sends without waiting. Over HTTP, the handle closes the response stream.
    pub(super) fn send(self: &Arc<Self>, text: String) -> Option<AbortHandle> {
        if let Carrier::Stdio { lines, .. } = &self.carrier {
            lines.lock().unwrap().as_ref()?.send(text).ok();
            return None;
        }
        let (link, id) = (self.clone(), Message::new(text.clone()).get("id").cloned());
        let request = self.post(text);
        let exchange = async move {
            let response = request.send().await;
            let ending = format!("{:?}", response.as_ref().map(|response| response.status()));
            if let Ok(response) = response {
                link.join_session(response.headers());
                http::read_messages(response, |message| link.deliver(message)).await;
            }
            // Whoever still waits for a response learns that none is coming.
            link.deliver(Message::new(json!({"ended": ending, "id": id}).to_string()));
        };
        Some(self.runtime.spawn(exchange).abort_handle())
    }

    /// Sends a notification or a response, and waits until it is accepted.
    pub(super) async fn tell(self: &Arc<Self>, message: Value) {
        match self.carrier {
            Carrier::Stdio { .. } => drop(self.send(message.to_string())),
            Carrier::Http { .. } => {
                let reply = http::exchange(self.post(message.to_string())).await;
                assert_eq!(reply.status, 202, "{message} got {reply:?}");
            }
        }
    }

    /// Opens a legacy session's stream for messages that belong to no request.
    pub(super) async fn open_stream(self: &Arc<Self>) {
        let request = self.request(Method::GET).header("accept", "text/event-stream");
        let response = in_time("the GET stream", request.send()).await.unwrap();
        assert_eq!(response.status(), 200);
        let link = self.clone();
        self.runtime.spawn(http::read_messages(response, move |message| link.deliver(message)));
    }

    /// A request with the session's headers.
    pub(super) fn request(&self, method: Method) -> RequestBuilder {
        let Carrier::Http { agent, url, headers } = &self.carrier else { panic!("not an HTTP client") };
        agent.request(method, url).headers(headers.lock().unwrap().clone())
    }

    /// A POST with the headers that this body calls for.
    pub(super) fn post(&self, text: String) -> RequestBuilder {
        let mirrored = mirrored_headers(&Message::new(text.clone()));
        self.request(Method::POST).headers(http::content_headers()).headers(mirrored).body(text)
    }

    pub(super) fn add_headers(&self, more: HeaderMap) {
        if let Carrier::Http { headers, .. } = &self.carrier {
            headers.lock().unwrap().extend(more);
        }
    }

    fn join_session(&self, headers: &HeaderMap) {
        if let Some(session) = headers.get("mcp-session-id") {
            self.add_headers(http::headers(&[("mcp-session-id", session.to_str().unwrap())]));
        }
    }

    fn deliver(self: &Arc<Self>, message: Message) {
        if let Some(batch) = message.as_array() {
            return batch.iter().for_each(|member| self.deliver(Message::new(member.to_string())));
        }
        let is_request = message.get("method").is_some() && message.get("id").is_some();
        let response =
            is_request.then(|| json!({"jsonrpc": "2.0", "id": message["id"], "result": answer(&message)}));
        self.inbox.send_modify(|inbox| inbox.push(message));
        let Some(response) = response.filter(|_| self.answers_requests.load(Ordering::Relaxed)) else {
            return;
        };
        match self.carrier {
            Carrier::Stdio { .. } => drop(self.send(response.to_string())),
            Carrier::Http { .. } => drop(self.runtime.spawn(self.post(response.to_string()).send())),
        }
    }
}

/// What the client says to a server's request.
pub(super) fn answer(request: &Value) -> Value {
    match request["method"].as_str().unwrap() {
        "sampling/createMessage" => {
            json!({"role": "assistant", "model": "test", "content": {"type": "text", "text": "sampled"}})
        }
        "elicitation/create" => json!({"action": "accept", "content": {"name": "elicited"}}),
        "roots/list" => json!({"roots": [{"uri": "file:///rooted"}]}),
        _ => json!({}),
    }
}

/// The headers in which a modern request repeats its body.
fn mirrored_headers(message: &Value) -> HeaderMap {
    let params = &message["params"];
    let Some(version) = params["_meta"][VERSION_KEY].as_str() else { return HeaderMap::new() };
    let name = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str());
    let values = [
        ("mcp-protocol-version", Some(version)),
        ("mcp-method", message["method"].as_str()),
        ("mcp-name", name),
        ("mcp-param-region", params["arguments"]["region"].as_str()),
    ];
    let encode = |value: &str| match value.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => value.to_owned(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(value)),
    };
    values
        .into_iter()
        .filter_map(|(name, value)| Some((name.parse().ok()?, encode(value?).parse().ok()?)))
        .collect()
}
