//! What `reeve run` says when the command has ended.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;

use reeve_advisor::Advisor;
use reeve_control::{AuditLog, Event};
use reeve_policies::text::printable;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};

const MAX_SHOWN: usize = 5;
/// Refusals that differ. Past that, they are only counted.
const MAX_KINDS: usize = 256;
const MAX_LINE_CHARS: usize = 200;

pub(super) struct Refusals {
    records: Receiver<Arc<str>>,
    kinds: Vec<Kind>,
    /// Of the kinds past the limit.
    others: u64,
    has_missed_some: bool,
}

struct Kind {
    what: String,
    count: u64,
    /// The place of deferred connections. Each counts only until a request comes on it.
    deferred: Option<String>,
}

impl Refusals {
    pub(super) fn watch(audit: &AuditLog) -> Self {
        Refusals { records: audit.subscribe(), kinds: Vec::new(), others: 0, has_missed_some: false }
    }

    /// Goes on for as long as there is an audit log.
    pub(super) async fn count(&mut self) {
        loop {
            match self.records.recv().await {
                Ok(record) => self.note(&record),
                Err(RecvError::Lagged(_)) => self.has_missed_some = true,
                Err(RecvError::Closed) => return,
            }
        }
    }

    pub(super) fn report(mut self) {
        loop {
            match self.records.try_recv() {
                Ok(record) => self.note(&record),
                Err(TryRecvError::Lagged(_)) => self.has_missed_some = true,
                Err(_) => break,
            }
        }
        let total = self.total();
        if total == 0 {
            return;
        }
        let at_least = if self.has_missed_some { "at least " } else { "" };
        say(format_args!("refused {at_least}{total} request{}", if total == 1 { "" } else { "s" }));
        for Kind { what, count, .. } in self.kinds.iter().take(MAX_SHOWN) {
            say(format_args!("  {count} × {what}"));
        }
        say("review them with `reeve events --denied`");
    }

    fn total(&self) -> u64 {
        self.others + self.kinds.iter().map(|kind| kind.count).sum::<u64>()
    }

    fn note(&mut self, record: &str) {
        // Most records are allows, and are not worth parsing.
        if let Some(Ok(event)) = record.contains(r#""verdict":"deny""#).then(|| serde_json::from_str(record))
        {
            self.add(event);
        }
    }

    fn add(&mut self, event: Event) {
        let place = event.place();
        let Event { method, server, target, reason, deferred, .. } = event;
        let shown = place.clone().or(server.map(|server| server + " ")).unwrap_or_default();
        let what = format!("{method} {shown}{}: {reason}", target.unwrap_or_default());
        let what: String = what.trim_start_matches([' ', ':']).chars().take(MAX_LINE_CHARS).collect();
        if let Some(place) = place.as_ref().filter(|_| method != "CONNECT") {
            self.take_back_connection_to(place);
        }
        match self.kinds.iter().position(|kind| kind.what == what) {
            Some(at) => self.kinds[at].count += 1,
            None if self.kinds.len() < MAX_KINDS => {
                self.kinds.push(Kind { what, count: 1, deferred: place.filter(|_| deferred) });
            }
            // It could not be taken back, so it is left for its requests to count.
            None if deferred => {}
            None => self.others += 1,
        }
    }

    fn take_back_connection_to(&mut self, place: &str) {
        if let Some(kind) = self.kinds.iter_mut().find(|kind| kind.deferred.as_deref() == Some(place)) {
            kind.count -= 1;
            self.kinds.retain(|kind| kind.count > 0);
        }
    }
}

pub(super) fn say_waiting(advisor: &Advisor, caller: &str) {
    match advisor.proposals_waiting(caller) {
        0 => {}
        1 => say("a rule waits for your answer: see `reeve pending`"),
        count => say(format_args!("{count} rules wait for your answer: see `reeve pending`")),
    }
}

pub(super) fn say(text: impl Display) {
    let text = text.to_string();
    let line = crate::logs::if_json("info", &text).unwrap_or_else(|| format!("reeve: {}", printable(&text)));
    let _ = writeln!(io::stderr(), "{line}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_kinds_that_are_told_apart_each_request_still_counts_once() {
        let (_, records) = tokio::sync::broadcast::channel(1);
        let mut refusals = Refusals { records, kinds: Vec::new(), others: 0, has_missed_some: false };
        for port in 1..=300 {
            let to = Event { host: Some("a.test".into()), port: Some(port), ..Event::default() };
            refusals.add(Event { method: "CONNECT".into(), deferred: true, ..to.clone() });
            refusals.add(Event { method: "GET".into(), ..to });
        }
        assert_eq!((refusals.kinds.len(), refusals.total()), (256, 300));
    }
}
