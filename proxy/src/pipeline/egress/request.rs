//! Permits for HTTP requests.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, HOST, TRAILER};
use http::{HeaderMap, Method, Request};
use reeve_control::Event;
use reeve_control::counsel::MAX_PROPOSAL_BYTES;
use reeve_policies::network::{self, DEFAULT_MAX_BODY_BYTES, Endpoint, Head, Transport};
use tokio::sync::mpsc;

use super::tokens::{self, Lent};
use super::{Denial, Lease, Passage, Recorded, Report, heed, is_itemised, middleware, protocol};
use crate::credentials::{Injection, MAX_REWRITTEN_BYTES, Scrubber, Site, is_rewritable, signs_body};
use crate::dial::{Dialler, Naming, Vetted};
use crate::http::body::{self, Body, Gathered};
use crate::pipeline::{Approval, Pipeline};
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

/// A request that was allowed and is in the audit log. It makes the request to send, so that is what was judged.
pub(crate) struct RequestPermit {
    pub(crate) grant: Arc<Grant>,
    target: String,
    injection: Injection,
    /// The body, if a middleware has changed it.
    redacted: Option<Bytes>,
    recorded: Recorded,
}

/// What stays of a permit while its response, or its WebSocket, lasts.
pub(crate) struct Grant {
    pub(crate) asked: Asked,
    pub(crate) vetted: Vetted,
    /// Present if the upstream may know a secret.
    pub(crate) scrubber: Option<Arc<Scrubber>>,
    pub(crate) has_credentials: bool,
    pub(crate) tokens: Lent,
    /// Whether the response may hold a list of MCP tools.
    pub(crate) lists_tools: bool,
    approval: Option<Approval>,
    lease: Lease,
}

struct Examined<'s> {
    endpoint: &'s Endpoint,
    target: String,
    injection: Injection,
    redacted: Option<Bytes>,
    may_know_secrets: bool,
}

impl Asked {
    pub(crate) fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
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
        let headers: Vec<_> =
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

    fn event(&self, settings: &Settings) -> Event {
        self.passage.event(settings, self.method.as_str(), Some(self.path()))
    }

    /// All that can be said without the network.
    fn examine<'s>(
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
            (event.target, event.protocol) = (Some(route.path().into()), protocol(endpoint));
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
        let mut query = self.target.split_once('?').map(|(_, query)| query);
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

    fn for_draft(&self) -> Option<String> {
        let body = self.body.as_deref().unwrap_or_default();
        (body.len() <= MAX_PROPOSAL_BYTES).then(|| self.as_data(self.method.as_str(), body))
    }
}

impl Pipeline {
    /// How much of the body to read before asking for a permit. None if it can be streamed.
    pub(crate) fn body_limit(&self, asked: &Asked) -> Option<usize> {
        let settings = self.settings();
        let policy = asked.passage.policy(&settings).ok()?;
        asked.with_head(|head| {
            let route = policy.route(&asked.passage.destination(), head).ok()?;
            let options = &route.endpoint().settings;
            let is_signed = options.signing.as_ref().is_some_and(|it| signs_body(it, &asked.headers));
            let is_read = is_signed || middleware::selects(policy, &asked.passage.place.host);
            let is_rewritten = options.request_body_credential_rewrite && is_rewritable(&asked.headers);
            let others =
                is_read.then_some(DEFAULT_MAX_BODY_BYTES).max(is_rewritten.then_some(MAX_REWRITTEN_BYTES));
            route.body_limit().max(others)
        })
    }

