//! What passes between the screen and its instances.

use reeve_control::{EffectivePolicy, Event, InstanceStatus, LiveEvent, Pending, Revision, Term};

/// A message to or from one instance.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Addressed<T> {
    pub instance: String,
    pub body: T,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Order {
    Approve { id: String, token: String, term: Term },
    Reject { id: String, reason: String },
    Amend { id: String, rule: String },
    Draft(Box<Event>),
    RollBack { policy: String, revision: u64 },
    ReadWhole { id: String },
    ReadPolicies,
}

pub(crate) enum Update {
    Status(Box<InstanceStatus>),
    /// It is there, and does not answer.
    Silent(String),
    Gone,
    /// The decisions made before the link was.
    Backlog(Vec<LiveEvent>),
    Decision(Box<LiveEvent>),
    /// So many records went by faster than they were read.
    Missed(u64),
    /// Or why it cannot be read.
    Queue(Result<Vec<Pending>, String>),
    Reply(Order, Result<Reply, String>),
}

pub(crate) enum Reply {
    /// What has taken effect, in one line.
    Done(String),
    Item(Box<Pending>),
    Policies(Vec<EffectivePolicy>, Vec<Revision>),
}
