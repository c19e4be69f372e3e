//! Where an agent keeps its login, and the provider that stands in for it.

use std::env;
use std::path::PathBuf;

use reeve_proxy::credentials::Source;
use serde_json::{Value, json};

/// One way of logging in.
#[derive(Debug)]
pub(crate) struct Login {
    /// Completes "it logs in with …".
    pub what: &'static str,
    pub(super) credentials: &'static [Credential],
    /// The only hosts that are given them.
    pub(super) hosts: &'static [&'static str],
}

#[derive(Debug)]
pub(super) struct Credential {
    /// The variable that holds its placeholder.
    pub name: &'static str,
    pub from: Place,
    /// Where it goes, if not in one of the usual headers.
    pub header: Option<&'static str>,
}

#[derive(Debug)]
pub(super) enum Place {
    Env(&'static str),
    /// With a JSON pointer into it.
    File(Store, &'static str),
}

/// A JSON file in the agent's own folder.
#[derive(Debug, Clone, Copy)]
pub(super) struct Store {
    /// Names the folder, if it is set.
    pub variable: &'static str,
    /// Otherwise, under the home folder.
    pub folder: &'static str,
    pub file: &'static str,
}

impl Login {
    /// An entry of the config's `providers`.
    pub(crate) fn provider(&self) -> Value {
        let credentials: Value = self.credentials.iter().map(|it| (it.name, it.origin())).collect();
        let endpoints: Value = self.hosts.iter().map(|host| json!({ "host": host, "port": 443 })).collect();
        json!({ "credentials": credentials, "endpoints": endpoints })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.credentials.iter().map(|credential| credential.name)
    }

    pub(super) fn is_at_hand(&self) -> bool {
        self.credentials.iter().all(|credential| {
            let source = match credential.from {
                Place::Env(name) => Some(Source::Env(name.into())),
                Place::File(store, pointer) => {
                    store.path().map(|path| Source::JsonFile { path, pointer: pointer.into() })
                }
            };
            source.is_some_and(|source| source.fetch().is_ok())
        })
    }
}

impl Credential {
    fn origin(&self) -> Value {
        let mut origin = match self.from {
            Place::Env(name) => json!({ "env": name }),
            Place::File(store, pointer) => {
                json!({ "file": store.path().unwrap_or_default().to_string_lossy(), "json": pointer })
            }
        };
        if let Some(header) = self.header {
            origin["in"] = json!({ "headers": [header] });
        }
        origin
    }
}

impl Store {
    fn path(&self) -> Option<PathBuf> {
        let named = env::var_os(self.variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = named.or_else(|| Some(env::home_dir()?.join(self.folder)))?;
        std::path::absolute(folder.join(self.file)).ok()
    }
}
