//! `oauth` as it is written, for a server or for a provider's credential.

use reeve_policies::yaml::{ScalarOr, Spanned};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config::schema::Text;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct OAuth {
    /// How a token is got. A server's default is a person's login, and a credential's `client_credentials`.
    pub grant: Option<Spanned<Grant>>,
    /// The issuer's URL, from which its endpoints are discovered. No other issuer is used.
    pub issuer: Option<Text>,
    /// The token endpoint, for an issuer that publishes no metadata. Not for a login.
    pub token_url: Option<Text>,
    /// A client that you registered with the issuer.
    pub client_id: Option<Text>,
    /// Where that client's secret comes from.
    #[schemars(with = "Option<Whence>")]
    pub client_secret: Option<Kept>,
    /// Where a token request carries the secret. The default is what the issuer's metadata says, else `header`.
    pub client_secret_in: Option<Spanned<SecretIn>>,
    /// Where that client's private key comes from, in PEM: P-256 or RSA.
    #[schemars(with = "Option<Whence>")]
    pub private_key: Option<Kept>,
    /// The `kid` under which the issuer knows that key.
    pub key_id: Option<Text>,
    /// The https URL of your client ID metadata document, for issuers that take one.
    pub client_metadata: Option<Text>,
    /// Where the browser comes back to. The default is a free port of 127.0.0.1.
    pub redirect_uri: Option<Text>,
    /// Where the first refresh token comes from. Those that replace it are kept in the state folder.
    #[schemars(with = "Option<Whence>")]
    pub refresh_token: Option<Kept>,
    /// The scopes to ask for, in place of those that the server suggests.
    pub scopes: Option<Vec<Text>>,
    /// The resource indicator. The default for a server is the one in its metadata.
    pub resource: Option<Text>,
    /// An `audience` parameter, for issuers that want one.
    pub audience: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::config) enum Grant {
    AuthorizationCode,
    ClientCredentials,
    RefreshToken,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::config) enum SecretIn {
    Header,
    Body,
}

/// A scalar is read only to be refused without being repeated.
pub(in crate::config) type Kept = Spanned<ScalarOr<IgnoredAny, Whence>>;

/// Where a secret comes from.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct Whence {
    /// A variable of Reeve's own environment.
    pub env: Option<Text>,
    /// A file.
    pub file: Option<Text>,
    /// Where it is in a `file` of JSON, as a pointer: `/refresh_token`.
    pub json: Option<Text>,
    /// A program that prints it, and its arguments.
    pub command: Option<Spanned<Vec<Text>>>,
}

impl OAuth {
    /// Each with its key.
    pub(super) fn secrets(&self) -> impl Iterator<Item = (&'static str, Spanned<&Whence>)> {
        let OAuth { client_secret, private_key, refresh_token, .. } = self;
        let all = [
            ("client_secret", client_secret),
            ("private_key", private_key),
            ("refresh_token", refresh_token),
        ];
        all.into_iter().filter_map(|(key, kept)| {
            let kept = kept.as_ref()?;
            let ScalarOr::Other(whence) = &kept.value else { return None };
            Some((key, kept.with(whence)))
        })
    }
}
