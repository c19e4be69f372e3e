//! One HTTP request, from its head to its response.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_LENGTH, EXPECT, HOST, SEC_WEBSOCKET_EXTENSIONS, TE, UPGRADE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::upgrade::OnUpgrade;
use reeve_policies::network::is_method_override;
use tokio::sync::mpsc;

use super::body::{self, Body};
use super::reply::Reply;
use super::tap::Ambiguous;
use super::{Response, advisor, headers, waiting, websocket};
use crate::Gateway;
use crate::credentials::is_credential_header;
use crate::dial::{Place, Wire};
use crate::pipeline::{Asked, Denial, Grant, Passage, Report, RequestPermit};
use crate::settings::Route;
use crate::shares::Tab;
use crate::telemetry::{Context, Observation};

/// How long the body of a refused request is read for, so that its client gets to see the refusal.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

/// How a request came, and where it goes.
#[derive(Clone)]
pub(crate) struct Way {
    pub(crate) passage: Arc<Passage>,
    pub(crate) is_secure: bool,
    pub(crate) route: Option<Arc<Route>>,
}

pub(crate) async fn exchange(gateway: Arc<Gateway>, way: Way, request: Request<Incoming>) -> Response {
    if !waiting::takes_events(&request) {
        return observe(gateway, way, request, None).await;
    }
    let ((reporter, reports), limit) =
        (mpsc::channel(1), gateway.pipeline.settings().limits.max_message_bytes);
    waiting::with_reports(Box::pin(observe(gateway, way, request, Some(reporter))), reports, limit).await
}

/// Up to the real response, which a held request gets after the head that carries its progress.
async fn observe(
    gateway: Arc<Gateway>,
    way: Way,
    mut request: Request<Incoming>,
    reporter: Option<mpsc::Sender<Report>>,
) -> Response {
    let parent = || Context::in_headers(request.headers());
    let Some(observation) = Observation::begin(&gateway, request.method().as_str(), false, parent) else {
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
    gateway: Arc<Gateway>,
    way: Way,
    request: Request<Incoming>,
    reporter: Option<mpsc::Sender<Report>>,
) -> Response {
    // An HTTP/2 client can ignore being told that its tunnel is closing.
    if way.passage.caller.has_expired() {
        let denial = Denial::by_policy("the token that opened this tunnel has expired; open a new one");
        let denial = gateway.pipeline.deny(
            &way.passage,
            request.method().as_str(),
            Some(request.uri().path()),
            denial,
        );
        return turn_away(request, &denial);
    }
    let tab = match gateway.pipeline.open_tab(
        &way.passage,
        request.method().as_str(),
        Some(request.uri().path()),
        1,
    ) {
        Ok(tab) => tab,
        Err(denial) => return turn_away(request, &denial),
    };
    if way.passage.is_to_advisor() && way.route.is_none() {
        return Box::pin(advisor::answer(&gateway, &way.passage, request)).await;
    }
    judge_and_forward(gateway, way, tab, request, reporter).await
}

async fn judge_and_forward(
    gateway: Arc<Gateway>,
    way: Way,
    tab: Tab,
    request: Request<Incoming>,
    reporter: Option<mpsc::Sender<Report>>,
) -> Response {
    let (mut parts, incoming) = request.into_parts();
    let (pipeline, mut body) = (&gateway.pipeline, Some(body::boxed(incoming)));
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
            let upgrade = parts.extensions.remove::<OnUpgrade>();
            let forwarded = forward(&gateway, permit, body, upgrade, parts.version).await;
            forwarded.unwrap_or_else(|denial| {
                denial.response(Some((&way.passage, parts.method.as_str(), parts.uri.path()))).map(body::full)
            })
        }
        Err(refusal) => refuse_unread(refusal, body, is_waiting, parts.version),
    }
}

/// Answers a request that never reaches the pipeline.
pub(crate) fn turn_away(request: Request<Incoming>, denial: &Denial) -> Response {
    let (parts, incoming) = request.into_parts();
    let unread = (!incoming.is_end_stream()).then(|| body::boxed(incoming));
    refuse_unread(denial.response(None), unread, parts.headers.contains_key(EXPECT), parts.version)
}

