//! Keeping an instance in step with what is answered through another process.

use std::collections::BTreeSet;

use reeve_policies::Source;
use reeve_policies::text::printable;

use crate::assess::{against_boundaries, check};
use crate::{Advisor, Error, Result, Situation, Standing, approved_rules, text};

/// The last attempt at a policy's approved rules on disk.
#[derive(Clone)]
pub(crate) struct Tried {
    digest: String,
    failure: Option<String>,
    may_pass: bool,
}

impl Advisor {
    /// Takes up what was answered through another instance. It fails while any approved rules cannot be loaded here.
    pub fn catch_up(&self) -> Result<()> {
        self.follow_approved();
        self.changed();
        self.reread_broken_pins()?;
        let situation = self.situation();
        let unfollowed = self.unfollowed.lock();
        let failure =
            unfollowed.iter().filter(|(policy, _)| situation.concerns(policy)).find_map(|(policy, tried)| {
                Some(format!(
                    "under {}, the earlier rules of {policy} stay in force: {}",
                    situation.config,
                    tried.failure.as_ref()?
                ))
            });
        failure.map_or(Ok(()), |why| Err(Error::Refused(why)))
    }

    /// Proves and loads the approved rules that another process has written. It reads no other file, so a rollback
    /// takes hold even while the operator's own policy does not load. Rules that fail are reported once, and
    /// tried again only if the machine was short of something.
    pub fn follow_approved(&self) {
        let _steady = self.steady();
        let situation = self.situation();
        for policy in
            situation.standings.iter().map(|standing| standing.name.as_str()).collect::<BTreeSet<_>>()
        {
            let on_disk = approved_rules(&self.state, policy, &situation.config);
            let seen =
                on_disk.as_ref().map(|source| source.as_ref().map(Source::text)).map_err(Error::to_string);
            let is_in_force = |it: &Standing| Ok(it.policy.recipe().approved().map(Source::text)) == seen;
            if situation.named(policy).all(is_in_force) {
                self.unfollowed.lock().remove(policy);
                continue;
            }
            let digest = text::digest([format!("{seen:?}").as_str()]);
            let last = self.unfollowed.lock().get(policy).filter(|last| last.digest == digest).cloned();
            if last.as_ref().is_some_and(|last| !last.may_pass) {
                continue;
            }
            let followed = on_disk.and_then(|source| self.follow(&situation, policy, source));
            let may_pass = matches!(followed, Err(Error::Short(..)));
            let failure = followed.err().map(|why| printable(&why.to_string()).into_owned());
            if let Some(why) = failure.as_ref().filter(|_| last.is_none_or(|last| last.failure != failure)) {
                tracing::error!(
                    "the approved rules of {policy} have changed, and the earlier ones stay in force: {why}"
                );
            }
            self.unfollowed.lock().insert(policy.into(), Tried { digest, failure, may_pass });
        }
    }

    fn follow(&self, situation: &Situation, policy: &str, source: Option<Source>) -> Result<()> {
        let text = source.as_ref().map_or("version: 1", Source::text);
        check(&against_boundaries(situation, policy, text)?)?;
        self.venue.load_approved(policy, source.as_ref()).map_err(Error::Refused)
    }
}
