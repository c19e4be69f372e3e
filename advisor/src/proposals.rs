//! An agent's proposals, and putting approved rules in force.

use jiff::{SignedDuration, Timestamp};
use reeve_control::counsel::Asker;
use reeve_control::{Answer, Author, BoundaryResult, Operator, Pending, Revision, Term};
use reeve_policies::text::{Quoted, printable, suggest};

use crate::approved::{Approved, Change, Locked};
use crate::assess::{Assessment, check};
use crate::findings::{CREDENTIAL_REACH, UNPROVED};
use crate::rules::Program;
use crate::store::{Body, Item, Status};
use crate::{Advisor, Error, Result, Situation, Standing, rules, text};

/// The most that one caller may have waiting. It never displaces any: the next is refused.
const MAX_WAITING: usize = 32;
const MAX_INTENT_BYTES: usize = 2000;
const MAX_TERM_SECONDS: u64 = 365 * 24 * 3600;
/// Past this many bytes of approved rules nothing is automatic, so that an agent cannot use up an operator's room.
const MAX_AUTOMATIC_BYTES: usize = 128 << 10;

/// What an agent sends.
pub(crate) struct Proposal {
    pub(crate) name: String,
    pub(crate) intent: String,
    pub(crate) wish: String,
}

impl Advisor {
    /// Gives its id. One that waits already gets its old id back.
    pub(crate) fn propose(&self, asker: &Asker, proposal: &Proposal) -> Result<String> {
        let situation = self.situation();
        let standing = situation.of_caller(&asker.caller)?;
        let program = |host: &str| {
            let own = || asker.binary.as_deref().map_or_else(Program::any, |path| Program::at(path, true));
            self.agents.program_refused(asker, host).or_else(|| standing.knows_programs.then(own))
        };
        let fragment = rules::fit(&proposal.wish, &standing.policy, &program)?;
        check_servers(&situation, &fragment)?;
        let mut item = self.new_item(standing, asker.owner(), "proposals")?;
        item.shape = text::digest([item.share.as_str(), &fragment.to_string()]);
        if let Some(known) = self.store.latest(&item.shape)?.filter(|known| known.status == Status::Pending) {
            return self.repeat(&known, 1).map(|shown| shown.id);
        }
        let full = || {
            Error::Full(format!(
                "{MAX_WAITING} of your proposals are waiting: wait for the operator to answer some"
            ))
        };
        if self.store.count_waiting(&item.share)? >= MAX_WAITING {
            return Err(full());
        }
        let assessment = self.assess(&situation, standing, fragment, None)?;
        if assessment.is_idle() {
            return Err(Error::refused(
                "it would allow nothing new: the policy allows it already, or a deny or ask rule covers it, which no proposal can lift",
            ));
        }
        item.body.rule_name = text::title(&proposal.name);
        item.body.shown.intent =
            Some(text::clip(&proposal.intent, MAX_INTENT_BYTES)).filter(|intent| !intent.is_empty());
        item.body.shown.binary.clone_from(&asker.binary);
        item.show(&assessment);
        if !self.file_proposal(&item, &assessment.candidate, MAX_WAITING)? {
            return Err(full());
        }
        let Pending { id, token, caller, title, .. } = &item.body.shown;
        if situation.options.is_automatic && is_routine(&assessment) {
            match self.approve_proposal(id, token, Term::Always, None) {
                Ok(_) => {
                    tracing::info!("approved automatically for {caller}: {}", printable(title));
                    return Ok(id.clone());
                }
                Err(why) => {
                    tracing::warn!("proposal {id} is left for an operator: {}", printable(&why.to_string()))
                }
            }
        }
        tracing::info!("{caller} proposes {}: see `reeve pending {id}`", printable(title));
        self.venue.announce(&item.body.shown);
        self.changed();
        Ok(id.clone())
    }

    /// `share` names the limit that it counts against. It has no shape yet.
    pub(crate) fn new_item(
        &self,
        standing: &Standing,
        (caller, subject): (&str, Option<&str>),
        share: &str,
    ) -> Result<Item> {
        let situation = self.situation();
        let shown = Pending {
            id: text::new_id()?,
            caller: caller.into(),
            subject: subject.map(Into::into),
            created: Timestamp::now(),
            count: 1,
            ..Pending::default()
        };
        Ok(Item {
            config: situation.config.clone(),
            policy: standing.name.clone(),
            share: text::digest(
                [share, &situation.config, &standing.name, caller].into_iter().chain(subject),
            ),
            shape: String::new(),
            status: Status::Pending,
            reason: None,
            body: Body { shown, origin: situation.origin.clone(), ..Body::default() },
        })
    }

    pub(crate) fn repeat(&self, item: &Item, times: u64) -> Result<Pending> {
        self.store.repeat(item.id(), times)?;
        self.changed();
        Ok(Pending { count: item.body.shown.count + times, ..item.body.shown.clone() })
    }

