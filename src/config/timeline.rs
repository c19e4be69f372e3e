//! A policy as it is now and as it will be after each coming expiry, so that a rule ends on time even if the files
//! have gone bad by then.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;
use reeve_policies::{Policy, Source};

use super::{Errors, location};

/// How many expiries a load prepares for. Each expiry asks for a reload, which prepares for as many again.
const EXPIRIES_AHEAD: usize = 8;

pub(super) struct Timeline {
    /// What its approved rules are kept under.
    pub name: String,
    /// Never empty. An approval replaces them in place, for all who share the policy.
    stages: RwLock<Vec<Arc<Policy>>>,
}

/// What the approved rules of a policy file are kept under.
pub(crate) fn name_of_file(path: &Path) -> String {
    location::real(path).as_deref().unwrap_or(path).display().to_string()
}

impl Timeline {
    pub(super) fn new(name: String, policy: Policy) -> Result<Self, Errors> {
        let mut stages = vec![Arc::new(policy)];
        while let Some(expiry) =
            stages.last().and_then(|last| last.next_expiry()).filter(|_| stages.len() <= EXPIRIES_AHEAD)
        {
            // From the texts that were read and will be proved, whatever has become of the files since.
            let later = stages[0].recipe().compose(Some(expiry)).map_err(|error| Errors(error.errors))?;
            stages.push(Arc::new(later.policy));
        }
        Ok(Timeline { name, stages: stages.into() })
    }

    /// A proof of this one covers the later ones too.
    pub(super) fn as_loaded(&self) -> Arc<Policy> {
        self.stages.read()[0].clone()
    }

    pub(super) fn at(&self, now: Timestamp) -> Arc<Policy> {
        let stages = self.stages.read();
        let current = stages.iter().find(|policy| policy.next_expiry().is_none_or(|expiry| expiry > now));
        current.cloned().unwrap_or_else(|| {
            // So many have expired without a reload that it is composed here.
            let composed = stages[0].recipe().compose(Some(now)).map(|loaded| loaded.policy);
            Arc::new(composed.unwrap_or_else(|error| {
                tracing::error!(
                    "rules have expired, and their policy denies everything without them: {error}"
                );
                Policy::empty()
            }))
        })
    }

    pub(super) fn with_approved(&self, approved: Option<&Source>) -> Result<Self, Errors> {
        let loaded = self.as_loaded().with_approved(approved, Timestamp::now());
        Timeline::new(self.name.clone(), loaded.map_err(|error| Errors(error.errors))?.policy)
    }

    pub(super) fn replace(&self, other: Timeline) {
        *self.stages.write() = other.stages.into_inner();
    }
}
