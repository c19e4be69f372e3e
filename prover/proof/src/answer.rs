//! What the prover answers.

use std::fmt;

use reeve_policies::text::printable;
use reeve_policies::{Origin, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The answer to a boundary check. Only `Within` is a proof.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[must_use]
pub enum Outcome {
    Within,
    Exceeds(Box<Example>),
    Undecided(Undecided),
}

/// Something that the wider of two policies permits and the narrower does not. The evaluator has confirmed it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Example {
    pub domain: Domain,
    /// One printable line, such as `POST https://api.github.com/graphql`.
    pub summary: String,
    /// In the form that `reeve explain --requests` reads. Some settings have no request to show.
    pub request: Option<Box<RawValue>>,
    /// What the wider policy decides, and what the narrower does. None where a setting is what differs.
    pub decisions: Option<(Verdict, Verdict)>,
    /// The wider policy's rule.
    pub rule: Option<Place>,
    /// Why the narrower policy does not go as far.
    pub reason: String,
    pub hint: Option<String>,
    /// The domain's own keys, such as `host`, `port`, `method` and `path`.
    pub details: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Domain {
    Filesystem,
    Process,
    Landlock,
    Network,
    Tools,
}

/// A rule, and where it was written. A default has no file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub id: String,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub column: Option<usize>,
}

/// Why there is neither a proof nor an example.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Undecided {
    pub code: Reason,
    pub reason: String,
    pub rule: Option<Place>,
    /// The system's number for the error that kept the prover from starting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub os_error: Option<i32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    InvalidInput,
    UnsupportedPolicyShape,
    UnresolvedWorkdir,
    UnresolvedFilesystemPath,
    UnresolvedBinaryPath,
    SolverTimeout,
    SolverUnknown,
    ResourceLimit,
    InvalidWitness,
    Cancelled,
}

/// What one policy permits and another does not: an example for each rule that makes a difference.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Changes {
    pub examples: Vec<Example>,
    /// Why there may be more. With none, and no example, it is proved that there is no difference.
    pub incomplete: Option<Undecided>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Diff {
    pub gained: Changes,
    pub lost: Changes,
}

/// Nothing is known of either direction.
impl From<Undecided> for Diff {
    fn from(why: Undecided) -> Self {
        Diff { gained: Changes { examples: Vec::new(), incomplete: Some(why) }, lost: Changes::default() }
    }
}

/// A rule that can never take effect.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct IdleRule {
    pub id: String,
    pub message: String,
    pub help: String,
}

impl Outcome {
    pub fn is_within(&self) -> bool {
        matches!(self, Outcome::Within)
    }

    /// The `result` of a report.
    pub fn result(&self) -> &'static str {
        match self {
            Outcome::Within => "within_boundary",
            Outcome::Exceeds(_) => "exceeds_boundary",
            Outcome::Undecided(undecided) => undecided.code.result(),
        }
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Outcome::Within => 0,
            Outcome::Exceeds(_) => 1,
            Outcome::Undecided(undecided) => undecided.code.exit_code(),
        }
    }

    pub fn rule(&self) -> Option<&Place> {
        match self {
            Outcome::Within => None,
            Outcome::Exceeds(example) => example.rule.as_ref(),
            Outcome::Undecided(undecided) => undecided.rule.as_ref(),
        }
    }
}

impl Reason {
    pub fn result(self) -> &'static str {
        use Reason::*;
        match self {
            InvalidInput => "error",
            UnsupportedPolicyShape | UnresolvedWorkdir | UnresolvedFilesystemPath | UnresolvedBinaryPath => {
                "unsupported"
            }
            SolverTimeout | SolverUnknown | ResourceLimit | InvalidWitness | Cancelled => "inconclusive",
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Reason::InvalidInput => 2,
            Reason::Cancelled => 130,
            _ => 3,
        }
    }
}

impl Undecided {
    pub fn new(code: Reason, reason: impl fmt::Display) -> Self {
        Undecided { code, reason: reason.to_string(), rule: None, os_error: None }
    }

    pub(crate) fn not_started(error: &std::io::Error, advice: &str) -> Self {
        let reason = format!("cannot start `{}`: {error}; {advice}", crate::PROGRAM);
        Undecided { os_error: error.raw_os_error(), ..Self::new(Reason::SolverUnknown, reason) }
    }

    pub fn no_thread(error: &std::io::Error) -> Self {
        Self::not_started(error, "it needs a thread: see the limits on processes and memory")
    }

    pub fn timeout() -> Self {
        Self::new(Reason::SolverTimeout, "the proof did not finish in time")
    }

    #[must_use]
    pub fn at(self, rule: &Origin) -> Self {
        Undecided { rule: Some(rule.into()), ..self }
    }
}

impl From<&Origin> for Place {
    fn from(Origin { id, span }: &Origin) -> Self {
        let span = Some(span).filter(|span| !span.is_nowhere());
        Place {
            id: id.clone(),
            file: span.map(|span| span.file().into()),
            line: span.map(|span| span.line()),
            column: span.map(|span| span.column()),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)?;
        match self.file.as_ref().zip(self.line) {
            Some((file, line)) => write!(f, " ({}:{line})", printable(file)),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Undecided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rule.iter().filter(|rule| rule.file.is_some()).try_for_each(|rule| write!(f, "{rule}: "))?;
        f.write_str(&self.reason)
    }
}

/// One sentence.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Outcome::Within => f.write_str("the policy is within the boundary"),
            Outcome::Exceeds(example) => {
                write!(f, "the policy exceeds the boundary: {}", example.summary)?;
                example.rule.iter().try_for_each(|rule| write!(f, ", by {rule}"))?;
                write!(f, "; in the boundary, {}", example.reason)
            }
            Outcome::Undecided(why) if why.code == Reason::InvalidInput => why.fmt(f),
            Outcome::Undecided(why) => write!(f, "the policy is not proved to be within the boundary: {why}"),
        }
    }
}
