//! The issuer's keys. One task fetches them, so callers can neither multiply a fetch nor break one off.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use http::header::ACCEPT;
use http::{Request, StatusCode, Uri};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::jws::{Key, Token};
use super::{Fault, Oidc};
use crate::text::printable;
use crate::{Bounds, Fetcher, Gateway, NamedBy};

/// So also how long a key that the issuer has withdrawn goes on working.
const REFRESH: Duration = Duration::from_mins(5);
/// The least time between two fetches that tokens cause, and the wait after a failure.
const PAUSE: Duration = Duration::from_secs(5);
/// How long keys are used for while the issuer cannot be reached.
const MAX_AGE: Duration = Duration::from_hours(1);
/// How long a request waits for a fetch.
const PATIENCE: Duration = Duration::from_secs(10);
const BOUNDS: Bounds = Bounds { time: Duration::from_secs(10), bytes: 1 << 20 };
const MAX_KEYS: usize = 100;

#[derive(Default)]
pub(crate) struct Keys {
    latest: ArcSwapOption<KeySet>,
    wanted: Notify,
    /// Signalled as each fetch ends, with whether it failed.
    rounds: watch::Sender<bool>,
}

/// Cancelled when the issuer no longer lists a key. Whoever has stolen one can give a token any expiry.
pub(super) type Withdrawal = CancellationToken;

struct KeySet {
    keys: Vec<(Key, Withdrawal)>,
    rules: Arc<Oidc>,
    fetched: Instant,
}

impl Keys {
    fn current(&self, rules: &Oidc) -> Option<Arc<KeySet>> {
        let is_theirs =
            |set: &KeySet| (&set.rules.issuer, &set.rules.jwks_uri) == (&rules.issuer, &rules.jwks_uri);
        self.latest.load_full().filter(|set| is_theirs(set) && set.fetched.elapsed() < MAX_AGE)
    }

    /// Why no token can pass, if none can.
    pub(crate) fn lack(&self, rules: &Oidc) -> Option<&'static str> {
        match self.current(rules) {
            None => Some("the issuer's keys cannot be fetched\n"),
            Some(set) => set.keys.is_empty().then_some("the issuer lists no key that can be used\n"),
        }
    }

    /// `attempt` gives None for a key that is not known. That may be new, so it is made again after the next fetch.
    pub(super) async fn with_retry<T>(
        &self,
        attempt: impl Fn() -> Result<Option<T>, Fault>,
    ) -> Result<T, Fault> {
        let mut rounds = self.rounds.subscribe();
        if let Some(done) = attempt()? {
            return Ok(done);
        }
        self.wanted.notify_one();
        let is_fresh = timeout(PATIENCE, rounds.changed()).await.is_ok() && !*rounds.borrow();
        let unknown =
            if is_fresh { Fault::Invalid("is not signed by a key of the issuer's") } else { Fault::NoKeys };
        attempt()?.ok_or(unknown)
    }

    /// None if its key is not here.
    pub(super) fn verify(&self, token: &Token<'_>, rules: &Oidc) -> Result<Option<Withdrawal>, Fault> {
        let Some(set) = self.current(rules) else { return Ok(None) };
        let mut named =
            set.keys.iter().filter(|(key, _)| token.key_id.is_none() || key.id == token.key_id).peekable();
        let is_known = token.key_id.is_some() && named.peek().is_some();
        match named.find(|(key, _)| token.is_signed_by(key)) {
            None if is_known => Err(Fault::Invalid("has a bad signature")),
            signer => Ok(signer.map(|(_, withdrawal)| withdrawal.clone())),
        }
    }

    pub(super) fn replace(&self, fresh: Vec<Key>, rules: Arc<Oidc>) {
        let earlier = self.latest.load_full();
        let earlier = earlier.as_ref().map_or(&[][..], |set| &set.keys);
        earlier
            .iter()
            .filter(|(key, _)| !fresh.contains(key))
            .for_each(|(_, withdrawal)| withdrawal.cancel());
        let keys = fresh.into_iter().map(|key| {
            let kept = earlier.iter().find(|(known, _)| *known == key);
            (key, kept.map(|(_, withdrawal)| withdrawal.clone()).unwrap_or_default())
        });
        self.latest.store(Some(KeySet { keys: keys.collect(), rules, fetched: Instant::now() }.into()));
    }
}

