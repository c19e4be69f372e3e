//! The answer to a request.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Span;

/// Ordered from least to most permissive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Deny,
    Ask,
    Allow,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Verdict::Deny => "deny",
            Verdict::Ask => "ask",
            Verdict::Allow => "allow",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Where a rule or a setting was written.
#[derive(Debug, Clone)]
pub struct Origin {
    /// Such as `tool_policies.files.rules[0]`; in an included file, `base.yaml#tool_policies.files.rules[0]`.
    pub id: String,
    pub span: Span,
}

impl Origin {
    pub(crate) fn child(&self, key: impl fmt::Display, place: &impl AsRef<Span>) -> Origin {
        Origin { id: format!("{}.{key}", self.id), span: place.as_ref().clone() }
    }
}

impl AsRef<Span> for Origin {
    fn as_ref(&self) -> &Span {
        &self.span
    }
}

/// A verdict and its grounds. Serializes as `decision`, `rule`, `reason` and, when true, `audited`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Decision<'p> {
    verdict: Verdict,
    audited: bool,
    rule: Option<&'p Origin>,
    nearest: Option<&'p Origin>,
    reason: Cow<'static, str>,
    code: &'static str,
}

impl<'p> Decision<'p> {
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Whether this is a violation that audit mode lets through. The verdict is then `Allow`.
    pub fn audited(&self) -> bool {
        self.audited
    }

    /// The id of the rule that decided. None when no rule did, as in a denial by default.
    pub fn rule(&self) -> Option<&'p str> {
        self.rule.map(|origin| origin.id.as_str())
    }

    /// Where the rule that decided was written.
    pub fn origin(&self) -> Option<&'p Origin> {
        self.rule
    }

    /// In a denial by default, the rule that came closest to allowing the request.
    pub fn nearest(&self) -> Option<&'p Origin> {
        self.nearest
    }

    /// One printable line of bounded length, for a model and for the audit log. It holds no argument's value.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The `error` of an HTTP refusal: `policy_denied`, unless OpenShell has a narrower code for the cause.
    pub fn code(&self) -> &'static str {
        self.code
    }

    pub(crate) fn new(verdict: Verdict, reason: impl Into<Cow<'static, str>>) -> Self {
        Decision {
            verdict,
            audited: false,
            rule: None,
            nearest: None,
            reason: reason.into(),
            code: "policy_denied",
        }
    }

    pub(crate) fn allow(reason: &'static str) -> Self {
        Self::new(Verdict::Allow, reason)
    }

    pub(crate) fn deny(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Verdict::Deny, reason)
    }

    pub(crate) fn by(self, rule: &'p Origin) -> Self {
        Decision { rule: Some(rule), ..self }
    }

    pub(crate) fn near(self, nearest: Option<&'p Origin>) -> Self {
        Decision { nearest, ..self }
    }

    pub(crate) fn with_code(self, code: &'static str) -> Self {
        Decision { code, ..self }
    }

    /// For a request with several parts: the lower decision, and of two equal ones the first.
    pub(crate) fn and(self, other: Self) -> Self {
        if other.verdict < self.verdict { other } else { self }
    }

    /// Audit mode records what the rules would have refused or held, and lets it through.
    pub(crate) fn under(self, enforcement: Enforcement) -> Self {
        if enforcement == Enforcement::Enforce || self.verdict == Verdict::Allow {
            return self;
        }
        let reason = format!("audit mode lets this through: {}", self.reason).into();
        Decision { verdict: Verdict::Allow, audited: true, reason, ..self }
    }
}

impl Serialize for Decision<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Answer<'a> {
            decision: Verdict,
            rule: Option<&'a str>,
            reason: &'a str,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            audited: bool,
        }
        Answer { decision: self.verdict, rule: self.rule(), reason: self.reason(), audited: self.audited }
            .serialize(serializer)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Enforcement {
    Enforce,
    Audit,
}
