//! The one path that every request takes before it may leave:
//!
//! ```text
//! identify (a door) → normalise → decide → (hold → decide again) → rate limit → audit → Permit
//! ```
//!
//! Only this module can make a [`Permit`], and nothing forwards a client's call without one. Network traffic
//! takes the same path in `egress`.

mod caller;
mod egress;
mod hold;
mod pins;
mod rate;
mod refusal;

use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::TryFutureExt;
use reeve_control::counsel::Counsel;
use reeve_control::{AuditError, AuditLog, Event, Side};
use reeve_policies::jsonrpc::Call;
use reeve_policies::mcp::{self, Subject};
use reeve_policies::{Decision, Policy, Request, Verdict, decide};
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use caller::{Caller, Door, Origin};
pub(crate) use egress::{Asked, Carriage, ConnectionPermit, Grant, Passage, Recorded, Report, RequestPermit};
pub use egress::{Denial, Program};
pub(crate) use hold::{Approval, PROGRESS_EVERY, progress};
pub(crate) use pins::withheld;
pub(crate) use refusal::{Refusal, code};

use self::rate::Rates;
use crate::settings::Settings;
use crate::shares::Shares;
use crate::telemetry::{self, Telemetry};
use crate::text::LogBudget;

/// How many cancellations a held request may be behind with.
const MAX_CANCELLATIONS: usize = 256;

/// A call that was allowed and is in the audit log. It owns the call, so what was judged is what is sent.
pub(crate) struct Permit {
    call: Call,
    policy: Arc<Policy>,
    approval: Option<Approval>,
}

impl Permit {
    pub(crate) fn approval(&self) -> Option<Approval> {
        self.approval.clone()
    }

    pub(crate) fn into_call(self) -> Call {
        self.call
    }
}

pub(crate) struct Pipeline {
    settings: ArcSwap<Settings>,
    /// Wakes the streams that must be judged again.
    reloads: watch::Sender<()>,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) counsel: Arc<dyn Counsel>,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) shares: Arc<Shares>,
    /// Cancelled in a drain, which waits for no operator.
    closed: CancellationToken,
    /// The requests that are held, each until its outcome is on record.
    pub(crate) holds: TaskTracker,
    /// Of MCP requests in transit, for those that are held.
    cancellations: broadcast::Sender<[u8; 32]>,
    rates: Rates,
    log_budget: LogBudget,
}

impl Pipeline {
    pub(crate) fn new(
        settings: Arc<Settings>,
        audit: Arc<AuditLog>,
        counsel: Arc<dyn Counsel>,
        closed: CancellationToken,
    ) -> Self {
        Pipeline {
            shares: Shares::new(&settings.limits),
            settings: ArcSwap::new(settings),
            reloads: watch::Sender::default(),
            audit,
            counsel,
            telemetry: Arc::default(),
            closed,
            holds: TaskTracker::new(),
            cancellations: broadcast::Sender::new(MAX_CANCELLATIONS),
            rates: Rates::default(),
            log_budget: LogBudget::default(),
        }
    }

    pub(crate) fn settings(&self) -> arc_swap::Guard<Arc<Settings>> {
        self.settings.load()
    }

    pub(crate) fn sweep(&self) {
        self.rates.sweep(&self.settings());
    }

    pub(crate) fn reloads(&self) -> watch::Receiver<()> {
        self.reloads.subscribe()
    }

    /// Returns the settings that were in force.
    pub(crate) fn replace(&self, settings: Arc<Settings>) -> Arc<Settings> {
        self.shares.reloaded(&settings.limits);
        let previous = self.settings.swap(settings);
        self.reloads.send_replace(());
        previous
    }

    /// A caller that the config no longer has is denied everything.
    pub(crate) fn policy(&self, caller: &Caller) -> Arc<Policy> {
        caller.policy(&self.settings()).cloned().unwrap_or_else(|| Arc::new(Policy::empty()))
    }

    /// Judges a client's call to `server`. `approval` is an operator's, for this very call.
    pub(crate) fn admit(
        &self,
        origin: &Origin,
        server: &str,
        call: Call,
        approval: Option<Approval>,
    ) -> Result<Permit, Refusal> {
        self.judge(origin, server, call, approval, true)
    }

    /// For a call that has waited, on a slow start for one: judges it again if the policy has changed since.
    pub(crate) fn renew(&self, origin: &Origin, server: &str, permit: Permit) -> Result<Permit, Refusal> {
        let is_current = self.policy(&origin.caller).revision() == permit.policy.revision();
        if is_current { Ok(permit) } else { self.judge(origin, server, permit.call, permit.approval, false) }
    }

    fn judge(
        &self,
        origin: &Origin,
        server: &str,
        call: Call,
        approval: Option<Approval>,
        is_counted: bool,
    ) -> Result<Permit, Refusal> {
        let request = mcp::Request::of(&call)
            .map_err(|malformed| self.refuse(origin, Some(server), &call.method, malformed.into()))?;
        let policy = self.policy(&origin.caller);
        let mut event = event(origin, &policy, Some(server), &call.method);
        event.target = target(&request.subject).map(str::to_owned);
        note_decision(
            &mut event,
            &decide(&policy, &Request::Client { server, request: &request }),
            approval.as_ref(),
        );
        let mut outcome = outcome_of(&event);
        if let Err(Refusal::Denied(_)) = outcome {
            self.advise(&event, || hold::for_draft(server, &call));
        }
        if outcome.is_ok() && is_counted {
            outcome = self.rates.spend(&self.settings(), &origin.caller, server, &call.method);
            if let Err(refusal) = &outcome {
                (event.verdict, event.audited) = (reeve_control::Verdict::Deny, false);
                (event.rule, event.reason) = (Some("rate_limit".into()), refusal.to_string());
            }
        }
        self.record(event, outcome)?;
        Ok(Permit { call, policy, approval })
    }

