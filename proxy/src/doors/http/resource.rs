//! Tells an MCP client where to get a token: protected-resource metadata (RFC 9728), and the challenge that names it.

use http::header::HOST;
use http::uri::Authority;
use http::{HeaderValue, Request, StatusCode};
use serde_json::json;

use super::guard::TurnedAway;
use super::response::{self, Response};
use crate::oidc::{Fault, Oidc};

pub(super) const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

pub(super) struct Resource<'a> {
    rules: &'a Oidc,
    origin: String,
    /// Of an MCP endpoint, or else empty.
    path: &'a str,
}

/// Any name that a server could have, so that nobody learns which there are without a token.
fn is_endpoint(path: &str) -> bool {
    let is_name = |name: &str| {
        name.len() <= 64 && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    matches!(path, "/mcp")
        || path.strip_prefix("/mcp/").is_some_and(|name| is_name(name.strip_suffix('/').unwrap_or(name)))
}

impl<'a> Resource<'a> {
    /// With no `resource` in the config, the origin is the one that was asked for. No token is judged by that.
    pub(super) fn new<B>(rules: &'a Oidc, request: &'a Request<B>, is_secure: bool) -> Self {
        let asked = || {
            let host = request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
            let host = request.uri().authority().or(host.as_ref()).map_or("localhost", Authority::as_str);
            format!("{}://{host}", if is_secure { "https" } else { "http" })
        };
        let path = request.uri().path();
        let path = path.strip_prefix(WELL_KNOWN).unwrap_or(path);
        Resource {
            rules,
            origin: rules.resource.clone().unwrap_or_else(asked),
            path: if is_endpoint(path) { path } else { "" },
        }
    }

    /// None if `asked` is not where its metadata is.
    pub(super) fn metadata(&self, asked: &str) -> Option<Response> {
        let mut metadata = json!({
            "resource": format!("{}{}", self.origin, self.path),
            "resource_name": "Reeve",
            "authorization_servers": [self.rules.issuer],
            "bearer_methods_supported": ["header"],
        });
        if !self.rules.scopes.is_empty() {
            metadata["scopes_supported"] = self.rules.scopes.clone().into();
        }
        (asked.strip_prefix(WELL_KNOWN)? == self.path)
            .then(|| response::json(StatusCode::OK, metadata.to_string()))
    }

    /// None where another token would do no better.
    pub(super) fn challenge(&self, why: &TurnedAway) -> Option<HeaderValue> {
        let error = match why {
            TurnedAway::Token => String::new(),
            TurnedAway::Jwt(Fault::Invalid(why)) => {
                format!(r#", error="invalid_token", error_description="The token {why}""#)
            }
            TurnedAway::Jwt(Fault::Scope) => r#", error="insufficient_scope""#.into(),
            _ => return None,
        };
        let Resource { rules, origin, path } = self;
        let scope = if rules.scopes.is_empty() {
            String::new()
        } else {
            format!(r#", scope="{}""#, rules.scopes.join(" "))
        };
        format!(r#"Bearer realm="reeve", resource_metadata="{origin}{WELL_KNOWN}{path}"{scope}{error}"#)
            .try_into()
            .ok()
    }
}
