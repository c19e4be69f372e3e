//! Keeps one token good. It is renewed when a request needs it, by one task of one instance at a time.

mod held;
mod unstored;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use reeve_control::StateDir;
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout};

use self::held::{Held, REREAD};
use super::store::Store;
use super::token::Rebuff;
use super::{Access, Challenge, Grant, Terms, Trouble, shell_word};
use crate::Fetcher;
use crate::credentials::{Scrubber, Secret};

/// How long the issuer is left alone after a renewal that failed or did not help.
const PAUSE: Duration = Duration::from_secs(5);
/// How long a request waits for a renewal while the old token is still good.
const PATIENCE: Duration = Duration::from_secs(2);
/// The most scopes that an error repeats.
const MAX_NAMED_SCOPES: usize = 16;

pub struct Account {
    pub terms: Terms,
    pub(super) store: Store,
    held: Mutex<Held>,
    renewing: Arc<tokio::sync::Mutex<()>>,
}

/// What the store says of a login.
#[derive(Debug, Default, Serialize)]
pub struct Standing {
    pub logged_in: bool,
    /// Why a login is needed, if there was one.
    pub ended: Option<String>,
    pub issuer: Option<String>,
    pub scopes: Vec<String>,
    /// Of the access token.
    pub expires: Option<Timestamp>,
    pub renews: bool,
}

impl Account {
    /// Nothing is read or fetched until a token is needed.
    pub fn new(terms: Terms, state: &StateDir) -> Arc<Self> {
        let store = Store::new(state, &terms);
        Arc::new(Account { terms, store, held: Mutex::default(), renewing: Arc::default() })
    }

    /// From now on `scrubber` hides this account's tokens, past and future.
    pub fn hide_with(&self, scrubber: &Arc<Scrubber>) {
        self.held.lock().add_scrubber(scrubber, &self.terms);
    }

    /// The tokens that it has held, newest first.
    pub fn known(&self) -> Vec<Secret> {
        self.held.lock().known.iter().cloned().collect()
    }

    pub fn standing(&self) -> Result<Standing, String> {
        let held = self.held(Duration::ZERO).map_err(|trouble| trouble.to_string())?;
        let Some((record, login)) = held.login() else {
            return Ok(Standing::default());
        };
        let obstacle = obstacle(&held);
        let is_over = held.access.is_none() || login.ended.is_some() || is_past(record.access.expires);
        Ok(Standing {
            logged_in: obstacle.is_none() || !is_over,
            renews: obstacle.is_none(),
            ended: obstacle.filter(|_| is_over),
            issuer: Some(login.issuer.clone()),
            scopes: login.scopes.clone(),
            expires: record.access.expires,
        })
    }

    /// The token to send. `None` if nobody has logged in, since the server may not ask for it.
    pub(crate) async fn token(self: &Arc<Self>, fetcher: &Fetcher) -> Result<Option<Arc<Access>>, Trouble> {
        let (access, is_doubted) = {
            let held = self.held(REREAD)?;
            let doubted = held.doubted.as_ref().map(|(_, doubted)| doubted);
            (held.access.clone(), doubted.is_some() && doubted == held.access.as_ref())
        };
        match access {
            None if self.terms.is_login() => Ok(None),
            Some(access) if !is_doubted && !is_past(access.due) => Ok(Some(access)),
            Some(access) if !is_past(access.expires) => {
                let renewed = timeout(PATIENCE, self.replace(Some(access.clone()), fetcher)).await;
                Ok(renewed.ok().and_then(Result::ok).or(Some(access)))
            }
            stale => self.replace(stale, fetcher).await.map(Some),
        }
    }

    /// The token that [`Account::token`] last came to.
    pub(crate) fn last(&self) -> Option<Arc<Access>> {
        self.held.lock().access.clone()
    }

    /// A token that is newer than `stale`.
    pub(crate) async fn replace(
        self: &Arc<Self>,
        stale: Option<Arc<Access>>,
        fetcher: &Fetcher,
    ) -> Result<Arc<Access>, Trouble> {
        let (turn, this, fetcher) = (self.renewing.clone().lock_owned().await, self.clone(), fetcher.clone());
        // In a task, since the caller may give up after the issuer has spent the refresh token.
        let renewal = tokio::spawn(async move {
            let outcome = this.renew(stale, &fetcher).await;
            drop(turn);
            outcome
        });
        renewal.await.unwrap_or_else(|_| Err(Trouble::Other("the token's renewal was stopped".into())))
    }

    /// Returns once no renewal is under way.
    pub(crate) async fn settle(&self) {
        drop(self.renewing.lock().await);
        self.store_again().await;
    }

    /// Has the next request renew a token that an upstream turned down. An agent can provoke that, so it is paced.
    pub(crate) fn doubt(&self, access: &Arc<Access>) {
        let mut held = self.held.lock();
        if held.doubted.as_ref().is_none_or(|(at, _)| at.elapsed() >= PAUSE) {
            held.doubted = Some((Instant::now(), access.clone()));
        }
    }

