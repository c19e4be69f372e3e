//! Who Reeve is to an issuer: the operator's client, else a metadata document's, else one registered now (RFC 7591).
//!
//! A registration is made for each login and kept only with it. So none is ever shown to another issuer, and no
//! login fails in the browser, out of Reeve's sight, on a client that the issuer has since forgotten.

use http::Request;
use serde_json::json;

use super::discovery::{Issuer, lists};
use super::web::Web;
use super::{Client, Grant, SecretIn, Terms, token};

const WRITE_A_CLIENT: &str = "register a client there, and write its `issuer` and `client_id` under `oauth`";

pub(super) async fn client(
    terms: &Terms,
    web: &Web<'_>,
    issuer: &Issuer,
    grant_type: &str,
    redirect_uri: Option<&str>,
    scopes: &str,
) -> Result<Client, String> {
    if let Some(client) = &terms.client {
        return Ok(Client { secret_in: client.secret_in.or(Some(issuer.secret_in())), ..client.clone() });
    }
    if let Grant::Login { client_metadata: Some(url), .. } = &terms.grant
        && issuer.client_id_metadata_document_supported == Some(true)
    {
        return Ok(Client { id: url.clone(), secret: None, secret_in: None, key: None });
    }
    let Some(endpoint) = &issuer.registration_endpoint else {
        return Err(format!("{:.200} lets no client register itself: {WRITE_A_CLIENT}", issuer.issuer));
    };
    let method =
        ["none", "client_secret_basic", "client_secret_post"].into_iter().find(|it| issuer.takes(it));
    let refreshes =
        issuer.grant_types_supported.is_none() || lists(&issuer.grant_types_supported, "refresh_token");
    let mut asked = json!({
        "client_name": "Reeve",
        "software_version": env!("CARGO_PKG_VERSION"),
        "application_type": "native",
        "grant_types": Vec::from_iter([grant_type].into_iter().chain(refreshes.then_some("refresh_token"))),
        "response_types": redirect_uri.map(|_| "code").as_slice(),
        "redirect_uris": redirect_uri.as_slice(),
        "token_endpoint_auth_method": method.unwrap_or("none"),
    });
    if !scopes.is_empty() {
        asked["scope"] = scopes.into();
    }
    let response = web.post(endpoint, Request::builder(), "application/json", asked.to_string()).await?;
    let given =
        token::read(&response, &[]).map_err(|why| format!("cannot register: {why}; {WRITE_A_CLIENT}"))?;
    let id =
        given["client_id"].as_str().ok_or("cannot register: the issuer's answer holds no `client_id`")?;
    let takes_secrets =
        method != Some("none") || issuer.takes("client_secret_basic") || issuer.takes("client_secret_post");
    let secret_in = match given["token_endpoint_auth_method"].as_str() {
        Some("client_secret_basic") => Some(SecretIn::Header),
        Some("client_secret_post") => Some(SecretIn::Body),
        Some(_) => None,
        None => takes_secrets.then(|| issuer.secret_in()),
    };
    let secret = given["client_secret"].as_str().filter(|secret| secret_in.is_some() && !secret.is_empty());
    Ok(Client { id: id.into(), secret: secret.map(Into::into), secret_in, key: None })
}
