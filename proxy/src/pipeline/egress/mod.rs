//! The pipeline for network traffic: connections, HTTP requests and WebSocket messages.
//!
//! ```text
//! decide → (hold) → middleware → decide again → place credentials → resolve → vet → rate limit → audit → permit
//! ```
//!
//! No name is looked up before the policy has allowed it. A permit outlives a reload only if the new settings
//! would have given it too.

mod asked;
mod connection;
mod denial;
mod hold;
mod message;
mod middleware;
mod request;
mod tokens;
mod tools;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use reeve_control::Event;
use reeve_control::counsel::API_HOST;
use reeve_policies::network::{self, Address, Destination, Endpoint, Transport};
use reeve_policies::schema::Protocol;
use reeve_policies::{Decision, Enforcement, Policy, Verdict};
use tokio::sync::watch;

pub(crate) use self::asked::Asked;
pub(crate) use self::connection::{Carriage, ConnectionPermit};
pub use self::denial::Denial;
pub(crate) use self::hold::Report;
pub(crate) use self::request::{Grant, RequestPermit};
use super::{Approval, Caller, Origin, Pipeline, Refusal, event, note_decision};
use crate::credentials::Site;
use crate::dial::{Dialler, Naming, Place, Unresolved, Vetted};
use crate::settings::Settings;
use crate::shares::Tab;

/// A program, as the kernel names it and those that started it.
#[derive(Debug, Clone)]
pub struct Program {
    pub binary: String,
    pub ancestors: Vec<String>,
}

/// Who wants to reach what.
#[derive(Debug)]
pub(crate) struct Passage {
    pub(crate) caller: Caller,
    /// None where it cannot be verified.
    pub(crate) program: Option<Program>,
    pub(crate) place: Place,
}

/// The pipeline's word that something was allowed, and is in the audit log.
pub(crate) struct Recorded(());

impl Recorded {
    /// An allow that cannot be recorded is no allow.
    fn with<T>(outcome: Result<T, Denial>, written: Result<(), Refusal>) -> Result<(T, Self), Denial> {
        let allowed = outcome?;
        written.map(|()| (allowed, Recorded(()))).map_err(Denial::unaudited)
    }
}

/// Tells a permit of reloads since it was judged.
struct Lease {
    reloads: watch::Receiver<()>,
    is_revoked: AtomicBool,
}

impl Passage {
    pub(crate) fn is_to_advisor(&self) -> bool {
        self.place.port == 80 && self.place.host.as_str() == API_HOST
    }

    fn destination(&self) -> Destination<'_> {
        let caller = self.program.as_ref();
        let caller = caller.map(|it| network::Caller { binary: &it.binary, ancestors: &it.ancestors });
        Destination { host: &self.place.host, port: self.place.port, address: Address::Unchecked, caller }
    }

    fn policy<'s>(&self, settings: &'s Settings) -> Result<&'s Policy, Denial> {
        let policy = self.caller.policy(settings).map(Arc::as_ref);
        policy.ok_or_else(|| Denial::by_policy("the config no longer has this caller"))
    }

    /// A denial, until something says otherwise.
    fn event(&self, settings: &Settings, method: &str, path: Option<&str>) -> Event {
        let origin = Origin { caller: self.caller.clone(), session: None };
        let mut event = match self.caller.policy(settings) {
            Some(policy) => event(&origin, policy, None, method),
            None => event(&origin, &Policy::empty(), None, method),
        };
        (event.host, event.port) = (Some(self.place.host.as_str().into()), Some(self.place.port));
        event.binary = self.program.as_ref().map(|program| program.binary.clone());
        event.target = path.map(Into::into);
        event
    }

    fn site<'a>(
        &'a self,
        settings: &'a Settings,
        endpoint: &'a Endpoint,
        path: Option<&'a str>,
        is_private: bool,
    ) -> Site<'a> {
        let held = self.caller.providers(settings);
        let is_private = is_private || settings.dial.hosts.contains_key(self.place.host.as_str());
        Site { providers: &settings.providers, held, place: &self.place, endpoint, path, is_private }
    }

    async fn vet(&self, dialler: &Dialler, policy: &Policy, naming: Naming<'_>) -> Result<Vetted, Denial> {
        let resolved = dialler.resolve(&self.place, naming).await.map_err(|why| match why {
            Unresolved::OwnListener => Denial::new("ssrf_denied", why.to_string()),
            Unresolved::Failed(_) => Denial::unreachable(why.to_string()),
        })?;
        Ok(resolved.vet(policy, self.destination())?)
    }
}

/// As a policy spells it. None for an endpoint that has none.
fn protocol(endpoint: &Endpoint) -> Option<String> {
    let tcp = (endpoint.transport == Transport::Tcp).then_some(Protocol::Tcp);
    let name = match endpoint.inspection.as_ref().map(|inspection| inspection.protocol).or(tcp)? {
        Protocol::Rest => "rest",
        Protocol::Websocket => "websocket",
        Protocol::Graphql => "graphql",
        Protocol::Mcp => "mcp",
        Protocol::JsonRpc => "json-rpc",
        Protocol::Tcp => "tcp",
        Protocol::Sql => "sql",
    };
    Some(name.into())
}

