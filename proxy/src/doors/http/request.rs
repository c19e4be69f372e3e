//! Reads a POST: its body within limits, and which era it is of.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_ENCODING, EXPECT};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use reeve_policies::jsonrpc::{Malformed, Message, Reply};
use reeve_policies::mcp::Revision;
use tokio::time::timeout;

use crate::doors::{Input, Rejection};
use crate::framing::{Gather, Piece, Sighting};
use crate::http::body::Body;
use crate::http::headers::{media_type, members};
use crate::mcp::headers;
use crate::mcp::session::{Client, Session};
use crate::pipeline::Refusal;
use crate::shares::Tab;

pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// For the whole of a request's body.
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// How long the rest of a refused body is read, so that a client which is still writing gets to see the error.
const LINGER: Duration = Duration::from_secs(5);

pub(super) type Rejected = (StatusCode, Rejection);

pub(super) fn rejected(status: StatusCode, reply: impl Into<Reply>) -> Rejected {
    (status, Rejection::new(Sighting::Unknown, reply))
}

pub(super) fn invalid(status: StatusCode, message: &str) -> Rejected {
    rejected(status, Malformed::request(message))
}

pub(super) fn too_many(refusal: Refusal) -> Rejected {
    rejected(StatusCode::TOO_MANY_REQUESTS, refusal.into_reply(""))
}

/// The body is booked on `tab`, if there is one to be had. `session` is told what a body that is refused seemed to be.
pub(super) async fn read_body(
    headers: &HeaderMap,
    mut body: Body,
    limit: usize,
    tab: Result<Tab, Refusal>,
    session: Option<Arc<Session>>,
) -> Result<(Vec<u8>, Tab), Rejected> {
    let too_long = || (StatusCode::PAYLOAD_TOO_LARGE, Rejection::too_long(Sighting::Unknown, limit));
    let mut gathered = Gather::new(limit);
    let read = async {
        let (mut tab, mut length) = (tab.map_err(too_many)?, 0);
        check_media(headers)?;
        if body.size_hint().lower() > limit as u64 {
            return Err(too_long());
        }
        while !gathered.has_overflowed()
            && let Some(frame) = body.frame().await
        {
            let frame = frame.map_err(|_| invalid(StatusCode::BAD_REQUEST, "The body is cut short"))?;
            let Some(chunk) = frame.data_ref() else { continue };
            gathered.push(chunk);
            length += chunk.len();
            tab.hold(length.min(limit)).map_err(too_many)?;
        }
        match (!gathered.has_overflowed()).then(|| gathered.take()) {
            Some(Piece::Whole(bytes)) => Ok((bytes, tab)),
            _ => Err(too_long()),
        }
    };
    let slow = |_| Err(invalid(StatusCode::REQUEST_TIMEOUT, "The body took too long to arrive"));
    let outcome = timeout(BODY_TIMEOUT, read).await.unwrap_or_else(slow);
    if outcome.is_err() && !headers.contains_key(EXPECT) {
        // From here on nothing is kept.
        if let Some(Piece::Whole(start)) = (!gathered.has_overflowed()).then(|| gathered.take()) {
            gathered = Gather::new(0);
            gathered.push(&start);
        }
        tokio::spawn(async move {
            let rest = async {
                while let Some(Ok(frame)) = body.frame().await {
                    frame.data_ref().inspect(|chunk| gathered.push(chunk));
                }
            };
            let _ = timeout(LINGER, rest).await;
            if let (Some(session), Piece::TooLong(sighting)) = (session, gathered.take()) {
                session.lose_answer(&sighting);
            }
        });
    }
    outcome
}

/// Insisting on JSON also means that a page cannot send a request without the browser asking us first.
fn check_media(headers: &HeaderMap) -> Result<(), Rejected> {
    let is_json = media_type(headers) == JSON;
    if !is_json || headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, "The body must be plain application/json"));
    }
    if !accepts(headers, JSON) && !accepts(headers, EVENT_STREAM) {
        return Err(invalid(StatusCode::NOT_ACCEPTABLE, "Accept application/json and text/event-stream"));
    }
    Ok(())
}

pub(super) fn accepts(headers: &HeaderMap, media: &str) -> bool {
    let ranges = headers.get_all(ACCEPT).iter().flat_map(|value| members(value.as_bytes()));
    let mut ranges =
        ranges.filter_map(|range| range.split(|byte| *byte == b';').next()).map(<[u8]>::trim_ascii);
    let covers = |range: &[u8]| {
        range == b"*/*"
            || range.eq_ignore_ascii_case(media.as_bytes())
            || range.strip_suffix(b"*").is_some_and(|kind| media.as_bytes().starts_with(kind))
    };
    ranges.any(covers) || !headers.contains_key(ACCEPT)
}

pub(super) enum Era {
    Legacy,
    /// With the client, for a request.
    Modern(Option<Client>),
}

/// Which era a request is of. Its headers must agree with its body, if it has one.
pub(super) fn era(headers: &HeaderMap, input: Option<&Input>) -> Result<Era, Reply> {
    let in_header = headers::read(headers, &headers::VERSION)?;
    let (call, is_request) = match input {
        Some(Input::One(Message::Request { call, .. })) => (Some(call), true),
        Some(Input::One(Message::Notification(call))) => (Some(call), false),
        _ => (None, false),
    };
    let meta = call.and_then(|call| call.param("_meta")?.as_object()).unwrap_or_default();
    let in_body = Client::named_revision(&meta);
    let (in_header, in_body) = (in_header.as_deref(), in_body.as_deref());
    let is_handshake = in_body.is_none() && call.is_some_and(|call| call.method == "initialize");
    let is_modern = !is_handshake && in_header.into_iter().chain(in_body).any(Client::is_sessionless);
    if is_modern && in_body.is_some() && in_header != in_body {
        return Err(headers::mismatch(&headers::VERSION, "is missing, or disagrees with the body").into());
    }
    if let Some(unknown) = in_header.filter(|named| is_modern && Revision::parse(named).is_none()) {
        return Err(Client::unsupported(unknown));
    }
    if is_modern && input.is_some() && call.is_none() {
        return Err(
            Malformed::request("In this revision a client sends only requests and notifications").into()
        );
    }
    let era = if is_modern {
        Era::Modern(is_request.then(|| Client::of_meta(&meta)).transpose()?)
    } else {
        Era::Legacy
    };
    call.map(|call| headers::check_standard(headers, call, is_modern && is_request)).transpose()?;
    Ok(era)
}
