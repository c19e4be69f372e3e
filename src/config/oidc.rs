//! The `oidc` section, and the clients that it vouches for.

use std::net::IpAddr;
use std::sync::Arc;

use reeve_policies::Diagnostic;
use reeve_policies::yaml::{ScalarOr, Spanned};
use reeve_proxy::oauth::is_scope;
use reeve_proxy::settings;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::schema::{Client, File, Text};
use super::servers::check_url;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Oidc {
    /// The issuer's URL, exactly as its tokens spell it in `iss`.
    issuer: Text,
    /// The origin that clients reach Reeve at. Unless `audience` is given, a token must be for it.
    resource: Option<Text>,
    /// What a token's `aud` must hold: this, or one of these.
    audience: Option<ScalarOr<Text, Spanned<Vec<Text>>>>,
    /// Where the keys are, for an issuer with no discovery.
    jwks_uri: Option<Text>,
    /// Scopes that a token must all have. Clients are told to ask for them.
    #[serde(default)]
    scopes: Vec<Text>,
    /// The claim that names the caller. The default is `sub`.
    subject_claim: Option<Text>,
    /// The claim that lists its groups, such as `realm_access.roles`. The default is `groups`.
    groups_claim: Option<Text>,
}

impl Client {
    fn jwt_names(&self) -> impl Iterator<Item = &Text> {
        self.subjects.iter().chain(&self.groups)
    }
}

pub(super) fn oidc(file: &File) -> Result<Option<Arc<settings::Oidc>>, Diagnostic> {
    let clients = || file.clients.iter().flat_map(|clients| clients.iter());
    if let Some((name, _)) = clients().find(|(_, it)| it.token.is_none() && it.jwt_names().next().is_none()) {
        return Err(Diagnostic::error("nobody could call as this client")
            .at(name)
            .help("give it a `token`, `subjects` or `groups`"));
    }
    let written = match (&file.oidc, clients().find_map(|(_, client)| client.jwt_names().next())) {
        (None, None) => return Ok(None),
        (Some(written), Some(_)) => written,
        (None, Some(name)) => {
            let error = Diagnostic::error("`subjects` and `groups` need an issuer to vouch for them");
            return Err(error.at(name).help("add `oidc: { issuer: URL, resource: URL }`"));
        }
        (Some(written), None) => {
            let error = Diagnostic::error("no client has `subjects` or `groups`, so no token would be taken");
            return Err(error.at(&written.issuer).help("add `clients: { everyone: { subjects: [\"*\"] } }`"));
        }
    };
    check_once("subject", clients().flat_map(|(_, client)| &client.subjects))?;
    check_once("group", clients().flat_map(|(_, client)| &client.groups))?;
    if let Some(any) = clients().flat_map(|(_, client)| &client.groups).find(|group| group.value == "*") {
        return Err(Diagnostic::error("a group has no wildcard").at(any).help("write `subjects: [\"*\"]`"));
    }
    written.settings().map(|settings| Some(settings.into()))
}

impl Oidc {
    fn settings(&self) -> Result<settings::Oidc, Diagnostic> {
        if secure_url(&self.issuer)?.query().is_some() {
            return Err(Diagnostic::error("an issuer's URL has no query").at(&self.issuer));
        }
        self.jwks_uri.as_ref().map(secure_url).transpose()?;
        let audiences = match &self.audience {
            None => &[][..],
            Some(ScalarOr::Scalar(one)) => std::slice::from_ref(one),
            Some(ScalarOr::Other(none)) if none.is_empty() => {
                return Err(Diagnostic::error("this names no audience").at(none));
            }
            Some(ScalarOr::Other(several)) => several,
        };
        if audiences.is_empty() && self.resource.is_none() {
            let error = Diagnostic::error(
                "`oidc` needs `resource` or `audience`, or a token for any other service would pass",
            );
            return Err(error
                .at(&self.issuer)
                .help("add `resource: https://HOST`, the URL that clients reach Reeve at"));
        }
        if let Some(empty) =
            audiences.iter().chain(&self.subject_claim).chain(&self.groups_claim).find(|it| it.is_empty())
        {
            return Err(Diagnostic::error("this cannot be empty").at(empty));
        }
        if let Some(scope) = self.scopes.iter().find(|scope| !is_scope(scope)) {
            return Err(Diagnostic::error("this cannot be a scope")
                .at(scope)
                .help("list each one apart, with no space or quote"));
        }
        let claim =
            |written: &Option<Text>, usual: &str| written.as_ref().map_or(usual, |it| it.as_str()).to_owned();
        Ok(settings::Oidc {
            issuer: self.issuer.value.clone(),
            jwks_uri: self.jwks_uri.as_ref().map(|url| url.value.clone()),
            resource: self.resource.as_ref().map(origin).transpose()?,
            audiences: values(audiences),
            scopes: values(&self.scopes),
            subject_claim: claim(&self.subject_claim, "sub"),
            groups_claim: claim(&self.groups_claim, "groups"),
        })
    }
}

pub(super) fn values(texts: &[Text]) -> Vec<String> {
    texts.iter().map(|text| text.value.clone()).collect()
}

fn check_once<'a>(what: &str, names: impl Iterator<Item = &'a Text>) -> Result<(), Diagnostic> {
    let mut seen = std::collections::HashSet::new();
    for name in names {
        if name.is_empty() {
            return Err(Diagnostic::error(format!("a {what} cannot be empty")).at(name));
        }
        if !seen.insert(name.as_str()) {
            return Err(Diagnostic::error(format!("this {what} is listed twice"))
                .at(name)
                .help("a caller is one client only"));
        }
    }
    Ok(())
}

/// Whoever could change what it serves could let anyone in.
fn secure_url(text: &Text) -> Result<Url, Diagnostic> {
    check_url(text).map_err(|error| error.at(text))?;
    let is_loopback = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let url = Url::parse(text)
        .ok()
        .filter(|url| url.scheme() == "https" || url.host_str().is_some_and(is_loopback));
    url.ok_or_else(|| Diagnostic::error("this URL must be https, unless it is loopback's").at(text))
}

fn origin(text: &Text) -> Result<String, Diagnostic> {
    let url = secure_url(text)?;
    match (url.path(), url.query()) {
        ("/", None) => Ok(url.origin().ascii_serialization()),
        _ => Err(Diagnostic::error("`resource` is an origin, with no path")
            .at(text)
            .help("write `https://HOST`: Reeve adds /mcp itself")),
    }
}