    /// Runs `answer` on a proposal that still waits, while nobody else can answer it.
    pub(crate) fn with_proposal<T>(
        &self,
        id: &str,
        answer: impl FnOnce(&Locked<'_>, Item) -> Result<T>,
    ) -> Result<T> {
        let policy = self.stored(id)?.policy;
        let locked = Approved::new(&self.state, &policy).lock(&self.store)?;
        let answered = answer(&locked, self.stored(id)?);
        self.changed();
        answered
    }

    pub(crate) fn approve_proposal(
        &self,
        id: &str,
        token: &str,
        term: Term,
        by: Option<&Operator>,
    ) -> Result<Revision> {
        self.with_proposal(id, |locked, mut item| {
            let granted = self.grant(locked, &mut item.body.shown, token, term, by);
            if granted.is_err() {
                self.store.rewrite(&item)?;
            }
            granted
        })
    }

    /// Proves an item's rule again, and puts it in force. `shown` is brought up to date whatever the outcome.
    /// With no operator it is automatic.
    pub(crate) fn grant(
        &self,
        locked: &Locked<'_>,
        shown: &mut Pending,
        token: &str,
        term: Term,
        by: Option<&Operator>,
    ) -> Result<Revision> {
        if token != shown.token {
            return Err(Error::Stale(shown.id.clone()));
        }
        let seconds = match term {
            Term::Always => None,
            Term::For { seconds: seconds @ 1..=MAX_TERM_SECONDS } => Some(seconds.cast_signed()),
            Term::For { .. } => return Err(Error::refused("a term is from 1 s to 365 days")),
            Term::Once => return Err(Error::refused("only a held call can be approved once")),
        };
        let rule = shown.rule.as_deref().ok_or_else(|| {
            let why = shown.reason.as_deref().unwrap_or_default();
            Error::Refused(format!("{why}. Approve it once, or write a rule for it"))
        })?;
        let steady = self.steady();
        let (situation, policy) = (self.situation(), locked.approved.policy);
        let assessment = self.assess(
            &situation,
            situation.standing(policy, &shown.caller)?,
            rules::fragment(rule)?,
            None,
        )?;
        let has_news = assessment.findings.iter().any(|finding| !shown.findings.contains(finding));
        assessment.show_in(shown);
        check(&assessment.boundary)?;
        if has_news || by.is_none() && !(situation.options.is_automatic && is_routine(&assessment)) {
            return Err(Error::Stale(shown.id.clone()));
        }
        let (mut summary, mut fragment) = (rules::title(&assessment.fragment), assessment.fragment);
        if let Some(seconds) = seconds {
            let expires = format!("{:.3}", Timestamp::now() + SignedDuration::from_secs(seconds));
            rules::expire_at(&mut fragment, &expires);
            summary += &format!(" (until {expires})");
        }
        if by.is_none() {
            rules::confine_to(&mut fragment, &situation.config);
        }
        let mut rules = locked.approved.live_rules()?;
        rules::merge(&mut rules, fragment);
        let change = Change { rules, summary, answer: Answer::approving(shown, term, by) };
        let revision = locked.commit(change, &situation.config, self)?;
        drop(steady);
        self.drop_needless_drafts(policy);
        Ok(revision)
    }

    pub(crate) fn amend_proposal(&self, id: &str, rule: &str) -> Result<Pending> {
        self.with_proposal(id, |locked, mut item| {
            let situation = self.situation();
            let standing = situation.standing(locked.approved.policy, &item.body.shown.caller)?;
            item.show(&self.assess_edit(&situation, standing, rule)?);
            item.body.shown.author = Author::Operator;
            self.store.rewrite(&item)?;
            Ok(item.body.shown)
        })
    }
}

fn check_servers(situation: &Situation, fragment: &reeve_policies::yaml::Tree) -> Result<()> {
    let known: Vec<&str> = situation.servers.iter().map(String::as_str).collect();
    match rules::servers(fragment).find(|name| !known.contains(&name.as_str())) {
        Some(name) if known.is_empty() => {
            Err(Error::Refused(format!("there is no server named {}", Quoted(&name))))
        }
        Some(name) => Err(Error::Refused(format!(
            "there is no server named {}: {}",
            Quoted(&name),
            suggest(&name, &known)
        ))),
        None => Ok(()),
    }
}

/// What `approval: auto` may approve.
fn is_routine(assessment: &Assessment) -> bool {
    assessment.boundary.result == BoundaryResult::WithinBoundary
        && !assessment.examples.is_empty()
        && !assessment.has(CREDENTIAL_REACH)
        && !assessment.has(UNPROVED)
        && assessment.candidate.recipe().approved().is_some_and(|it| it.text().len() <= MAX_AUTOMATIC_BYTES)
}

impl Item {
    pub(crate) fn show(&mut self, assessment: &Assessment) {
        assessment.show_in(&mut self.body.shown);
        self.body.shown.title = rules::title(&assessment.fragment);
        self.body.revisions = (assessment.current.revision().into(), assessment.candidate.revision().into());
    }
}
