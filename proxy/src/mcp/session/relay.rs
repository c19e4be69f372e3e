//! Takes one client request to one server: pipeline, link, reply. Meanwhile it is the server's way back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use http::HeaderMap;
use parking_lot::Mutex;
use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::jsonrpc::{Call, Reply};

use super::client::AskSet;
use super::parking::Questions;
use super::seat::{Lease, Seat};
use super::turn::Turn;
use super::{Client, Session};
use crate::mcp::protocol::{Level, List, code, dig, key, may_need_input};
use crate::mcp::upstream::{Ask, Audience, Failure, Link, Room, Sending, Tool};
use crate::mcp::{bridge, headers};
use crate::pipeline::{Approval, Permit, Refusal};

pub(super) struct Relay {
    pub(super) session: Arc<Session>,
    pub(super) seat: Arc<Seat>,
    pub(super) client: Arc<Client>,
    /// Where a legacy server's requests collect, for a modern client.
    pub(super) questions: Arc<Questions>,
    askable: AskSet,
    mirrored: Option<HeaderMap>,
    /// The request that is open toward the client. A parked call has none, and then that of the retry.
    target: Mutex<Option<Target>>,
    /// The id of the latest request toward the server.
    pub(super) number: AtomicU64,
    /// The method that an operator approved. The yes lasts through that call's further rounds.
    pub(super) approved: Mutex<Option<(String, Approval)>>,
    /// How many progress notifications Reeve sent while the call was held.
    pub(super) own_progress: AtomicU32,
    _lease: Option<Lease>,
}

#[derive(Clone)]
pub(super) struct Target {
    pub(super) turn: Arc<Turn>,
    pub(super) progress_token: Option<JsonBuf>,
}

impl Relay {
    pub(super) fn new(turn: &Arc<Turn>, server: &str, method: &str) -> Result<Arc<Relay>, Refusal> {
        let session = &turn.session;
        let Some(upstream) = session.gateway.upstream(server) else {
            let refusal = Refusal::Denied(format!("there is no server named `{server:.100}`"));
            return Err(session.gateway.pipeline.refuse(&session.origin, Some(server), method, refusal));
        };
        let askable = Relay::askable(turn, server, upstream.setup().is_shared());
        let (seat, lease) = session.seat(&upstream, &turn.client, askable, may_need_input(method));
        Ok(Relay::build(turn, seat, askable, Arc::default(), lease))
    }

    /// For a request about something that lives on one particular connection.
    pub(super) fn on_seat(turn: &Arc<Turn>, seat: &Arc<Seat>, questions: &Arc<Questions>) -> Arc<Relay> {
        let askable = Relay::askable(turn, seat.server(), seat.channel.is_shared());
        Relay::build(turn, seat.clone(), askable, questions.clone(), None)
    }

    fn askable(turn: &Turn, server: &str, is_shared: bool) -> AskSet {
        if is_shared { AskSet::default() } else { turn.client.askable(&turn.session.policy(), server) }
    }

    fn build(
        turn: &Arc<Turn>,
        seat: Arc<Seat>,
        askable: AskSet,
        questions: Arc<Questions>,
        lease: Option<Lease>,
    ) -> Arc<Relay> {
        Arc::new(Relay {
            session: turn.session.clone(),
            seat,
            client: turn.client.clone(),
            questions,
            askable,
            mirrored: turn.mirrored.clone(),
            target: Mutex::new(Some(Target { turn: turn.clone(), progress_token: None })),
            number: AtomicU64::new(0),
            approved: Mutex::default(),
            own_progress: AtomicU32::new(0),
            _lease: lease,
        })
    }

    pub(super) fn target(&self) -> Option<Target> {
        self.target.lock().clone()
    }

    /// From now on the server's messages go to `turn`, with progress under the token of `call`.
    pub(super) fn aim(&self, turn: &Arc<Turn>, call: &Call) {
        let has_token = call.params.as_ref().filter(|params| params.text().contains(key::PROGRESS_TOKEN));
        let token = has_token.and_then(|params| dig(params.as_json(), &["_meta", key::PROGRESS_TOKEN]));
        *self.target.lock() = Some(Target { turn: turn.clone(), progress_token: token.map(Json::to_buf) });
    }

    pub(super) fn detach(&self) {
        self.target.lock().take();
    }

    /// The least severe log that the client wants, if it has said.
    pub(super) fn level(&self) -> Option<Level> {
        self.session.legacy.as_ref().map_or(self.client.level, |legacy| *legacy.level.lock())
    }

    /// Waits for an operator, if a rule says to ask one.
    pub(super) async fn admit(&self, call: &Call) -> Result<Permit, Refusal> {
        match self.admit_now(call) {
            Err(Refusal::NeedsApproval(event)) => Box::pin(self.hold(*event, call)).await,
            outcome => outcome,
        }
    }

    fn admit_now(&self, call: &Call) -> Result<Permit, Refusal> {
        let approved = self.approved.lock().clone().filter(|(method, _)| *method == call.method);
        let approval = approved.map(|(_, approval)| approval);
        self.session.gateway.pipeline.admit(&self.session.origin, self.seat.server(), call.clone(), approval)
    }

    /// Judges first: a refused call does not so much as start the server.
    pub(super) async fn reach(&self, call: &Call) -> Result<(Permit, Arc<Link>), Refusal> {
        let permit = self.admit(call).await?;
        let link = self.seat.channel.link().await.map_err(|failure| self.unavailable(&failure))?;
        Ok((permit, link))
    }

    /// The reply as the server gave it, and the link that it came on.
    pub(super) async fn send(self: &Arc<Self>, call: &Call) -> Result<(Reply, Arc<Link>), Refusal> {
        let (permit, link) = self.reach(call).await?;
        self.forward(permit, link, call).await
    }

