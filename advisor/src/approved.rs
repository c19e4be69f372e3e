//! A policy's approved rules: a file in the state folder, which only ever changes whole. It is a plain policy once
//! the rules that hold only under another config are taken out.
//!
//! A change is noted in the store, written, loaded, and then confirmed in the store. The file is the truth: after a
//! crash, a change that was noted counts if the file holds it, and otherwise never happened.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;
use reeve_control::{Answer, Cause, Operator, Outcome, Revision, StateDir};
use reeve_policies::Source;
use reeve_policies::yaml::Tree;

use crate::assess::{against_boundaries, check};
use crate::{Advisor, Error, Result, Store, rules, text};

const HEADING: &str =
    "# Approved rules. `reeve policy history` lists them, and `reeve policy rollback` takes them back.\n";
const MAX_BYTES: usize = 1 << 20;
/// Longer than the proofs and the reload of one approval.
const LOCK_TIMEOUT: Duration = Duration::from_secs(45);
const LOCK_RETRY: Duration = Duration::from_millis(5);

/// Those on disk that hold under a [`Situation`](crate::Situation)'s `config`, or under any if it is empty. `policy` is a
/// [`Standing`](crate::Standing)'s name.
pub fn approved_rules(state: &StateDir, policy: &str, config: &str) -> Result<Option<Source>> {
    let approved = Approved::new(state, policy);
    Ok(approved.source()?.map(|source| approved.named(&rules::text_for(source.text(), config))))
}

pub(crate) struct Approved<'a> {
    pub(crate) policy: &'a str,
    path: PathBuf,
}

/// The sole right, among all instances, to change a policy's approved rules or to answer its proposals.
pub(crate) struct Locked<'a> {
    pub(crate) approved: Approved<'a>,
    store: &'a Store,
    _lock: File,
}

/// A change, before it has a number.
pub(crate) struct Change {
    pub(crate) rules: Tree,
    pub(crate) summary: String,
    pub(crate) answer: Answer,
}

pub(crate) fn render(rules: &Tree) -> Result<String> {
    let text = format!("{HEADING}{rules}");
    match text.len() > MAX_BYTES {
        true => Err(Error::refused(
            "the approved rules would be over 1 MiB: move them into the policy with `reeve policy export`",
        )),
        false => Ok(text),
    }
}

impl<'a> Approved<'a> {
    pub(crate) fn new(state: &StateDir, policy: &'a str) -> Self {
        Approved { policy, path: state.approved().join(format!("{}.yaml", text::digest([policy]))) }
    }

    fn named(&self, text: &str) -> Source {
        Source::new(self.path.display().to_string(), text)
    }

    fn source(&self) -> Result<Option<Source>> {
        match fs::read_to_string(&self.path) {
            Ok(text) => Ok(Some(self.named(&text))),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(None)
            }
            Err(error) => Err(self.failed("read", &error)),
        }
    }

    pub(crate) fn text(&self) -> Result<String> {
        self.source()?.map_or_else(|| render(&rules::empty()), |source| Ok(source.text().into()))
    }

    /// Without those that have expired.
    pub(crate) fn live_rules(&self) -> Result<Tree> {
        let mut rules = rules::parse(&self.path.display().to_string(), &self.text()?)
            .map_err(|why| Error::Failed(why.to_string()))?;
        rules::prune(&mut rules, Timestamp::now());
        Ok(rules)
    }

    pub(crate) fn lock(self, store: &'a Store) -> Result<Locked<'a>> {
        self.lock_within(store, LOCK_TIMEOUT)
    }

    pub(crate) fn lock_within(self, store: &'a Store, timeout: Duration) -> Result<Locked<'a>> {
        let lock = StateDir::open_private(&self.path.with_extension("lock"))
            .map_err(|error| self.failed("lock", &error))?;
        let started = Instant::now();
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock if started.elapsed() < timeout => thread::sleep(LOCK_RETRY),
                error => return Err(self.failed("lock", &error.into())),
            }
        }
        let text = self.text()?;
        self.check_version(&text)?;
        store.settle(self.policy, &text)?;
        Ok(Locked { approved: self, store, _lock: lock })
    }

    /// A file that is damaged passes, so that a rollback can replace it.
    fn check_version(&self, text: &str) -> Result<()> {
        match rules::parse("", text).ok().and_then(|mut rules| rules.get_mut("version").cloned()) {
            Some(Tree::Scalar(version)) if version != "1" => Err(Error::Failed(format!(
                "{} has format version {version}, and this release of Reeve reads only 1",
                self.path.display()
            ))),
            _ => Ok(()),
        }
    }

    fn write(&self, text: &str) -> Result<()> {
        StateDir::replace_file_durably(&self.path, text.as_bytes())
            .map_err(|error| self.failed("write", &error))
    }

    fn failed(&self, action: &str, error: &io::Error) -> Error {
        let why = format!("cannot {action} the approved rules at {}: {error}", self.path.display());
        Error::shortage(&why, error.raw_os_error()).unwrap_or(Error::Failed(why))
    }
}

