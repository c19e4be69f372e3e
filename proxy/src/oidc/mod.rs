//! Callers that show a JWT from an OpenID Connect issuer.
//!
//! `jws` checks a signature against one of the issuer's keys, which `keys` keeps current. Only then does `claims`
//! make a [`Holder`], and the config says which client that is.

mod claims;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod jws;
mod keys;

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use jiff::Timestamp;
use reeve_policies::text::Quoted;

use self::jws::Token;
use self::keys::Withdrawal;
pub(crate) use self::keys::{Keys, keep_keys};
use crate::settings::{ClientSettings, Settings};

/// In a client's `subjects`: everyone whom the issuer vouches for.
const ANYONE: &str = "*";

/// The config's `oidc`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Oidc {
    /// Exactly as tokens spell it.
    pub issuer: String,
    /// In place of discovery.
    pub jwks_uri: Option<String>,
    /// The origin that clients reach Reeve at, with no `/` at its end.
    pub resource: Option<String>,
    /// If empty, a token must be for `resource` or for a mount of it.
    pub audiences: Vec<String>,
    pub scopes: Vec<String>,
    pub subject_claim: String,
    pub groups_claim: String,
}

/// Why a JWT does not let its bearer in. It quotes nothing of the token but a subject that the issuer has signed.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    /// Safe in a quoted header value.
    #[error("its token {0}")]
    Invalid(&'static str),
    #[error("its token lacks a scope that is required")]
    Scope,
    #[error("its token is valid, and no client in the config has its subject {} or one of its groups", Quoted(.0))]
    Unlisted(String),
    #[error("its token is valid, and its issuer has left out the groups of its subject {}", Quoted(.0))]
    GroupsLeftOut(String),
    #[error("its token cannot be checked, since the issuer's keys cannot be fetched")]
    NoKeys,
}

/// Whom a valid token stands for. A renewed token stands for an equal one, and so keeps its sessions.
#[derive(Debug)]
pub(crate) struct Holder {
    pub(crate) subject: Arc<str>,
    expires: Timestamp,
    /// Of the key that signed it.
    withdrawal: Withdrawal,
    /// None if the issuer has left them out.
    groups: Option<BTreeSet<String>>,
    /// What the token was checked against.
    rules: Arc<Oidc>,
}

impl PartialEq for Holder {
    fn eq(&self, other: &Self) -> bool {
        self.subject == other.subject && self.rules == other.rules
    }
}

impl Eq for Holder {}

impl Hash for Holder {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.subject.hash(state);
    }
}

impl Holder {
    /// `path` is the MCP endpoint that is asked for, or empty for the proxy and the routes.
    pub(crate) async fn of(token: &[u8], path: &str, rules: &Arc<Oidc>, keys: &Keys) -> Result<Self, Fault> {
        // It is read anew after a wait for keys. It may have expired by then, and until then a stranger's claims,
        // which parse to many times their size, would be kept.
        keys.with_retry(|| Holder::if_key_is_known(token, path, rules, keys)).await
    }

    fn if_key_is_known(
        token: &[u8],
        path: &str,
        rules: &Arc<Oidc>,
        keys: &Keys,
    ) -> Result<Option<Self>, Fault> {
        let token = Token::parse(token)?;
        // First, so that only a token which could pass costs a signature check or a fetch.
        let holder = claims::read(&token.unverified_claims, path, rules, Timestamp::now())?;
        let Some(withdrawal) = keys.verify(&token, rules)? else { return Ok(None) };
        // Last, since it tells the client that its token is good and that it should ask for more.
        if !claims::has_scopes(&token.unverified_claims, &rules.scopes) {
            return Err(Fault::Scope);
        }
        Ok(Some(Holder { withdrawal, ..holder }))
    }

    /// By its time, or with its key.
    pub(crate) fn has_expired(&self) -> bool {
        self.expires <= Timestamp::now() || self.withdrawal.is_cancelled()
    }

    /// Returns when that happens.
    pub(crate) async fn expiry(&self) {
        let left = self.expires.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        // A clock that is set back adds nothing to the time that was left.
        let expiry = tokio::time::timeout(left, crate::clock_reaches(self.expires));
        // Each poll of a token takes its lock, and so no two streams share one.
        self.withdrawal.child_token().run_until_cancelled_owned(expiry).await;
    }

    /// The client that names its subject, else the first with one of its groups, else the one for anyone.
    pub(crate) fn client<'s>(&self, settings: &'s Settings) -> Result<&'s ClientSettings, Fault> {
        let Settings { oidc, clients, .. } = settings;
        if oidc.as_ref() != Some(&self.rules) {
            return Err(Fault::Invalid("was checked against a config that has changed since"));
        }
        let naming =
            |subject: &str| clients.iter().find(|client| client.subjects.iter().any(|it| it == subject));
        if let Some(client) = naming(&self.subject) {
            return Ok(client);
        }
        let mut with_groups = clients.iter().filter(|client| !client.groups.is_empty());
        let by_group = match &self.groups {
            Some(groups) => with_groups.find(|client| client.groups.iter().any(|it| groups.contains(it))),
            // A group may be there to allow less than anyone gets.
            None if with_groups.next().is_some() => {
                return Err(Fault::GroupsLeftOut(self.subject.to_string()));
            }
            None => None,
        };
        by_group.or_else(|| naming(ANYONE)).ok_or_else(|| Fault::Unlisted(self.subject.to_string()))
    }
}
