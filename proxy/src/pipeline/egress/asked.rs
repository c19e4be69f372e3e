//! An HTTP request before it has a permit, and all that can be said of it without the network.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, TRAILER};
use http::{HeaderMap, Method};
use reeve_control::Event;
use reeve_control::counsel::MAX_PROPOSAL_BYTES;
use reeve_policies::network::{self, Endpoint, Head, Transport};
use smallvec::SmallVec;

use super::{Denial, Passage, heed, is_itemised, middleware, protocol};
use crate::credentials::{Injection, Site, signs_body};
use crate::http::body::{self, Body, Gathered};
use crate::pipeline::Approval;
use crate::settings::{Route, Settings};
use crate::shares::Tab;

/// A request as it is judged: with no hop-by-hop header, and with its placeholders.
pub(crate) struct Asked {
    pub(crate) passage: Arc<Passage>,
    pub(crate) is_secure: bool,
    /// The route that it came by. `target` then starts with the route's path.
    pub(crate) route: Option<Arc<Route>>,
    pub(crate) method: Method,
    /// The path and query.
    pub(crate) target: String,
    pub(crate) headers: HeaderMap,
    /// The body, if all of it has been read.
    pub(crate) body: Option<Bytes>,
    pub(crate) tab: Tab,
}

/// What an allowed request is to be sent with.
pub(super) struct Examined<'s> {
    pub(super) endpoint: &'s Endpoint,
    pub(super) target: String,
    pub(super) injection: Injection,
    pub(super) redacted: Option<Bytes>,
    pub(super) may_know_secrets: bool,
}

impl Asked {
    pub(crate) fn path(&self) -> &str {
        &self.target[..memchr::memchr(b'?', self.target.as_bytes()).unwrap_or(self.target.len())]
    }

    /// Moves `unread` into `body`, unless it is over `limit`.
    pub(crate) async fn read_body(&mut self, unread: &mut Option<Body>, limit: usize) -> Result<(), Denial> {
        let Some(body) = unread.take() else { return Ok(()) };
        let mut room = Ok(());
        let has_room = |length| {
            room = self.tab.hold(length);
            room.is_ok()
        };
        let gathered = body::gather_while(body, limit, has_room).await;
        match gathered.map_err(|_| Denial::malformed("the body broke off, or stalled"))? {
            Gathered::Whole(whole, _) => {
                // It is sent with a length, which leaves no place for trailers.
                self.headers.remove(TRAILER);
                self.body = Some(whole);
            }
            Gathered::TooLong(rest) => *unread = Some(rest),
        }
        room.map_err(Denial::too_many)
    }

    pub(super) fn with_head<T>(&self, read: impl FnOnce(&Head<'_>) -> T) -> T {
        let headers: SmallVec<[_; 16]> =
            self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        read(&Head { method: self.method.as_str(), target: &self.target, headers: &headers })
    }

    pub(super) fn site<'a>(&'a self, settings: &'a Settings, route: &'a network::Route<'_, '_>) -> Site<'a> {
        self.passage.site(
            settings,
            route.endpoint(),
            Some(route.path()),
            self.is_secure || self.route.is_some(),
        )
    }

    pub(super) fn event(&self, settings: &Settings) -> Event {
        self.passage.event(settings, self.method.as_str(), Some(self.path()))
    }

    /// Decides, runs the middleware, decides again, and places the credentials.
    pub(super) fn examine<'s>(
        &self,
        settings: &'s Settings,
        approval: Option<&Approval>,
        event: &mut Event,
    ) -> Result<Examined<'s>, Denial> {
        let (policy, destination) = (self.passage.policy(settings)?, &self.passage.destination());
        self.with_head(|head| {
            let route =
                policy.route(destination, head).map_err(|refusal| match policy.connection(destination) {
                    Ok(connection) => Denial::from(refusal).under(&connection.endpoint().policy),
                    Err(_) => refusal.into(),
                })?;
            let (endpoint, host) = (route.endpoint(), destination.host);
            route.path().clone_into(event.target.get_or_insert_default());
            event.protocol = protocol(endpoint);
            let mut judge = |body: Option<&[u8]>| {
                let decision = route.decide(body);
                if is_itemised(endpoint, &decision) {
                    event.operations = route.operations(body.unwrap_or_default());
                }
                heed(event, decision, approval).map_err(|denial| denial.under(&endpoint.policy))
            };
            judge(self.body.as_deref())?;
            let mut redacted = None;
            if middleware::selects(policy, host) {
                match self.body.as_ref().filter(|_| !self.headers.contains_key(CONTENT_ENCODING)) {
                    Some(body) => redacted = middleware::redact(body),
                    None => {
                        middleware::check_unread(policy, host, "a body that is compressed or over 16 MiB")?
                    }
                }
                redacted.as_deref().map_or(Ok(()), |body| judge(Some(body)))?;
            }
            let site = self.site(settings, &route);
            let injection =
                self.place_credentials(settings, &site, redacted.as_ref().or(self.body.as_ref()))?;
            let is_routed =
                || settings.routes.values().any(|it| it.host == *host && !it.credentials.is_empty());
            let may_know_secrets = !injection.used.is_empty() || is_routed() || site.may_know_secrets();
            Ok(Examined { endpoint, target: route.target().into(), injection, redacted, may_know_secrets })
        })
    }

    fn place_credentials(
        &self,
        settings: &Settings,
        site: &Site<'_>,
        body: Option<&Bytes>,
    ) -> Result<Injection, Denial> {
        let mut query = self.target.get(self.path().len() + 1..);
        let is_opaque = site.endpoint.transport != Transport::Terminated;
        if let Some(route) = &self.route {
            if is_opaque {
                return Err(Denial::by_policy(
                    "a route cannot lead to an endpoint with `tls: skip` or `protocol: tcp`",
                ));
            }
            if settings.routes.get(&route.name).is_none_or(|current| !current.is_same_target(route)) {
                return Err(Denial::by_policy("the config no longer has this route"));
            }
            query = route.agents_part(site.path.unwrap_or_default(), query).map_err(Denial::by_policy)?;
        }
        if is_opaque {
            return site.check_unread().map(|()| Injection::default());
        }
        let signature = site.endpoint.settings.signing.as_ref();
        if body.is_none() && signature.is_some_and(|signature| signs_body(signature, &self.headers)) {
            return Err(Denial::by_policy(
                "a body over 16 MiB is signed only if `x-amz-content-sha256` is given",
            ));
        }
        let mut injection = site.plan_head(&self.headers, query, self.route.as_deref())?;
        body.map_or(Ok(()), |body| site.plan_body(&self.headers, body, &mut injection))?;
        Ok(injection)
    }

    pub(super) fn for_draft(&self) -> Option<String> {
        let body = self.body.as_deref().unwrap_or_default();
        (body.len() <= MAX_PROPOSAL_BYTES).then(|| self.as_data(self.method.as_str(), body))
    }
}