    /// The server has turned down a token that was just renewed.
    pub(crate) fn spurned(&self) -> Trouble {
        let trouble =
            self.terms.trouble("it turns down a new token too", "", "check `scopes` and `resource`");
        self.held.lock().failed = Some((Instant::now(), trouble.clone()));
        trouble
    }

    /// A login since `sent` was obtained may have brought the scopes that the server wants.
    pub(crate) fn newer_than(&self, sent: Option<&Arc<Access>>) -> Option<Arc<Access>> {
        self.held(Duration::ZERO).ok()?.access.clone().filter(|access| Some(access) != sent)
    }

    /// The scopes go into the command and not the store, so that the person sees what an agent's call has asked for.
    pub(crate) fn lacks(&self, challenge: &Challenge) -> Trouble {
        let scopes = challenge.scopes.iter().filter(|scope| scope.len() <= 200).take(MAX_NAMED_SCOPES);
        let scopes: Vec<_> = scopes.map(|scope| self.held.lock().scrub(scope)).collect();
        let flags: String = scopes.iter().map(|scope| format!(" --scope={}", shell_word(scope))).collect();
        let listed = scopes.join(", ");
        self.terms.trouble("it wants more scopes", &flags, &format!("add them to `scopes`: [{listed}]"))
    }

    /// Ends at the first login or logout since what is known at this call.
    pub(crate) fn login_change(self: Arc<Self>) -> impl Future<Output = ()> {
        let began = |held: &Held| held.login().map(|(_, login)| login.began);
        let before = began(&self.held.lock());
        async move {
            while !self.held(REREAD).is_ok_and(|held| began(&held) != before) {
                sleep(REREAD).await;
            }
        }
    }

    fn held(&self, max_age: Duration) -> Result<MutexGuard<'_, Held>, Trouble> {
        let mut held = self.held.lock();
        held.follow(&self.store, &self.terms, max_age)?;
        Ok(held)
    }

    /// What makes asking the issuer needless or useless, by what the store holds now.
    fn forestalled(&self, stale: &Option<Arc<Access>>) -> Result<Option<Arc<Access>>, Trouble> {
        let held = self.held(Duration::ZERO)?;
        if held.access != *stale && held.access.as_ref().is_some_and(|access| !is_past(access.expires)) {
            return Ok(held.access.clone());
        }
        match (&held.failed, obstacle(&held).filter(|_| self.terms.is_login())) {
            (_, Some(why)) => Err(self.terms.trouble(&why, "", "")),
            (Some((at, trouble)), _) if at.elapsed() < PAUSE => Err(trouble.clone()),
            _ => Ok(None),
        }
    }

    async fn renew(
        self: &Arc<Self>,
        stale: Option<Arc<Access>>,
        fetcher: &Fetcher,
    ) -> Result<Arc<Access>, Trouble> {
        if let Some(access) = self.forestalled(&stale)? {
            return Ok(access);
        }
        let locked = self.store.lock().await.map_err(|why| self.fail(Trouble::Other(why)))?;
        // Another instance may have held the lock, and spent the refresh token.
        if let Some(access) = self.forestalled(&stale)? {
            return Ok(access);
        }
        let last = self.held.lock().record.clone();
        let rebuff = match self.terms.renew(fetcher, last.as_ref()).await {
            Ok(record) => {
                let access = Arc::new(record.access.clone());
                self.keep(&locked, record);
                tracing::debug!("renewed the token of {}", self.terms.name);
                return Ok(access);
            }
            Err(rebuff) => rebuff,
        };
        let why = self.held.lock().scrub(&rebuff.to_string());
        let Rebuff::Refused { code, .. } = &rebuff else {
            return Err(self.fail(Trouble::Other(format!("cannot get a token: {why}"))));
        };
        if let Some(mut record) = last.filter(|_| code == "invalid_grant")
            && let Some(login) = &mut record.login
        {
            login.ended = Some(why.clone());
            self.keep(&locked, record);
        }
        let advice = match self.terms.grant {
            Grant::RefreshToken(_) if code == "invalid_grant" => "put a new token where `refresh_token` says",
            _ => "check its `oauth` in the config",
        };
        Err(self.fail(self.terms.trouble(&why, "", advice)))
    }

    /// Logs a failure, unless it repeats the last one.
    fn fail(&self, trouble: Trouble) -> Trouble {
        let last = self.held.lock().failed.replace((Instant::now(), trouble.clone()));
        if last.is_none_or(|(_, last)| last != trouble) {
            tracing::warn!("{}: {}", self.terms.name, crate::text::printable(&trouble.to_string()));
        }
        trouble
    }
}

/// Why a login cannot be renewed.
fn obstacle(held: &Held) -> Option<String> {
    let Some((record, login)) = held.login() else {
        return Some("it answered HTTP 401 Unauthorized".into());
    };
    match (&held.access, &record.refresh_token) {
        (None, _) => Some("its `oauth` has changed since the last one".into()),
        (_, None) => Some("the token has run out, and the issuer gave no way to renew it".into()),
        _ => login.ended.clone(),
    }
}

fn is_past(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| time <= Timestamp::now())
}

impl PartialEq for Account {
    fn eq(&self, other: &Self) -> bool {
        self.terms == other.terms
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.terms.name).finish()
    }
}