/// Notes a decision in the event, and passes only an allow.
fn heed(event: &mut Event, decision: Decision<'_>, approval: Option<&Approval>) -> Result<(), Denial> {
    note_decision(event, &decision, approval);
    if event.verdict == reeve_control::Verdict::Allow { Ok(()) } else { Err(decision.into()) }
}

/// Whether the record is to name a body's operations. That reads the body again, so the usual allow goes without.
fn is_itemised(endpoint: &Endpoint, decision: &Decision<'_>) -> bool {
    decision.verdict() != Verdict::Allow
        || endpoint.inspection.as_ref().is_some_and(|it| it.enforcement == Enforcement::Audit)
}

impl Pipeline {
    /// The settings in force, and a lease that misses no later ones.
    fn lease(&self) -> (Lease, Arc<Settings>) {
        let lease = Lease { reloads: self.reloads.subscribe(), is_revoked: AtomicBool::new(false) };
        (lease, self.settings.load_full())
    }

    /// Records a refusal that no rule was needed for, and hands it back.
    pub(crate) fn deny(&self, passage: &Passage, method: &str, path: Option<&str>, denial: Denial) -> Denial {
        let event = passage.event(&self.settings(), method, path);
        self.conclude(event, Err::<(), _>(denial.clone())).err().unwrap_or(denial)
    }

    /// The same, for a request whose destination cannot be made out.
    pub(crate) fn deny_unplaced(&self, caller: Caller, method: &str, denial: &Denial) {
        let origin = Origin { caller, session: None };
        let event = event(&origin, &self.policy(&origin.caller), None, method);
        let _ = self.conclude(event, Err::<(), _>(denial.clone()));
    }

    /// Books sockets against the caller's share. A refusal is recorded.
    pub(crate) fn open_tab(
        &self,
        passage: &Passage,
        method: &str,
        path: Option<&str>,
        sockets: usize,
    ) -> Result<Tab, Denial> {
        let tab = self.shares.tab(passage.caller.owner(), sockets);
        tab.map_err(|refusal| self.deny(passage, method, path, Denial::too_many(refusal)))
    }

    /// For what an agent can cause at will, and so must not flood the log.
    pub(crate) fn warn(&self, message: std::fmt::Arguments<'_>) {
        if self.log_budget.spend(|| ()) {
            tracing::warn!("{message}");
        }
    }

    /// Writes the audit record of an outcome.
    fn conclude<T>(&self, event: Event, outcome: Result<T, Denial>) -> Result<(T, Recorded), Denial> {
        self.conclude_with(event, outcome, || None)
    }

    /// The same. `for_draft` gives the request as data, if a rule is to be drafted for its refusal.
    fn conclude_with<T>(
        &self,
        mut event: Event,
        outcome: Result<T, Denial>,
        for_draft: impl FnOnce() -> Option<String>,
    ) -> Result<(T, Recorded), Denial> {
        let outcome = self.note_outcome(&mut event, outcome, for_draft);
        Recorded::with(outcome, self.record(event, Ok(())))
    }

    /// Puts a refusal in the event, and tells the advisor of it.
    fn note_outcome<T>(
        &self,
        event: &mut Event,
        mut outcome: Result<T, Denial>,
        for_draft: impl FnOnce() -> Option<String>,
    ) -> Result<T, Denial> {
        // A name that does not resolve is no verdict on the request.
        if let Some(denial) = outcome.as_ref().err().filter(|denial| !denial.is_unreachable()) {
            let was_allowed = event.verdict == reeve_control::Verdict::Allow;
            if was_allowed {
                (event.verdict, event.audited, event.rule) = (reeve_control::Verdict::Deny, false, None);
            }
            (event.reason, event.error) = (denial.to_string(), Some(denial.code().into()));
            event.credentials.clear();
            let lacks_a_rule = denial.is_by_rules() && !was_allowed;
            self.advise(event, || lacks_a_rule.then(for_draft).flatten());
            if lacks_a_rule && self.counsel.takes_proposals() {
                outcome = outcome.map_err(Denial::inviting_proposal);
            }
        }
        outcome
    }

    /// Returns when a reload has brought settings that `judge` refuses. The first to notice records it.
    async fn until_refused(
        &self,
        lease: &Lease,
        judge: impl Fn(&Settings) -> (Event, Result<(), Denial>),
    ) -> Denial {
        let mut reloads = lease.reloads.clone();
        loop {
            // The sender is this pipeline's own, so it cannot be gone.
            let _ = reloads.changed().await;
            if let (event, Err(denial)) = judge(&self.settings()) {
                let denial = denial.after_reload();
                if !lease.is_revoked.swap(true, Ordering::Relaxed) {
                    let _ = self.conclude(event, Err::<(), _>(denial.clone()));
                }
                return denial;
            }
        }
    }
}
