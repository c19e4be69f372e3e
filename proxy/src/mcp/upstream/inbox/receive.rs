//! Reads one message from a server: scrubs it, and finds who it is for.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use reeve_policies::json::{Json, JsonBuf, Kind, Object};
use reeve_policies::jsonrpc::{Call, Message, Reply};

use super::{Inbox, Pending};
use crate::credentials::Scrubber;
use crate::framing::{Piece, Sighting, Sniffer};
use crate::mcp::protocol::{List, code, key, related_task};
use crate::mcp::upstream::{Ask, Audience, Failure, Sharing};
use crate::text::printable;

/// Requests that only a client sends. From a server, they are an echo of its input.
const CLIENT_METHODS: [&str; 8] = [
    "initialize",
    "server/",
    "tools/",
    "prompts/",
    "resources/",
    "completion/",
    "logging/",
    "subscriptions/",
];

impl Inbox {
    /// `origin` is the request on whose response stream the piece came, on a transport that has those.
    pub(in crate::mcp::upstream) fn receive(self: &Arc<Self>, piece: Piece, origin: Option<u64>) {
        let bytes = match piece {
            Piece::Whole(bytes) => bytes,
            Piece::TooLong(sighting) => {
                let limit = self.setup.limits.max_message_bytes;
                let problem = format!("sent a message of more than {limit} bytes (limits.max_message_bytes)");
                return self.unreadable(sighting, &problem, "");
            }
        };
        match Json::parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)) {
            Ok(batch) if batch.kind() == Kind::Array => {
                batch.as_array().into_iter().flatten().for_each(|json| self.receive_one(json, origin));
            }
            Ok(json) => self.receive_one(json, origin),
            Err(_) => self.junk(&bytes),
        }
    }

    fn receive_one(self: &Arc<Self>, json: Json<'_>, origin: Option<u64>) {
        let Ok(mut message) = Message::parse(json) else { return self.junk(json.text().as_bytes()) };
        self.each_scrubber(|scrubber| scrub(scrubber, &mut message));
        match message {
            Message::Response { id, reply } => {
                // An error that the server could not pin on a request belongs to the one that it answers.
                let unnamed = origin.filter(|_| id.as_json() == Json::NULL);
                match own_id(id.as_json()).or(unnamed) {
                    Some(id) => self.settle(id, Ok(reply)),
                    None => self.log("sent a reply to no request", json.text()),
                }
            }
            Message::Notification(note) => self.note(note, origin),
            Message::Request { call, .. } if CLIENT_METHODS.iter().any(|m| call.method.starts_with(m)) => {
                self.junk(json.text().as_bytes());
            }
            Message::Request { id, call } => self.ask(id, call, origin),
        }
    }

    fn junk(&self, bytes: &[u8]) {
        self.unreadable(
            Sniffer::sight(bytes),
            "sent something that is not MCP",
            &String::from_utf8_lossy(bytes),
        );
    }

    /// Junk is never answered. If it was meant as a reply, that call fails instead of waiting for ever.
    fn unreadable(&self, sighting: Sighting, problem: &str, text: &str) {
        self.log(problem, text);
        if let Sighting::Response(id) = sighting
            && let Some(id) = own_id(id.as_json())
        {
            self.settle(id, Err(Failure::new(format!("it {problem}"))));
        }
    }

    pub(in crate::mcp::upstream) fn note(&self, note: Call, origin: Option<u64>) {
        let params = note.params();
        let audience = match note.method.as_str() {
            "notifications/initialized" => return,
            "notifications/subscriptions/acknowledged" => return self.acknowledge(&params, origin),
            "notifications/progress" => {
                let call = params.get(key::PROGRESS_TOKEN).and_then(own_id);
                self.audience_of(|id, _| Some(id) == call)
            }
            "notifications/cancelled" => {
                // Of our requests a server may cancel only a subscription. Any other id is one of its own.
                let id = params.get("requestId").and_then(own_id);
                let is_listen = |id: &u64| self.calls.lock().pending.get(id).is_some_and(|p| p.is_listen);
                if let Some(id) = id.filter(is_listen) {
                    return self.settle(id, Err(Failure::new("it ended the subscription")));
                }
                None
            }
            "notifications/resources/updated" | "notifications/tasks" | "notifications/tasks/status" => None,
            method => match List::of_notification(method) {
                Some(list) => {
                    self.catalog.invalidate(list);
                    None
                }
                None => match self.attribute(&params, origin) {
                    None if self.sharing != Sharing::Private => return,
                    audience => audience,
                },
            },
        };
        match audience {
            Some(audience) => audience.note(note),
            None => self.listeners().iter().for_each(|listener| listener.note(note.clone())),
        }
    }

    fn acknowledge(&self, params: &Object<'_>, origin: Option<u64>) {
        let named = params.get_object("_meta").and_then(|meta| own_id(meta.get(key::SUBSCRIPTION_ID)?));
        let mut calls = self.calls.lock();
        let pending = named.or(origin).and_then(|id| calls.pending.get_mut(&id));
        if let Some(waiting) = pending.and_then(|pending| pending.interest.acknowledged.take()) {
            let _ = waiting.send(());
        }
    }

    fn ask(self: &Arc<Self>, id: JsonBuf, call: Call, origin: Option<u64>) {
        let Ok(slot) = self.open_asks.clone().try_acquire_owned() else {
            let reply = Reply::error(code::INTERNAL_ERROR, "Too many requests await the client's answer");
            return self.post(Message::Response { id, reply });
        };
        if call.method == "ping" {
            return self.post(Message::Response { id, reply: Reply::result(Json::EMPTY_OBJECT.to_buf()) });
        }
        let audience = self.attribute(&call.params(), origin).or_else(|| self.listeners().pop());
        if origin.is_none() && self.calls.lock().pending.values().any(|pending| pending.interest.is_work) {
            self.upstream.asks_blindly.store(true, Ordering::Relaxed);
        }
        let inbox = Arc::downgrade(self);
        let ask = Ask::new(call, Some(id.clone()), move |reply| {
            drop(slot);
            if let (Some(inbox), Some(reply)) = (inbox.upgrade(), reply) {
                inbox.post(Message::Response { id, reply });
            }
        });
        match audience {
            Some(audience) if self.sharing != Sharing::Shared => audience.ask(ask),
            _ => {
                self.log("is shared, so its request was refused", &ask.call.method);
                ask.answer(Reply::error(code::METHOD_NOT_FOUND, "A shared server may not send requests"));
            }
        }
    }

    /// The call that a log or a request belongs to, if that can be known.
    fn attribute(&self, params: &Object<'_>, origin: Option<u64>) -> Option<Arc<dyn Audience>> {
        if let Some(audience) = self.audience_of(|id, _| Some(id) == origin) {
            return Some(audience);
        }
        if let Some(task) = related_task(params) {
            return self.audience_of(|_, pending| pending.interest.task.as_ref() == Some(&task));
        }
        let calls = self.calls.lock();
        let mut work = calls.pending.values().rev().filter(|pending| pending.interest.is_work);
        let latest = work.next()?;
        let is_certain = match self.sharing {
            Sharing::Private => true,
            Sharing::Crowd => work.next().is_none(),
            Sharing::Shared => false,
        };
        latest.interest.audience.clone().filter(|_| is_certain)
    }

    fn audience_of(&self, is_it: impl Fn(u64, &Pending) -> bool) -> Option<Arc<dyn Audience>> {
        let calls = self.calls.lock();
        calls.pending.iter().find(|(id, pending)| is_it(**id, pending))?.1.interest.audience.clone()
    }

    fn listeners(&self) -> Vec<Arc<dyn Audience>> {
        self.listeners.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The secrets in force, and after a reload those that this connection was given, which it still holds.
    fn each_scrubber(&self, mut apply: impl FnMut(&Scrubber)) {
        apply(&self.upstream.setup().scrubber);
        if !self.is_open() {
            apply(&self.setup.scrubber);
        }
    }

    /// Logs `text`, which the server wrote, with its secrets hidden.
    pub(in crate::mcp::upstream) fn log(&self, what: &str, text: &str) {
        let name = &self.upstream.name;
        if !self
            .log_budget
            .spend(|| tracing::warn!("server {name} is noisy; some of its output is not logged"))
        {
            return;
        }
        let mut text = text.trim_end().to_owned();
        self.each_scrubber(|scrubber| text = scrubber.scrub_text(&text).into_owned());
        tracing::info!("server {name} {what}{}{}", if text.is_empty() { "" } else { ": " }, printable(&text));
    }
}

/// Our ids and progress tokens are counters. Some servers hand them back as strings.
fn own_id(json: Json<'_>) -> Option<u64> {
    json.text().trim_matches('"').parse().ok()
}

fn scrub(scrubber: &Scrubber, message: &mut Message) {
    let payloads = match message {
        Message::Request { call, .. } | Message::Notification(call) => {
            call.method = scrubber.scrub_text(&call.method).into_owned();
            [call.params.as_mut(), call.extra.as_mut()]
        }
        Message::Response { reply: Reply { outcome: Ok(payload) | Err(payload), extra }, .. } => {
            [Some(payload), extra.as_mut()]
        }
    };
    for payload in payloads.into_iter().flatten() {
        if let Some(clean) = scrubber.scrub_json(payload.as_json()) {
            *payload = clean;
        }
    }
}
