//! Resolves placeholders in what an agent sends.
//!
//! A [`Site`] works out an [`Injection`] while the request is judged, so that a misplaced placeholder is refused
//! and recorded like any other violation. The injection is sealed: it opens only to [`Recorded`], the pipeline's
//! word that the request was allowed and is in the audit log.

mod body;
mod head;
mod sigv4;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request};
use reeve_policies::network::Endpoint;
use reeve_policies::text::Quoted;

pub(crate) use self::body::{MAX_REWRITTEN_BYTES, is_rewritable};
pub(crate) use self::head::is_credential_header;
use self::sigv4::Signer;
pub(crate) use self::sigv4::signs_body;
use super::placeholder::{self, Placeholder};
use super::{Key, Provider, Secret, Supply};
use crate::dial::Place;
use crate::http::body::{self as bodies, Body};
use crate::pipeline::{Denial, Recorded};

const MISMATCH: &str = "credential_endpoint_mismatch";
const UNAVAILABLE: &str = "credential_unavailable";

/// Where a request goes, as far as credentials care.
pub(crate) struct Site<'a> {
    pub(crate) providers: &'a [Arc<Provider>],
    /// The names of the caller's providers. None if it has all.
    pub(crate) held: Option<&'a [String]>,
    pub(crate) place: &'a Place,
    pub(crate) endpoint: &'a Endpoint,
    /// Canonical. None for a connection, which may come to carry any.
    pub(crate) path: Option<&'a str>,
    /// Whether the way there is TLS, or the operator's own word.
    pub(crate) is_private: bool,
}

/// What is to change in a request before it leaves.
#[derive(Default)]
pub(crate) struct Injection {
    /// Each as `PROVIDER/KEY`, for the audit log.
    pub(crate) used: Vec<String>,
    /// Each value is marked as sensitive.
    headers: Vec<(HeaderName, HeaderValue)>,
    target: Option<Secret>,
    body: Option<Secret>,
    signer: Option<Box<Signer>>,
}

/// A credential that a placeholder stands for, and where that placeholder is.
struct Found<'a> {
    provider: &'a Provider,
    key: &'a Key,
    range: Range<usize>,
}

impl<'a> Site<'a> {
    /// The providers whose endpoints include this site, whoever holds them.
    fn bound(&self) -> impl Iterator<Item = &'a Provider> {
        self.providers.iter().map(Arc::as_ref).filter(|provider| self.binds(provider, self.path))
    }

    fn binds(&self, provider: &Provider, path: Option<&str>) -> bool {
        let Place { host, port } = self.place;
        !provider.keys.is_empty()
            && match provider.endpoints.as_slice() {
                [] => self.endpoint.settings.credential_binding.as_ref() == Some(&provider.name),
                endpoints => endpoints.iter().any(|scope| scope.covers(host, *port, path)),
            }
    }

    fn holds(&self, provider: &Provider) -> bool {
        self.held.is_none_or(|held| held.contains(&provider.name))
    }

    /// Whether the host may know a secret. What one path was given, another may hand back.
    pub(crate) fn may_know_secrets(&self) -> bool {
        self.providers.iter().any(|provider| self.binds(provider, None))
    }

    /// Refuses traffic that nobody reads, toward a place where the caller has a credential.
    pub(crate) fn check_unread(&self) -> Result<(), Denial> {
        match self.bound().find(|provider| self.holds(provider)) {
            Some(provider) if !self.endpoint.settings.allow_uninspected_credentials => {
                let reason = format!(
                    "`{}` is an endpoint of the provider `{}`, so what goes there must be inspected, unless {} has `allow_uninspected_credentials`",
                    self.place, provider.name, self.endpoint.origin.id
                );
                Err(Denial::new("uninspected_credentials", reason))
            }
            _ => Ok(()),
        }
    }

    /// The credential that a placeholder in `text` stands for, if this caller may use it here.
    fn find(&self, text: &str, found: &Placeholder<'_>) -> Result<Found<'a>, Denial> {
        let is_known = |name: &&str| self.providers.iter().any(|provider| provider.key(name).is_some());
        let Some(name) = [Some(found.key), found.unversioned_key()].into_iter().flatten().find(is_known)
        else {
            return Err(Denial::new(
                UNAVAILABLE,
                format!("there is no credential named {}", Quoted(found.key)),
            ));
        };
        let usable = self.bound().filter(|provider| self.holds(provider));
        let mut usable = usable.filter_map(|provider| Some((provider, provider.key(name)?)));
        match (usable.next(), usable.next()) {
            (Some((provider, key)), None) => {
                Ok(Found { provider, key, range: found.range_with(text, key.prefix.as_deref()) })
            }
            (Some((first, _)), Some((second, _))) => Err(Denial::new(
                UNAVAILABLE,
                format!("the providers `{}` and `{}` both have `{name}` here", first.name, second.name),
            )),
            (None, _) => Err(Denial::new(
                MISMATCH,
                format!("this caller has no credential `{name}` for this path on `{}`", self.place),
            )),
        }
    }

    /// The last checks before a secret is put to use.
    fn release(
        &self,
        provider: &Provider,
        key: &'a Key,
        used: &mut Vec<String>,
    ) -> Result<Cow<'a, str>, Denial> {
        let name = &key.names[0];
        if self.endpoint.inspection.is_none() {
            self.check_unread()?;
        }
        if !self.is_private && !self.endpoint.settings.plaintext {
            let reason = format!("`{name}` is not sent in clear text: use https");
            return Err(Denial::new(MISMATCH, reason));
        }
        let secret: Cow<'_, str> = match &key.secret {
            Supply::Fixed(secret) => secret.expose().into(),
            // With no token yet, this plan only shows that one is needed: see `pipeline::egress::tokens`.
            Supply::Renewed(account) => account
                .last()
                .map_or_else(|| account.terms.label.clone(), |it| it.token.expose().into())
                .into(),
        };
        let is_printable = secret.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte));
        if !is_printable && secret.contains(char::is_control) {
            return Err(Denial::new(UNAVAILABLE, format!("`{name}` holds a control character")));
        }
        let label = [&provider.name, "/", name].concat();
        if !used.contains(&label) {
            used.push(label);
        }
        Ok(secret)
    }
}