    /// A refusal is ready to be sent. `unread` is the body if `asked` lacks it, and is taken if the request is held.
    pub(crate) async fn admit_request(
        &self,
        dialler: &Arc<Dialler>,
        mut asked: Asked,
        unread: &mut Option<Body>,
        reporter: Option<mpsc::Sender<Report>>,
    ) -> Result<RequestPermit, http::Response<String>> {
        let refuse = |asked: &Asked, path: Option<&str>, denial: Denial| {
            denial.response(Some((&asked.passage, asked.method.as_str(), path.unwrap_or_default())))
        };
        self.note_cancellation(&asked);
        let (mut lease, mut settings) = self.lease();
        let (mut event, mut approval) = (asked.event(&settings), None);
        let mut examined = asked.examine(&settings, None, &mut event);
        if examined.as_ref().is_err_and(Denial::is_ask) {
            drop(examined);
            let path = event.target.clone();
            let held = Box::pin(self.hold_request(event, &mut asked, unread, reporter)).await;
            approval = held.map_err(|denial| refuse(&asked, path.as_deref(), denial))?;
            (lease, settings) = self.lease();
            event = asked.event(&settings);
            examined = asked.examine(&settings, approval.as_ref(), &mut event);
        }
        let (passage, is_mcp) = (&asked.passage, event.protocol.as_deref() == Some("mcp"));
        let outcome = async {
            let mut examined = examined?;
            if is_mcp {
                Box::pin(self.check_pins(&asked, event.target.as_deref().unwrap_or_default())).await?;
            }
            let reach = &examined.endpoint.reach;
            let naming = if asked.route.is_some() { Naming::Operator } else { Naming::Agent(reach) };
            let vetted = passage.vet(dialler, passage.policy(&settings)?, naming).await?;
            self.rates.spend(&settings, &passage.caller, "", "").map_err(Denial::over_rate)?;
            let mut lent = Lent::default();
            if let Some(accounts) = tokens::wanted(&settings, &examined.injection.used) {
                lent = Box::pin(Lent::of(accounts, dialler)).await?;
                examined = asked.examine(&settings, approval.as_ref(), &mut event)?;
            }
            event.credentials.clone_from(&examined.injection.used);
            Ok((examined, vetted, lent))
        };
        let outcome = outcome.await;
        let path = if outcome.is_err() { event.target.clone() } else { None };
        let outcome = self.note_outcome(&mut event, outcome, || asked.for_draft());
        let concluded = Recorded::with(outcome, self.record_among_others(event).await);
        let ((examined, vetted, tokens), recorded) =
            concluded.map_err(|denial| refuse(&asked, path.as_deref(), denial))?;
        let Examined { target, injection, redacted, may_know_secrets, .. } = examined;
        let grant = Grant {
            scrubber: may_know_secrets.then(|| settings.scrubber.clone()),
            has_credentials: !injection.used.is_empty(),
            tokens,
            lists_tools: is_mcp && asked.may_list_tools(),
            asked,
            vetted,
            approval,
            lease,
        };
        Ok(RequestPermit { grant: Arc::new(grant), target, injection, redacted, recorded })
    }

    /// Returns when a reload has brought settings that would refuse the request.
    pub(crate) async fn request_revoked(&self, grant: &Grant) -> Denial {
        let Grant { asked, vetted, lease, .. } = grant;
        self.until_refused(lease, |settings| {
            let mut event = asked.event(settings);
            let outcome = asked.examine(settings, grant.approval.as_ref(), &mut event).and_then(|examined| {
                if grant.has_credentials && examined.injection.used.is_empty() {
                    return Err(Denial::by_policy("the request no longer gets its credential"));
                }
                Ok(vetted.check(asked.passage.policy(settings)?, asked.passage.destination())?)
            });
            (event, outcome)
        })
        .await
    }
}

impl RequestPermit {
    /// The request to send, with its secrets. `streamed` is the body, unless all of it was read. `adapt` may
    /// change how the response is asked for.
    pub(crate) fn into_request(
        self,
        streamed: Option<Body>,
        adapt: impl FnOnce(&mut HeaderMap),
    ) -> Result<Request<Body>, Denial> {
        let asked = &self.grant.asked;
        let whole = self.redacted.as_ref().or(asked.body.as_ref());
        let mut request =
            Request::new(whole.cloned().map(body::full).or(streamed).unwrap_or_else(body::empty));
        let malformed = || Denial::malformed("the target is not a valid URL");
        *request.uri_mut() = self.target.try_into().map_err(|_| malformed())?;
        *request.method_mut() = asked.method.clone();
        asked.passage.caller.owner().mark(&mut request);
        let headers = request.headers_mut();
        headers.clone_from(&asked.headers);
        headers.insert(
            HOST,
            asked.passage.place.authority(asked.is_secure).try_into().map_err(|_| malformed())?,
        );
        if let Some(body) = whole.filter(|body| !body.is_empty()) {
            headers.insert(CONTENT_LENGTH, body.len().into());
        }
        adapt(headers);
        self.injection.apply(&self.recorded, &mut request, whole)?;
        Ok(request)
    }
}
