//! What servers ask of clients: sampling, elicitation and roots. Each is judged, whichever way it travels.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Malformed, Message, Reply};
use tokio::sync::oneshot;

use super::relay::Relay;
use super::seat::Seat;
use super::{Client, Session};
use crate::framing::Sighting;
use crate::mcp::bridge;
use crate::mcp::protocol::{ASKS, MAX_QUESTIONS, code, dig, key, related_task, with_member};
use crate::mcp::upstream::{Ask, Channel};
use crate::pipeline::Refusal;

/// Requests that may await one legacy client's answer, and tasks of its own that are remembered.
const MAX_OPEN: usize = 256;

/// The requests that a legacy client has been sent, by the id that Reeve gave them.
#[derive(Default)]
pub(super) struct Asks {
    open: Mutex<BTreeMap<u64, (Arc<Channel>, Ask)>>,
    /// Tasks that the client runs for a server, which no other server may poll.
    client_tasks: Mutex<VecDeque<(String, Arc<Channel>)>>,
}

impl Asks {
    pub(super) fn clear(&self) {
        self.open.lock().clear();
        self.client_tasks.lock().clear();
    }

    fn client_task(&self, params: &Object<'_>) -> Option<Arc<Channel>> {
        let id = params.get_str("taskId")?;
        self.client_tasks.lock().iter().find(|(known, _)| *known == id).map(|(_, channel)| channel.clone())
    }
}

impl Session {
    pub(super) fn judge_ask(&self, seat: &Seat, method: &str, client: &Client) -> Result<(), Refusal> {
        let pipeline = &self.gateway.pipeline;
        if seat.channel.is_shared() {
            let refusal =
                Refusal::Denied(format!("server `{}` is shared, so it may not send requests", seat.server()));
            return Err(pipeline.refuse_ask(&self.origin, seat.server(), method, refusal));
        }
        pipeline.admit_ask(&self.origin, seat.server(), method)?;
        client.lacks(method).map_or(Ok(()), |capability| Err(Refusal::MissingCapability(capability)))
    }

    /// A request that a server has sent by itself, during the call of `relay` or outside any.
    pub(super) fn hear_ask(&self, seat: &Seat, ask: Ask, relay: Option<&Relay>) {
        let task = related_task(&ask.call.params()).and_then(|id| self.tasks.at(seat, &id));
        let client =
            relay.map(|relay| &relay.client).or(task.as_ref().map(|task| &task.client)).or(self.client());
        let verdict = match client {
            Some(client) => {
                self.judge_ask(seat, &ask.call.method, client).and_then(|()| self.vet_poll(seat, &ask.call))
            }
            None => {
                let reason =
                    "Reeve cannot tell which client's call this request belongs to; try the call again";
                let refusal = Malformed { code: code::INTERNAL_ERROR, reason: reason.into() }.into();
                Err(self.gateway.pipeline.refuse_ask(&self.origin, seat.server(), &ask.call.method, refusal))
            }
        };
        let questions = relay.map(|relay| &relay.questions).or(task.as_ref().map(|task| &task.questions));
        match (verdict, questions.filter(|_| self.legacy.is_none())) {
            (Err(Refusal::MissingCapability(name)), _) => {
                ask.answer(Reply::error(
                    code::METHOD_NOT_FOUND,
                    &format!("The client does not support {name}"),
                ));
            }
            (Err(refusal), _) => ask.answer(refusal.into_reply("")),
            (Ok(()), Some(questions)) => questions.add(self.next_number(), ask),
            (Ok(()), None) => drop(self.send_ask(seat, ask, relay)),
        }
    }

    /// Besides the three kinds of question, a server may only follow up a task that it gave the client.
    fn vet_poll(&self, seat: &Seat, call: &Call) -> Result<(), Refusal> {
        if ASKS.iter().any(|(_, method)| *method == call.method) {
            return Ok(());
        }
        let is_own =
            self.asks.client_task(&call.params()).is_some_and(|owner| Arc::ptr_eq(&owner, &seat.channel));
        if self.legacy.is_some() && (is_own || self.mount.server().is_some()) {
            return Ok(());
        }
        Err(Malformed {
            code: code::METHOD_NOT_FOUND,
            reason: "The client has no such method or task".into(),
        }
        .into())
    }

