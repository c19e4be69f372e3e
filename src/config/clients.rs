//! The `clients` section.

use std::sync::Arc;

use jiff::Timestamp;
use reeve_policies::Diagnostic;
use reeve_proxy::settings::{ClientSettings, Rate};
use ring::digest::{SHA256, digest};

use super::oidc::values;
use super::schema::{self, File, Text};
use super::secrets::check_known;
use super::timeline::Timeline;
use super::{Errors, Loader};

const MAX_NAME_CHARS: usize = 64;

pub(super) struct Client {
    name: String,
    /// `None` for a client with no `token`, and over stdio, where none is asked for.
    token_hash: Option<[u8; 32]>,
    subjects: Vec<String>,
    groups: Vec<String>,
    policy: Arc<Timeline>,
    providers: Vec<String>,
    rate_limit: Option<Rate>,
}

impl Client {
    pub(super) fn settings(&self, now: Timestamp) -> ClientSettings {
        ClientSettings {
            name: self.name.clone(),
            // No text hashes to all zeros.
            token_hash: self.token_hash.unwrap_or_default(),
            subjects: self.subjects.clone(),
            groups: self.groups.clone(),
            policy: self.policy.at(now),
            providers: self.providers.clone(),
            rate_limit: self.rate_limit,
        }
    }
}

impl schema::Client {
    /// The policy file and the providers that it runs with, which are also what a boundary is proved for.
    pub(super) fn grants<'f>(&'f self, file: &'f File) -> (Option<&'f Text>, Vec<String>) {
        let providers = self.providers.iter().map(|name| name.value.clone()).collect();
        (self.policy.as_ref().or(file.policy.as_ref()), providers)
    }
}

impl Loader<'_> {
    pub(super) fn clients(&mut self, file: &File) -> Result<Vec<Client>, Errors> {
        let Some(written) = &file.clients else { return Ok(Vec::new()) };
        if written.is_empty() {
            let error = Diagnostic::error("`clients` is empty, which could mean nobody or everybody");
            return Err(error
                .at(written)
                .help("add a client, or remove the key to serve without tokens")
                .into());
        }
        let mut clients: Vec<Client> = Vec::new();
        for (name, client) in written.iter() {
            check_name(name)?;
            client.providers.iter().try_for_each(|name| check_known("provider", name, &file.providers))?;
            let (policy, providers) = client.grants(file);
            let policy = self.policy(policy, Some(&providers))?;
            let token = client.token.as_ref().map(|token| self.token(name, token)).transpose()?.flatten();
            let token_hash =
                token.and_then(|token| digest(&SHA256, token.expose().as_bytes()).as_ref().try_into().ok());
            if let Some(place) = &client.token
                && let Some(twin) =
                    clients.iter().find(|other| token_hash.is_some() && other.token_hash == token_hash)
            {
                let error =
                    Diagnostic::error(format!("`{}` and `{}` have the same token", twin.name, name.value));
                return Err(error.at(place).help("a token is all that tells clients apart").into());
            }
            let rate_limit = client.rate_limit.map(|rate| rate.0);
            let (subjects, groups) = (values(&client.subjects), values(&client.groups));
            clients.push(Client {
                name: name.value.clone(),
                token_hash,
                subjects,
                groups,
                policy,
                providers,
                rate_limit,
            });
        }
        Ok(clients)
    }
}

fn check_name(name: &Text) -> Result<(), Diagnostic> {
    if name.value == "local" {
        return Err(Diagnostic::error("`local` is the audit log's name for a caller that is not a client")
            .at(name)
            .help("choose another name"));
    }
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte));
    if is_plain && (1..=MAX_NAME_CHARS).contains(&name.len()) {
        return Ok(());
    }
    Err(Diagnostic::error("this cannot be the name of a client")
        .at(name)
        .help(format!("use up to {MAX_NAME_CHARS} letters, digits, `-`, `_`, `.` and `@`")))
}
