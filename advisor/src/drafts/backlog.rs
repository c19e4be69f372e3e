//! Refusals on their way to becoming drafts. One thread works them off, so no request ever waits for a proof.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use reeve_control::counsel::Attempt;
use reeve_control::{Author, Event};
use reeve_policies::text::printable;

use crate::rules::Need;
use crate::{Advisor, Error, text};

/// The refusals of one caller that may wait to be drafted. Past it they are only in the audit log.
const MAX_BACKLOG: usize = 256;
const MAX_HOPELESS: usize = 4096;

#[derive(Default)]
pub(crate) struct Backlog {
    queue: Mutex<Queue>,
    idle: Condvar,
    /// Refusals that no rule would lift under their policy's revision, so that each costs one proof.
    hopeless: Mutex<HashSet<String>>,
}

#[derive(Default)]
struct Queue {
    /// With how often each came.
    attempts: VecDeque<(Attempt, u64)>,
    has_worker: bool,
}

impl Queue {
    fn add(&mut self, attempt: Attempt) {
        let own =
            self.attempts.iter().filter(|(known, _)| known.event.owner() == attempt.event.owner()).count();
        let is_repeat = |(known, _): &&mut (Attempt, u64)| {
            known.request == attempt.request && known.event == attempt.event
        };
        match self.attempts.iter_mut().find(is_repeat) {
            Some((_, times)) => *times += 1,
            None if own < MAX_BACKLOG => self.attempts.push_back((attempt, 1)),
            None => {}
        }
    }
}

impl Backlog {
    /// A caller other than `last` goes first, so that one caller's flood holds up nobody else's drafts.
    fn next(&self, last: &Event) -> Option<(Attempt, u64)> {
        let mut queue = self.queue.lock();
        let at =
            queue.attempts.iter().position(|(attempt, _)| attempt.event.owner() != last.owner()).unwrap_or(0);
        let next = queue.attempts.remove(at);
        if next.is_none() {
            queue.has_worker = false;
            self.idle.notify_all();
        }
        next
    }

    fn give_up_on(&self, key: String) {
        let mut hopeless = self.hopeless.lock();
        if hopeless.len() == MAX_HOPELESS {
            hopeless.clear();
        }
        hopeless.insert(key);
    }
}

impl Advisor {
    pub(crate) fn queue_draft(self: Arc<Self>, attempt: Attempt) {
        let mut queue = self.backlog.queue.lock();
        queue.add(attempt);
        if !queue.has_worker {
            let (advisor, worker) = (self.clone(), thread::Builder::new().name("drafts".into()));
            queue.has_worker = worker.spawn(move || advisor.work_off_backlog()).is_ok();
        }
    }

    pub fn is_drafting(&self) -> bool {
        self.backlog.queue.lock().has_worker
    }

    /// Waits for the refusals so far to become drafts, as before an exit.
    pub fn finish_drafts(&self, timeout: Duration) {
        let Backlog { queue, idle, .. } = &self.backlog;
        idle.wait_while_until(&mut queue.lock(), |queue| queue.has_worker, Instant::now() + timeout);
    }

    fn work_off_backlog(&self) {
        let mut last = Event::default();
        while let Some((attempt, times)) = self.backlog.next(&last) {
            let Attempt { event, request } = &attempt;
            for need in Need::of(event) {
                let described = need.to_string();
                let about = [&event.policy_revision, &event.caller, &described].map(String::as_str);
                let key = text::digest(about.into_iter().chain(request.as_deref()));
                if self.backlog.hopeless.lock().contains(&key) {
                    continue;
                }
                match self.draft_need(&attempt, need, times, Author::Reeve) {
                    Err(Error::Failed(why) | Error::Short(why, _)) => {
                        tracing::warn!("cannot draft a rule: {}", printable(&why))
                    }
                    Err(Error::Refused(why)) => {
                        tracing::debug!("no rule is drafted: {}", printable(&why));
                        self.backlog.give_up_on(key);
                    }
                    _ => {}
                }
            }
            last = attempt.event;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_subjects_flood_lets_another_of_its_client_go_first() {
        let of = |subject: &str| Event {
            caller: "staff".into(),
            subject: Some(subject.into()),
            ..Event::default()
        };
        let backlog = Backlog::default();
        let attempts =
            ["ada", "ada", "bob"].map(|subject| (Attempt { event: of(subject), request: None }, 1));
        backlog.queue.lock().attempts.extend(attempts);
        assert_eq!(backlog.next(&of("ada")).unwrap().0.event, of("bob"));
    }

    #[test]
    fn past_its_backlog_only_a_callers_repeats_are_counted() {
        let mut queue = Queue::default();
        for (caller, number) in (0..300).chain([0]).map(|number| ("noisy", number)).chain([("quiet", 0)]) {
            let event = Event { caller: caller.into(), ..Event::default() };
            queue.add(Attempt { event, request: Some(number.to_string()) });
        }
        assert_eq!((queue.attempts.len(), queue.attempts[0].1), (256 + 1, 2));
    }
}
