//! A policy or a config that changed while a workload could write there, as an item of the queue.

use std::fs;

use jiff::Timestamp;
use reeve_control::{Answer, Author, Finding, Kind, Operator, Pending, Severity, Term, TermKind};

use crate::{Advisor, Error, FileChange, Result, text};

/// The id stands for both texts, so a file that changes again is another item.
fn describe(change: &FileChange) -> Pending {
    let path = change.path.display().to_string();
    let [accepted, current] =
        [&change.accepted, &change.current].map(|text| text.as_deref().unwrap_or_default());
    let what = match (&change.accepted, &change.current) {
        (None, _) => "has been created",
        (_, None) => "has been removed",
        _ => "has changed",
    };
    let token = text::digest([&path, &change.hashes[0], &change.hashes[1]].map(String::as_str));
    let modified = fs::metadata(&change.path).and_then(|file| file.modified()).ok();
    let message = match change.holds_a_secret {
        true => {
            "a sandboxed workload could have read or written this file, which holds a secret and so is not shown"
        }
        false => "a sandboxed workload could have written this file",
    };
    Pending {
        id: token[..text::ID_CHARS].into(),
        kind: Kind::PolicyChange,
        token,
        title: format!("{path} {what}"),
        author: Author::Reeve,
        reason: Some("it is not loaded until the change is accepted".into()),
        created: modified.and_then(|time| Timestamp::try_from(time).ok()).unwrap_or_default(),
        count: 1,
        diff: (!change.holds_a_secret).then(|| text::diff(accepted, current)),
        findings: vec![Finding {
            severity: Severity::High,
            code: "untrusted_file".into(),
            message: message.into(),
        }],
        terms: vec![TermKind::Always],
        ..Pending::default()
    }
}

impl FileChange {
    /// For the audit log.
    pub fn acceptance(&self, by: &Operator) -> Answer {
        Answer::approving(&describe(self), Term::Always, Some(by))
    }
}

impl Advisor {
    /// Without those that an operator has rejected.
    pub(crate) fn changed_files(&self) -> Result<Vec<(Pending, FileChange)>> {
        let mut waiting = Vec::new();
        for change in self.venue.changed_files().map_err(Error::Failed)? {
            let shown = describe(&change);
            if !self.store.is_dismissed(&shown.token)? {
                waiting.push((shown, change));
            }
        }
        Ok(waiting)
    }

    pub(crate) fn accept_file(&self, change: &FileChange, by: &Operator) -> Result<()> {
        self.on_record(change.acceptance(by), || self.venue.accept(change).map_err(Error::Refused))
    }

    /// Nothing files these items, so whoever finds that a file does not load has them announced.
    pub fn announce_changed_files(&self) {
        self.changed_files().iter().flatten().for_each(|(shown, _)| self.venue.announce(shown));
    }

    pub(crate) fn changed_file(&self, id: &str) -> Result<Option<(Pending, FileChange)>> {
        Ok(self.changed_files()?.into_iter().find(|(shown, _)| shown.id == id))
    }
}
