//! What waits for an operator, and the answers that an operator can give.
//!
//! Every string here may hold an agent's or a server's text, unescaped. Escape it before it reaches a terminal.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One item of the approval queue.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    /// Unique in the state folder. Instances that share a policy list the same proposal, and any of them can answer it.
    pub id: String,
    pub kind: Kind,
    /// A digest of all that a yes would allow. An answer that quotes an older one is refused.
    pub token: String,
    /// One line, such as `files: tools/call write_file`.
    pub title: String,
    pub author: Author,
    pub caller: String,
    /// Whose JWT the caller showed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The calling program, where a sandbox has identified it.
    pub binary: Option<String>,
    /// Why the agent says that it needs this. Nothing has checked it.
    pub intent: Option<String>,
    /// Why Reeve refused, held or withheld it.
    pub reason: Option<String>,
    pub created: Timestamp,
    /// How many refusals or repeats this stands for.
    pub count: u64,
    /// When a held call is refused for want of an answer.
    pub deadline: Option<Timestamp>,
    /// The client of a held call has given up. A yes lets one identical retry through.
    pub abandoned: bool,
    /// The held request, or the latest one that a draft was made from. A listing may hold only its start.
    pub request: Option<String>,
    /// The length of the whole request. Where that is more than `request` holds, `show` has the rest.
    pub request_bytes: usize,
    /// The rules that a yes would add, as a policy in YAML. For a held call, those of "always". `amend` takes this form.
    pub rule: Option<String>,
    /// Lines that start `+`, `-`, a space or `@@`: of the approved rules, of the tool, or of the file.
    pub diff: Option<String>,
    /// Requests that the rules would make possible, one a line.
    pub examples: Vec<String>,
    /// The gravest first.
    pub findings: Vec<Finding>,
    pub boundary: Boundary,
    /// The kinds of yes that it takes. Empty when it can only be rejected or amended.
    pub terms: Vec<TermKind>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A request that an ask rule holds.
    Call,
    #[default]
    Proposal,
    /// A tool that differs from its pin.
    ToolChange,
    /// A file that a workload could have written.
    PolicyChange,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    #[default]
    Agent,
    /// A draft from refusals, or a change that Reeve noticed.
    Reeve,
    /// Made or amended by an operator.
    Operator,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    /// Such as `new_host`.
    pub code: String,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Low,
    Medium,
    High,
}

/// What the prover says of the policy with the item's rules added.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boundary {
    pub result: BoundaryResult,
    /// The counterexample, or why there is no proof.
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoundaryResult {
    /// There is no boundary, or the item adds no rule.
    #[default]
    NoBoundary,
    WithinBoundary,
    ExceedsBoundary,
    Inconclusive,
}

/// How long a yes lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "term")]
pub enum Term {
    /// Exactly the held request, one time.
    Once,
    For {
        seconds: u64,
    },
    /// Also the yes to a changed tool or file.
    Always,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TermKind {
    Once,
    For,
    Always,
}

impl Pending {
    /// The caller that wants it. Nobody wants a changed tool or file.
    pub fn asker(&self) -> Option<&str> {
        matches!(self.kind, Kind::Call | Kind::Proposal).then_some(&self.caller)
    }

    /// Whose it is, as far as limits and privacy go.
    pub fn owner(&self) -> (&str, Option<&str>) {
        (&self.caller, self.subject.as_deref())
    }
}

impl Kind {
    pub const ALL: [Kind; 4] = [Kind::Call, Kind::Proposal, Kind::ToolChange, Kind::PolicyChange];

    pub fn name(self) -> &'static str {
        match self {
            Kind::Call => "call",
            Kind::Proposal => "proposal",
            Kind::ToolChange => "tool_change",
            Kind::PolicyChange => "policy_change",
        }
    }
}

impl Term {
    pub fn kind(self) -> TermKind {
        match self {
            Term::Once => TermKind::Once,
            Term::For { .. } => TermKind::For,
            Term::Always => TermKind::Always,
        }
    }
}

/// An answer that has taken effect.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answered {
    pub id: String,
    /// One line that says what happened.
    pub summary: String,
    /// The entry in the history, if the approved rules changed.
    pub revision: Option<u64>,
}