impl Locked<'_> {
    /// If they do not load, the rules are as they were.
    pub(crate) fn commit(&self, change: Change, config: &str, advisor: &Advisor) -> Result<Revision> {
        let Locked { approved, store, .. } = self;
        let (before, after) = (approved.text()?, render(&change.rules)?);
        let (time, diff) = (Timestamp::now(), text::diff(&before, &after));
        let Change { summary, answer, .. } = change;
        let (cause, by) = match answer.by.clone() {
            by if answer.answer == Outcome::RolledBack => (Cause::Rollback, by),
            None => (Cause::Automatic, None),
            by => (Cause::Approval, by),
        };
        let revision =
            Revision { policy: approved.policy.into(), revision: 0, time, cause, by, summary, diff };
        let revision = store.begin(revision, &after, answer.approval.as_deref())?;
        let answer =
            Answer { policy: Some(approved.policy.into()), revision: Some(revision.revision), ..answer };
        let unloaded =
            |why| Error::Refused(format!("the policy could not be loaded, so nothing has changed: {why}"));
        let own = approved.named(&rules::text_for(&after, config));
        let load = |()| advisor.venue.load_approved(approved.policy, Some(&own)).map_err(unloaded);
        let outcome = advisor.on_record(answer, || approved.write(&after).and_then(load));
        if outcome.is_err() && approved.text()? != before {
            approved.write(&before)?;
        }
        // The file may hold the same rules as a change that failed, as after a rollback to the revision in force.
        let in_force = if outcome.is_ok() { after.as_str() } else { "" };
        // Whoever next takes the lock settles it, and the operator must hear what became of the rules.
        store.settle(approved.policy, in_force).unwrap_or_else(|why| tracing::warn!("{why}"));
        outcome.map(|()| revision)
    }

    /// Takes the grants out of the file that have expired, or that would at one of these times. It is no revision.
    pub(crate) fn end_grants(&self, expiries: &[Timestamp]) -> Result<()> {
        let mut rules = self.approved.live_rules()?;
        rules::prune_where(&mut rules, |expiry| expiries.contains(&expiry));
        let text = render(&rules)?;
        if text == self.approved.text()? { Ok(()) } else { self.approved.write(&text) }
    }

    /// The change that would bring back a revision's rules, but for those that have expired.
    fn back_to(&self, revision: u64, by: &Operator) -> Result<Change> {
        let mut rules = match revision {
            0 => rules::empty(),
            _ => rules::parse("history", &self.store.rules_at(self.approved.policy, revision)?)?,
        };
        rules::prune(&mut rules, Timestamp::now());
        let summary = format!("back to revision {revision}");
        Ok(Change { rules, answer: Answer::new(Outcome::RolledBack, summary.clone(), Some(by)), summary })
    }
}

impl Advisor {
    /// Of this instance's policies, newest first.
    pub fn history(&self) -> Result<Vec<Revision>> {
        let situation = self.situation();
        let mut history = self.store.history(&self.state)?;
        history.retain(|revision| situation.concerns(&revision.policy));
        Ok(history)
    }

    /// With no config there is nothing to prove against, which makes this the way out when approved rules keep an
    /// instance from starting. Every start and reload proves the whole policy.
    pub fn rollback(&self, policy: &str, revision: u64, by: &Operator) -> Result<Revision> {
        if !self.situation().concerns(policy) {
            return Err(Error::Gone(format!("this instance does not have the policy {policy}")));
        }
        let locked = Approved::new(&self.state, policy).lock(&self.store)?;
        let (change, _steady) = (locked.back_to(revision, by)?, self.steady());
        let situation = self.situation();
        let own = rules::text_for(&render(&change.rules)?, &situation.config);
        check(&against_boundaries(&situation, policy, &own)?)?;
        locked.commit(change, &situation.config, self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_past_a_mebibyte_are_refused() {
        let rendered = |bytes| render(&Tree::map([("a", Tree::text(&"x".repeat(bytes)))]));
        assert!(rendered(1023 << 10).is_ok());
        assert!(rendered(1 << 20).unwrap_err().to_string().contains("over 1 MiB"));
    }

    #[test]
    fn another_instances_approval_is_not_waited_for_without_end() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateDir::new(folder.path());
        let store = Store::new(&state);
        let _first = Approved::new(&state, "p").lock(&store).unwrap();
        let second = Approved::new(&state, "p").lock_within(&store, 3 * LOCK_RETRY);
        assert!(second.err().unwrap().to_string().contains("cannot lock"));
    }
}
