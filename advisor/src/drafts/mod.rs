//! Drafts: the narrowest rule for each refusal and its near repeats. Only a person approves one.

mod backlog;

use reeve_control::counsel::Attempt;
use reeve_control::{Author, Event, Pending, Severity};
use reeve_policies::Policy;

pub(crate) use backlog::Backlog;

use crate::assess::{allows, compose};
use crate::findings::WILDCARD;
use crate::rules::{self, Need};
use crate::store::{Body, Item, Status};
use crate::{Advisor, Error, Result, Standing, text};

/// The most drafts that one caller's refusals may have waiting. They count apart from its proposals.
const MAX_WAITING: usize = 64;
/// The paths, and the requests, that a draft remembers.
const MAX_SAMPLES: usize = 16;

impl Advisor {
    /// For an operator, who may want one with `advisor.enabled` off, or after rejecting it.
    pub fn draft(&self, event: Event) -> Result<Pending> {
        let attempt = Attempt { event, request: None };
        let mut drafted = Err(Error::refused("no rule can be made from this request"));
        for need in Need::of(&attempt.event) {
            drafted = drafted.or_else(|_| self.draft_need(&attempt, need, 0, Author::Operator));
        }
        drafted
    }

    fn draft_need(&self, attempt: &Attempt, need: Need, times: u64, author: Author) -> Result<Pending> {
        let (situation, event) = (self.situation(), &attempt.event);
        let standing = situation.of_caller(&event.caller)?;
        let mut item = self.new_item(standing, event.owner(), "drafts")?;
        // Whichever caller was refused, the rule would be the same. But a draft that bears one person's name must
        // hold no other's arguments.
        let shape = serde_json::json!(need.shape()).to_string();
        item.shape = text::digest(
            [&item.config, &item.policy, &shape].into_iter().chain(&event.subject).map(String::as_str),
        );
        // One rule cannot allow the whole of a batch.
        let request = attempt.request.as_deref().filter(|_| event.operations.len() <= 1);
        let mut arguments =
            request.filter(|_| need.act.has_arguments()).map(rules::drafted_arguments).transpose()?;
        let mut needs = vec![need.clone()];
        let known = self.store.latest(&item.shape)?;
        let waiting = known.as_ref().filter(|known| known.status == Status::Pending);
        match waiting {
            None if author == Author::Reeve
                && known.as_ref().is_some_and(|it| it.status == Status::Rejected) =>
            {
                return Err(Error::Gone("an operator has rejected this draft".into()));
            }
            None if self.store.count_waiting(&item.share)? >= MAX_WAITING => return Err(full()),
            None => {}
            // An operator's rule stays theirs, and a refusal whose arguments are not at hand must not widen one.
            Some(it)
                if it.body.shown.author == Author::Operator
                    || arguments.is_none() && it.body.arguments.is_some() =>
            {
                return self.repeat(it, times);
            }
            Some(it) => {
                let earlier = it.body.earlier.iter().chain(&it.body.shown.request);
                item.body.earlier = earlier.take(MAX_SAMPLES).cloned().collect();
                needs = rules::samples(it.body.needs.clone(), &need, MAX_SAMPLES);
                arguments.iter_mut().zip(&it.body.arguments).for_each(|(new, known)| new.merge(known));
            }
        }
        let mut rule = rules::rule_of(&needs);
        arguments.iter().zip(&mut rule).for_each(|(arguments, rule)| arguments.add_to(rule));
        let fragment = rules::fit_need(&need, rule, event, &standing.policy)?;
        if let Some(waiting) = waiting.filter(|waiting| waiting.body.shown.rule == Some(fragment.to_string()))
        {
            return self.repeat(waiting, times);
        }
        let assessment = self.assess(&situation, standing, fragment, request)?;
        if assessment.is_idle() {
            return Err(Error::refused(
                "no added rule would allow it: it is allowed by now, or a deny or ask rule covers it",
            ));
        }
        // A draft whose rule has grown gets a new id, so that a yes to the old one never means more than was shown.
        let shown = &mut item.body.shown;
        (shown.author, shown.binary, shown.reason) =
            (author, event.binary.clone(), Some(event.reason.clone()));
        shown.count = waiting.map_or(times.max(1), |waiting| waiting.body.shown.count + times);
        shown.request = attempt.request.as_deref().map(text::pretty);
        shown.request_bytes = shown.request.as_ref().map_or(0, String::len);
        (item.body.needs, item.body.arguments) = (needs, arguments);
        item.show(&assessment);
        self.file_draft(standing, &item)?;
        if waiting.is_none() && author == Author::Reeve {
            self.venue.announce(&item.body.shown);
        }
        self.changed();
        Ok(item.body.shown)
    }

