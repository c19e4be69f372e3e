//! One HTTP request, in order: it is observed, normalised, given a permit by the pipeline, and forwarded.

use std::pin::pin;
use std::sync::Arc;

use http::header::{AUTHORIZATION, EXPECT, Entry, HOST};
use http::request::Parts;
use http::{HeaderMap, Method, Request};
use hyper::body::Body as _;
use tokio::sync::mpsc;

use super::body::{self, Body};
use super::forward::forward;
use super::refuse::{refuse_unread, turn_away};
use super::{Peekable, Response, advisor, headers, serve, waiting};
use crate::Gateway;
use crate::dial::Place;
use crate::pipeline::{Asked, Denial, Passage, Report};
use crate::settings::Route;
use crate::shares::Tab;
use crate::telemetry::{Context, Observation};

/// How a request came, and where it goes.
#[derive(Clone)]
pub(crate) struct Way {
    pub(crate) passage: Arc<Passage>,
    pub(crate) is_secure: bool,
    pub(crate) route: Option<Arc<Route>>,
}

pub(crate) async fn exchange(gateway: &Arc<Gateway>, way: Way, request: Request<Body>) -> Response {
    if !waiting::takes_events(&request) {
        return observe(gateway, way, request, None).await;
    }
    let ((reporter, reports), limit) =
        (mpsc::channel(1), gateway.pipeline.settings().limits.max_message_bytes);
    let gateway = gateway.clone();
    let response = Box::pin(async move { observe(&gateway, way, request, Some(reporter)).await });
    waiting::with_reports(response, reports, limit).await
}

/// Up to the real response, which a held request gets after the head that carries its progress.
async fn observe(
    gateway: &Arc<Gateway>,
    way: Way,
    mut request: Request<Body>,
    reporter: Option<mpsc::Sender<Report>>,
) -> Response {
    let parent = || Context::in_headers(request.headers());
    let Some(observation) = Observation::begin(gateway, request.method().as_str(), false, parent) else {
        return answer(gateway, way, request, reporter).await;
    };
    // Before it is judged, so that what is judged is sent. A request with no trace is told of none.
    if let Some(own) = observation.in_place_of_parent().filter(|_| !signs_its_trace(request.headers())) {
        own.write(request.headers_mut());
    }
    Box::pin(observation.of_request(Box::pin(answer(gateway, way, request, reporter)))).await
}

/// As AWS's signatures and RFC 9421's list the headers that they cover.
fn signs_its_trace(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(AUTHORIZATION).iter().chain(headers.get_all("signature-input"));
    lists.filter_map(|list| list.to_str().ok()).any(|list| list.contains("traceparent"))
}

async fn answer(
    gateway: &Arc<Gateway>,
    way: Way,
    request: Request<Body>,
    reporter: Option<mpsc::Sender<Report>>,
) -> Response {
    let (pipeline, method, path) = (&gateway.pipeline, request.method().as_str(), Some(request.uri().path()));
    // An HTTP/2 client can ignore being told that its tunnel is closing.
    let tab = if way.passage.caller.has_expired() {
        let denial = Denial::by_policy("the token that opened this tunnel has expired; open a new one");
        Err(pipeline.deny(&way.passage, method, path, denial))
    } else {
        pipeline.open_tab(&way.passage, method, path, 1)
    };
    let tab = match tab {
        Ok(tab) => tab,
        Err(denial) => return turn_away(request, &denial),
    };
    if way.passage.is_to_advisor() && way.route.is_none() {
        return Box::pin(advisor::answer(gateway, &way.passage, request)).await;
    }
    judge_and_forward(gateway, way, tab, request, reporter).await
}

async fn judge_and_forward(
    gateway: &Arc<Gateway>,
    way: Way,
    tab: Tab,
    request: Request<Body>,
    reporter: Option<mpsc::Sender<Report>>,
) -> Response {
    let (mut parts, incoming) = request.into_parts();
    let (pipeline, mut body) = (&gateway.pipeline, Some(incoming));
    // Reading the body of such a request would ask for it.
    let mut is_waiting = parts.headers.contains_key(EXPECT);
    let refuse = |parts: &Parts, denial| {
        let (method, path) = (parts.method.as_str(), parts.uri.path());
        pipeline.deny(&way.passage, method, Some(path), denial).response(Some((&way.passage, method, path)))
    };
    let admitted = async {
        let mut asked = normalise(&way, tab, &mut parts).map_err(|denial| refuse(&parts, denial))?;
        if body.take_if(|body| body.is_end_stream()).is_some() {
            asked.body = Some(Default::default());
        } else if let Some(limit) = pipeline.body_limit(&asked)
            && let Some(unread) = &body
        {
            is_waiting &= unread.size_hint().lower() > limit as u64;
            asked.read_body(&mut body, limit).await.map_err(|denial| refuse(&parts, denial))?;
        }
        let (dialler, length) = (gateway.dialler(), asked.body.as_ref().map_or(0, |body| body.len()));
        let admitting = pin!(pipeline.admit_request(&dialler, asked, &mut body, reporter));
        pipeline.shares.pace(&way.passage.caller, length, admitting).await
    };
    match admitted.await {
        Ok(permit) => {
            let forwarded = forward(gateway, permit, body, parts.version).await;
            forwarded.unwrap_or_else(|denial| {
                denial.response(Some((&way.passage, parts.method.as_str(), parts.uri.path()))).map(body::full)
            })
        }
        Err(refusal) => refuse_unread(refusal.map(body::full), body, is_waiting, parts.version),
    }
}

/// Headers that will not be sent go first, so that no rule is satisfied by one.
fn normalise(way: &Way, tab: Tab, parts: &mut Parts) -> Result<Asked, Denial> {
    let Way { passage, is_secure, route } = way.clone();
    if !headers::is_plainly_framed(&parts.headers) || headers::is_framed_twice(&parts.headers) {
        return Err(Denial::malformed(
            "the body must have either a Content-Length or chunked Transfer-Encoding",
        ));
    }
    if parts.method == Method::CONNECT {
        return Err(Denial::by_policy("a tunnel cannot be opened inside a tunnel, or on a route"));
    }
    let names_place = |authority: &str| {
        Place::parse(authority, Some(passage.place.port)).is_ok_and(|it| it == passage.place)
    };
    if !parts.uri.authority().is_none_or(|authority| names_place(authority.as_str())) {
        return Err(Denial::wrong_authority("the request's URL names another destination"));
    }
    let mut headers = std::mem::take(&mut parts.headers);
    headers::strip_hop(&mut headers);
    headers::remove_if(&mut headers, headers::retargets);
    if let Entry::Vacant(host) = headers.entry(HOST) {
        let own = passage.place.authority(is_secure).try_into();
        host.insert(own.map_err(|_| Denial::malformed("the destination's name cannot be sent"))?);
    }
    let target = parts
        .uri
        .query()
        .map_or_else(|| parts.uri.path().into(), |query| [parts.uri.path(), "?", query].concat());
    Ok(Asked { passage, is_secure, route, method: parts.method.clone(), target, headers, body: None, tab })
}

/// Serves the requests that all come by one way.
pub(super) async fn exchange_all(gateway: &Arc<Gateway>, way: Way, client: Peekable, is_h2: bool) {
    let (lapse, shared) = (gateway.lapse(&way.passage.caller), Arc::new((gateway.clone(), way)));
    let answer = |request| {
        let shared = shared.clone();
        async move { exchange(&shared.0, shared.1.clone(), request).await }
    };
    serve(client, is_h2, lapse, answer).await;
}
