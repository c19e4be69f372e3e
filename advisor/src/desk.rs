//! The operator's side: one queue over held calls, proposals, changed tools and changed files.

use jiff::Timestamp;
use reeve_control::{Answer, Answered, EffectivePolicy, Kind, Operator, Pending, Term};
use reeve_policies::Diagnostic;
use reeve_policies::text::Quoted;

use crate::store::{Item, Status};
use crate::{Advisor, Error, Result, text};

/// How much of a request a listing holds.
const LISTED_REQUEST_BYTES: usize = 16 << 10;
const MAX_REASON_BYTES: usize = 2000;

impl Advisor {
    /// Oldest first.
    pub fn pending(&self) -> Result<Vec<Pending>> {
        self.store.recover(&self.state)?;
        let stored = self.store.pending()?.into_iter().filter(|item| self.is_own(item));
        let mut queue: Vec<_> = stored.map(|item| listed(item.body.shown)).collect();
        queue.extend(self.held.lock().listed(LISTED_REQUEST_BYTES));
        queue.extend(self.changed_files()?.into_iter().map(|(shown, _)| shown));
        queue.sort_by_key(|shown| shown.created);
        Ok(queue)
    }

    /// With its drafts. None where the config takes no proposals, or the store cannot say.
    pub fn proposals_waiting(&self, caller: &str) -> usize {
        let items = self.situation().options.takes_proposals.then(|| self.store.pending().ok()).flatten();
        let is_theirs =
            |item: &&Item| self.is_own(item) && item.body.tool.is_none() && item.body.shown.caller == caller;
        items.iter().flatten().filter(is_theirs).count()
    }

    pub fn show(&self, id: &str) -> Result<Pending> {
        if let Some(call) = self.show_call(id) {
            return Ok(call);
        }
        match self.changed_file(id)? {
            Some((shown, _)) => Ok(shown),
            None => Ok(self.stored(id)?.body.shown),
        }
    }

    /// The [`Situation`](crate::Situation)'s `origin`, for a proposal. Only an advisor in that situation can prove it.
    pub fn origin_of(&self, id: &str) -> Result<Option<String>> {
        Ok(self.store.item(id)?.filter(|item| item.body.tool.is_none()).map(|item| item.body.origin))
    }

    pub fn approve(&self, id: &str, token: &str, term: Term, by: &Operator) -> Result<Answered> {
        if let Some(answered) = self.approve_call(id, token, term, by) {
            return answered;
        }
        let shown = self.show(id)?;
        if shown.kind == Kind::Proposal {
            let revision = self.approve_proposal(id, token, term, Some(by))?;
            let summary = format!("approved: {}", revision.summary);
            return Ok(Answered { id: id.into(), summary, revision: Some(revision.revision) });
        }
        if term != Term::Always {
            return Err(Error::refused("a change is accepted for good, or not at all"));
        }
        let accepted = match self.changed_file(id)? {
            Some((file, change)) if file.token == token => self.accept_file(&change, by),
            None if shown.token == token => self.accept_tool(&self.stored(id)?, by),
            _ => Err(Error::Stale(id.into())),
        };
        self.changed();
        accepted.map(|()| Answered {
            id: id.into(),
            summary: format!("accepted: {}", shown.title),
            revision: None,
        })
    }

    pub fn reject(&self, id: &str, reason: &str, by: &Operator) -> Result<Answered> {
        let reason = &text::clip(reason.trim(), MAX_REASON_BYTES);
        let title = match self.reject_call(id, reason, by) {
            Some(title) => title?,
            None => self.reject_stored(id, reason, by)?,
        };
        self.changed();
        Ok(Answered { id: id.into(), summary: format!("rejected: {title}"), revision: None })
    }

    fn reject_stored(&self, id: &str, reason: &str, by: &Operator) -> Result<String> {
        if let Some((shown, _)) = self.changed_file(id)? {
            self.on_record(Answer::rejecting(&shown, reason, by), || self.store.dismiss(&shown.token))?;
            return Ok(shown.title);
        }
        let close = |item: Item| {
            self.on_record(Answer::rejecting(&item.body.shown, reason, by), || {
                let was_waiting = self.store.close(id, Status::Rejected, Some(reason))?;
                was_waiting.then_some(item.body.shown.title).ok_or_else(|| gone(id))
            })
        };
        match self.stored(id)? {
            item if item.body.tool.is_some() => close(item),
            _ => self.with_proposal(id, |_, item| close(item)),
        }
    }

    pub fn amend(&self, id: &str, rule: &str) -> Result<Pending> {
        self.amend_call(id, rule).unwrap_or_else(|| match self.show(id)?.kind {
            Kind::Proposal => self.amend_proposal(id, rule),
            _ => Err(Error::refused("only a proposal or a held call has a rule to edit")),
        })
    }

    pub fn policies(&self) -> Result<Vec<EffectivePolicy>> {
        let situation = self.situation();
        let each = situation.standings.iter().map(|standing| {
            let composed = standing.policy.recipe().compose(Some(Timestamp::now()));
            Ok(EffectivePolicy {
                policy: standing.name.clone(),
                callers: standing.callers.clone(),
                policy_revision: standing.policy.revision().into(),
                yaml: standing.policy.export().map_err(|error| Error::Failed(error.one_line()))?,
                warnings: composed
                    .iter()
                    .flat_map(|loaded| &loaded.warnings)
                    .map(Diagnostic::one_line)
                    .collect(),
            })
        });
        each.collect()
    }

    /// One of this instance's that still waits.
    pub(crate) fn stored(&self, id: &str) -> Result<Item> {
        self.store.item(id)?.filter(|item| self.is_own(item)).ok_or_else(|| gone(id))?.if_pending()
    }

    pub(crate) fn is_own(&self, item: &Item) -> bool {
        let situation = self.situation();
        let is_of_config = !situation.has_config() || item.config == situation.config;
        is_of_config && (item.body.tool.is_some() || situation.concerns(&item.policy))
    }
}

fn listed(mut shown: Pending) -> Pending {
    shown
        .request
        .iter_mut()
        .for_each(|request| request.truncate(request.floor_char_boundary(LISTED_REQUEST_BYTES)));
    shown
}

pub(crate) fn gone(id: &str) -> Error {
    Error::Gone(format!("nothing waits under the id {}", Quoted(id)))
}
