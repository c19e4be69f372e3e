//! Every way that a request can end without the server's answer, and the one place where each becomes a reply.

use reeve_control::Event;
use reeve_control::counsel::{REQUEST_TOOL, WAIT_TOOL};
use reeve_policies::jsonrpc::{Malformed, Reply};
use serde_json::json;

use crate::mcp::protocol::code::MISSING_CAPABILITY;
use crate::settings::Rate;

/// Reeve's own error codes. They lie outside JSON-RPC's reserved range, and end in the like HTTP status.
pub(crate) mod code {
    pub(crate) const UNAUTHORISED: i64 = -31401;
    pub(crate) const DENIED: i64 = -31403;
    pub(crate) const NOT_FOUND: i64 = -31404;
    pub(crate) const TOO_MANY: i64 = -31429;
    pub(crate) const UNAVAILABLE: i64 = -31502;
    pub(crate) const UNAUDITED: i64 = -31503;
}

pub(super) const ASK_THE_USER: &str = "The same request will be refused again. If the task needs it, ask the user to allow it in Reeve's policy.";
pub(super) const NOT_APPROVED: &str = "It did not run. If the task needs it, tell the user, who answers in `reeve tui` or with `reeve pending`.";

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Denied(String),
    /// Whoever can wait takes this to [`Pipeline::hold_call`](super::Pipeline::hold_call).
    #[error("{}", .0.reason)]
    NeedsApproval(Box<Event>),
    /// It was an operator's to allow, and they have not.
    #[error("{0}")]
    NotApproved(String),
    #[error("the rate limit of {rate} is reached; try again in {seconds} s")]
    RateLimited { rate: Rate, seconds: u64 },
    #[error("Too many {0} at once; try again when some have ended")]
    TooMany(&'static str),
    #[error("Refused, because the audit log cannot be written. Tell the operator")]
    Unaudited,
    #[error("Server `{server}` is unavailable: {cause}")]
    Unavailable { server: String, cause: String },
    /// A capability or an extension that the request needs.
    #[error("The client has not declared `{0}`, which this request needs")]
    MissingCapability(&'static str),
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

impl Refusal {
    /// For what no proposal could allow.
    pub(crate) fn into_reply(self, method: &str) -> Reply {
        self.into_advice(method, false)
    }

    /// A refused `tools/call` is a tool result, since that is what a model is sure to be shown.
    pub(crate) fn into_advice(self, method: &str, takes_proposals: bool) -> Reply {
        let reason = self.to_string();
        let reason = reason.trim_end_matches('.');
        let (code, advice) = match self {
            Refusal::Denied(_) if takes_proposals => (
                code::DENIED,
                format!(
                    " If the task needs it, ask for it with the tool {REQUEST_TOOL}, wait for the answer with {WAIT_TOOL}, \
                     and try again. Only the user can lift a deny rule."
                ),
            ),
            Refusal::Denied(_) => (code::DENIED, format!(" {ASK_THE_USER}")),
            Refusal::NeedsApproval(_) => (code::DENIED, " It could not be held for one this time.".into()),
            Refusal::NotApproved(_) => (code::DENIED, format!(" {NOT_APPROVED}")),
            Refusal::RateLimited { .. } => (code::TOO_MANY, String::new()),
            Refusal::TooMany(_) => return Reply::error(code::TOO_MANY, reason),
            Refusal::Unaudited => return Reply::error(code::UNAUDITED, reason),
            Refusal::Unavailable { .. } => return Reply::error(code::UNAVAILABLE, reason),
            Refusal::MissingCapability(name) => {
                let required = if name.contains('/') {
                    json!({ "extensions": { name: {} } })
                } else {
                    json!({ name: {} })
                };
                return Reply::error_with_data(
                    MISSING_CAPABILITY,
                    reason,
                    json!({ "requiredCapabilities": required }),
                );
            }
            Refusal::Malformed(malformed) => return malformed.into(),
        };
        let text = format!("Denied by policy: {reason}.{advice}");
        match method {
            "tools/call" => {
                Reply::result(json!({ "content": [{ "type": "text", "text": text }], "isError": true }))
            }
            _ => Reply::error(code, &text),
        }
    }
}
