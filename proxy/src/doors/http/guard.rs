//! Who may use the port at all. A web page can make a browser send requests to loopback, under its own origin
//! or, by rebinding DNS, under its own host name. So both are checked before the bearer token is.

use std::net::IpAddr;

use http::header::{self, AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri};

use super::response::{Response, error};
use crate::oidc::Fault;
use crate::pipeline::code;
use crate::settings::Settings;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum TurnedAway {
    #[error("its Host is neither loopback nor in `allowed_hosts`")]
    Host,
    #[error("its Origin is neither loopback nor in `allowed_origins`")]
    Origin,
    #[error("it has no valid bearer token")]
    Token,
    #[error("its caller has too many connections and requests at once")]
    TooMany,
    #[error(transparent)]
    Jwt(#[from] Fault),
}

impl TurnedAway {
    pub(super) fn response(&self) -> Response {
        let message = format!("The request was refused: {self}");
        match self {
            TurnedAway::Token | TurnedAway::Jwt(Fault::Invalid(_)) => {
                let mut response = error(StatusCode::UNAUTHORIZED, code::UNAUTHORISED, &message);
                response
                    .headers_mut()
                    .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"reeve\""));
                response
            }
            TurnedAway::Jwt(Fault::NoKeys) => {
                error(StatusCode::SERVICE_UNAVAILABLE, code::UNAVAILABLE, &message)
            }
            TurnedAway::TooMany => error(StatusCode::TOO_MANY_REQUESTS, code::TOO_MANY, &message),
            _ => error(StatusCode::FORBIDDEN, code::DENIED, &message),
        }
    }

    /// For the metrics.
    pub(super) fn label(&self) -> &'static str {
        match self {
            TurnedAway::Host => "host",
            TurnedAway::Origin => "origin",
            TurnedAway::TooMany => "too_many",
            TurnedAway::Token | TurnedAway::Jwt(Fault::Invalid(_)) => "token",
            TurnedAway::Jwt(Fault::Scope) => "scope",
            TurnedAway::Jwt(Fault::Unlisted(_) | Fault::GroupsLeftOut(_)) => "unlisted",
            TurnedAway::Jwt(Fault::NoKeys) => "no_keys",
        }
    }
}

pub(super) fn check_names<B>(
    settings: &Settings,
    request: &Request<B>,
    on_loopback: bool,
) -> Result<(), TurnedAway> {
    // Off loopback there is TLS and a token, which a rebound name gets past neither of.
    let takes_any_host = !on_loopback && settings.allowed_hosts.is_empty() && !settings.clients.is_empty();
    if !takes_any_host && !has_allowed_host(request, &settings.allowed_hosts) {
        return Err(TurnedAway::Host);
    }
    let headers = request.headers();
    if !headers
        .get_all(ORIGIN)
        .iter()
        .all(|origin| is_listed(origin, &settings.allowed_origins) || is_local(origin))
    {
        return Err(TurnedAway::Origin);
    }
    Ok(())
}

/// Lets a page read the response, if the operator has listed its origin.
pub(super) fn cors(settings: &Settings, request: &HeaderMap) -> HeaderMap {
    let Some(origin) = request.get(ORIGIN).filter(|origin| is_listed(origin, &settings.allowed_origins))
    else {
        return HeaderMap::new();
    };
    let asked = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let fixed = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE")),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("mcp-session-id, www-authenticate")),
        (header::VARY, HeaderValue::from_static("origin")),
    ];
    fixed.into_iter().chain(asked.map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked))).collect()
}

/// There must be a name, and every name that the request gives, in its target or in `Host`, must be allowed.
pub(in crate::doors) fn has_allowed_host<B>(request: &Request<B>, allowed: &[String]) -> bool {
    let hosts = request.headers().get_all(HOST);
    let in_headers = hosts
        .iter()
        .filter(|host| !is_usual(host.as_bytes()))
        .map(|it| Authority::try_from(it.as_bytes()).ok());
    let mut names = in_headers.chain(request.uri().authority().cloned().map(Some));
    let is_allowed = |name: Authority| {
        is_loopback(&name) || allowed.iter().any(|a| bare(a).eq_ignore_ascii_case(host_of(&name)))
    };
    let has_name = hosts.iter().next().is_some() || request.uri().authority().is_some();
    has_name && names.all(|name| name.is_some_and(is_allowed))
}

/// What nearly every client sends, and takes no parsing to know for loopback.
fn is_usual(host: &[u8]) -> bool {
    let port = host.strip_prefix(b"127.0.0.1:").or(host.strip_prefix(b"localhost:"));
    port.is_some_and(|port| port.iter().all(u8::is_ascii_digit))
}

fn is_listed(origin: &HeaderValue, allowed: &[String]) -> bool {
    allowed.iter().any(|allowed| allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
}

fn is_local(origin: &HeaderValue) -> bool {
    Uri::try_from(origin.as_bytes()).is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.authority().is_some_and(is_loopback)
    })
}

fn is_loopback(name: &Authority) -> bool {
    let host = host_of(name);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Empty for an authority with user information, which no client sends.
fn host_of(name: &Authority) -> &str {
    if name.as_str().contains('@') { "" } else { bare(name.host()) }
}

fn bare(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let (scheme, token) =
        values.next().filter(|_| values.next().is_none())?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_listed_hosts_pass() {
        let passes = |target: &str, hosts: &[&str]| {
            let request =
                hosts.iter().fold(Request::post(target), |request, host| request.header(HOST, *host));
            has_allowed_host(&request.body(()).unwrap(), &["reeve.example.com".into()])
        };
        for host in ["localhost:7411", "127.0.0.1", "[::1]:80", "LOCALHOST", "Reeve.example.com:443"] {
            assert!(passes("/mcp", &[host]), "{host}");
        }
        for host in [
            "localhost.example.com",
            "127.0.0.1.example.com",
            "example.com@localhost",
            "localhost:1@example.com",
            "0.0.0.0",
            "",
        ] {
            assert!(!passes("/mcp", &[host]), "{host}");
        }
        assert!(!passes("/mcp", &[]));
        assert!(!passes("/mcp", &["localhost", "example.com"]));
        assert!(!passes("http://example.com/mcp", &["localhost"]));
    }

    #[test]
    fn an_opaque_origin_is_not_local() {
        assert!(is_local(&HeaderValue::from_static("http://localhost:6274")));
        for origin in ["null", "localhost", "file://localhost", "http://localhost.example.com"] {
            assert!(!is_local(&HeaderValue::from_static(origin)), "{origin}");
        }
    }
}