    /// `permit` is for `call`. It is sent a second time only if the server said that it did not take it.
    pub(super) async fn forward(
        self: &Arc<Self>,
        permit: Permit,
        link: Arc<Link>,
        call: &Call,
    ) -> Result<(Reply, Arc<Link>), Refusal> {
        let (outcome, link) = match self.transmit(permit, &link, call).await? {
            Err(Failure::SessionLost) => {
                let again = async {
                    let (permit, link) = self.reach(call).await?;
                    Ok::<_, Refusal>((self.transmit(permit, &link, call).await?, link))
                };
                Box::pin(again).await?
            }
            outcome => (outcome, link),
        };
        let reply = outcome.map_err(|failure| self.unavailable(&failure))?;
        if reply.error_code() == Some(code::HEADER_MISMATCH) {
            link.forget(List::Tools);
        }
        Ok((reply, link))
    }

    async fn transmit(
        self: &Arc<Self>,
        permit: Permit,
        link: &Link,
        call: &Call,
    ) -> Result<Result<Reply, Failure>, Refusal> {
        self.check_pin(link, call).await?;
        let tool = self.tool(link, call).await?;
        let level = self.level();
        if let Some(level) = level.filter(|_| may_need_input(&call.method) && !self.seat.channel.is_shared())
        {
            link.log_at(level).await;
        }
        let is_legacy_client = !self.client.is_modern();
        let capabilities = link.is_modern().then(|| {
            // Reeve sees a task through on behalf of a legacy client.
            self.client.capabilities(
                self.askable,
                is_legacy_client && link.greeting.offers(&["extensions", key::TASKS]),
            )
        });
        let sending = Sending {
            owner: self.session.origin.caller.owner(),
            audience: Some(self.clone()),
            info: self.client.info.as_ref().map(JsonBuf::as_json),
            capabilities: capabilities.as_ref().map(JsonBuf::as_json),
            // A legacy client that has set no level expects the server's own choice of logs.
            level: level.or((is_legacy_client && link.is_modern() && link.greeting.offers(&["logging"]))
                .then_some(Level::DEBUG)),
            headers: self.mirrored.clone().unwrap_or_default(),
            mirrored: tool.as_ref().map_or(&[], |tool| &tool.mirrored),
            as_task: tool.as_ref().is_some_and(|tool| self.runs_as_task(link, tool)),
            trace: crate::telemetry::onward(),
        };
        let permit = self.session.gateway.pipeline.renew(&self.session.origin, self.seat.server(), permit)?;
        Ok(link.call(permit, sending).await)
    }

    /// What the tool's own description says about calling it, where that matters. The client's `Mcp-Param-*`
    /// headers are checked against it.
    async fn tool(&self, link: &Link, call: &Call) -> Result<Option<Arc<Tool>>, Refusal> {
        let has_mirrors = self.mirrored.as_ref().is_some_and(|headers| !headers.is_empty());
        let matters = match link.is_modern() {
            true => link.takes_mirrored_arguments() || self.mirrored.is_some(),
            false => has_mirrors || (self.client.is_modern() && link.greeting.offers(&["tasks"])),
        };
        if !matters || call.method != "tools/call" {
            return Ok(None);
        }
        let tool = match link.tool(&call.param("name").and_then(Json::as_str).unwrap_or_default()).await {
            Ok(tool) => tool,
            Err(failure) if has_mirrors => return Err(self.unavailable(&failure)),
            Err(_) => None,
        };
        if let (Some(tool), Some(sent)) = (&tool, &self.mirrored) {
            headers::check_params(sent, call, &tool.mirrored).map_err(|mismatch| {
                // The client may have seen a newer schema than Reeve has.
                link.forget(List::Tools);
                self.session.gateway.pipeline.refuse(
                    &self.session.origin,
                    Some(self.seat.server()),
                    &call.method,
                    mismatch.into(),
                )
            })?;
        }
        Ok(tool)
    }

    /// A modern client never asks for a task, so Reeve does, where a legacy server needs or offers one.
    fn runs_as_task(&self, link: &Link, tool: &Tool) -> bool {
        let is_bridged =
            self.client.is_modern() && link.greeting.offers(&["tasks", "requests", "tools", "call"]);
        is_bridged && (tool.needs_task || (tool.allows_task && self.client.has_tasks_extension()))
    }

    /// Translates a final reply to the client's revision.
    pub(super) fn fit(&self, method: &str, reply: Reply, link: &Link) -> Reply {
        bridge::reply(method, reply, link.greeting.revision, self.client.revision)
    }

    pub(super) fn unavailable(&self, failure: &Failure) -> Refusal {
        self.server_fault(&failure.to_string())
    }

    pub(super) fn server_fault(&self, cause: &str) -> Refusal {
        Refusal::Unavailable { server: self.seat.server().into(), cause: cause.into() }
    }
}

impl Audience for Relay {
    fn note(&self, note: Call) {
        self.session.hear(&self.seat, note, Some(self));
    }

    fn ask(&self, ask: Ask) {
        self.session.hear_ask(&self.seat, ask, Some(self));
    }

    fn numbered(&self, id: u64) {
        self.number.store(id, Ordering::Relaxed);
    }

    fn cancellation(&self) -> Option<JsonBuf> {
        let params = self.target()?.turn.cancellation.get().cloned();
        self.admit_now(&Call::new("notifications/cancelled", Some(params?))).ok()?.into_call().params
    }

    fn room(&self) -> Option<Room> {
        self.session.room(Some(self))
    }

    fn is_attended(&self) -> bool {
        self.target.lock().is_some()
    }
}
