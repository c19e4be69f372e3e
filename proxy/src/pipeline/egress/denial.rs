//! Every way that network traffic can be refused, and the one place where that becomes a response.

use std::borrow::Cow;

use http::header::{CONTENT_TYPE, PROXY_AUTHENTICATE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use reeve_policies::{Decision, Verdict};
use serde_json::json;

use super::Passage;
use crate::pipeline::Refusal;

const POLICY_DENIED: &str = "policy_denied";
const UNREACHABLE: &str = "upstream_unreachable";
const HOW_TO_ASK: &str = "The same request will be refused again. If the task needs it, ask the user to allow it in Reeve's policy.";

/// Why a connection, a request or a message did not pass. It displays as one line, for a model to act on.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{reason}")]
pub struct Denial {
    code: &'static str,
    reason: Cow<'static, str>,
    /// The `name` of the network policy that spoke for the request.
    policy: Option<String>,
    retry_after: Option<u64>,
}

impl From<Decision<'_>> for Denial {
    fn from(decision: Decision<'_>) -> Self {
        let reason = match decision.verdict() {
            Verdict::Ask => format!("{}, and this version of Reeve cannot ask for one", decision.reason()),
            _ => decision.reason().into(),
        };
        Denial::new(decision.code(), reason)
    }
}

impl Denial {
    pub(crate) fn new(code: &'static str, reason: impl Into<Cow<'static, str>>) -> Self {
        Denial { code, reason: reason.into(), policy: None, retry_after: None }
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

    pub(super) fn over_rate(refusal: Refusal) -> Self {
        let retry_after =
            if let Refusal::RateLimited { seconds, .. } = refusal { Some(seconds) } else { None };
        Denial { retry_after, ..Denial::new("rate_limited", refusal.to_string()) }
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
    pub fn is_failure(&self) -> bool {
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
        let message = match self.code {
            POLICY_DENIED => format!("Denied by policy: {}. {HOW_TO_ASK}", self.reason),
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
