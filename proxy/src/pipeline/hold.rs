//! A request that an ask rule matches waits here for an operator, and is then judged again.

use std::time::Duration;

use reeve_control::counsel::{Attempt, MAX_PROPOSAL_BYTES, Ruling};
use reeve_control::{Event, Verdict};
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Message};
use ring::digest::{Context, SHA256};

use super::{Origin, Permit, Pipeline, Refusal};
use crate::mcp::protocol::key;

const GAVE_UP: &str = "the client gave up, or Reeve stopped, while it was held";
/// Well inside the time after which a client that hears no progress gives up.
pub(crate) const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// An operator's yes to one request. Only this module can make one, and it lifts nothing but an ask.
#[derive(Debug, Clone)]
pub(crate) struct Approval(String);

/// Tells whether two requests are the same one.
pub(super) struct Identity(Context);

/// Records that a held request never ran, unless it is told otherwise.
struct Unanswered<'a> {
    pipeline: &'a Pipeline,
    event: Option<Event>,
}

impl Approval {
    pub(super) fn note(&self, event: &mut Event) {
        event.approval = Some(self.0.clone());
        if event.verdict == Verdict::Ask {
            (event.verdict, event.reason) = (Verdict::Allow, "an operator approved it".into());
        }
    }
}

impl Identity {
    pub(super) fn of(event: &Event) -> Self {
        let Event { caller, subject, server, host, binary, method, port, .. } = event;
        let who = serde_json::json!([caller, subject, server, host, port, binary, method]);
        Identity(Context::new(&SHA256)).with(who.to_string())
    }

    #[must_use]
    pub(super) fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.update(&part.as_ref().len().to_le_bytes());
        self.0.update(part.as_ref());
        self
    }

    /// A JSON-RPC message, without what every retry changes: its id and MCP's `_meta`.
    #[must_use]
    pub(super) fn with_message(self, message: Json<'_>) -> Self {
        let Some(mut members) = message.as_object().filter(|_| message.check_strict().is_ok()) else {
            return self.with(message.text());
        };
        members.remove("id");
        let params = members.get_object("params").map(|mut params| {
            params.remove("_meta");
            params.to_buf()
        });
        params.iter().for_each(|params| members.set("params", params.as_json()));
        self.with(members.to_buf().as_json().canonical().text())
    }

    pub(super) fn finish(self) -> [u8; 32] {
        self.0.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(event) = self.event.take() {
            let _ = self.pipeline.record(Event { verdict: Verdict::Deny, ..event }, Ok(()));
        }
    }
}

impl Pipeline {
    /// `event` is the ask, which is in the audit log. A refusal is put there too, and gives its reason. With no
    /// approval and no refusal, the policy has changed so as to decide the request itself.
    pub(super) async fn hold(
        &self,
        mut event: Event,
        request: &str,
        identity: Identity,
        given_up: impl Future<Output = ()>,
    ) -> Result<Option<Approval>, String> {
        let _hold = self.holds.token();
        self.scrub(&mut event);
        let request = Some(self.settings().scrubber.scrub_text(request).into_owned());
        let held = self.counsel.clone().hold(Attempt { event: event.clone(), request }, identity.finish());
        let error = event.host.as_ref().map(|_| "policy_denied".into());
        let mut unanswered =
            Unanswered { pipeline: self, event: Some(Event { reason: GAVE_UP.into(), error, ..event }) };
        let ruling = tokio::select! {
            biased;
            () = given_up => return Err(GAVE_UP.into()),
            () = self.closed.cancelled() => return Err(GAVE_UP.into()),
            ruling = held => ruling,
        };
        let approval = match ruling {
            Ruling::Approved(id) => Some(Approval(id)),
            Ruling::Moot => None,
            Ruling::Refused { id, reason } => {
                unanswered
                    .event
                    .iter_mut()
                    .for_each(|it| (it.approval, it.reason) = (id.clone(), reason.clone()));
                return Err(reason);
            }
        };
        unanswered.event = None;
        Ok(approval)
    }

    /// For a call that [`Self::admit`] has answered with `event`.
    pub(crate) async fn hold_call(
        &self,
        origin: &Origin,
        event: Event,
        server: &str,
        call: Call,
        given_up: impl Future<Output = ()>,
    ) -> Result<Permit, Refusal> {
        let message = message(&call);
        let identity = Identity::of(&event).with_message(message.as_json());
        let held = self.hold(event, &as_data(server, &message), identity, given_up).await;
        self.admit(origin, server, call, held.map_err(Refusal::NotApproved)?)
    }

    /// Tells the advisor of a refusal. `request` is asked for only if a rule could be drafted from it.
    pub(super) fn advise(&self, event: &Event, request: impl FnOnce() -> Option<String>) {
        if !self.counsel.takes_proposals() {
            return;
        }
        let mut event = event.clone();
        self.scrub(&mut event);
        // A rule that spoke was a deny, which no draft can lift.
        let request = event.rule.is_none().then(request).flatten();
        let request = request.map(|request| self.settings().scrubber.scrub_text(&request).into_owned());
        self.counsel.clone().refused(Attempt { event, request });
    }
}

/// Tells an MCP client that its request is held.
pub(crate) fn progress(token: Json<'_>, progress: impl Into<serde_json::Value>) -> Message {
    let params =
        serde_json::json!({ "progress": progress.into(), "message": "Waiting for an operator's approval" });
    let params = JsonBuf::from(params);
    let params = params.as_json().as_object().unwrap_or_default().with(key::PROGRESS_TOKEN, token);
    Message::Notification(Call::new("notifications/progress", Some(params.to_buf())))
}

/// A refused call, as a draft is made from it.
pub(super) fn for_draft(server: &str, call: &Call) -> Option<String> {
    let is_small = call.params.iter().chain(&call.extra).all(|it| it.text().len() <= MAX_PROPOSAL_BYTES);
    is_small.then(|| as_data(server, &message(call)))
}

fn message(call: &Call) -> JsonBuf {
    let [version, id, method] =
        [JsonBuf::string("2.0"), serde_json::json!(1).into(), JsonBuf::string(&call.method)];
    let mut message = Object::default().with("jsonrpc", version.as_json()).with("id", id.as_json());
    message.set("method", method.as_json());
    call.params.iter().for_each(|params| message.set("params", params.as_json()));
    let extra = call.extra.as_ref().and_then(|extra| extra.as_json().as_object()).unwrap_or_default();
    extra.iter().for_each(|(key, value)| message.set(key, value));
    message.to_buf()
}

fn as_data(server: &str, message: &JsonBuf) -> String {
    format!(r#"{{"server":{},"body":{}}}"#, JsonBuf::string(server).text(), message.text())
}
