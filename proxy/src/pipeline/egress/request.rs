//! Permits for HTTP requests.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderMap, Request};
use reeve_policies::network::DEFAULT_MAX_BODY_BYTES;
use tokio::sync::mpsc;

use super::asked::Examined;
use super::tokens::{self, Lent};
use super::{Asked, Denial, Lease, Recorded, Report, middleware};
use crate::credentials::{Injection, MAX_REWRITTEN_BYTES, Scrubber, is_rewritable, signs_body};
use crate::dial::{Dialler, Naming, Vetted};
use crate::http::body::{self, Body};
use crate::http::headers;
use crate::pipeline::{Approval, Pipeline};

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
        let mut lists_tools = false;
        let outcome = async {
            let examined = examined.as_mut().map_err(|denial| denial.clone())?;
            if is_mcp {
                let (tools, path) = (asked.tool_use(), event.target.as_deref().unwrap_or_default());
                lists_tools = tools.may_list;
                self.check_pins(&asked, path, &tools.called).await?;
            }
            let reach = &examined.endpoint.reach;
            let naming = if asked.route.is_some() { Naming::Operator } else { Naming::Agent(reach) };
            let vetted = passage.vet(dialler, passage.policy(&settings)?, naming).await?;
            self.rates.spend(&settings, &passage.caller, "", "").map_err(Denial::over_rate)?;
            let mut lent = Lent::default();
            if let Some(accounts) = tokens::wanted(&settings, &examined.injection.used) {
                lent = Box::pin(Lent::of(accounts, dialler)).await?;
                *examined = asked.examine(&settings, approval.as_ref(), &mut event)?;
            }
            event.credentials = take(&mut examined.injection.used);
            Ok((examined, vetted, lent))
        };
        let outcome = outcome.await;
        let has_credentials = !event.credentials.is_empty();
        let path = if outcome.is_err() { event.target.clone() } else { None };
        let outcome = self.note_outcome(&mut event, outcome, || asked.for_draft());
        let concluded = Recorded::with(outcome, self.record_among_others(event).await);
        let ((examined, vetted, tokens), recorded) =
            concluded.map_err(|denial| refuse(&asked, path.as_deref(), denial))?;
        let Examined { target, injection, redacted, may_know_secrets, .. } = examined;
        let (target, injection, redacted) = (take(target), take(injection), redacted.take());
        let grant = Grant {
            scrubber: may_know_secrets.then(|| settings.scrubber.clone()),
            has_credentials,
            tokens,
            lists_tools,
            asked,
            vetted,
            approval,
            lease,
        };
        Ok(RequestPermit { grant: Arc::new(grant), target, injection, redacted, recorded })
    }

    /// Removes the trailers that a rule would have looked at. Where the request has no route any more, any might.
    pub(crate) fn remove_judged(&self, grant: &Grant, trailers: &mut HeaderMap) {
        let (asked, policy) = (&grant.asked, self.policy(&grant.asked.passage.caller));
        asked.with_head(|head| match policy.route(&asked.passage.destination(), head) {
            Ok(route) => headers::remove_if(trailers, |name| route.reads_header(name.as_str())),
            Err(_) => trailers.clear(),
        });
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
        let (place, mut hosts) = (&asked.passage.place, asked.headers.get_all(HOST).iter());
        if !hosts.next().is_some_and(|it| place.is_plainly(it.as_bytes(), asked.is_secure))
            || hosts.next().is_some()
        {
            headers.insert(HOST, place.authority(asked.is_secure).try_into().map_err(|_| malformed())?);
        }
        if let Some(body) = whole.filter(|body| !body.is_empty()) {
            headers.insert(CONTENT_LENGTH, body.len().into());
        }
        adapt(headers);
        self.injection.apply(&self.recorded, &mut request, whole)?;
        Ok(request)
    }
}
