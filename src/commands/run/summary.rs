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
const MAX_LINE_CHARS: usize = 200;

pub(super) struct Refusals {
    records: Receiver<Arc<str>>,
    /// The first few that differ, and how often each came.
    shown: Vec<(String, u64)>,
    total: u64,
    has_missed_some: bool,
}

impl Refusals {
    pub(super) fn watch(audit: &AuditLog) -> Self {
        Refusals { records: audit.subscribe(), shown: Vec::new(), total: 0, has_missed_some: false }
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
        if self.total == 0 {
            return;
        }
        let at_least = if self.has_missed_some { "at least " } else { "" };
        say(format_args!(
            "refused {at_least}{} request{}",
            self.total,
            if self.total == 1 { "" } else { "s" }
        ));
        for (what, count) in &self.shown {
            say(format_args!("  {count} × {what}"));
        }
        say("review them with `reeve events --denied`");
    }

    fn note(&mut self, record: &str) {
        // Most records are allows, and are not worth parsing.
        let Some(Ok(event)) = record.contains(r#""verdict":"deny""#).then(|| serde_json::from_str(record))
        else {
            return;
        };
        let Event { method, server, host, port, target, reason, .. } = event;
        let place =
            host.zip(port).map(|(host, port)| format!("{host}:{port}")).or(server.map(|server| server + " "));
        let what = format!("{method} {}{}: {reason}", place.unwrap_or_default(), target.unwrap_or_default());
        let what: String = what.trim_start_matches([' ', ':']).chars().take(MAX_LINE_CHARS).collect();
        self.total += 1;
        match self.shown.iter().position(|(known, _)| *known == what) {
            Some(at) => self.shown[at].1 += 1,
            None if self.shown.len() < MAX_SHOWN => self.shown.push((what, 1)),
            None => {}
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
