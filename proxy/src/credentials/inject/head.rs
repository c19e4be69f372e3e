//! Placeholders in a request's headers, path and query, and the agent's own keys in the same places.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use reeve_policies::network::is_same_header;
use reeve_policies::text::Quoted;

use super::{Found, Injection, MISMATCH, Site, UNAVAILABLE, substitute, unfit};
use crate::credentials::fill::{IN_PATH, IN_QUERY};
use crate::credentials::placeholder::Escapes;
use crate::credentials::provider::SLOT;
use crate::credentials::{Places, mentions_placeholder};
use crate::pipeline::Denial;
use crate::settings::Route;

const USUAL_HEADERS: [&str; 8] = [
    "authorization",
    "api-key",
    "apikey",
    "private-token",
    "x-api-key",
    "x-api-token",
    "x-auth-token",
    "x-goog-api-key",
];
/// No secret is put here unless the credential says so, but what is here is a key.
const USUAL_QUERY_KEYS: [&str; 6] =
    ["access_token", "api_key", "apikey", "private_token", "awsaccesskeyid", "x-amz-credential"];

pub(crate) fn is_credential_header(name: &HeaderName) -> bool {
    let name = name.as_str();
    USUAL_HEADERS.iter().any(|usual| is_same_header(name, usual))
}

/// Beside a placeholder, anything shorter is a user's name or a word such as `Bearer`, and so is a mail address.
fn may_be_key(text: &str) -> bool {
    const MIN_KEY_BYTES: usize = 20;
    text.len() >= MIN_KEY_BYTES && !text.contains('@')
}

impl<'a> Site<'a> {
    /// `query` is the agent's own. The path starts with the route's, if there is one.
    pub(crate) fn plan_head(
        &self,
        headers: &HeaderMap,
        query: Option<&str>,
        route: Option<&Route>,
    ) -> Result<Injection, Denial> {
        let mut injection = Injection::default();
        if let Some(signature) = &self.endpoint.settings.signing {
            injection.signer = Some(self.signer(signature, headers, &mut injection.used)?.into());
        }
        for (name, value) in headers {
            if injection.signer.is_some() && super::sigv4::is_replaced(name) {
                continue;
            }
            let value = value.as_bytes();
            let value = str::from_utf8(value).map_or_else(|_| String::from_utf8_lossy(value), Cow::from);
            if let Some(filled) = self.header(name, &value, &mut injection.used)? {
                if headers.get_all(name).iter().nth(1).is_some() {
                    return Err(Denial::new(MISMATCH, format!("the header `{name}` is given twice")));
                }
                let mut filled = HeaderValue::try_from(filled).map_err(|_| unfit())?;
                filled.set_sensitive(true);
                injection.headers.push((name.clone(), filled));
            }
        }
        let path = self.path.unwrap_or_default();
        let own = route.map_or(0, |route| route.path.written().len());
        let filled_path = self.fill_path(path, own, &mut injection.used)?;
        let filled_query = self.fill_pairs(query.unwrap_or_default(), &mut injection.used)?;
        let route_secrets = route.map_or(&[][..], |route| &route.credentials);
        if filled_path.is_none() && filled_query.is_none() && route_secrets.is_empty() {
            return Ok(injection);
        }
        for (provider, key) in route_secrets {
            if self.held.is_some_and(|held| !held.contains(provider)) {
                let reason = format!("this route uses the provider `{provider}`, which this caller lacks");
                return Err(Denial::new(MISMATCH, reason));
            }
            injection.used.push(format!("{provider}/{key}"));
        }
        let mut target = route.map_or("", |route| route.path.expose()).to_owned();
        target.push_str(filled_path.as_deref().unwrap_or(&path[own..]));
        let queries =
            [route.and_then(|route| Some(route.query.as_ref()?.expose())), filled_query.as_deref().or(query)];
        for (query, joint) in queries.into_iter().flatten().zip(["?", "&"]) {
            target.extend([joint, query]);
        }
        injection.target = Some(target.as_str().into());
        Ok(injection)
    }

    fn header(
        &self,
        name: &HeaderName,
        value: &str,
        used: &mut Vec<String>,
    ) -> Result<Option<String>, Denial> {
        let is_listed = |places: &Places| {
            places.headers.iter().any(|listed| is_same_header(name.as_str(), listed.as_str()))
        };
        let login = if name == AUTHORIZATION { basic(value) } else { None };
        let filled = substitute(login.as_deref().unwrap_or(value), |text, placeholder| {
            let Found { provider, key, range } = self.find(text, placeholder)?;
            let (before, after) = (&text[..range.start], &text[range.end..]);
            let is_whole = match login {
                Some(_) => {
                    before.is_empty() && after.starts_with(':') || before.ends_with(':') && after.is_empty()
                }
                None => {
                    let is_scheme = |word: &str| !word.trim_end().contains([' ', ',', ';', '=']);
                    after.is_empty() && (before.is_empty() || before.strip_suffix(' ').is_some_and(is_scheme))
                }
            };
            if !(is_credential_header(name) || is_listed(&key.places)) {
                return Err(misplaced(placeholder.key, format_args!("the header `{name}`")));
            }
            if !is_whole {
                return Err(misplaced(placeholder.key, format_args!("the middle of the header `{name}`")));
            }
            Ok(Some((range, self.release(provider, key, used)?)))
        })?;
        // A server may take the user's name, or the word before a token, for the key.
        let has_own_key = match (&filled, &login) {
            (None, _) => !value.is_empty(),
            (Some(_), None) => {
                value.bytes().position(|it| it == b' ').is_some_and(|end| may_be_key(&value[..end]))
            }
            (Some(_), Some(login)) => {
                let others = substitute(login, |text, it| Ok(Some((self.find(text, it)?.range, "".into()))))?;
                others.is_some_and(|others| may_be_key(others.trim_matches(':')))
            }
        };
        if has_own_key {
            let is_place = |places: &Places| is_credential_header(name) || is_listed(places);
            self.refuse_foreign(is_place, format_args!("the header `{name}`"))?;
        }
        Ok(filled.map(
            |text| if login.is_some() { format!("Basic {}", BASE64_STANDARD.encode(text)) } else { text },
        ))
    }

