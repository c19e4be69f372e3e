//! Takes the secrets out of an entry's values, and leaves placeholders.
//!
//! What is a secret can only be guessed. A wrong yes has a harmless word masked in the server's replies, and a wrong no
//! leaves a secret in a config that only its owner can read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reeve_policies::text::names_a_secret;
use reeve_proxy::credentials::placeholder_for;
use url::Url;

use super::variables::Piece;

/// How well-known tokens start.
const PREFIXES: &[&str] = &[
    "-----BEGIN",
    "AIza",
    "AKIA",
    "Basic ",
    "Bearer ",
    "eyJ",
    "gho_",
    "ghp_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_",
    "xapp-",
    "xox",
];
/// Last words of a name, besides those that `names_a_secret` knows.
const LAST_WORDS: &[&str] = &[
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "dsn",
    "header",
    "headers",
    "jwt",
    "key",
    "pass",
    "pat",
    "pwd",
];
/// Words that make a name a secret's wherever they stand, as in `TOKEN_FOR_CI`.
const TELLING_WORDS: &[&str] = &["apikey", "passphrase", "passwd", "password", "secret", "token"];
/// Words that make it the name of something about a secret, as in `TOKEN_TYPE`.
const ABOUT_WORDS: &[&str] = &[
    "budget", "cmd", "command", "count", "dir", "endpoint", "env", "file", "id", "limit", "mode", "name",
    "path", "prefix", "store", "ttl", "type", "uri", "url",
];
/// A run of letters and digits this long is no word.
const RANDOM_RUN: usize = 16;

#[derive(Clone, PartialEq)]
pub(crate) struct Credential {
    pub key: String,
    pub secret: Secret,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Secret {
    /// It was written in the client's file.
    Inline(String),
    /// The client took it from this variable.
    Variable(String),
}

#[derive(Default)]
pub(super) struct Vault(pub Vec<Credential>);

impl Vault {
    /// The value of a variable or a header.
    pub(super) fn value(&mut self, name: &str, pieces: &[Piece]) -> String {
        self.by_variables(name, pieces).unwrap_or_else(|text| self.literal(name, &text))
    }

    /// A word of a command, after the word `previous`.
    pub(super) fn word(&mut self, previous: &str, pieces: &[Piece]) -> String {
        let flag = if previous.starts_with('-') && !previous.contains('=') { previous } else { "" };
        let text: String = pieces.iter().map(Piece::value).collect();
        let is_name = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        let named = text.split_once(['=', ':']).filter(|(name, value)| {
            is_name(name) && !value.starts_with("//") && !value.trim_matches('=').is_empty()
        });
        // `--key VALUE` is a secret as a whole, whatever is in it.
        let named = named.filter(|_| flag.ends_with("header") || !is_secret_name(flag));
        let (name, value) = named.map_or((flag, text.as_str()), |(name, value)| (name, value.trim_start()));
        self.by_variables(name, pieces).unwrap_or_else(|_| match value.starts_with('-') && named.is_none() {
            true => text.clone(),
            false => [&text[..text.len() - value.len()], &self.literal(name, value)].concat(),
        })
    }

