//! Reeve as an OAuth client, toward MCP servers and for providers' credentials.
//!
//! The config gives [`Terms`]. An [`Account`] keeps a token under them, in a `store` that instances share, and has
//! `grant` renew it. A [`Login`] is the one step that needs a person.

mod account;
mod assertion;
mod challenge;
mod device;
mod discovery;
mod grant;
mod login;
mod registration;
mod store;
#[cfg(test)]
mod tests;
mod token;
mod web;

use std::borrow::Cow;

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::account::{Account, Standing};
pub use self::assertion::SigningKey;
pub(crate) use self::challenge::Challenge;
pub use self::device::Device;
pub use self::login::{Answer, Authorization, Login, Logout};
pub(crate) use self::store::Access;
pub use self::store::trace_of_login;
use crate::credentials::{Key, Secret};
use crate::settings::Settings;

/// What the operator wrote.
#[derive(Debug, Clone, PartialEq)]
pub struct Terms {
    /// The server's, or a credential's as `PROVIDER/KEY`.
    pub name: String,
    /// What takes a token's place when it comes back.
    pub label: String,
    /// None for a provider's credential.
    pub server: Option<Server>,
    pub grant: Grant,
    pub issuer: Option<String>,
    /// With it, nothing is discovered.
    pub token_url: Option<Url>,
    /// A client that the operator registered. It is shown only to `issuer` or `token_url`.
    pub client: Option<Client>,
    /// In place of those that the server suggests.
    pub scopes: Option<Vec<String>>,
    pub resource: Option<String>,
    pub audience: Option<String>,
}

/// The MCP server that a token is for.
#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub url: Url,
    /// Marked as sensitive.
    pub headers: HeaderMap,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Grant {
    Login {
        /// What a person runs to log in.
        command: String,
        /// The URL of a client ID metadata document.
        client_metadata: Option<String>,
        redirect_uri: Option<String>,
    },
    ClientCredentials,
    /// The first of what may be a chain.
    RefreshToken(Secret),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    #[serde(serialize_with = "store::expose_any")]
    pub secret: Option<Secret>,
    /// None leaves it to the issuer's metadata.
    pub secret_in: Option<SecretIn>,
    #[serde(skip)]
    pub key: Option<SigningKey>,
}

/// Where a token request carries the client's secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretIn {
    Header,
    Body,
}

/// Why there is no token. It holds no secret, and says what to do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("{0}")]
    LoginNeeded(LoginNeeded),
    #[error("{0}")]
    Other(String),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("login needed ({why}): run `{command}`")]
pub struct LoginNeeded {
    /// It may hold an issuer's words.
    pub why: String,
    /// Reeve's own, and fit for a shell.
    pub command: String,
}

impl Terms {
    /// `more` follows the command. A grant that has no login gets `otherwise` as its advice.
    fn trouble(&self, why: &str, more: &str, otherwise: &str) -> Trouble {
        match &self.grant {
            Grant::Login { command, .. } => {
                Trouble::LoginNeeded(LoginNeeded { why: why.into(), command: format!("{command}{more}") })
            }
            _ => Trouble::Other(format!("{why}; {otherwise}")),
        }
    }

    pub(crate) fn is_login(&self) -> bool {
        matches!(self.grant, Grant::Login { .. })
    }
}

/// Returns once no renewal is under way: one that an exit cuts short may have spent a refresh token.
pub(crate) async fn settle(settings: &Settings) {
    let servers = settings.servers.iter().filter_map(|server| server.transport.account());
    let providers = settings.providers.iter().flat_map(|provider| &provider.keys).filter_map(Key::account);
    futures_util::future::join_all(servers.chain(providers).map(|account| account.settle())).await;
}

/// RFC 6749's `scope-token`.
pub fn is_scope(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
}

/// `text` as one word of a command that a person will paste into a shell.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    match text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/@+,".contains(&byte)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")).into(),
    }
}

/// 256 bits, as text that is safe in a URL.
fn random() -> Result<String, String> {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    let bytes = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes.map_err(|_| "the system gives no random bytes")?.expose()))
}
