//! Streamable HTTP, for both eras on one endpoint. A request without a session says so in its `_meta`.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use http::header::ALLOW;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::jsonrpc::{Call, INVALID_REQUEST, Message, Reply};

use super::request::{EVENT_STREAM, Era, Rejected, accepts, era, invalid, read_body, rejected, too_many};
use super::response::{self, Answer, Exchange, Pending, Response, text};
use crate::Gateway;
use crate::doors::{Input, Rejection, parse};
use crate::framing::Sniffer;
use crate::http::body::Body;
use crate::mcp::headers;
use crate::mcp::protocol::code::{
    HEADER_MISMATCH, METHOD_NOT_FOUND, MISSING_CAPABILITY, UNSUPPORTED_VERSION,
};
use crate::mcp::session::{Arrival, Client, Mount, Outlet, Session, Sessions, Stream};
use crate::pipeline::{Caller, Refusal, code};
use crate::shares::Tab;
use crate::telemetry::Context;

pub(super) struct Endpoint<'a> {
    pub(super) gateway: &'a Arc<Gateway>,
    pub(super) caller: Caller,
    pub(super) mount: Mount,
}

impl Endpoint<'_> {
    pub(super) async fn handle(&self, request: Request<Body>) -> Response {
        let (head, body) = request.into_parts();
        let outcome = match head.method {
            Method::POST => self.post(&head.headers, body).await,
            method => self.manage_session(&method, &head.headers),
        };
        outcome.unwrap_or_else(|(status, rejection)| {
            rejection.record(self.gateway, &self.caller, &self.mount);
            response::json(status, rejection.into_line())
        })
    }

    /// Sessions are all that GET and DELETE are for.
    fn manage_session(&self, method: &Method, headers: &HeaderMap) -> Result<Response, Rejected> {
        let era = era(headers, None).map_err(|reply| rejected(StatusCode::BAD_REQUEST, reply))?;
        match (method, &era) {
            (&Method::GET, Era::Legacy) => {
                let session = self.session(headers)?;
                let stream =
                    session.stream().filter(|_| accepts(headers, EVENT_STREAM)).and_then(Stream::attach);
                let (inlet, stop) =
                    stream.ok_or_else(|| invalid(StatusCode::NOT_ACCEPTABLE, "Accept text/event-stream"))?;
                Ok(response::standing(inlet, stop, self.gateway.lapse(&self.caller)))
            }
            (&Method::DELETE, Era::Legacy) => {
                self.gateway.sessions.close(&*self.session(headers)?);
                Ok(text(StatusCode::OK, ""))
            }
            _ => {
                let mut response =
                    response::error(StatusCode::METHOD_NOT_ALLOWED, INVALID_REQUEST, "Method not allowed");
                let allowed = if matches!(era, Era::Legacy) { "GET, POST, DELETE" } else { "POST" };
                response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
                Ok(response)
            }
        }
    }

    fn session(&self, headers: &HeaderMap) -> Result<Arc<Session>, Rejected> {
        let missing = || {
            invalid(StatusCode::BAD_REQUEST, "The request needs one Mcp-Session-Id; send initialize first")
        };
        let unknown = || {
            rejected(
                StatusCode::NOT_FOUND,
                Reply::error(code::NOT_FOUND, "Session not found; send initialize again"),
            )
        };
        let id = headers::read(headers, &headers::SESSION).ok().flatten().ok_or_else(missing)?;
        self.gateway.sessions.find(&id, &self.caller, &self.mount).ok_or_else(unknown)
    }

    async fn post(&self, headers: &HeaderMap, body: Body) -> Result<Response, Rejected> {
        let limit = self.gateway.pipeline.settings().limits.max_message_bytes;
        let session = self.session(headers).ok();
        let shares = &self.gateway.pipeline.shares;
        let tab = shares.tab(self.caller.owner(), 1);
        let (bytes, tab) = read_body(headers, body, limit, tab, session.clone()).await?;
        let length = bytes.len();
        let work = pin!(async {
            let input = parse(&bytes).map_err(|rejection| {
                session.inspect(|session| session.lose_answer(&Sniffer::sight(&bytes)));
                (StatusCode::BAD_REQUEST, rejection)
            })?;
            drop(bytes);
            let id =
                if let Input::One(Message::Request { id, .. }) = &input { Some(id.clone()) } else { None };
            let outcome = self.take(headers, input, tab).await;
            outcome.map_err(|(status, rejection)| {
                (status, Rejection { id: id.unwrap_or(rejection.id), ..rejection })
            })
        });
        shares.pace(&self.caller, length, work).await
    }

    async fn take(&self, headers: &HeaderMap, input: Input, mut tab: Tab) -> Result<Response, Rejected> {
        let era = era(headers, Some(&input)).map_err(|reply| rejected(StatusCode::BAD_REQUEST, reply))?;
        let (session, client, input) = match (era, input) {
            (Era::Modern(client), input) => {
                (Sessions::sessionless(self.gateway, &self.caller, &self.mount), client.map(Arc::new), input)
            }
            (Era::Legacy, Input::One(Message::Request { id, call }))
                if call.method == "initialize" && self.session(headers).is_err() =>
            {
                return self.initialize(id, call, headers, tab).await;
            }
            (Era::Legacy, input) => {
                let session = self.session(headers)?;
                (session.clone(), session.client().cloned(), input)
            }
        };
        let is_legacy = session.client().is_some();
        let (outlet, mut inlet) = Outlet::new();
        if !accepts(headers, EVENT_STREAM) {
            inlet.close();
        }
        let pending = match (input, client) {
            (Input::One(Message::Request { id, call }), Some(client)) => {
                let mirrored = (!is_legacy).then(|| headers::params_of(headers));
                let lapse = (call.method == "subscriptions/listen").then(|| self.gateway.lapse(&self.caller));
                let arrival = Arrival { client, outlet, mirrored, trace: self.trace(headers) };
                let reply = answer(&session, id, call, arrival, tab);
                match lapse {
                    Some(lapse) => Box::pin(response::unless(lapse, reply).map(Option::flatten)),
                    None => reply,
                }
            }
            (Input::One(message), _) => return Ok(acknowledge(session.accept(message))),
            (Input::Batch(members), _) => {
                tab.occupy(members.len()).map_err(too_many)?;
                let has_requests = members.iter().any(|member| matches!(member, Message::Request { .. }));
                let replies = session.batch(members, &outlet, self.trace(headers).as_ref());
                let replies = replies.map_err(|bad| rejected(StatusCode::BAD_REQUEST, bad))?;
                if !has_requests {
                    return Ok(acknowledge(Ok(())));
                }
                Box::pin(async {
                    Some(Answer::new(Json::NULL.to_buf(), replies.await?, StatusCode::OK, tab))
                })
            }
        };
        Ok(Exchange::new(pending, inlet, is_legacy).respond(headers).await)
    }

    fn trace(&self, headers: &HeaderMap) -> Option<Context> {
        self.gateway.pipeline.settings().traces.as_ref().and_then(|_| Context::in_headers(headers))
    }

    async fn initialize(
        &self,
        id: JsonBuf,
        call: Call,
        headers: &HeaderMap,
        tab: Tab,
    ) -> Result<Response, Rejected> {
        let client =
            Arc::new(Client::of_initialize(&call).map_err(|bad| rejected(StatusCode::BAD_REQUEST, bad))?);
        let (session_id, session) =
            Sessions::open(self.gateway, &self.caller, &self.mount, &client, Stream::detached())
                .map_err(too_many)?;
        // Nothing may come before this reply, so whatever the server says meanwhile waits for the GET stream.
        let (outlet, mut inlet) = Outlet::new();
        inlet.close();
        let arrival = Arrival { client, outlet, mirrored: None, trace: self.trace(headers) };
        let mut response = response::single(answer(&session, id, call, arrival, tab).await, headers);
        if let (false, Ok(session_id)) = (session.is_closed(), session_id.parse()) {
            response.headers_mut().insert(headers::SESSION, session_id);
        }
        Ok(response)
    }
}

/// A modern revision gives some of its errors an HTTP status. A legacy one answers them all with 200.
fn answer(session: &Arc<Session>, id: JsonBuf, call: Call, arrival: Arrival, tab: Tab) -> Pending {
    let is_modern = arrival.client.revision.is_modern();
    let reply = session.request(id.clone(), call, arrival);
    Box::pin(async move {
        let reply = reply.await?;
        let status = match reply.error_code().filter(|_| is_modern) {
            Some(METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            Some(INVALID_REQUEST | HEADER_MISMATCH | MISSING_CAPABILITY | UNSUPPORTED_VERSION) => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        };
        Some(Answer::new(id.clone(), Message::Response { id, reply }.to_line(), status, tab))
    })
}

fn acknowledge(outcome: Result<(), Refusal>) -> Response {
    let Err(refusal) = outcome else { return text(StatusCode::ACCEPTED, "") };
    let status = if matches!(refusal, Refusal::Malformed(_)) {
        StatusCode::BAD_REQUEST
    } else {
        StatusCode::FORBIDDEN
    };
    response::json(status, rejected(status, refusal.into_reply("")).1.into_line())
}