    /// Sends a judged request to the legacy client, under an id and a progress token of Reeve's.
    fn send_ask(&self, seat: &Seat, ask: Ask, relay: Option<&Relay>) -> u64 {
        let number = self.next_number();
        let id = JsonBuf::from(number);
        let mut call = ask.call.clone();
        if progress_token(&call).is_some() {
            call.params =
                Some(with_member(call.params(), "_meta", |meta| meta.set(key::PROGRESS_TOKEN, id.as_json())));
        }
        if ASKS.iter().any(|(_, method)| *method == call.method) {
            call.params = call.params.map(|params| self.publish_task_ids(seat.server(), params));
        }
        let mut open = self.asks.open.lock();
        if open.len() >= MAX_OPEN {
            open.pop_first();
        }
        if !self.ending.is_cancelled() && self.tell(&Message::Request { id, call }, relay) {
            open.insert(number, (seat.channel.clone(), ask));
        }
        number
    }

    pub(super) fn take_answer(&self, id: &JsonBuf, mut reply: Reply) {
        let Some((channel, ask)) = number(id.as_json()).and_then(|id| self.asks.open.lock().remove(&id))
        else {
            return;
        };
        let result = reply.outcome.as_ref().ok().filter(|_| ask.call.params().has("task"));
        if let Some(task) = result.and_then(|result| dig(result.as_json(), &["task", "taskId"])?.as_str()) {
            let mut tasks = self.asks.client_tasks.lock();
            tasks.push_front((format!("{task:.1024}"), channel.clone()));
            tasks.truncate(MAX_OPEN);
        }
        reply.outcome =
            reply.outcome.map(|result| self.restore_related_task(&channel.upstream().name, result));
        ask.answer(reply);
    }

    /// A message of the client's was refused unread. If it was an answer, the server must not go on waiting.
    pub(crate) fn lose_answer(&self, sighting: &Sighting) {
        if let Sighting::Response(id) = sighting {
            let reason = "The client's answer was malformed or over the size limit";
            self.take_answer(id, Reply::error(code::INTERNAL_ERROR, reason));
        }
    }

    /// The client's progress on a request, or the status of its task, goes to the server that asked.
    pub(super) fn report_on_ask(&self, mut note: Call) -> Result<(), Refusal> {
        let params = note.params();
        let open = self.asks.open.lock();
        let channel = match params.get(key::PROGRESS_TOKEN).and_then(|token| open.get(&number(token)?)) {
            Some((channel, ask)) => {
                let Some(token) = progress_token(&ask.call) else { return Ok(()) };
                note.params = Some(params.with(key::PROGRESS_TOKEN, token).to_buf());
                Some(channel.clone())
            }
            None => self.asks.client_task(&params),
        };
        drop(open);
        channel.map_or(Ok(()), |channel| self.notify_server(&channel, note))
    }

    /// The server has cancelled one of its requests.
    pub(super) fn hear_cancellation(&self, seat: &Seat, note: &Call) {
        let id = note.params().get("requestId").map(Json::to_buf);
        let is_it = |(channel, ask): &(Arc<Channel>, Ask)| {
            Arc::ptr_eq(channel, &seat.channel) && ask.id.is_some() && ask.id == id
        };
        let number = self.asks.open.lock().iter().find(|(_, open)| is_it(open)).map(|(number, _)| *number);
        number.inspect(|number| self.withdraw(*number, note.params()));
    }

    fn withdraw(&self, number: u64, params: Object<'_>) {
        let Some((_, ask)) = self.asks.open.lock().remove(&number) else { return };
        ask.withdraw();
        let params = params.with("requestId", JsonBuf::from(number).as_json()).to_buf();
        self.tell(&Message::Notification(Call::new("notifications/cancelled", Some(params))), None);
    }

