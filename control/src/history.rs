//! The policies in force, and how their approved rules came to be.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Operator;

/// One of an instance's policies, as it is enforced now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EffectivePolicy {
    /// The operator's own file, or the presets where there is none.
    pub policy: String,
    /// The callers that it judges: `local`, or clients' names.
    pub callers: Vec<String>,
    /// The `policy_revision` of its audit records.
    pub policy_revision: String,
    /// With includes, providers' rules and approved rules composed.
    pub yaml: String,
    pub warnings: Vec<String>,
}

/// One change to a policy's approved rules.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// As in [`EffectivePolicy`].
    pub policy: String,
    /// Counts from 1 for each policy. Revision 0 has no approved rules.
    pub revision: u64,
    pub time: Timestamp,
    pub cause: Cause,
    /// None for an automatic one, and for one that was stored without it.
    #[serde(default)]
    pub by: Option<Operator>,
    /// May hold an agent's text.
    pub summary: String,
    /// Of the approved rules, against the revision before.
    pub diff: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    #[default]
    Approval,
    /// `approval: auto`
    Automatic,
    Rollback,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_revision_that_names_nobody_opens() {
        let stored = r#"{"policy":"p","revision":1,"time":"2026-01-01T00:00:00Z","cause":"approval","summary":"s","diff":""}"#;
        let Revision { cause, by, .. } = serde_json::from_str(stored).unwrap();
        assert_eq!((cause, by), (Cause::Approval, None));
    }
}