    /// Unless the agent has proposed a rule for the same refusal meanwhile.
    fn file_draft(&self, standing: &Standing, draft: &Item) -> Result<()> {
        let _filing = self.filing.lock();
        for proposal in self.store.pending()?.iter().filter(|it| can_replace(it, draft)) {
            let fragment = rules::fragment(proposal.body.shown.rule.as_deref().unwrap_or_default())?;
            let [_, after] = self.before_and_after(&standing.name, &fragment)?;
            if compose(standing, &after).is_ok_and(|candidate| is_allowed(draft, &candidate)) {
                return Err(Error::Gone(format!("`{}` asks for it", proposal.id())));
            }
        }
        if self.store.add(draft, MAX_WAITING)? { Ok(()) } else { Err(full()) }
    }

    /// It takes the place of the drafts that it covers. False if its caller has `limit` others waiting.
    pub(crate) fn file_proposal(&self, proposal: &Item, candidate: &Policy, limit: usize) -> Result<bool> {
        let _filing = self.filing.lock();
        if !self.store.add(proposal, limit)? {
            return Ok(false);
        }
        let why = format!("the agent's own `{}` has taken its place", proposal.id());
        for draft in
            self.store.pending()?.iter().filter(|it| can_replace(proposal, it) && is_allowed(it, candidate))
        {
            self.store.close(draft.id(), Status::Superseded, Some(&why))?;
        }
        Ok(true)
    }

    /// After an approval: the drafts whose refusals would now pass. One that stays is only redundant.
    pub(crate) fn drop_needless_drafts(&self, policy: &str) {
        let (situation, _filing) = (self.situation(), self.filing.lock());
        let drafts = self.store.pending().unwrap_or_default().into_iter();
        for draft in drafts.filter(|it| it.policy == policy && it.body.shown.author == Author::Reeve) {
            if situation
                .standing(policy, &draft.body.shown.caller)
                .is_ok_and(|it| is_allowed(&draft, &it.policy))
            {
                let _ = self.store.close(draft.id(), Status::Superseded, Some("an approved rule allows it"));
            }
        }
    }
}

/// A proposal that is wide, or that cannot be approved, leaves the operator the narrow draft to choose instead.
fn can_replace(proposal: &Item, draft: &Item) -> bool {
    let (theirs, ours) = (&proposal.body.shown, &draft.body.shown);
    let is_wide = theirs.findings.iter().any(|it| it.code == WILDCARD && it.severity > Severity::Low);
    (theirs.author, ours.author) == (Author::Agent, Author::Reeve)
        && (&proposal.config, &proposal.policy, theirs.owner())
            == (&draft.config, &draft.policy, ours.owner())
        && !theirs.terms.is_empty()
        && !is_wide
}

/// Whether all that it was made from would pass.
fn is_allowed(draft: &Item, policy: &Policy) -> bool {
    let Body { shown, earlier, .. } = &draft.body;
    shown.request.is_some() && shown.request.iter().chain(earlier).all(|request| allows(policy, request))
}

fn full() -> Error {
    Error::Full(format!("{MAX_WAITING} drafts are waiting for this caller: answer some first"))
}
