//! A provider: its secrets, and the endpoints and places where an agent's request may be given them.

use std::sync::Arc;

use http::HeaderName;
use reeve_policies::network::Scope;
use reeve_policies::pattern::{Dialect, Pattern};

use super::Secret;
use super::placeholder::{placeholder_for, shaped};
use crate::oauth::Account;

/// Stands for the secret in a path. No canonical path holds a `<`.
pub(super) const SLOT: &str = "<secret>";

#[derive(Debug)]
pub struct Provider {
    pub name: String,
    pub keys: Vec<Key>,
    /// With none, it is bound to the policy's endpoints that name it in `credential_binding`.
    pub endpoints: Vec<Scope>,
    pub allows_foreign: bool,
}

/// One credential.
#[derive(Debug)]
pub struct Key {
    /// The name in the config, then the other variables that a profile has for it.
    pub names: Vec<String>,
    pub secret: Supply,
    /// What its placeholder starts with, for a client that checks a token's shape.
    pub prefix: Option<String>,
    pub places: Places,
}

#[derive(Debug, Clone)]
pub enum Supply {
    /// The same until a reload.
    Fixed(Secret),
    /// An OAuth token, which is fetched when a request needs it.
    Renewed(Arc<Account>),
}

/// Where a secret may go, besides `Authorization` and the usual API-key headers.
#[derive(Debug, Default)]
pub struct Places {
    pub headers: Vec<HeaderName>,
    pub query: Vec<String>,
    pub paths: Vec<PathPlace>,
}

#[derive(Debug)]
pub struct PathPlace {
    /// Matches a path with [`SLOT`] where the placeholder was.
    pub(super) ours: Pattern,
    /// Matches a path with anything there.
    pub(super) any: Pattern,
}

impl PathPlace {
    /// From a glob with `{}` for the secret.
    pub fn new(template: &str) -> Result<Self, String> {
        if !template.starts_with('/') || template.matches("{}").count() != 1 {
            return Err("it must start with `/`, and hold `{}` once".into());
        }
        let with = |filling| Pattern::glob(&template.replace("{}", filling), Dialect::Path);
        Ok(PathPlace { ours: with(SLOT)?, any: with("?*")? })
    }
}

impl Key {
    /// What an agent holds in place of the secret.
    pub fn placeholder(name: &str, prefix: Option<&str>) -> String {
        prefix.map_or_else(|| placeholder_for(name), |prefix| shaped(prefix, name))
    }

    pub(crate) fn account(&self) -> Option<&Arc<Account>> {
        match &self.secret {
            Supply::Fixed(_) => None,
            Supply::Renewed(account) => Some(account),
        }
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }
}

impl Provider {
    /// Each variable that an agent is given, with its placeholder.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.keys.iter().flat_map(|key| {
            key.names.iter().map(|name| (name.clone(), Key::placeholder(name, key.prefix.as_deref())))
        })
    }

    pub(super) fn key(&self, name: &str) -> Option<&Key> {
        self.keys.iter().find(|key| key.is_named(name))
    }
}
