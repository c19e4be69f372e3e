//! Reads one message from a server: scrubs it, and finds who it is for.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use reeve_policies::json::{Json, JsonBuf, Kind, Object};
use reeve_policies::jsonrpc::{Call, Malformed, Message, Reply};

use super::{Inbox, Pending};
use crate::credentials::Scrubber;
use crate::framing::{Piece, Sighting, Sniffer};
use crate::mcp::protocol::{ASKS, List, code, key, related_task};
use crate::mcp::upstream::{Ask, Audience, Failure, Room, Sharing};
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

/// How long a call still waits for its reply once junk has been seen that looks like it.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(2);

impl Inbox {
    /// `origin` is the request on whose response stream the piece came, on a transport that has those.
    /// The reader should wait for the result before it reads on.
    pub(in crate::mcp::upstream) fn receive(
        self: &Arc<Self>,
        piece: Piece,
        origin: Option<u64>,
    ) -> Option<Room> {
        let bytes = match piece {
            Piece::Whole(bytes) => bytes,
            Piece::TooLong(sighting) => {
                self.too_long(sighting);
                return None;
            }
        };
        match Json::parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)) {
            Ok(batch) if batch.kind() == Kind::Array => {
                let members = batch.as_array().into_iter().flatten();
                members.fold(None, |room, json| self.receive_one(json, origin).or(room))
            }
            Ok(json) => self.receive_one(json, origin),
            Err(_) => {
                self.junk(&bytes);
                None
            }
        }
    }

    fn receive_one(self: &Arc<Self>, json: Json<'_>, origin: Option<u64>) -> Option<Room> {
        let Ok(mut message) = Message::parse(json) else {
            self.junk(json.text().as_bytes());
            return None;
        };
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
            Message::Notification(note) => {
                // Only a stream that is one client's alone may be slowed down for that client.
                let is_own = self.sharing == Sharing::Private || origin.is_some();
                return self.note(note, origin).filter(|_| is_own)?.room();
            }
            Message::Request { id, call } if self.is_echo(&id, &call) => self.junk(json.text().as_bytes()),
            Message::Request { id, call } => self.ask(id, call, origin),
        }
        None
    }

    fn is_echo(&self, id: &JsonBuf, call: &Call) -> bool {
        CLIENT_METHODS.iter().any(|start| call.method.starts_with(start))
            || (own_id(id.as_json()).is_some_and(|id| self.awaits(id))
                && !ASKS.iter().any(|(_, method)| *method == call.method))
    }

    fn too_long(&self, sighting: Sighting) {
        let limit = self.setup.limits.max_message_bytes;
        let problem = format!("sent a message of more than {limit} bytes (limits.max_message_bytes)");
        self.log(&problem, "");
        match sighting {
            Sighting::Response(id) => {
                own_id(id.as_json())
                    .inspect(|id| self.settle(*id, Err(Failure::new(format!("it {problem}")))));
            }
            Sighting::Request(id) => {
                let reply =
                    Malformed::request(format!("The message is over the limit of {limit} bytes")).into();
                self.post(Message::Response { id, reply });
            }
            Sighting::Unknown => {}
        }
    }

    /// Junk is never answered. It may be a damaged reply, and then that call fails instead of waiting for ever.
    /// But it may also be a log line that quotes the reply which is about to come.
    fn junk(self: &Arc<Self>, bytes: &[u8]) {
        const PROBLEM: &str = "sent something that is not MCP";
        self.log(PROBLEM, &String::from_utf8_lossy(bytes));
        let Sighting::Response(id) = Sniffer::search(bytes) else { return };
        let Some(id) = own_id(id.as_json()) else { return };
        let mut calls = self.calls.lock();
        if calls.pending.get_mut(&id).is_some_and(|pending| !std::mem::replace(&mut pending.is_doubted, true))
        {
            let inbox = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(BENEFIT_OF_DOUBT).await;
                inbox.settle(id, Err(Failure::new(format!("it {PROBLEM}"))));
            });
        }
    }

    /// Returns one of those who were told.
    pub(in crate::mcp::upstream) fn note(
        &self,
        note: Call,
        origin: Option<u64>,
    ) -> Option<Arc<dyn Audience>> {
        let params = note.params();
        let audience = match note.method.as_str() {
            "notifications/initialized" => return None,
            "notifications/subscriptions/acknowledged" => {
                self.acknowledge(&params, origin);
                return None;
            }
            "notifications/progress" => {
                let call = params.get(key::PROGRESS_TOKEN).and_then(own_id);
                self.audience_of(|id, _| Some(id) == call)
            }
            "notifications/cancelled" => {
                // Of our requests a server may cancel only a subscription. Any other id is one of its own.
                let id = params.get("requestId").and_then(own_id);
                let is_listen = |id: &u64| self.calls.lock().pending.get(id).is_some_and(|p| p.is_listen);
                if let Some(id) = id.filter(is_listen) {
                    self.settle(id, Err(Failure::new("it ended the subscription")));
                    return None;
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
                    None if self.sharing != Sharing::Private => return None,
                    audience => audience,
                },
            },
        };
        let mut told = audience.map_or_else(|| self.listeners(), |audience| vec![audience]);
        let last = told.pop()?;
        told.iter().for_each(|listener| listener.note(note.clone()));
        last.note(note);
        Some(last)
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
        let work = calls.pending.values().rev().filter(|pending| pending.interest.is_work);
        let mut audiences = work.filter_map(|pending| pending.interest.audience.clone());
        match self.sharing {
            Sharing::Private => audiences.min_by_key(|audience| !audience.is_attended()),
            Sharing::Crowd => {
                audiences.next().filter(|_| audiences.next().is_none() && !calls.has_abandoned_work())
            }
            Sharing::Shared => None,
        }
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
