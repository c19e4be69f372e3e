//! Calls that an ask rule holds. They live only as long as the instance: so do their clients' connections.

mod answers;
mod calls;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use reeve_control::counsel::{Attempt, Ruling};
use reeve_control::{Event, Kind, Pending, TermKind};
use reeve_policies::text::printable;
use tokio::sync::oneshot;

pub(crate) use calls::Calls;
use calls::{Arrival, Identity};

use crate::assess::Assessment;
use crate::rules::{self, Act, Need};
use crate::{Advisor, Error, Result, text};

/// A call is listed once its rule has been proved, or after this long without it.
const PROOF_PATIENCE: Duration = Duration::from_secs(2);

/// A client's wait. Dropped before its ruling is read, the call never runs.
struct Wait {
    advisor: Arc<Advisor>,
    id: String,
    identity: Identity,
    ruling: oneshot::Receiver<Ruling>,
}

impl Drop for Wait {
    fn drop(&mut self) {
        let mut calls = self.advisor.held.lock();
        match self.ruling.try_recv() {
            Ok(Ruling::Approved(id)) => calls.let_retry(self.identity, &id),
            _ => calls.abandon(&self.id),
        }
        self.advisor.changed();
    }
}

impl Advisor {
    pub(crate) async fn hold_call(self: Arc<Self>, attempt: Attempt, identity: Identity) -> Ruling {
        let refused = |reason: String| Ruling::Refused { id: None, reason };
        let timeout = self.situation().options.hold_timeout;
        let request: Arc<str> = text::pretty(attempt.request.as_deref().unwrap_or_default()).into();
        let shown = match describe(&attempt.event, &request, timeout) {
            Ok(shown) => shown,
            Err(why) => return refused(why.to_string()),
        };
        let (client, ruling) = oneshot::channel();
        let arrival = self.held.lock().arrive(shown, request.clone(), identity, client);
        let id = match arrival {
            Arrival::Passes(id) => return Ruling::Approved(id),
            Arrival::NoRoom => {
                return refused("too many of your calls are waiting for an operator's approval".into());
            }
            Arrival::Rejoins(id) => id,
            Arrival::Waits(id) => {
                tokio::spawn(self.clone().list_call(id.clone(), attempt.event, request));
                id
            }
        };
        self.changed();
        let mut wait = Wait { advisor: self.clone(), id: id.clone(), identity, ruling };
        if let Ok(Ok(ruling)) = tokio::time::timeout(timeout, &mut wait.ruling).await {
            return ruling;
        }
        // Under the lock, so that this and an operator's answer cannot both count.
        let reason = format!("it needs an operator's approval, and none answered within {timeout:?}");
        let late = Ruling::Refused { id: Some(id.clone()), reason };
        self.held.lock().answer(&id, late.clone());
        wait.ruling.try_recv().unwrap_or(late)
    }

    /// A call can be approved once even if no rule can be made for it.
    async fn list_call(self: Arc<Self>, id: String, event: Event, request: Arc<str>) {
        let (own_id, request) = (id.clone(), Arc::downgrade(&request));
        let (caller, subject) = (event.caller.clone(), event.subject.clone());
        let mut proof = Box::pin(self.in_turn((&caller, subject.as_deref()), move |advisor| {
            // One that has left the queue meanwhile costs no proof, and held no memory while it waited for this turn.
            let request = request.upgrade().filter(|_| advisor.held.lock().find(&own_id).is_some());
            advisor.rule_for_call(&event, &request.ok_or_else(|| Error::refused("it has left the queue"))?)
        }));
        let assessed = match tokio::time::timeout(PROOF_PATIENCE, &mut proof).await {
            Ok(assessed) => assessed,
            Err(_) => {
                self.announce_call(&id);
                proof.await
            }
        };
        if let Some(call) = self.held.lock().find(&id) {
            call.is_proving = false;
            match assessed {
                Ok(assessment) => assessment.show_in(&mut call.shown),
                Err(why) => {
                    call.shown.reason.iter_mut().for_each(|it| *it += &format!(". No rule is offered: {why}"))
                }
            }
        }
        self.announce_call(&id);
    }

    fn announce_call(&self, id: &str) {
        if let Some(call) = self.held.lock().find(id).filter(|call| !call.is_listed) {
            call.is_listed = true;
            tracing::info!("{} is held: see `reeve pending {id}`", printable(&call.shown.title));
            self.venue.announce(&call.shown);
        }
        self.changed();
    }

    fn rule_for_call(&self, event: &Event, request: &str) -> Result<Assessment> {
        let (situation, needs) = (self.situation(), Need::of(event));
        let [need] = needs.as_slice() else { return Err(Error::refused("it is not one operation")) };
        let standing = situation.of_caller(&event.caller)?;
        let mut fragment =
            rules::fit_need(need, Some(rules::exact_rule(need, request)?), event, &standing.policy)?;
        rules::override_asks(&mut fragment);
        self.assess(&situation, standing, fragment, Some(request))
    }
}

fn describe(event: &Event, request: &str, timeout: Duration) -> Result<Pending> {
    let (id, created) = (text::new_id()?, Timestamp::now());
    let needs: Vec<_> =
        Need::of(event).iter().filter(|need| need.act != Act::Nothing).map(Need::to_string).collect();
    let place = event.server.as_ref().or(event.host.as_ref()).map_or("", String::as_str);
    Ok(Pending {
        token: answers::first_token(&id),
        id,
        kind: Kind::Call,
        title: text::title(&if needs.is_empty() {
            format!("{place}: {}", event.method)
        } else {
            needs.join("; ")
        }),
        caller: event.caller.clone(),
        subject: event.subject.clone(),
        binary: event.binary.clone(),
        reason: Some(event.reason.clone()),
        created,
        count: 1,
        deadline: created.checked_add(timeout).ok(),
        request_bytes: request.len(),
        terms: vec![TermKind::Once],
        ..Pending::default()
    })
}
