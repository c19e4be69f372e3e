//! Providers' credentials and clients' tokens, fetched.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reeve_policies::Diagnostic;
use reeve_policies::text::suggest;
use reeve_policies::yaml::{Map, ScalarOr, Spanned};
use reeve_proxy::credentials::{MIN_SECRET_BYTES, Scrubber, Secret, Source};
use reeve_proxy::oauth::Account;
use serde::de::IgnoredAny;

use super::schema::{Origin, Text};
use super::{Loader, Role};

/// How often a credential's command is run again, where it has no `refresh`.
pub(super) const DEFAULT_REFRESH: Duration = Duration::from_mins(5);
/// The least time between two runs that an upstream's 401 causes.
const REJECTED_REFRESH: Duration = Duration::from_secs(5);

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
    printed: HashMap<Source, (Secret, Instant)>,
    /// The commands that are run again unasked, and how often.
    refreshed: HashMap<Source, Duration>,
    /// Each knows its own tokens.
    pub(super) accounts: Vec<Arc<Account>>,
}

impl Secrets {
    /// Makes the next load run every command again.
    pub(crate) fn forget_commands(&mut self) {
        self.printed.clear();
    }

    pub(super) fn refresh(&mut self, source: &Source, every: Option<Duration>) {
        if let (Source::Command { .. }, Some(every)) = (source, every) {
            self.refreshed
                .entry(source.clone())
                .and_modify(|known| *known = every.min(*known))
                .or_insert(every);
        }
    }

    /// The commands that are due to be run again. `rejected` is when an upstream last turned a secret down.
    pub(crate) fn due(&self, rejected: Option<Instant>) -> Vec<Source> {
        let is_due = |(source, every): &(&Source, &Duration)| {
            self.printed.get(source).is_some_and(|&(_, at)| {
                at.elapsed() >= **every || rejected > Some(at) && at.elapsed() >= REJECTED_REFRESH
            })
        };
        self.refreshed.iter().filter(is_due).map(|(source, _)| source.clone()).collect()
    }

    /// Notes a run of a command, and what it printed if it did not fail. True if that is a new secret.
    pub(crate) fn renew(&mut self, source: &Source, fresh: Option<Secret>) -> bool {
        let Some((secret, at)) = self.printed.get_mut(source) else { return false };
        *at = Instant::now();
        fresh.filter(|fresh| fresh != secret).map(|fresh| *secret = fresh).is_some()
    }

    /// A replaced secret may still be valid, and a call in flight may still echo it.
    pub(super) fn retire(&mut self, earlier: &Secrets) {
        let is_gone = |(_, old): &&(String, Secret)| self.labelled.iter().all(|(_, secret)| secret != old);
        let closed = earlier.accounts.iter().filter(|old| !self.accounts.contains(old));
        let tokens =
            closed.flat_map(|old| old.known().into_iter().map(|token| (old.terms.label.clone(), token)));
        let gone = earlier.labelled.iter().filter(is_gone).cloned();
        let gone: Vec<_> = tokens.take(MAX_RETIRED).chain(gone.take(MAX_RETIRED)).collect();
        self.labelled.extend(gone);
    }

    pub(super) fn scrubber(&self) -> Arc<Scrubber> {
        let scrubber =
            Arc::new(Scrubber::new(self.labelled.iter().map(|(label, secret)| (label.as_str(), secret))));
        self.accounts.iter().for_each(|account| account.hide_with(&scrubber));
        scrubber
    }
}

impl Loader<'_> {
    /// Over stdio no token is asked for, so one is only fetched to be scrubbed, and only if it is at hand.
    pub(super) fn token(
        &mut self,
        name: &Text,
        place: &Spanned<ScalarOr<IgnoredAny, Origin>>,
    ) -> Result<Option<Secret>, Diagnostic> {
        let ScalarOr::Other(origin) = &place.value else {
            return Err(Diagnostic::error("a token is not written in the config").at(place).help(ORIGINS));
        };
        if origin.r#in.is_some()
            || origin.oauth.is_some()
            || origin.prefix.is_some()
            || origin.refresh.is_some()
            || origin.reveal.is_some()
        {
            let error = Diagnostic::error(
                "`in`, `oauth`, `prefix`, `refresh` and `reveal` are for a provider's credentials",
            );
            return Err(error.at(place).help(ORIGINS));
        }
        let source = self.source(origin, place)?;
        let (what, label) = (format!("the token of `{}`", name.value), format!("reeve:token:{}", name.value));
        if let Role::Stdio | Role::Sandbox = self.role {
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

    pub(super) fn source<T>(&self, origin: &Origin, place: &Spanned<T>) -> Result<Source, Diagnostic> {
        if let (Some(refresh), None) = (&origin.refresh, &origin.command) {
            let error = Diagnostic::error("`refresh` is only for a secret with a `command`");
            return Err(error.at(refresh).help("a file is read again whenever it changes"));
        }
        self.source_among(&origin.env, &origin.file, &origin.json, &origin.command, place)
    }

    pub(super) fn source_among<T>(
        &self,
        env: &Option<Text>,
        file: &Option<Text>,
        json: &Option<Text>,
        command: &Option<Spanned<Vec<Text>>>,
        place: &Spanned<T>,
    ) -> Result<Source, Diagnostic> {
        if let Some(pointer) = json.as_ref().filter(|it| file.is_none() || !it.starts_with('/')) {
            let error = Diagnostic::error("`json` is a pointer into a secret's `file`").at(pointer);
            return Err(error.help("write `{ file: auth.json, json: /tokens/access_token }`"));
        }
        match (env, file, command) {
            (Some(name), None, None) => Ok(Source::Env(name.value.clone())),
            (None, Some(file), None) => Ok(match json {
                Some(pointer) => Source::JsonFile { path: self.path(file)?, pointer: pointer.value.clone() },
                None => Source::File(self.path(file)?),
            }),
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

    pub(super) fn fetch<T>(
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
            Source::File(path) | Source::JsonFile { path, .. } => {
                self.inputs.watch(path);
                "file"
            }
        };
        let printed = self.secrets.printed.get(&source).or(self.earlier.printed.get(&source)).cloned();
        let (secret, at) = printed
            .map_or_else(|| source.fetch().map(|secret| (secret, Instant::now())), Ok)
            .map_err(|error| Diagnostic::error(format!("the {kind} for {what} {error}")).at(place))?;
        if secret.expose().len() < MIN_SECRET_BYTES {
            let message = format!(
                "{what} is under {MIN_SECRET_BYTES} bytes, too short to be hidden if a server sends it back"
            );
            self.warnings.push(Diagnostic::warning(message).at(place));
        }
        if let Source::Command { .. } = source {
            self.secrets.printed.insert(source, (secret.clone(), at));
        }
        self.secrets.labelled.push((label, secret.clone()));
        Ok(secret)
    }
}

pub(super) const ORIGINS: &str =
    "write `{ env: NAME }`, `{ file: PATH }` or `{ command: [PROGRAM, ARGUMENT] }`";

/// That `name` is a key of `among`.
pub(super) fn check_known<T>(what: &str, name: &Text, among: &Map<T>) -> Result<(), Diagnostic> {
    if among.get(name).is_some() {
        return Ok(());
    }
    let known: Vec<&str> = among.iter().map(|(key, _)| key.as_str()).collect();
    Err(Diagnostic::error(format!("the config has no such {what}")).at(name).help(suggest(name, &known)))
}