fn refuse_unread(
    mut refusal: http::Response<String>,
    mut unread: Option<Body>,
    is_waiting: bool,
    version: Version,
) -> Response {
    if !is_waiting || unread.is_none() {
        unread.into_iter().for_each(drain);
        return refusal.map(body::full);
    }
    // The client may send its body or not, so the connection is of no further use. It is read only once the refusal
    // is on its way, since reading it any sooner would ask for it.
    let length = refusal.body().len();
    refusal.headers_mut().insert(CONTENT_LENGTH, length.into());
    if version < Version::HTTP_2 {
        refusal.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    let then_drain = move |frame| {
        unread.take().into_iter().for_each(drain);
        frame
    };
    refusal.map(|text| body::boxed(body::full(text).map_frame(then_drain)))
}

/// Closing a connection with bytes unread would reset it, and the client would never see why.
pub(crate) fn drain(mut body: Body) {
    tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, async move {
        while let Some(Ok(_)) = body.frame().await {}
    }));
}

/// Headers that will not be sent go first, so that no rule is satisfied by one.
fn normalise(way: &Way, tab: Tab, parts: &mut Parts) -> Result<Asked, Denial> {
    let Way { passage, is_secure, route } = way.clone();
    if parts.extensions.get::<Ambiguous>().is_some() || !headers::is_plainly_framed(&parts.headers) {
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
    if !headers.contains_key(HOST) {
        headers.extend(passage.place.authority(is_secure).try_into().ok().map(|host| (HOST, host)));
    }
    let target = parts
        .uri
        .query()
        .map_or_else(|| parts.uri.path().into(), |query| format!("{}?{query}", parts.uri.path()));
    Ok(Asked { passage, is_secure, route, method: parts.method.clone(), target, headers, body: None, tab })
}

async fn forward(
    gateway: &Arc<Gateway>,
    permit: RequestPermit,
    streamed: Option<Body>,
    upgrade: Option<OnUpgrade>,
    version: Version,
) -> Result<Response, Denial> {
    let grant = permit.grant.clone();
    let asked = &grant.asked;
    let upgrade =
        upgrade.filter(|_| asked.method == Method::GET && headers::asks_for_websocket(&asked.headers));
    let wire = match (asked.is_secure, upgrade.is_some()) {
        (true, true) => Wire::TlsUpgrade,
        (true, false) => Wire::Tls,
        (false, true) => Wire::PlainUpgrade,
        (false, false) if version == Version::HTTP_2 && asked.route.is_none() => Wire::PlainHttp2,
        (false, false) => Wire::Plain,
    };
    let streamed = streamed.map(|body| while_permitted(gateway, &grant, without_unjudged_trailers(body)));
    let mut reply = Reply::new(gateway, &grant);
    let request = permit.into_request(streamed, |headers| {
        reply.ask(headers);
        adapt_upgrade(headers, upgrade.is_some());
        // HTTP/2 always takes trailers, and an HTTP/1.1 server must be told.
        if version == Version::HTTP_2 {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
    })?;
    let dialler = gateway.dialler();
    let answered = async {
        let response = dialler.request(&grant.vetted, wire, request).await.map_err(|cause| {
            Denial::unreachable(gateway.pipeline.settings().scrubber.scrub_text(&cause).into_owned())
        })?;
        if response.status() == StatusCode::UNAUTHORIZED && grant.has_credentials {
            gateway.note_rejected_credential();
            grant.tokens.doubt();
        }
        match (response.status(), upgrade) {
            (StatusCode::SWITCHING_PROTOCOLS, Some(client)) => {
                websocket::open(gateway, &grant, client, response)
            }
            (StatusCode::SWITCHING_PROTOCOLS, None) => {
                Err(Denial::unreachable("the upstream switched protocols unasked"))
            }
            _ => reply.pass(response).await,
        }
    };
    tokio::select! {
        biased;
        denial = gateway.pipeline.request_revoked(&grant) => Err(denial),
        response = answered => response,
    }
}

/// A compressed message could be neither judged nor scrubbed, so no extension is offered.
fn adapt_upgrade(headers: &mut HeaderMap, is_websocket: bool) {
    if is_websocket {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    } else {
        headers.remove(UPGRADE);
    }
}

/// Trailers come after the request was judged, and some servers read them as headers.
fn without_unjudged_trailers(body: Body) -> Body {
    body::boxed(body.map_frame(|mut frame| {
        if let Some(trailers) = frame.trailers_mut() {
            let unwanted: Vec<_> = trailers
                .keys()
                .filter(|name| is_credential_header(name) || is_method_override(name.as_str()))
                .cloned()
                .collect();
            unwanted.iter().for_each(|name| drop(trailers.remove(name)));
        }
        frame
    }))
}

/// Breaks off a body when a reload takes its request's permission away.
pub(super) fn while_permitted(gateway: &Arc<Gateway>, grant: &Arc<Grant>, body: Body) -> Body {
    let (gateway, grant) = (gateway.clone(), grant.clone());
    body::until(body, Box::pin(async move { gateway.pipeline.request_revoked(&grant).await.into() }))
}