/// Never returns. A reload fetches them afresh, which is how an operator drops a withdrawn key at once.
pub(crate) async fn keep_keys(gateway: &Gateway) {
    let (keys, mut reloads) = (&gateway.keys, gateway.pipeline.reloads());
    let (mut next_for_tokens, mut failure, mut is_empty) = (Instant::now(), None, false);
    loop {
        let rules = gateway.pipeline.settings().oidc.clone();
        let Some(rules) = rules else {
            let _ = reloads.changed().await;
            continue;
        };
        let outcome = Box::pin(fetch(&gateway.fetcher(), &rules)).await;
        gateway.pipeline.telemetry.count_exchange("oidc", outcome.is_ok());
        let was_empty = std::mem::replace(&mut is_empty, outcome.as_ref().is_ok_and(Vec::is_empty));
        if is_empty && !was_empty {
            tracing::error!("`oidc.issuer` lists no key that can be used, so every JWT is refused");
        }
        let outcome = outcome.map(|fresh| keys.replace(fresh, rules));
        let earlier = std::mem::replace(&mut failure, outcome.err());
        match &failure {
            Some(why) if earlier != failure => {
                tracing::error!("cannot fetch the keys of `oidc.issuer`: {}", printable(why))
            }
            None if earlier.is_some() => tracing::info!("the keys of `oidc.issuer` can be fetched again"),
            _ => {}
        }
        keys.rounds.send_replace(failure.is_some());
        tokio::select! {
            // An instance that is not ready is sent no token that could cause a fetch.
            () = sleep(if failure.is_some() || is_empty { PAUSE } else { REFRESH }) => {}
            _ = reloads.changed() => {}
            () = async { keys.wanted.notified().await; sleep_until(next_for_tokens).await } => {
                next_for_tokens = Instant::now() + PAUSE;
            }
        }
    }
}

async fn fetch(fetcher: &Fetcher, rules: &Oidc) -> Result<Vec<Key>, String> {
    let issuer = [rules.issuer.parse::<Uri>().map_err(|error| error.to_string())?];
    let (url, named) = match &rules.jwks_uri {
        Some(url) => (url.clone(), NamedBy::Operator),
        None => (discover(fetcher, &rules.issuer, issuer[0].path()).await?, NamedBy::Peer(&issuer)),
    };
    let set = get(fetcher, &url, named).await.and_then(|set| set.ok_or_else(|| "it is not found".into()));
    let set = set.map_err(|why| format!("its `jwks_uri`: {why}"))?;
    let listed = set["keys"].as_array().ok_or("its `jwks_uri` has no `keys`")?;
    // An empty set counts: it is how an issuer withdraws every key.
    Ok(listed.iter().filter_map(Key::parse).take(MAX_KEYS).collect())
}

/// By OpenID Connect Discovery, or else by RFC 8414.
async fn discover(fetcher: &Fetcher, issuer: &str, path: &str) -> Result<String, String> {
    let (base, path) = (issuer.trim_end_matches('/'), path.trim_end_matches('/'));
    let origin = base.strip_suffix(path).unwrap_or(base);
    for url in [
        format!("{base}/.well-known/openid-configuration"),
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
    ] {
        let metadata =
            get(fetcher, &url, NamedBy::Operator).await.map_err(|why| format!("its metadata: {why}"))?;
        let Some(metadata) = metadata else { continue };
        if metadata["issuer"] != issuer {
            return Err(format!(
                "its metadata names the issuer {}, and the config must spell it so",
                metadata["issuer"]
            ));
        }
        return Ok(metadata["jwks_uri"].as_str().ok_or("its metadata has no `jwks_uri`")?.into());
    }
    Err("it serves no metadata; check the URL, or give `oidc.jwks_uri`".into())
}

/// None for a 404.
async fn get(fetcher: &Fetcher, url: &str, named: NamedBy<'_>) -> Result<Option<Value>, String> {
    let request =
        Request::get(url).header(ACCEPT, "application/json, application/jwk-set+json").body(Bytes::new());
    let response = fetcher.fetch(request.map_err(|_| "it is not a URL")?, named, BOUNDS).await?;
    match response.status() {
        StatusCode::OK => {
            serde_json::from_slice(response.body()).map(Some).map_err(|_| "it is not JSON".into())
        }
        StatusCode::NOT_FOUND => Ok(None),
        status => Err(format!("it answered HTTP {status}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn keys_serve_only_their_issuer_and_not_for_ever() {
        let rules = |issuer: &str| Oidc { issuer: issuer.into(), ..Oidc::default() };
        let keys = Keys::default();
        keys.replace(Vec::new(), rules("a").into());
        tokio::time::advance(MAX_AGE - PAUSE).await;
        assert!(keys.current(&rules("a")).is_some() && keys.current(&rules("b")).is_none());
        tokio::time::advance(PAUSE).await;
        assert!(keys.current(&rules("a")).is_none());
    }
}
