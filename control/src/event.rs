//! One decision, as the audit log and the event stream tell it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

/// The most that is kept of one field, so that a caller cannot fill the disk with one long name.
pub(crate) const MAX_FIELD_BYTES: usize = 4096;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    #[serde(serialize_with = "clipped")]
    pub caller: String,
    /// Whose JWT the caller showed. Several subjects can be one caller.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "clipped_if_any")]
    pub subject: Option<String>,
    #[serde(serialize_with = "clipped_if_any")]
    pub session: Option<String>,
    /// `http` or `stdio` for the MCP gateway; `proxy`, `route` or `sandbox` for network traffic.
    pub door: String,
    #[serde(serialize_with = "clipped_if_any")]
    pub server: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "clipped_if_any")]
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The calling program, where a sandbox has identified it.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "clipped_if_any")]
    pub binary: Option<String>,
    pub from: Side,
    #[serde(serialize_with = "clipped")]
    pub method: String,
    /// The tool, prompt or URI, or an HTTP request's path.
    #[serde(serialize_with = "clipped_if_any")]
    pub target: Option<String>,
    pub verdict: Verdict,
    /// A violation that audit mode let through.
    pub audited: bool,
    #[serde(serialize_with = "clipped_if_any")]
    pub rule: Option<String>,
    #[serde(serialize_with = "clipped")]
    pub reason: String,
    pub policy_revision: String,
    /// The `protocol` of the endpoint that spoke for network traffic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<String>,
    /// The `error` of a network refusal, such as `policy_denied`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// A refused connection that was accepted all the same, so that its requests can be refused in words.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deferred: bool,
    /// Each credential that the request was given, as `PROVIDER/KEY`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<String>,
    /// What a GraphQL, JSON-RPC or MCP body holds, where it was not allowed or its endpoint is only audited: such as
    /// `mutation addStar`, `eth_call` or `tools/call search`.
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "clipped_list")]
    pub operations: Vec<String>,
    /// The id that the request had in the approval queue, once it has left that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// Of the trace that the request is part of, where `traces` is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
}

impl Event {
    /// As [`Pending::owner`](crate::Pending::owner).
    pub fn owner(&self) -> (&str, Option<&str>) {
        (&self.caller, self.subject.as_deref())
    }

    /// Where network traffic goes.
    pub fn place(&self) -> Option<String> {
        Some(Event::place_of(self.host.as_ref()?, self.port?))
    }

    /// The gateway's server, or else the place. None for a request that Reeve answers itself.
    pub fn counterpart(&self) -> Option<String> {
        self.server.clone().or_else(|| self.place())
    }

    /// As in a URL, where an IPv6 address has brackets.
    pub fn place_of(host: &str, port: u16) -> String {
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    /// The verdict, or `audit` for a violation that was let through.
    pub fn outcome(&self) -> &'static str {
        match self.verdict {
            Verdict::Allow if self.audited => "audit",
            Verdict::Allow => "allow",
            Verdict::Ask => "ask",
            Verdict::Deny => "deny",
        }
    }
}

/// A decision as `subscribeEvents` sends it. A record of another kind does not parse as this.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveEvent {
    pub time: Timestamp,
    pub instance: String,
    /// Counts the instance's records, so a gap tells how many were missed.
    pub seq: u64,
    #[serde(flatten)]
    pub event: Event,
}

/// Who sent the request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    #[default]
    Client,
    Server,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    Ask,
    #[default]
    Deny,
}

pub(crate) fn clipped<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    if text.len() <= MAX_FIELD_BYTES {
        return serializer.serialize_str(text);
    }
    let (kept, rest) = text.split_at(text.floor_char_boundary(MAX_FIELD_BYTES));
    serializer.collect_str(&format_args!("{kept}[{} more bytes]", rest.len()))
}

/// Whole items for as long as they fit, and then a count of the rest in brackets.
fn clipped_list<S: Serializer>(items: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    let mut bytes = 0;
    let fitting = items.iter().take_while(|item| {
        bytes += item.len() + 1;
        bytes <= MAX_FIELD_BYTES
    });
    let (kept, rest) = items.split_at(fitting.count());
    let more = (!rest.is_empty()).then(|| format!("[{} more]", rest.len()));
    serializer.collect_seq(kept.iter().chain(&more))
}

pub(crate) fn clipped_if_any<S: Serializer>(text: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    match text {
        Some(text) => clipped(text, serializer),
        None => serializer.serialize_none(),
    }
}
