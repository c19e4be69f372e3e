//! An answer to the approval queue, as the audit log tells it.

use serde::{Deserialize, Serialize};

use crate::event::{clipped, clipped_if_any};
use crate::{Kind, Operator, Pending, Term};

/// It holds no rule, since a rule may hold a call's arguments. `policy` and `revision` lead to that.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub answer: Outcome,
    /// None under `approval: auto`.
    pub by: Option<Operator>,
    /// The item's id, which a held call's own record has too. None for a rollback.
    pub approval: Option<String>,
    pub item: Option<Kind>,
    #[serde(serialize_with = "clipped")]
    pub title: String,
    /// Who asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "clipped_if_any")]
    pub caller: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "clipped_if_any")]
    pub subject: Option<String>,
    #[serde(flatten)]
    pub term: Option<Term>,
    /// The policy whose approved rules it changes, and the revision that it makes.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "clipped_if_any")]
    pub policy: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// Of a rejection, or of a failure.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "clipped_if_any")]
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Approved,
    Rejected,
    RolledBack,
    /// An answer is recorded before it takes effect. This follows one that then did not.
    Failed,
}

impl Answer {
    pub fn new(answer: Outcome, title: String, by: Option<&Operator>) -> Self {
        Answer {
            answer,
            by: by.cloned(),
            approval: None,
            item: None,
            title,
            caller: None,
            subject: None,
            term: None,
            policy: None,
            revision: None,
            reason: None,
        }
    }

    pub fn approving(item: &Pending, term: Term, by: Option<&Operator>) -> Self {
        Answer { term: Some(term), ..Answer::to(item, Outcome::Approved, by) }
    }

    pub fn rejecting(item: &Pending, reason: &str, by: &Operator) -> Self {
        let reason = (!reason.is_empty()).then(|| reason.into());
        Answer { reason, ..Answer::to(item, Outcome::Rejected, Some(by)) }
    }

    fn to(item: &Pending, answer: Outcome, by: Option<&Operator>) -> Self {
        Answer {
            approval: Some(item.id.clone()),
            item: Some(item.kind),
            caller: item.asker().map(Into::into),
            subject: item.subject.clone(),
            ..Answer::new(answer, item.title.clone(), by)
        }
    }
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Outcome::Approved => "approved",
            Outcome::Rejected => "rejected",
            Outcome::RolledBack => "rolled_back",
            Outcome::Failed => "failed",
        }
    }
}
