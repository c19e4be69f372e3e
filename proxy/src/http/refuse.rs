//! Refusing a request whose body has not been read.
//!
//! A body that is dropped resets its connection, or its HTTP/2 stream, and the client may never see why.

use std::time::Duration;

use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT};
use http::{HeaderValue, Request, Version};
use http_body_util::BodyExt;
use hyper::body::Body as _;

use super::Response;
use super::body::{self, Body};
use crate::pipeline::Denial;

/// How long the body of a refused request is read for, so that its client gets to see the refusal.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

/// Answers a request that never reaches the pipeline.
pub(crate) fn turn_away(request: Request<Body>, denial: &Denial) -> Response {
    answer_unread(request, denial.response(None).map(body::full))
}

/// The same, in a door's own words.
pub(crate) fn answer_unread(request: Request<Body>, refusal: Response) -> Response {
    let (parts, incoming) = request.into_parts();
    let unread = (!incoming.is_end_stream()).then_some(incoming);
    refuse_unread(refusal, unread, parts.headers.contains_key(EXPECT), parts.version)
}

/// `is_waiting` if the client expects to be asked for its body.
pub(super) fn refuse_unread(
    mut refusal: Response,
    mut unread: Option<Body>,
    is_waiting: bool,
    version: Version,
) -> Response {
    if !is_waiting || unread.is_none() {
        unread.into_iter().for_each(drain);
        return refusal;
    }
    // The client may send its body or not, so the connection is of no further use. It is read only once the refusal
    // is on its way, since reading it any sooner would ask for it.
    let length = refusal.body().size_hint().exact();
    refusal.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
    if version < Version::HTTP_2 {
        refusal.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    let then_drain = move |frame| {
        unread.take().into_iter().for_each(drain);
        frame
    };
    refusal.map(|text| body::boxed(text.map_frame(then_drain)))
}

pub(super) fn drain(mut body: Body) {
    tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, async move {
        while let Some(Ok(_)) = body.frame().await {}
    }));
}