    /// Judges a request of `server`'s own.
    pub(crate) fn admit_ask(&self, origin: &Origin, server: &str, method: &str) -> Result<(), Refusal> {
        let policy = self.policy(&origin.caller);
        let mut event = Event { from: Side::Server, ..event(origin, &policy, Some(server), method) };
        note_decision(&mut event, &decide(&policy, &Request::Server { server, method }), None);
        let outcome = outcome_of(&event);
        self.record(event, outcome)
    }

    /// Records a refusal that no rule was needed for, and hands it back.
    pub(crate) fn refuse(
        &self,
        origin: &Origin,
        server: Option<&str>,
        method: &str,
        refusal: Refusal,
    ) -> Refusal {
        self.refuse_with(origin, refusal, |policy| event(origin, policy, server, method))
    }

    /// The same, for a tool, prompt or URI.
    pub(crate) fn refuse_target(
        &self,
        origin: &Origin,
        server: Option<&str>,
        method: &str,
        target: &str,
        refusal: Refusal,
    ) -> Refusal {
        self.refuse_with(origin, refusal, |policy| Event {
            target: Some(target.into()),
            ..event(origin, policy, server, method)
        })
    }

    /// The same, for a request of `server`'s own.
    pub(crate) fn refuse_ask(
        &self,
        origin: &Origin,
        server: &str,
        method: &str,
        refusal: Refusal,
    ) -> Refusal {
        self.refuse_with(origin, refusal, |policy| Event {
            from: Side::Server,
            ..event(origin, policy, Some(server), method)
        })
    }

    fn refuse_with(
        &self,
        origin: &Origin,
        refusal: Refusal,
        event: impl FnOnce(&Policy) -> Event,
    ) -> Refusal {
        let event = Event { reason: refusal.to_string(), ..event(&self.policy(&origin.caller)) };
        let _ = self.record(event, Ok(()));
        refusal
    }

    fn scrub(&self, event: &mut Event) {
        let settings = self.settings();
        let written_by_a_peer =
            [&mut event.method, &mut event.reason].into_iter().chain(&mut event.operations);
        for text in written_by_a_peer.chain(&mut event.target).chain(&mut event.server) {
            if let std::borrow::Cow::Owned(clean) = settings.scrubber.scrub_text(text) {
                *text = clean;
            }
        }
    }

    /// An allow that cannot be recorded is no allow.
    fn record(&self, mut event: Event, outcome: Result<(), Refusal>) -> Result<(), Refusal> {
        self.finish(&mut event);
        outcome.and(self.audit.append(&event).map_err(|error| self.unaudited(&error)))
    }

    /// The same, in one write with the other requests that are ready. They may overtake this one.
    fn record_among_others(&self, mut event: Event) -> impl Future<Output = Result<(), Refusal>> {
        self.finish(&mut event);
        self.audit.append_among_others(&event).map_err(|error| self.unaudited(&error))
    }

    fn finish(&self, event: &mut Event) {
        self.scrub(event);
        telemetry::note(&self.telemetry, &self.settings(), event);
    }

    fn unaudited(&self, error: &AuditError) -> Refusal {
        if self.log_budget.spend(|| ()) {
            tracing::error!("refusing requests: {error}");
        }
        Refusal::Unaudited
    }
}

fn event(origin: &Origin, policy: &Policy, server: Option<&str>, method: &str) -> Event {
    Event {
        caller: origin.caller.name().into(),
        subject: origin.caller.subject().map(Into::into),
        session: origin.session.clone(),
        door: origin.caller.door.name().into(),
        server: server.map(Into::into),
        method: method.into(),
        verdict: reeve_control::Verdict::Deny,
        policy_revision: policy.revision().into(),
        ..Event::default()
    }
}

fn note_decision(event: &mut Event, decision: &Decision<'_>, approval: Option<&Approval>) {
    event.audited = decision.audited();
    event.rule = decision.rule().map(Into::into);
    event.reason = decision.reason().into();
    event.verdict = match decision.verdict() {
        Verdict::Allow => reeve_control::Verdict::Allow,
        Verdict::Ask => reeve_control::Verdict::Ask,
        Verdict::Deny => reeve_control::Verdict::Deny,
    };
    approval.inspect(|approval| approval.note(event));
}

fn outcome_of(event: &Event) -> Result<(), Refusal> {
    match event.verdict {
        reeve_control::Verdict::Allow => Ok(()),
        reeve_control::Verdict::Ask => Err(Refusal::NeedsApproval(event.clone().into())),
        reeve_control::Verdict::Deny => Err(Refusal::Denied(event.reason.clone())),
    }
}

fn target<'a>(subject: &'a Subject<'_>) -> Option<&'a str> {
    match subject {
        Subject::Tool { name, .. } | Subject::Prompt { name, .. } | Subject::CompletePrompt { name } => {
            Some(name)
        }
        Subject::Resource { uri } | Subject::CompleteResource { template: uri } => Some(uri),
        Subject::Listen { .. } | Subject::Other { .. } => None,
    }
}