    /// Judges the `inputRequests` in a modern server's result, and returns them by key.
    pub(super) fn judge_questions(
        &self,
        seat: &Seat,
        result: &Object<'_>,
        client: &Client,
    ) -> Result<Vec<(String, Call)>, Refusal> {
        let Some(requests) = result.get("inputRequests").filter(|json| *json != Json::NULL) else {
            return Ok(Vec::new());
        };
        let read = |(key, request): (&str, Json<'_>)| {
            let request =
                request.as_object().filter(|request| request.case_variant_of(&["method"]).is_none())?;
            Some((
                key.to_owned(),
                Call::new(request.get_str("method")?, request.get("params").map(Json::to_buf)),
            ))
        };
        let questions: Option<Vec<_>> =
            requests.as_object().and_then(|requests| requests.iter().map(read).collect());
        let questions = questions.filter(|questions| questions.len() <= MAX_QUESTIONS).ok_or_else(|| {
            Refusal::Unavailable {
                server: seat.server().into(),
                cause: format!("its `inputRequests` are malformed, or more than {MAX_QUESTIONS}"),
            }
        })?;
        for (_, question) in &questions {
            match self.judge_ask(seat, &question.method, client) {
                // A modern client gets the result as it is, and sees for itself what it cannot answer.
                Err(Refusal::MissingCapability(_)) if client.is_modern() => {}
                verdict => verdict.and_then(|()| self.vet_poll(seat, question))?,
            }
        }
        Ok(questions)
    }
}

/// Takes a question back from the client if the call ends before the answer.
struct Asked<'a>(&'a Session, u64);

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        self.0.withdraw(self.1, Object::default());
    }
}

impl Relay {
    pub(super) fn judge_questions(&self, result: &Object<'_>) -> Result<Vec<(String, Call)>, Refusal> {
        self.session.judge_questions(&self.seat, result, &self.client)
    }

    /// A client can send `inputResponses` unasked. Roots among them could widen what a file server reaches.
    pub(super) fn judge_answers(&self, params: &Object<'_>) -> Result<(), Refusal> {
        let Some(answers) = params.get_object("inputResponses") else { return Ok(()) };
        let is_roots =
            |answer: Object<'_>| answer.has("roots") || answer.case_variant_of(&["roots"]).is_some();
        if !answers.iter().filter_map(|(_, answer)| answer.as_object()).any(is_roots) {
            return Ok(());
        }
        match self.session.judge_ask(&self.seat, "roots/list", &self.client) {
            Err(Refusal::MissingCapability(_)) => Ok(()),
            verdict => verdict,
        }
    }

    /// Puts a modern server's questions to the legacy client. Gives `inputResponses`, or the client's error.
    pub(super) async fn put_questions(
        &self,
        result: &Object<'_>,
        mut is_new: impl FnMut(&str) -> bool,
    ) -> Result<Result<JsonBuf, Reply>, Refusal> {
        let questions = self.judge_questions(result)?.into_iter().filter(|(key, _)| is_new(key));
        let answers = questions.map(|(key, call)| async move {
            let (respond, answer) = oneshot::channel();
            let call = bridge::question_for_legacy(call, self.session.next_number());
            let ask = Ask::new(call, None, move |reply| drop(respond.send(reply)));
            let _asked = Asked(&self.session, self.session.send_ask(&self.seat, ask, Some(self)));
            (
                key,
                answer
                    .await
                    .ok()
                    .flatten()
                    .unwrap_or_else(|| Reply::error(code::INTERNAL_ERROR, "No answer")),
            )
        });
        let answers = join_all(answers.collect::<Vec<_>>()).await;
        let mut all = Object::default();
        for (key, reply) in &answers {
            let Ok(answer) = &reply.outcome else { return Ok(Err(reply.clone())) };
            all.set(key, answer.as_json());
        }
        Ok(Ok(all.to_buf()))
    }
}

fn progress_token(call: &Call) -> Option<Json<'_>> {
    dig(call.params.as_ref()?.as_json(), &["_meta", key::PROGRESS_TOKEN])
}

fn number(id: Json<'_>) -> Option<u64> {
    id.text().parse().ok()
}