    /// A server's URL, and the `Authorization` that stands for a user and password in it.
    pub(super) fn url(&mut self, pieces: &[Piece]) -> (String, Option<String>) {
        let text = match self.by_variables("", pieces) {
            Ok(text) => return (text, None),
            Err(text) => text,
        };
        let Ok(mut url) = Url::parse(&text) else { return (text, None) };
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let encoded = BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>());
            format!("Basic {}", self.keep("LOGIN", Secret::Inline(encoded)))
        });
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        let secrets = secrets_in(&url);
        // Reeve would percent-encode any other character, and the server may not decode it.
        let is_plain =
            |value: &str| value.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._~".contains(&it));
        if secrets.iter().any(|(_, value)| !is_plain(value)) {
            return (self.keep("URL", Secret::Inline(url.into())), login);
        }
        let mut rest = url[url::Position::BeforePath..].to_owned();
        for (name, value) in secrets {
            let placeholder = self.keep(name, Secret::Inline(value.into()));
            let part = |part: &str| match part.strip_prefix(value) {
                Some(end @ ("" | "/" | "?" | "&")) => [&placeholder, end].concat(),
                _ => part.into(),
            };
            rest = rest.split_inclusive(['/', '?', '&', '=']).map(part).collect();
        }
        ([&url[..url::Position::BeforePath], &rest].concat(), login)
    }

    /// With a placeholder for each variable that is a secret. If there is none, or that will not do: the text as it is now.
    fn by_variables(&mut self, name: &str, pieces: &[Piece]) -> Result<String, String> {
        let text = |pieces: &[Piece]| pieces.iter().map(Piece::value).collect::<String>();
        let is_hidden = |piece: &Piece| match piece {
            Piece::Variable { name: own, value } => is_secret(own, value) || is_secret(name, value),
            Piece::Text(_) => false,
        };
        let is_in_the_way = |(at, piece): (usize, &Piece)| match is_hidden(piece) {
            true => text(&pieces[at + 1..]).starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'),
            false => piece.value().trim() != "Bearer" && has_random_run(piece.value()),
        };
        if !pieces.iter().any(is_hidden) {
            return Err(text(pieces));
        }
        if pieces.iter().enumerate().any(is_in_the_way) {
            return Ok(self.keep(name, Secret::Inline(text(pieces))));
        }
        let spell = |piece: &Piece| match piece {
            Piece::Variable { name, .. } if is_hidden(piece) => {
                self.keep(name, Secret::Variable(name.clone()))
            }
            _ => piece.value().into(),
        };
        Ok(pieces.iter().map(spell).collect())
    }

    fn literal(&mut self, name: &str, value: &str) -> String {
        let is_scheme =
            |word: &str| ["basic", "bearer", "token"].iter().any(|it| word.eq_ignore_ascii_case(it));
        let secret =
            value.split_once(' ').filter(|(word, _)| is_scheme(word)).map_or(value, |it| it.1.trim_start());
        if !is_secret(name, value) || secret.is_empty() || is_reference(secret) {
            return value.into();
        }
        let key = if name.eq_ignore_ascii_case("authorization") { "TOKEN" } else { name };
        [&value[..value.len() - secret.len()], &self.keep(key, Secret::Inline(secret.into()))].concat()
    }

    /// Returns its placeholder.
    fn keep(&mut self, name: &str, secret: Secret) -> String {
        if let Some(known) = self.0.iter().find(|known| known.secret == secret) {
            return placeholder_for(&known.key);
        }
        let stem = words(name).collect::<Vec<_>>().join("_").to_ascii_uppercase();
        let stem = stem.get(..64).unwrap_or(if stem.len() < 2 { "SECRET" } else { &stem });
        let mut keys = [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
        let key = keys.find(|key| self.0.iter().all(|known| known.key != *key)).unwrap_or_default();
        self.0.push(Credential { key: key.clone(), secret });
        placeholder_for(&key)
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    is_one_secret(name, value) || holds_a_secret(value)
}

/// As a shell's line, some JSON or a connection string may.
fn holds_a_secret(text: &str) -> bool {
    let parts = text.split(|c: char| c.is_whitespace() || "\"',;{}".contains(c));
    let parts: Vec<_> = parts.filter(|part| !matches!(*part, "" | ":")).collect();
    let is_json = text.contains("\":");
    let is_a_name = |part: &str| !part.contains('=') && (is_json || part.starts_with('-'));
    let after_a_name = parts.windows(2).map(|two| (two[0], two[1])).filter(|(name, _)| is_a_name(name));
    let mut named = after_a_name.chain(parts.iter().filter_map(|part| part.split_once('=')));
    named.any(|(name, value)| {
        is_secret_name(name) && !value.starts_with(['$', '-']) && is_one_secret(name, value)
    }) || parts.iter().any(|part| (!part.contains('/') || part.contains("://")) && is_one_secret("", part))
}

fn is_one_secret(name: &str, value: &str) -> bool {
    let is_path = value.starts_with(['/', '~', '.']) && value.contains('/');
    let is_path =
        is_path && (value.contains('.') || !is_secret_name(name) || std::path::Path::new(value).exists());
    let is_setting = matches!(value.to_ascii_lowercase().trim(), "" | "true" | "false" | "none" | "0" | "1");
    if is_path || is_setting {
        return false;
    }
    if is_secret_name(name) || value.to_ascii_lowercase().contains("password=") {
        return true;
    }
    match Url::parse(value).ok().filter(Url::has_host) {
        Some(url) => {
            url.password().is_some() || has_random_run(url.username()) || !secrets_in(&url).is_empty()
        }
        None => {
            // A package or an image may be pinned by a hash.
            let unpinned = value.split('@').next().filter(|_| !value.contains("://")).unwrap_or(value);
            let is_known = PREFIXES.iter().any(|it| value.starts_with(it)) && value.len() >= RANDOM_RUN;
            let has_login = value
                .split_once("://")
                .and_then(|it| it.1.rsplit_once('@'))
                .is_some_and(|it| it.0.contains(':'));
            is_known || has_login || has_random_run(unpinned)
        }
    }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    let name = name.to_ascii_lowercase().replace("api_key", "apikey").replace("api-key", "apikey");
    let has_any = |listed: &[&str]| words(&name).any(|word| listed.contains(&word));
    names_a_secret(&name)
        || words(&name).last().is_some_and(|last| LAST_WORDS.contains(&last))
        || has_any(TELLING_WORDS) && !has_any(ABOUT_WORDS)
}

/// Each with a name for it, as they are written in the URL's path and query.
fn secrets_in(url: &Url) -> Vec<(&str, &str)> {
    let is_uuid =
        |text: &str| text.len() == 36 && text.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-');
    let segments = url.path().split('/').filter(|it| is_uuid(it) || !it.contains('@') && has_random_run(it));
    let pairs =
        url.query().unwrap_or_default().split('&').map(|pair| pair.split_once('=').unwrap_or(("", pair)));
    let pairs = pairs.filter(|(name, value)| {
        !value.is_empty() && (is_secret_name(name) || is_uuid(value) || has_random_run(value))
    });
    segments.map(|segment| ("TOKEN", segment)).chain(pairs).collect()
}

fn has_random_run(text: &str) -> bool {
    words(text).any(|run| run.len() >= RANDOM_RUN && run.contains(|c: char| c.is_ascii_digit()))
}

/// `${NAME}`, which the server is to replace itself.
fn is_reference(text: &str) -> bool {
    let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(reeve_proxy::credentials::is_key)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}
