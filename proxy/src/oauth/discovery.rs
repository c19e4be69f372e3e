//! From a server's URL to its issuer's endpoints (RFC 9728, RFC 8414 and OpenID Connect Discovery).

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, StatusCode};
use reeve_policies::mcp::Revision;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::challenge::{self, Challenge};
use super::web::{self, BOUNDS, Web, origin};
use super::{SecretIn, Server, Terms};
use crate::mcp::headers::VERSION;
use crate::mcp::protocol::key;
use crate::{Fetcher, NamedBy};

/// An issuer's metadata.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Issuer {
    pub(super) issuer: String,
    pub(super) token_endpoint: String,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) device_authorization_endpoint: Option<String>,
    pub(super) registration_endpoint: Option<String>,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) grant_types_supported: Option<Vec<String>>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) client_id_metadata_document_supported: Option<bool>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
}

/// A server's metadata.
#[derive(Deserialize)]
struct Protected {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

/// Whom to ask, and for what.
pub(super) struct Found {
    pub(super) issuer: Issuer,
    pub(super) resource: Option<String>,
    pub(super) scopes: Vec<String>,
}

impl Issuer {
    pub(super) fn takes(&self, method: &str) -> bool {
        lists(&self.token_endpoint_auth_methods_supported, method)
    }

    /// The header is the default, which every issuer must take.
    pub(super) fn secret_in(&self) -> SecretIn {
        match self.takes("client_secret_post") && !self.takes("client_secret_basic") {
            true => SecretIn::Body,
            false => SecretIn::Header,
        }
    }
}

pub(super) fn lists(list: &Option<Vec<String>>, item: &str) -> bool {
    list.iter().flatten().any(|listed| listed == item)
}

pub(super) async fn discover(terms: &Terms, fetcher: &Fetcher) -> Result<Found, String> {
    if let Some(server) = &terms.server {
        web::check_private(fetcher, &server.url)?;
    }
    let (mut named, mut scopes) = (terms.issuer.clone(), Vec::new());
    let mut resource = terms.server.as_ref().map(|server| canonical(&server.url));
    if let Some(server) = terms.server.as_ref().filter(|_| terms.token_url.is_none()) {
        let web = Web::of_server(fetcher, &server.url);
        let challenge = probe(&web, server).await?;
        if let Some(protected) = protected(&web, &server.url, &challenge).await? {
            let claimed = &protected.resource;
            // Otherwise a server could have a token made for another one, and be handed it.
            if !covers(claimed, &server.url) && terms.resource.as_ref() != Some(claimed) {
                return Err(format!("the server's metadata is about another resource, {claimed:.200}"));
            }
            named = Some(choose(&protected.authorization_servers, named.as_deref())?.clone());
            scopes = challenge::scopes(protected.scopes_supported.iter().flatten().map(String::as_str));
            resource = Some(protected.resource);
        }
        // Before 2025-06-18 a server had no metadata, and was its own issuer.
        named.get_or_insert_with(|| origin(&server.url));
        if !challenge.scopes.is_empty() {
            scopes = challenge.scopes;
        }
    }
    let issuer = match (&terms.token_url, named) {
        (Some(url), named) => {
            let token_endpoint = url.to_string();
            Issuer { issuer: named.unwrap_or(token_endpoint.clone()), token_endpoint, ..Issuer::default() }
        }
        (None, named) => issuer(&Web::of_issuer(fetcher, terms), &named.unwrap_or_default()).await?,
    };
    Ok(Found {
        issuer,
        resource: terms.resource.clone().or(resource),
        scopes: terms.scopes.clone().unwrap_or(scopes),
    })
}

/// Asks without a token. Some servers let anyone greet them, so it asks for the tools; and one of the old transport
/// takes only a GET.
async fn probe(web: &Web<'_>, server: &Server) -> Result<Challenge, String> {
    let revision = Revision::LATEST.as_str();
    let meta = json!({key::VERSION: revision, key::CLIENT_CAPABILITIES: {}});
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}});
    for (method, body) in [(Method::POST, list.to_string().into()), (Method::GET, Bytes::new())] {
        let head = Request::builder().method(method).uri(server.url.as_str());
        let head = head.header(ACCEPT, "application/json, text/event-stream").header(VERSION, revision);
        let head = head.header(CONTENT_TYPE, "application/json").header("mcp-method", "tools/list");
        let mut request = head.body(body).map_err(|_| "the server's URL is not valid")?;
        request.headers_mut().extend(server.headers.clone());
        let response = tokio::time::timeout(BOUNDS.time, web.fetcher.open(request, NamedBy::Operator)).await;
        let response = response.map_err(|_| format!("{} did not answer", origin(&server.url)))?;
        let response = response.map_err(|why| format!("{}: {why}", origin(&server.url)))?;
        match response.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return Ok(Challenge::of(response.headers())),
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {}
            _ => break,
        }
    }
    Ok(Challenge::default())
}