    /// What follows the first `own` bytes, which are the operator's.
    fn fill_path(&self, path: &str, own: usize, used: &mut Vec<String>) -> Result<Option<String>, Denial> {
        let filled = substitute(&path[own..], |text, placeholder| {
            let Found { provider, key, range } = self.find(text, placeholder)?;
            let Some(range) = placeholder.clear_of(Escapes::Percent, text, range) else { return Ok(None) };
            let marked = [&path[..own], &text[..range.start], SLOT, &text[range.end..]].concat();
            if !key.places.paths.iter().any(|place| place.ours.matches(&marked)) {
                return Err(misplaced(placeholder.key, format_args!("this part of the path")));
            }
            let secret = self.release(provider, key, used)?;
            if secret.contains(['/', '\\', '?', '#']) || matches!(&*secret, "." | "..") {
                return Err(Denial::new(UNAVAILABLE, format!("`{}` cannot be part of a path", key.names[0])));
            }
            Ok(Some((range, utf8_percent_encode(&secret, IN_PATH).to_string().into())))
        })?;
        if filled.is_none() && !mentions_placeholder(&path[..own]) {
            let is_place = |places: &Places| places.paths.iter().any(|place| place.any.matches(path));
            self.refuse_foreign(is_place, format_args!("the path"))?;
        }
        Ok(filled)
    }

    fn fill_pairs(&self, query: &str, used: &mut Vec<String>) -> Result<Option<String>, Denial> {
        rewrite_values(query, |name, value| {
            let filled = substitute(value, |text, placeholder| {
                let Found { provider, key, range } = self.find(text, placeholder)?;
                if !key.places.query.iter().any(|listed| listed == name) || range.len() < text.len() {
                    return Err(misplaced(placeholder.key, format_args!("the query's {}", Quoted(name))));
                }
                Ok(Some((range, self.release(provider, key, used)?)))
            })?;
            // Some servers end a pair at `;` too.
            let hidden = value.split(';').skip(1).filter_map(|pair| Some(pair.split_once('=')?.0));
            for name in
                name.rsplit(';').take(1).chain(hidden).filter(|_| filled.is_none() && !value.is_empty())
            {
                let is_name = |known: &str| known.eq_ignore_ascii_case(name);
                let is_place = |places: &Places| {
                    USUAL_QUERY_KEYS.into_iter().chain(places.query.iter().map(String::as_str)).any(is_name)
                };
                self.refuse_foreign(is_place, format_args!("the query's {}", Quoted(name)))?;
            }
            Ok(filled)
        })
    }

    /// For something that is no placeholder, in what may be a credential's place.
    fn refuse_foreign(
        &self,
        is_place: impl Fn(&Places) -> bool,
        place: std::fmt::Arguments<'_>,
    ) -> Result<(), Denial> {
        let strict = self.providers.iter().filter(|provider| !provider.allows_foreign);
        let mut strict = strict.filter(|provider| provider.keys.iter().any(|key| is_place(&key.places)));
        let Some(provider) = strict.find(|provider| self.binds(provider, self.path)) else { return Ok(()) };
        let advice = match provider.variables().next().filter(|_| self.holds(provider)) {
            Some((_, placeholder)) => format!("send `{placeholder}` in its place"),
            None => "send none".into(),
        };
        let reason = format!(
            "{place} holds a credential of the caller's own, and only the provider `{}` has a say here: {advice}",
            provider.name
        );
        Err(Denial::new("foreign_credential", reason))
    }
}

fn misplaced(key: &str, place: std::fmt::Arguments<'_>) -> Denial {
    Denial::new(MISMATCH, format!("the credential {} may not go in {place}", Quoted(key)))
}

/// The `user:password` of Basic authentication.
fn basic(value: &str) -> Option<String> {
    let (_, encoded) =
        value.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic "))?;
    String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()
}

/// A query or form in which `rewrite` has changed some values, and every other byte is as it was.
pub(super) fn rewrite_values(
    pairs: &str,
    mut rewrite: impl FnMut(&str, &str) -> Result<Option<String>, Denial>,
) -> Result<Option<String>, Denial> {
    if pairs.is_empty() {
        return Ok(None);
    }
    let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let mut rewritten = Vec::new();
    for pair in pairs.split('&') {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        rewritten.push(match rewrite(&decode(name), &decode(value))? {
            Some(value) => format!("{name}={}", utf8_percent_encode(&value, IN_QUERY)).into(),
            None => Cow::Borrowed(pair),
        });
    }
    Ok(rewritten.iter().any(|pair| matches!(pair, Cow::Owned(_))).then(|| rewritten.join("&")))
}
