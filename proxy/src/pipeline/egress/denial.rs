//! Every way that network traffic can be refused, and the one place where that becomes a response.

use std::borrow::Cow;

use http::header::{CONTENT_TYPE, PROXY_AUTHENTICATE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use reeve_control::counsel::API_HOST;
use reeve_policies::{Decision, Verdict};
use serde_json::json;

use super::Passage;
use crate::pipeline::Refusal;
use crate::pipeline::refusal::{ASK_THE_USER, NOT_APPROVED};

const POLICY_DENIED: &str = "policy_denied";
const UNREACHABLE: &str = "upstream_unreachable";
const HOW_TO_PROPOSE: &str = "If the task needs it, POST the narrowest rule for it to http://policy.local/v1/proposals, \
    wait at /v1/proposals/ID/wait, and try again. GET http://policy.local/v1/guide has the format. Only the user can lift a deny rule.";

/// Why a connection, a request or a message did not pass. It displays as one line, for a model to act on.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{reason}")]
pub struct Denial {
    code: &'static str,
    reason: Cow<'static, str>,
    /// The `name` of the network policy that spoke for the request.
    policy: Option<String>,
    retry_after: Option<u64>,
    recourse: Recourse,
}

/// What could change the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Recourse {
    User,
    Proposal,
    /// An ask rule has matched, and nobody has been asked yet.
    Hold,
    Operator,
}

impl From<Decision<'_>> for Denial {
    fn from(decision: Decision<'_>) -> Self {
        let recourse = if decision.verdict() == Verdict::Ask { Recourse::Hold } else { Recourse::User };
        Denial { recourse, ..Denial::new(decision.code(), decision.reason().to_owned()) }
    }
}

impl Denial {
    pub(crate) fn new(code: &'static str, reason: impl Into<Cow<'static, str>>) -> Self {
        Denial { code, reason: reason.into(), policy: None, retry_after: None, recourse: Recourse::User }
    }

    pub(crate) fn by_policy(reason: impl Into<Cow<'static, str>>) -> Self {
        Denial::new(POLICY_DENIED, reason)
    }

    pub(crate) fn malformed(reason: impl Into<Cow<'static, str>>) -> Self {
        Denial::new("invalid_request", reason)
    }

    pub(crate) fn wrong_authority(reason: impl Into<Cow<'static, str>>) -> Self {
        Denial::new("request_authority_mismatch", reason)
    }

    pub(crate) fn unreachable(cause: impl Into<Cow<'static, str>>) -> Self {
        Denial::new(UNREACHABLE, cause)
    }

    pub(super) fn not_approved(reason: String) -> Self {
        Denial { recourse: Recourse::Operator, ..Denial::by_policy(reason) }
    }

    pub(super) fn unaudited(refusal: Refusal) -> Self {
        Denial::new("audit_unavailable", refusal.to_string())
    }

    pub(super) fn is_ask(&self) -> bool {
        self.recourse == Recourse::Hold
    }

    /// Whether it is the rules that refused.
    pub(super) fn is_by_rules(&self) -> bool {
        self.code == POLICY_DENIED && matches!(self.recourse, Recourse::User | Recourse::Proposal)
    }

    pub(super) fn inviting_proposal(self) -> Self {
        Denial { recourse: Recourse::Proposal, ..self }
    }

    pub(super) fn over_rate(refusal: Refusal) -> Self {
        let retry_after =
            if let Refusal::RateLimited { seconds, .. } = refusal { Some(seconds) } else { None };
        Denial { retry_after, ..Denial::new("rate_limited", refusal.to_string()) }
    }

    /// Its caller is past its share.
    pub(crate) fn too_many(reason: impl ToString) -> Self {
        Denial::new("rate_limited", reason.to_string())
    }

    pub(super) fn under(self, policy: &str) -> Self {
        Denial { policy: Some(policy.into()), ..self }
    }

    pub(super) fn after_reload(self) -> Self {
        Denial { reason: format!("ended by a reload: {}", self.reason).into(), ..self }
    }

    /// The `error` of the response, such as `policy_denied` or `ssrf_denied`.
    pub fn code(&self) -> &'static str {
        self.code
    }

    /// Whether it was allowed, and the upstream could not be reached.
    pub fn is_unreachable(&self) -> bool {
        self.code == UNREACHABLE
    }

    fn status(&self) -> StatusCode {
        match self.code {
            "invalid_request"
            | "invalid_mcp_request"
            | "invalid_mcp_protocol_version_header"
            | "unsupported_mcp_protocol_version" => StatusCode::BAD_REQUEST,
            "not_found" => StatusCode::NOT_FOUND,
            "method_not_allowed" => StatusCode::METHOD_NOT_ALLOWED,
            "proxy_authentication_required" => StatusCode::PROXY_AUTHENTICATION_REQUIRED,
            "rate_limited" => StatusCode::TOO_MANY_REQUESTS,
            "credential_unavailable" | "ca_unavailable" => StatusCode::INTERNAL_SERVER_ERROR,
            UNREACHABLE => StatusCode::BAD_GATEWAY,
            "audit_unavailable" => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::FORBIDDEN,
        }
    }

    /// OpenShell's JSON. `message` is there on every error, since that is the key which most clients print.
    pub(crate) fn response(&self, request: Option<(&Passage, &str, &str)>) -> Response<String> {
        let advice = match self.recourse {
            Recourse::User => ASK_THE_USER,
            Recourse::Proposal => HOW_TO_PROPOSE,
            Recourse::Hold | Recourse::Operator => NOT_APPROVED,
        };
        let message = match self.code {
            POLICY_DENIED => format!("Denied by policy: {}. {advice}", self.reason.trim_end_matches('.')),
            _ => self.reason.to_string(),
        };
        let mut body = json!({ "error": self.code, "detail": self.reason, "message": message });
        if let (POLICY_DENIED, Some((passage, method, path))) = (self.code, request) {
            let binary = passage.program.as_ref().map_or("", |program| &program.binary);
            let (host, port) = (passage.place.host.as_str(), passage.place.port);
            let missing = json!({ "layer": "l7", "method": method, "path": path, "host": host, "port": port, "binary": binary });
            for (key, value) in missing.as_object().into_iter().flatten() {
                body[key] = value.clone();
            }
            body["policy"] = self.policy.as_deref().unwrap_or_default().into();
            body["rule"] = format!("{method} {path}").into();
            body["protocol"] = "rest".into();
            body["rule_missing"] = missing;
            body["rule_missing"]["type"] = "rest_allow".into();
            body["next_steps"] = json!([]);
        }
        if self.recourse == Recourse::Proposal {
            (body["agent_guidance"], body["next_steps"]) = (HOW_TO_PROPOSE.into(), next_steps());
        }
        let mut response = Response::new(format!("{body}\n"));
        *response.status_mut() = self.status();
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.extend(self.retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
        if let Some(policy) = self.policy.as_ref().and_then(|policy| policy.try_into().ok()) {
            headers.insert("x-openshell-policy", policy);
        }
        if self.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            headers.insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"reeve\""));
        }
        response
    }
}

fn next_steps() -> serde_json::Value {
    let step = |action: &str, method: &str, path: &str| json!({ "action": action, "method": method, "url": format!("http://{API_HOST}/v1/{path}") });
    let mut submit = step("submit_proposal", "POST", "proposals");
    submit["body_type"] = "PolicyMergeOperation".into();
    json!([
        step("read_guide", "GET", "guide"),
        step("inspect_policy", "GET", "policy/current"),
        step("inspect_recent_denials", "GET", "denials?last=10"),
        submit,
    ])
}