async fn protected(web: &Web<'_>, server: &Url, challenge: &Challenge) -> Result<Option<Protected>, String> {
    let root = format!("{}/.well-known/oauth-protected-resource", origin(server));
    let mut places = vec![format!("{root}{}", server.path().trim_end_matches('/')), root];
    places.splice(..0, challenge.resource_metadata.clone());
    places.dedup();
    for place in places {
        if let Some(protected) = web.document(&place).await? {
            return Ok(Some(protected));
        }
    }
    Ok(None)
}

fn choose<'a>(offered: &'a [String], written: Option<&str>) -> Result<&'a String, String> {
    let first = offered.first().ok_or("the server's metadata names no issuer")?;
    let Some(written) = written else { return Ok(first) };
    (offered.iter().find(|issuer| is_same_issuer(issuer, written)))
        .ok_or_else(|| format!("the server's issuer is {first:.200}, and not the `issuer` in the config"))
}

async fn issuer(web: &Web<'_>, name: &str) -> Result<Issuer, String> {
    let url = web::parse(name)?;
    let (root, path) = (origin(&url), url.path().trim_end_matches('/'));
    let mut places = vec![
        format!("{root}/.well-known/oauth-authorization-server{path}"),
        format!("{root}/.well-known/openid-configuration{path}"),
        format!("{root}{path}/.well-known/openid-configuration"),
    ];
    places.dedup();
    for place in places {
        match web.document::<Issuer>(&place).await? {
            Some(found) if is_same_issuer(&found.issuer, name) => return Ok(found),
            Some(found) => {
                return Err(format!(
                    "the metadata of {name:.200} is that of another issuer, {:.200}",
                    found.issuer
                ));
            }
            None => {}
        }
    }
    Err(format!("{name:.200} publishes no OAuth metadata"))
}

/// With a last `/` or without, an issuer has its metadata in the same place, and servers mix the two up.
pub(super) fn is_same_issuer(one: &str, other: &str) -> bool {
    one.strip_suffix('/').unwrap_or(one) == other.strip_suffix('/').unwrap_or(other)
}

/// RFC 8707's form of a server's URL.
fn canonical(server: &Url) -> String {
    origin(server) + if server.path() == "/" { "" } else { server.path() }
}

/// Whether `resource` is the server, or a folder above it.
fn covers(resource: &str, server: &Url) -> bool {
    web::parse(resource).is_ok_and(|resource| {
        let below = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && resource.fragment().is_none()
            && below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_must_be_the_server_or_above_it() {
        let server = Url::parse("https://a.test/team/mcp?x=1").unwrap();
        for resource in ["https://a.test", "https://A.test:443/team/", "https://a.test/team/mcp/"] {
            assert!(covers(resource, &server), "{resource}");
        }
        for resource in [
            "https://a.test/te",
            "https://a.test/other",
            "https://a.test/team/../other",
            "https://a.test/team/mcp/below",
            "http://a.test/team/mcp",
            "https://a.test:8443/team/mcp",
            "https://a.test@b.test/team/mcp",
            "a.test",
        ] {
            assert!(!covers(resource, &server), "{resource}");
        }
    }
}
