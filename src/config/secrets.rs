//! Providers' credentials and clients' tokens, fetched.

use std::collections::HashMap;

use reeve_policies::Diagnostic;
use reeve_policies::text::suggest;
use reeve_policies::yaml::{Map, ScalarOr, Spanned};
use reeve_proxy::credentials::{
    Credential, Credentials, MIN_SECRET_BYTES, Scrubber, Secret, Source, is_key, placeholder_for,
};

use super::schema::{Client, File, Origin, Text};
use super::{Loader, Role};

/// How many secrets that are no longer in the config are still scrubbed.
const MAX_RETIRED: usize = 64;

/// A token shorter than this can be guessed.
const STRONG_TOKEN_BYTES: usize = 16;

/// Every secret that a load came to know.
#[derive(Default, Clone)]
pub(crate) struct Secrets {
    /// With the label that replaces each.
    labelled: Vec<(String, Secret)>,
    /// What each command printed, so that editing a policy does not ask a password manager again.
    printed: HashMap<Source, Secret>,
}

impl Secrets {
    /// Makes the next load run every command again.
    pub(crate) fn forget_commands(&mut self) {
        self.printed.clear();
    }

    /// A replaced secret may still be valid, and a call in flight may still echo it.
    pub(super) fn retire(&mut self, earlier: &Secrets) {
        let is_gone = |(_, old): &&(String, Secret)| self.labelled.iter().all(|(_, secret)| secret != old);
        let gone: Vec<_> = earlier.labelled.iter().filter(is_gone).take(MAX_RETIRED).cloned().collect();
        self.labelled.extend(gone);
    }

    pub(super) fn scrubber(&self) -> Scrubber {
        Scrubber::new(self.labelled.iter().map(|(label, secret)| (label.as_str(), secret)))
    }
}

impl Loader<'_> {
    pub(super) fn credentials(&mut self, file: &File) -> Result<Credentials, Diagnostic> {
        let mut credentials = Vec::new();
        for (name, provider) in file.providers.iter() {
            provider.servers.iter().try_for_each(|server| check_known("server", server, &file.servers))?;
            let servers: Vec<String> = provider.servers.iter().map(|server| server.value.clone()).collect();
            for (key, origin) in provider.credentials.iter() {
                if !is_key(key) {
                    return Err(Diagnostic::error(
                        "a credential's name may hold only letters, digits and `_`",
                    )
                    .at(key));
                }
                let source = self.source(origin, origin)?;
                let secret = self.fetch(source, &format!("`{}`", key.value), placeholder_for(key), origin)?;
                let (provider, key) = (name.value.clone(), key.value.clone());
                credentials.push(Credential { provider, key, secret, servers: servers.clone() });
            }
        }
        Ok(Credentials(credentials))
    }

    /// Over stdio no token is asked for, so one is only fetched to be scrubbed, and only if it is at hand.
    pub(super) fn token(&mut self, name: &Text, client: &Client) -> Result<Option<Secret>, Diagnostic> {
        let place = &client.token;
        let ScalarOr::Other(origin) = &place.value else {
            return Err(Diagnostic::error("a token is not written in the config").at(place).help(ORIGINS));
        };
        let source = self.source(origin, place)?;
        let (what, label) = (format!("the token of `{}`", name.value), format!("reeve:token:{}", name.value));
        if let Role::Stdio = self.role {
            let is_at_hand = !matches!(source, Source::Command { .. });
            if is_at_hand && let Err(error) = self.fetch(source, &what, label, place) {
                tracing::debug!("{}", error.one_line());
            }
            return Ok(None);
        }
        let token = self.fetch(source, &what, label, place)?;
        if !token.expose().bytes().all(|byte| byte.is_ascii_graphic()) {
            let message =
                format!("{what} holds a space or another character that cannot be in a bearer token");
            return Err(Diagnostic::error(message).at(place));
        }
        if token.expose().len() < STRONG_TOKEN_BYTES {
            let warning = Diagnostic::warning(format!("{what} is short enough to guess"));
            self.warnings.push(warning.at(place).help("make one with `openssl rand -hex 32`"));
        }
        Ok(Some(token))
    }

    fn source<T>(&self, origin: &Origin, place: &Spanned<T>) -> Result<Source, Diagnostic> {
        origin.check_enforceable()?;
        match (&origin.env, &origin.file, &origin.command) {
            (Some(name), None, None) => Ok(Source::Env(name.value.clone())),
            (None, Some(file), None) => Ok(Source::File(self.path(file)?)),
            (None, None, Some(command)) => {
                let mut arguments = self.command(command)?;
                let program = arguments.remove(0).into();
                Ok(Source::Command { program, arguments, cwd: self.folder.to_owned() })
            }
            _ => Err(Diagnostic::error("a secret needs exactly one of `env`, `file` and `command`")
                .at(place)
                .help(ORIGINS)),
        }
    }

    fn fetch<T>(
        &mut self,
        source: Source,
        what: &str,
        label: String,
        place: &Spanned<T>,
    ) -> Result<Secret, Diagnostic> {
        // The name of the variable or file is not repeated: people put the secret itself there by mistake.
        let kind = match &source {
            Source::Env(_) => "environment variable",
            Source::Command { .. } => "command",
            Source::File(path) => {
                self.inputs.watch(path);
                "file"
            }
        };
        let printed = self.secrets.printed.get(&source).or(self.earlier.printed.get(&source)).cloned();
        let secret = printed
            .map_or_else(|| source.fetch(), Ok)
            .map_err(|error| Diagnostic::error(format!("the {kind} for {what} {error}")).at(place))?;
        if secret.expose().len() < MIN_SECRET_BYTES {
            let message = format!(
                "{what} is under {MIN_SECRET_BYTES} bytes, too short to be hidden if a server sends it back"
            );
            self.warnings.push(Diagnostic::warning(message).at(place));
        }
        if let Source::Command { .. } = source {
            self.secrets.printed.insert(source, secret.clone());
        }
        self.secrets.labelled.push((label, secret.clone()));
        Ok(secret)
    }
}

const ORIGINS: &str = "write `{ env: NAME }`, `{ file: PATH }` or `{ command: [PROGRAM, ARGUMENT] }`";

/// That `name` is a key of `among`.
pub(super) fn check_known<T>(what: &str, name: &Text, among: &Map<T>) -> Result<(), Diagnostic> {
    if among.get(name).is_some() {
        return Ok(());
    }
    let known: Vec<&str> = among.iter().map(|(key, _)| key.as_str()).collect();
    Err(Diagnostic::error(format!("the config has no such {what}")).at(name).help(suggest(name, &known)))
}
