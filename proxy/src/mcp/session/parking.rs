//! A legacy server's own requests, for a modern client.
//!
//! The server is still at work on the call while it waits for its answers, but the client's request has to end
//! with `input_required`. So the call is parked, and the retry that brings the answers takes it up again. The
//! server sees one call. The `requestState` is a random key to a record, so it cannot be forged or used twice.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Reply};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::registry::unguessable;
use super::relay::Relay;
use super::turn::Turn;
use crate::mcp::upstream::Ask;
use crate::pipeline::Refusal;

const STATE_PREFIX: &str = "reeve:";
/// Parked calls in one session. Past it, the oldest is cancelled.
const MAX_PARKED: usize = 64;
/// How long a person may take over an answer before the call is cancelled.
const PARKING_TIME: Duration = Duration::from_secs(15 * 60);
/// Questions that a server sends together go to the client in one round.
const GATHERING_TIME: Duration = Duration::from_millis(10);

/// A server's requests that await a modern client, by the key that it knows them under.
#[derive(Default)]
pub(super) struct Questions {
    open: Mutex<BTreeMap<u64, Ask>>,
    arrived: Notify,
}

impl Questions {
    pub(super) fn add(&self, key: u64, ask: Ask) {
        self.open.lock().insert(key, ask);
        self.arrived.notify_one();
    }

    pub(super) async fn any(&self) {
        while self.open.lock().is_empty() {
            self.arrived.notified().await;
        }
    }

    /// As `inputRequests`; `None` if there are none.
    pub(super) fn requests(&self) -> Option<JsonBuf> {
        let request = |(key, ask): (&u64, &Ask)| {
            let params = ask.call.params.as_ref().map_or(Json::EMPTY_OBJECT, JsonBuf::as_json);
            let method = JsonBuf::string(&ask.call.method);
            (
                key.to_string(),
                Object::default().with("method", method.as_json()).with("params", params).to_buf(),
            )
        };
        let requests: Vec<_> = self.open.lock().iter().map(request).collect();
        let all =
            requests.iter().fold(Object::default(), |all, (key, request)| all.with(key, request.as_json()));
        (!all.is_empty()).then(|| all.to_buf())
    }

    /// Takes the `inputResponses` of `params`. Keys that were not asked for are ignored.
    pub(super) fn answer(&self, params: &Object<'_>) {
        for (key, answer) in params.get_object("inputResponses").unwrap_or_default().iter() {
            if let Some(ask) = key.parse().ok().and_then(|key| self.open.lock().remove(&key)) {
                ask.answer(Reply::result(answer.to_buf()));
            }
        }
    }
}

struct Flight {
    reply: BoxFuture<'static, Result<Reply, Refusal>>,
    relay: Arc<Relay>,
    call: Arc<Call>,
}

#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<String, (Instant, Flight)>>);

impl Parked {
    fn park(&self, flight: Flight) -> String {
        let state = format!("{STATE_PREFIX}{}", unguessable());
        let mut parked = self.0.lock();
        if parked.len() >= MAX_PARKED {
            let oldest = parked.values().map(|(since, _)| *since).min();
            parked.retain(|_, (since, _)| Some(*since) != oldest);
        }
        parked.insert(state.clone(), (Instant::now(), flight));
        state
    }

    /// The state is good only for the very call that it was issued for.
    fn take(&self, state: &str, server: &str, retry: &Call) -> Option<Flight> {
        let mut parked = self.0.lock();
        let (since, flight) = parked.get(state)?;
        let fits = since.elapsed() < PARKING_TIME
            && flight.relay.seat.server() == server
            && is_retry(&flight.call, retry);
        fits.then(|| parked.remove(state))?.map(|(_, flight)| flight)
    }

    pub(super) fn server_of(&self, state: &str) -> Option<String> {
        Some(self.0.lock().get(state)?.1.relay.seat.server().into())
    }

    pub(super) fn expire(&self) {
        self.0.lock().retain(|_, (since, _)| since.elapsed() < PARKING_TIME);
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}

fn is_retry(first: &Call, retry: &Call) -> bool {
    let (before, after) = (first.params(), retry.params());
    let value = |params: &Object<'_>, key| serde_json::from_str::<Value>(params.get(key)?.text()).ok();
    let is_same = |key| {
        before.get(key) == after.get(key)
            || value(&before, key).is_some_and(|v| Some(v) == value(&after, key))
    };
    first.method == retry.method && ["name", "uri", "arguments"].into_iter().all(is_same)
}

pub(super) fn own_state(call: &Call) -> Option<String> {
    call.params().get_str("requestState").filter(|state| state.starts_with(STATE_PREFIX)).map(Into::into)
}

impl Turn {
    pub(super) async fn work_with_parking(
        self: &Arc<Self>,
        server: &str,
        call: Call,
    ) -> Result<Reply, Refusal> {
        let mut flight = match own_state(&call) {
            Some(state) => self.resume(server, &state, &call).await?,
            None => {
                let (relay, call) = (Relay::new(self, server, &call.method)?, Arc::new(call));
                relay.aim(self, &call);
                let parts = (relay.clone(), call.clone());
                Flight { reply: Box::pin(async move { parts.0.work(&parts.1).await }), relay, call }
            }
        };
        let questions = flight.relay.questions.clone();
        let gathered = async {
            questions.any().await;
            sleep(GATHERING_TIME).await;
        };
        tokio::select! {
            biased;
            reply = &mut flight.reply => return reply,
            () = gathered => flight.relay.detach(),
        }
        let (kind, state) =
            (JsonBuf::string("input_required"), JsonBuf::string(&self.session.parked.park(flight)));
        let requests = questions.requests().unwrap_or_else(|| Json::EMPTY_OBJECT.to_buf());
        let result = Object::default()
            .with("resultType", kind.as_json())
            .with("inputRequests", requests.as_json())
            .with("requestState", state.as_json());
        Ok(Reply::result(result.to_buf()))
    }

    /// The retry is judged like any call. If it is refused now, the parked call is dropped, and so cancelled.
    async fn resume(self: &Arc<Self>, server: &str, state: &str, retry: &Call) -> Result<Flight, Refusal> {
        let unknown =
            || self.bad_params(retry, "`requestState` is unknown, used, expired, or for another request");
        let flight = self.session.parked.take(state, server, retry).ok_or_else(unknown)?;
        let params = retry.params();
        let relay = flight.relay.clone();
        relay.aim(self, retry);
        relay.admit(retry).await?;
        relay.judge_answers(&params)?;
        flight.relay.questions.answer(&params);
        Ok(flight)
    }
}
