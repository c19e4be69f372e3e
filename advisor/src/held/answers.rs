//! An operator's answers to a held call. Each method gives `None` if the id is not a held call's.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use reeve_control::counsel::Ruling;
use reeve_control::{Answer, Answered, Operator, Pending, Term};
use reeve_policies::Verdict;

use crate::approved::Approved;
use crate::assess::verdict;
use crate::{Advisor, Error, Result, Situation, text};

/// How long a look at one call waits for its rule to be proved.
const PROOF_TIMEOUT: Duration = Duration::from_secs(20);
const PROOF_POLL: Duration = Duration::from_millis(10);

/// That of a call with no rule yet. The request never changes, so this stays good for approving it once.
pub(super) fn first_token(id: &str) -> String {
    text::digest([id])
}

impl Advisor {
    pub(crate) fn show_call(&self, id: &str) -> Option<Pending> {
        self.await_proof(id);
        self.held.lock().find(id).filter(|call| call.is_listed).map(|call| call.show(usize::MAX))
    }

    fn await_proof(&self, id: &str) {
        let started = Instant::now();
        while self.held.lock().find(id).is_some_and(|call| call.is_proving)
            && started.elapsed() < PROOF_TIMEOUT
        {
            thread::sleep(PROOF_POLL);
        }
    }

    /// Runs `answer` on a copy of the call, which nobody else can answer meanwhile. A change to its rule is kept.
    fn with_call<T>(&self, id: &str, answer: impl FnOnce(&mut Pending) -> Result<T>) -> Option<Result<T>> {
        let mut shown = {
            let mut calls = self.held.lock();
            let call = calls.find(id).filter(|call| call.is_listed)?;
            if std::mem::replace(&mut call.is_claimed, true) {
                return Some(Err(Error::Gone(format!("another operator is answering `{id}`"))));
            }
            call.shown.clone()
        };
        let before = shown.clone();
        let answered = answer(&mut shown);
        if let Some(call) = self.held.lock().find(id) {
            call.is_claimed = false;
            if shown != before {
                let Pending { abandoned, deadline, count, .. } = call.shown;
                call.shown = Pending { abandoned, deadline, count, ..shown };
            }
        }
        self.changed();
        Some(answered)
    }

    pub(crate) fn approve_call(
        &self,
        id: &str,
        token: &str,
        term: Term,
        by: &Operator,
    ) -> Option<Result<Answered>> {
        self.with_call(id, |shown| {
            let (outcome, revision) = match term {
                Term::Once if token != shown.token && token != first_token(id) => {
                    return Err(Error::Stale(id.into()));
                }
                Term::Once => {
                    (self.on_record(Answer::approving(shown, term, Some(by)), || self.pass_once(id))?, None)
                }
                Term::For { .. } | Term::Always => {
                    let policy = self.situation().of_caller(&shown.caller)?.name.clone();
                    let locked = Approved::new(&self.state, &policy).lock(&self.store)?;
                    let revision = Some(self.grant(&locked, shown, token, term, Some(by))?.revision);
                    match self.held.lock().answer(id, Ruling::Approved(id.into())) {
                        Some((_, true)) => ("approved, with a rule", revision),
                        _ => ("the client no longer waits, and the rule is added", revision),
                    }
                }
            };
            Ok(Answered { id: id.into(), summary: format!("{outcome}: {}", shown.title), revision })
        })
    }

    /// Says what came of it.
    fn pass_once(&self, id: &str) -> Result<&'static str> {
        let mut calls = self.held.lock();
        match calls.answer(id, Ruling::Approved(id.into())) {
            Some((_, true)) => Ok("approved once"),
            Some((identity, false)) => {
                calls.let_retry(identity, id);
                Ok("approved for one identical retry, since the client has given up")
            }
            None => Err(Error::Gone(format!("`{id}` has timed out"))),
        }
    }

    /// Gives its title.
    pub(crate) fn reject_call(&self, id: &str, reason: &str, by: &Operator) -> Option<Result<String>> {
        let told = ["an operator rejected it", if reason.is_empty() { "" } else { ": " }, reason].concat();
        self.with_call(id, |shown| {
            self.on_record(Answer::rejecting(shown, reason, by), || {
                self.held.lock().answer(id, Ruling::Refused { id: Some(id.into()), reason: told });
                Ok(shown.title.clone())
            })
        })
    }

    pub(crate) fn amend_call(&self, id: &str, rule: &str) -> Option<Result<Pending>> {
        self.await_proof(id);
        let amended = self.with_call(id, |shown| {
            let situation = self.situation();
            self.assess_edit(&situation, situation.of_caller(&shown.caller)?, rule)?.show_in(shown);
            Ok(shown.clone())
        })?;
        let request = self.held.lock().find(id).map(|call| call.request.to_string());
        Some(amended.map(|shown| Pending { request, ..shown }))
    }

    /// After an approval or a reload: the calls that it has allowed or denied need no answer of their own.
    ///
    /// A request is kept without its secrets, and so may not be judged as the real one is. Only a change counts.
    pub(crate) fn release_decided_calls(&self, before: &Situation, after: &Situation) {
        let describe = |call: &super::calls::Call| {
            (call.shown.id.clone(), call.shown.caller.clone(), call.request.clone())
        };
        let calls: Vec<(_, _, Arc<str>)> = self.held.lock().waiting.iter().map(describe).collect();
        for (id, caller, request) in calls {
            let is_asked = |situation: &Situation| {
                situation
                    .of_caller(&caller)
                    .is_ok_and(|it| verdict(&it.policy, &request) == Some(Verdict::Ask))
            };
            if !is_asked(after) && is_asked(before) {
                let mut calls = self.held.lock();
                if calls.find(&id).is_some_and(|call| !call.is_claimed) {
                    calls.answer(&id, Ruling::Moot);
                }
            }
        }
    }
}
