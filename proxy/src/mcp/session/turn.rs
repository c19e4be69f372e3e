//! A client's messages as they arrive from a door. A request becomes a [`Turn`], from its arrival to its reply.

use std::pin::pin;
use std::sync::{Arc, OnceLock};

use futures_util::future::{BoxFuture, join_all};
use http::HeaderMap;
use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::jsonrpc::{Call, Malformed, Message, Reply};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Client, Outlet, Session};
use crate::mcp::bridge;
use crate::mcp::protocol::code;
use crate::pipeline::Refusal;
use crate::telemetry::{Context, Observation};

/// The requests that one session may have in flight.
const MAX_TURNS: usize = 1024;

/// What a door knows of a request besides the request itself.
pub(crate) struct Arrival {
    pub(crate) client: Arc<Client>,
    /// Where messages go that come before the reply.
    pub(crate) outlet: Outlet,
    /// The `Mcp-Param-*` headers, if the request came in a way that must have them.
    pub(crate) mirrored: Option<HeaderMap>,
    /// From the HTTP request's headers. One in the message's own `_meta` comes first.
    pub(crate) trace: Option<Context>,
}

pub(super) struct Turn {
    pub(super) session: Arc<Session>,
    pub(super) id: JsonBuf,
    pub(super) client: Arc<Client>,
    pub(super) outlet: Outlet,
    pub(super) mirrored: Option<HeaderMap>,
    /// The `params` of the client's `notifications/cancelled`.
    pub(super) cancellation: OnceLock<JsonBuf>,
    cancelled: CancellationToken,
}

/// Keeps a turn on its session's books.
struct Booked(Arc<Turn>);

impl Drop for Booked {
    fn drop(&mut self) {
        let mut turns = self.0.session.turns.lock();
        turns.by_id.remove(&self.0.id);
        turns.running -= 1;
        turns.last_used = Instant::now();
    }
}

impl Session {
    /// The request can be cancelled from this call on. The future gives `None` if it was, and dropping the
    /// future cancels it too.
    pub(crate) fn request(
        self: &Arc<Self>,
        id: JsonBuf,
        call: Call,
        arrival: Arrival,
    ) -> BoxFuture<'static, Option<Reply>> {
        let parent = || Context::in_params(&call.params()).or_else(|| arrival.trace.clone());
        match Observation::begin(&self.gateway, &call.method, true, parent) {
            Some(observation) => Box::pin(observation.of_call(self.take_turn(id, call, arrival))),
            None => self.take_turn(id, call, arrival),
        }
    }

    fn take_turn(
        self: &Arc<Self>,
        id: JsonBuf,
        call: Call,
        arrival: Arrival,
    ) -> BoxFuture<'static, Option<Reply>> {
        let Arrival { client, outlet, mirrored, .. } = arrival;
        let (cancellation, cancelled) = Default::default();
        let turn =
            Arc::new(Turn { session: self.clone(), id, client, outlet, mirrored, cancellation, cancelled });
        let booked = match self.book(&turn) {
            Ok(booked) => booked,
            Err(refusal) => {
                let reply = self.refuse(&call.method, refusal).into_reply(&call.method);
                return Box::pin(std::future::ready(Some(reply)));
            }
        };
        Box::pin(async move {
            let _booked = booked;
            let method = call.method.clone();
            let advise = |refusal: Refusal| refusal.into_advice(&method, turn.session.takes_proposals());
            let answer = pin!(turn.dispatch(call));
            let reply = tokio::select! {
                biased;
                () = turn.cancelled.cancelled() => return None,
                outcome = answer => outcome.unwrap_or_else(advise),
                () = turn.session.closed.cancelled() => Reply::error(code::INTERNAL_ERROR, "The session has ended"),
            };
            Some(if turn.client.is_modern() { bridge::complete_for_modern(&method, reply) } else { reply })
        })
    }

    fn book(&self, turn: &Arc<Turn>) -> Result<Booked, Refusal> {
        let mut turns = self.turns.lock();
        if turn.id.as_json() == Json::NULL {
            return Err(Malformed::request("A request's id must not be null").into());
        }
        if turns.running >= MAX_TURNS {
            return Err(Refusal::TooMany("requests"));
        }
        if turns.by_id.contains_key(&turn.id) {
            return Err(Malformed::request("A request with this id is still in flight").into());
        }
        if !self.is_crowd() {
            turns.by_id.insert(turn.id.clone(), turn.clone());
        }
        turns.running += 1;
        Ok(Booked(turn.clone()))
    }

    /// Each member is judged by itself. The future gives the array of replies, if there are any.
    pub(crate) fn batch(
        self: &Arc<Self>,
        members: Vec<Message>,
        outlet: &Outlet,
        trace: Option<&Context>,
    ) -> Result<BoxFuture<'static, Option<Vec<u8>>>, Malformed> {
        let client = self.client().filter(|client| client.revision.has_batches());
        let client = client
            .ok_or_else(|| Malformed::request("Only a session of revision 2025-03-26 may send a batch"))?;
        let mut requests = Vec::new();
        for member in members {
            match member {
                Message::Request { id, call } => {
                    let arrival = Arrival {
                        client: client.clone(),
                        outlet: outlet.clone(),
                        mirrored: None,
                        trace: trace.cloned(),
                    };
                    let reply = self.request(id.clone(), call, arrival);
                    requests
                        .push(async move { Some(Message::Response { id, reply: reply.await? }.to_line()) });
                }
                member => drop(self.accept(member)),
            }
        }
        Ok(Box::pin(async move {
            let replies: Vec<_> = join_all(requests).await.into_iter().flatten().collect();
            (!replies.is_empty()).then(|| [b"[", replies.join(&b',').as_slice(), b"]"].concat())
        }))
    }

    /// Takes a notification, or the answer to a server's request.
    pub(crate) fn accept(&self, message: Message) -> Result<(), Refusal> {
        match message {
            Message::Response { id, reply } => self.take_answer(&id, reply),
            // Anything else without an id would be a call whose result nobody could be shown, or filter.
            Message::Request { call, .. } | Message::Notification(call)
                if !call.method.starts_with("notifications/") =>
            {
                return Err(self.refuse(&call.method, Malformed::request("This method needs an id").into()));
            }
            Message::Request { call, .. } | Message::Notification(call) => match call.method.as_str() {
                "notifications/initialized" => {}
                "notifications/cancelled" => self.cancel(call),
                "notifications/progress" | "notifications/tasks/status" => return self.report_on_ask(call),
                _ => return self.notify_servers(&call),
            },
        }
        Ok(())
    }

    fn cancel(&self, note: Call) {
        let id = note.params().get("requestId").map(Json::to_buf);
        let turn = id.and_then(|id| self.turns.lock().by_id.get(&id).cloned());
        if let (Some(turn), Some(params)) = (turn, note.params) {
            turn.cancellation.get_or_init(|| params);
            turn.cancelled.cancel();
        }
    }

    /// Records a refusal that no rule was needed for.
    pub(super) fn refuse(&self, method: &str, refusal: Refusal) -> Refusal {
        self.gateway.pipeline.refuse(&self.origin, self.mount.server(), method, refusal)
    }
}