fn unfit() -> Denial {
    Denial::new(UNAVAILABLE, "a credential does not fit its place")
}

/// `text` with each placeholder that `fill` has something for replaced. None if there was no such.
fn substitute<'s>(
    text: &str,
    mut fill: impl FnMut(&str, &Placeholder<'_>) -> Result<Option<(Range<usize>, Cow<'s, str>)>, Denial>,
) -> Result<Option<String>, Denial> {
    let (mut filled, mut copied, mut from) = (String::new(), 0, 0);
    for found in placeholder::all(text) {
        if let Some((range, secret)) = fill(text, &found)? {
            filled.reserve(text.len() - copied + secret.len());
            filled.push_str(&text[copied..range.start.max(from)]);
            filled.push_str(&secret);
            copied = range.end;
        }
        from = found.range.end;
    }
    Ok((copied > 0).then(|| filled + &text[copied..]))
}

impl Injection {
    /// `whole` is the body, if all of it is at hand.
    pub(crate) fn apply(
        self,
        _: &Recorded,
        request: &mut Request<Body>,
        whole: Option<&Bytes>,
    ) -> Result<(), Denial> {
        for (name, value) in self.headers {
            request.headers_mut().insert(name, value);
        }
        if let Some(target) = self.target {
            *request.uri_mut() = target.expose().parse().map_err(|_| unfit())?;
        }
        if let Some(body) = self.body {
            request.headers_mut().insert(http::header::CONTENT_LENGTH, body.expose().len().into());
            *request.body_mut() = bodies::full(body.expose().to_owned());
        }
        self.signer.map_or(Ok(()), |signer| signer.sign(request, whole).ok_or_else(unfit))
    }

    /// A WebSocket message, if it has changed.
    pub(crate) fn into_text(self, _: &Recorded) -> Option<String> {
        self.body.map(|text| text.expose().to_owned())
    }

    #[cfg(feature = "fuzzing")]
    pub(crate) fn unseal(self) -> crate::fuzzing::Injected {
        let text = |secret: Secret| secret.expose().to_owned();
        let headers = self.headers.into_iter();
        let headers =
            headers.map(|(name, it)| (name, String::from_utf8_lossy(it.as_bytes()).into())).collect();
        crate::fuzzing::Injected { headers, target: self.target.map(text), body: self.body.map(text) }
    }
}
