//! Keeps an MCP client in transit informed while its request is held.
//!
//! Progress needs an event stream, whose head must go out before the upstream has said anything. So from the first
//! report on, the real response is carried inside that stream, and its status and headers are lost.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Method, Request};
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Frame;
use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::jsonrpc::{Message, Reply};
use tokio::sync::mpsc;

use super::body::{self, Body, Gathered};
use super::{Response, headers, reply};
use crate::pipeline::{Report, code};

const EVENTS: &str = "text/event-stream";

/// Whether it could be an MCP request. No other pays for any of this.
pub(super) fn takes_events<B>(request: &Request<B>) -> bool {
    let is_events =
        |kind: &[u8]| kind.get(..EVENTS.len()).is_some_and(|it| it.eq_ignore_ascii_case(EVENTS.as_bytes()));
    let offers_events = |kinds: &HeaderValue| headers::members(kinds.as_bytes()).any(is_events);
    request.method() == Method::POST && request.headers().get_all(ACCEPT).iter().any(offers_events)
}

/// The response itself, unless a report comes first. A reply that is not a stream may have `limit` bytes.
pub(super) async fn with_reports(
    mut response: BoxFuture<'static, Response>,
    mut reports: mpsc::Receiver<Report>,
    limit: usize,
) -> Response {
    let Report { id, note } = tokio::select! {
        biased;
        response = &mut response => return response,
        Some(first) = reports.recv() => first,
    };
    let rest = stream::unfold(Some((response, reports, id)), move |waiting| async move {
        let (mut response, mut reports, id) = waiting?;
        Some(tokio::select! {
            biased;
            response = &mut response => (as_events(response, id, limit).await, None),
            Some(report) = reports.recv() => (event(&report.note.to_line()), Some((response, reports, id))),
        })
    });
    let first = event(&note.to_line());
    let frames = stream::iter([first]).chain(rest).flat_map(BodyStream::new);
    let frames = frames.filter(|frame| std::future::ready(frame.as_ref().map_or(true, Frame::is_data)));
    let mut response = Response::new(body::boxed(StreamBody::new(frames)));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(EVENTS));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// JSON has line ends only as white space.
fn event(json: &[u8]) -> Body {
    let one_line = json.iter().filter(|byte| !b"\r\n".contains(byte));
    body::full(b"data: ".iter().chain(one_line).chain(b"\n\n").copied().collect::<Bytes>())
}

async fn as_events(response: Response, id: JsonBuf, limit: usize) -> Body {
    let (mut parts, body) = response.into_parts();
    let whole = match reply::decode(&mut parts, body) {
        Ok(body) if parts.status.is_success() && headers::media_type(&parts.headers) == EVENTS => {
            return body;
        }
        Ok(body) => body::gather(body, limit).await.ok(),
        Err(_) => None,
    };
    let json = match &whole {
        Some(Gathered::Whole(bytes, _)) => Json::parse(bytes).ok(),
        _ => None,
    };
    if let Some(reply) = json.filter(|json| json.get("id") == Some(id.as_json())) {
        return event(reply.text().as_bytes());
    }
    let code = if parts.status == http::StatusCode::FORBIDDEN { code::DENIED } else { code::UNAVAILABLE };
    let reply = match json.and_then(|json| json.get("message")?.as_str()) {
        Some(message) => Reply::error(code, &message),
        None => {
            Reply::error(code, &format!("The server answered {} with no reply to this request", parts.status))
        }
    };
    event(&Message::Response { id, reply }.to_line())
}
