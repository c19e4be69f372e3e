//! What a config names, for the commands that set Reeve up and check it.

use std::path::PathBuf;

use reeve_control::StateDir;
use reeve_policies::Diagnostic;
use reeve_policies::yaml::Spanned;
use reeve_proxy::credentials::Source;

use super::schema::{File, Origin, Text};
use super::{Inputs, Loader, Location, Role, Secrets, oauth};

/// Nothing is run or fetched to make it.
pub(crate) struct Outline {
    pub servers: Vec<ServerOutline>,
    pub credentials: Vec<CredentialOutline>,
    /// The environment variables that credentials come from.
    pub variables: Vec<String>,
}

/// As it is written.
pub(crate) struct ServerOutline {
    pub name: String,
    pub command: Vec<String>,
    pub url: Option<String>,
}

pub(crate) struct CredentialOutline {
    /// `PROVIDER.KEY`, or the place of a secret under an `oauth`.
    pub name: String,
    /// `None` unless it is one variable, file or command.
    pub source: Option<Source>,
}

impl Outline {
    pub(crate) fn read(location: &Location, state: &StateDir) -> Result<Self, Diagnostic> {
        let (mut inputs, none) = (Inputs::default(), Secrets::default());
        let file = location.read(&mut inputs, Some(state))?;
        let loader = Loader::new(location, Role::Stdio, Some(state), &none, &mut inputs);
        let outline = |(name, origin): (String, &Spanned<Origin>)| CredentialOutline {
            name,
            source: loader.source(origin, origin).ok(),
        };
        let of_oauth = oauth::secrets(&file)
            .map(|(name, whence)| CredentialOutline { name, source: loader.source_of(&whence).ok() });
        let credentials: Vec<_> = credentials(&file).map(outline).chain(of_oauth).collect();
        let mut variables: Vec<String> = (credentials.iter())
            .filter_map(|it| if let Some(Source::Env(name)) = &it.source { Some(name.clone()) } else { None })
            .collect();
        variables.sort();
        variables.dedup();
        let text = |text: &Text| text.value.clone();
        let servers = file.servers.iter().map(|(name, server)| ServerOutline {
            name: text(name),
            command: server.words().map(text).collect(),
            url: server.url.as_ref().map(text),
        });
        Ok(Outline { servers: servers.collect(), credentials, variables })
    }
}

impl CredentialOutline {
    pub(crate) fn file(&self) -> Option<&PathBuf> {
        if let Some(Source::File(path) | Source::JsonFile { path, .. }) = &self.source {
            Some(path)
        } else {
            None
        }
    }
}

fn credentials(file: &File) -> impl Iterator<Item = (String, &Spanned<Origin>)> {
    file.providers.iter().flat_map(|(name, provider)| {
        provider
            .credentials
            .iter()
            .map(move |(key, origin)| (format!("{}.{}", name.value, key.value), origin))
    })
}
