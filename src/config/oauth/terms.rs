//! Checks that the keys of an `oauth` go together, and fetches its secrets.

use reeve_policies::yaml::{ScalarOr, Spanned};
use reeve_policies::{Diagnostic, Span};
use reeve_proxy::credentials::{Secret, mentions_placeholder};
use reeve_proxy::oauth::{Client, Grant, SecretIn, Server, SigningKey, Terms, is_scope};
use url::Url;

use super::schema::{self, Kept, OAuth};
use crate::config::Loader;
use crate::config::schema::Text;
use crate::config::secrets::ORIGINS;
use crate::config::servers::span;
use crate::config::tls::tidy_pem;

impl Loader<'_> {
    /// `owner` is where the server or the credential is named.
    pub(super) fn terms(
        &mut self,
        owner: &Text,
        (name, label): (String, String),
        server: Option<Server>,
        written: &OAuth,
    ) -> Result<Terms, Diagnostic> {
        let kind = check(written, owner, server.is_some())?;
        let mut secret =
            |key, kept: &Option<Kept>| kept.as_ref().map(|it| self.kept(&name, key, it)).transpose();
        let client_secret = secret("client_secret", &written.client_secret)?;
        let pem = secret("private_key", &written.private_key)?;
        let refresh_token = secret("refresh_token", &written.refresh_token)?;
        let text = |text: &Option<Text>| text.as_ref().map(|text| text.value.clone());
        let key = pem.zip(written.private_key.as_ref()).map(|(pem, place)| {
            SigningKey::new(tidy_pem(pem.expose()).as_str().into(), text(&written.key_id)).ok_or_else(|| {
                Diagnostic::error("this is no key that Reeve can sign with")
                    .at(place)
                    .help("give P-256 in PKCS #8, or RSA of 2048 to 4096 bits, as PEM with no passphrase")
            })
        });
        let key = key.transpose()?;
        let secret_in = written.client_secret_in.as_deref().map(|place| match place {
            schema::SecretIn::Header => SecretIn::Header,
            schema::SecretIn::Body => SecretIn::Body,
        });
        let grant = match (refresh_token, kind) {
            (Some(first), _) => Grant::RefreshToken(first),
            (None, schema::Grant::AuthorizationCode) => Grant::Login {
                command: self.login_command(&name),
                client_metadata: text(&written.client_metadata),
                redirect_uri: text(&written.redirect_uri),
            },
            (None, _) => Grant::ClientCredentials,
        };
        Ok(Terms {
            name,
            label,
            server,
            grant,
            issuer: text(&written.issuer),
            token_url: written.token_url.as_ref().map(url).transpose()?,
            client: text(&written.client_id).map(|id| Client { id, secret: client_secret, secret_in, key }),
            scopes: written.scopes.as_ref().map(|scopes| scopes.iter().map(|it| it.value.clone()).collect()),
            resource: text(&written.resource),
            audience: text(&written.audience),
        })
    }

    fn kept(&mut self, owner: &str, key: &str, kept: &Kept) -> Result<Secret, Diagnostic> {
        let ScalarOr::Other(whence) = &kept.value else {
            return Err(Diagnostic::error("a secret is not written in the config").at(kept).help(ORIGINS));
        };
        let source = self.source_of(&kept.with(whence))?;
        self.fetch(source, &format!("the `{key}` of `{owner}`"), format!("reeve:oauth:{key}"), kept)
    }
}

/// Every key must have its effect, so one that its grant would not read is refused.
fn check(written: &OAuth, owner: &Text, is_server: bool) -> Result<schema::Grant, Diagnostic> {
    use schema::Grant::{AuthorizationCode, ClientCredentials, RefreshToken};
    let OAuth { grant, issuer, token_url, client_id, client_secret, private_key, refresh_token, .. } =
        written;
    let usual = if is_server { AuthorizationCode } else { ClientCredentials };
    let kind =
        grant.as_deref().copied().unwrap_or(if refresh_token.is_some() { RefreshToken } else { usual });
    let (is_login, has_client) = (kind == AuthorizationCode, client_id.is_some());
    let login_of_no_client = is_login && !has_client;
    let needs: [(Option<&Span>, bool, &str); 13] = [
        (span(grant), is_server || !is_login, "only a server has a login"),
        (span(grant), kind != RefreshToken || refresh_token.is_some(), "this grant needs a `refresh_token`"),
        (span(refresh_token), kind == RefreshToken, "`refresh_token` is not for this `grant`"),
        (span(token_url), !is_login, "a login finds its endpoints by `issuer`, and has no `token_url`"),
        (span(&written.redirect_uri), is_login, "`redirect_uri` is only for a login"),
        (
            span(&written.client_metadata),
            login_of_no_client,
            "`client_metadata` is only for a login with no `client_id`",
        ),
        (span(client_secret).or(span(private_key)), has_client, "this needs its `client_id`"),
        (
            span(private_key),
            client_secret.is_none(),
            "a client has a `client_secret` or a `private_key`, not both",
        ),
        (
            span(&written.client_secret_in),
            client_secret.is_some(),
            "`client_secret_in` needs a `client_secret`",
        ),
        (span(&written.key_id), private_key.is_some(), "`key_id` needs a `private_key`"),
        (Some(&owner.span), is_login || has_client, "this `oauth` needs a `client_id`"),
        (
            span(client_id),
            issuer.is_some() || token_url.is_some(),
            "`client_id` needs the `issuer` that it is registered with, so that it is shown to no other",
        ),
        (
            Some(&owner.span),
            kind != ClientCredentials || client_secret.is_some() || private_key.is_some(),
            "this `oauth` needs a `client_secret` or a `private_key`",
        ),
    ];
    if let Some((Some(place), _, message)) =
        needs.into_iter().find(|(place, holds, _)| place.is_some() && !holds)
    {
        return Err(Diagnostic::error(message).at(place));
    }
    check_values(written).map(|()| kind)
}

fn check_values(written: &OAuth) -> Result<(), Diagnostic> {
    let refuse = |place: &Text, message: &str| Err(Diagnostic::error(message).at(place));
    for text in
        [&written.client_id, &written.key_id, &written.resource, &written.audience].into_iter().flatten()
    {
        if text.is_empty() || mentions_placeholder(text) {
            return refuse(text, "expected plain text, with no placeholder");
        }
    }
    if let Some(scope) = written.scopes.iter().flatten().find(|scope| !is_scope(scope)) {
        return refuse(scope, "a scope is one word of ASCII: write `[read, write]`");
    }
    if let Some(issuer) = &written.issuer
        && url(issuer)?.query().is_some()
    {
        return refuse(issuer, "an issuer's URL has no query");
    }
    if let Some(document) = &written.client_metadata
        && url(document).map(|url| url.scheme() != "https" || url.path() == "/")?
    {
        return refuse(document, "a client's metadata needs an https URL with a path");
    }
    if let Some(back) = &written.redirect_uri
        && url(back).map(|url| url.scheme() != "https" && super::loopback_of(&url).is_none())?
    {
        return refuse(back, "expected an https URL, or one such as `http://127.0.0.1:8976/callback`");
    }
    written.token_url.as_ref().map(url).transpose().map(drop)
}

fn url(text: &Spanned<String>) -> Result<Url, Diagnostic> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.fragment()) == ("", None, None)
            && !text.contains(char::is_whitespace)
            && !mentions_placeholder(text)
    };
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Diagnostic::error("expected an http or https URL, with no user, `#` or placeholder").at(text)
    })
}
