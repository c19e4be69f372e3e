//! An upstream's response on its way back: decoded, filtered and scrubbed as far as its request needs.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{
    ACCEPT_ENCODING, ALT_SVC, CONTENT_ENCODING, CONTENT_LENGTH, RANGE, TRAILER, TRANSFER_ENCODING, UPGRADE,
};
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use hyper::body::Body as _;

use super::body::{self, Body, Error, Filter, Gathered};
use super::forward::while_permitted;
use super::range::Wanted;
use super::{Response, headers, listing};
use crate::Gateway;
use crate::credentials::{Cover, Scrubber, StreamScrubber};
use crate::pipeline::{Denial, Grant};

/// A body that declares no more than this is scrubbed whole, and keeps a `Content-Length`.
const SMALL_BODY_BYTES: u64 = 64 << 10;
const GRPC: &str = "application/grpc";
const GRPC_ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");
const MAX_CODINGS: usize = 2;

pub(super) struct Reply<'a> {
    gateway: &'a Arc<Gateway>,
    grant: &'a Arc<Grant>,
    range: Option<Wanted>,
}

impl<'a> Reply<'a> {
    pub(super) fn new(gateway: &'a Arc<Gateway>, grant: &'a Arc<Grant>) -> Self {
        Reply { gateway, grant, range: None }
    }

    fn is_read(&self) -> bool {
        self.grant.scrubber.is_some() || self.grant.lists_tools
    }

    /// Asks for a response that can be read.
    pub(super) fn ask(&mut self, request: &mut HeaderMap) {
        if !self.is_read() {
            return;
        }
        match self.grant.asked.method {
            Method::HEAD => {}
            Method::GET if !self.grant.lists_tools => self.range = Wanted::widen(request),
            _ => drop(request.remove(RANGE)),
        }
        let mut accepted = request.get_all(ACCEPT_ENCODING).iter();
        let takes_gzip = self.range.is_none() && accepted.any(|it| headers::lists(it.as_bytes(), "gzip"));
        request
            .insert(ACCEPT_ENCODING, HeaderValue::from_static(if takes_gzip { "gzip" } else { "identity" }));
        if headers::media_type(request).starts_with(GRPC) {
            request.insert("grpc-accept-encoding", HeaderValue::from_static("identity"));
        }
    }

    pub(super) async fn pass(self, response: Response) -> Result<Response, Denial> {
        if !headers::is_plainly_framed(response.headers()) {
            return Err(unreadable("has a transfer coding other than `chunked`"));
        }
        let (mut parts, mut body) = response.into_parts();
        if parts.headers.contains_key(TRANSFER_ENCODING) {
            parts.headers.remove(CONTENT_LENGTH);
        }
        headers::strip_hop(&mut parts.headers);
        parts.headers.remove(UPGRADE);
        // Another way to the same host would lead round the proxy.
        parts.headers.remove(ALT_SVC);
        clean_head(&mut parts, self.grant.scrubber.as_deref());
        if body.is_end_stream() || self.grant.asked.method == Method::HEAD {
            return Ok(Response::from_parts(parts, body));
        }
        if self.is_read() {
            body = decode(&mut parts, body)?;
        }
        if self.grant.lists_tools {
            parts.headers.remove(CONTENT_LENGTH);
            body = listing::filter(self.gateway, self.grant, &parts, body);
        }
        if let Some(scrubber) = &self.grant.scrubber {
            let media_type = headers::media_type(&parts.headers);
            let (length, is_text) = (body.size_hint().exact(), is_text(&media_type));
            let is_partial = parts.status == StatusCode::PARTIAL_CONTENT;
            let is_framed = is_partial || media_type.starts_with(GRPC);
            let is_small = length.is_some_and(|length| length <= SMALL_BODY_BYTES);
            if is_small
                && !is_framed
                && media_type != "text/event-stream"
                && !parts.headers.contains_key(TRAILER)
            {
                let Ok(Gathered::Whole(whole, trailers)) = body::gather(body, usize::MAX).await else {
                    return Err(unreadable("broke off"));
                };
                let cover = if is_text { Cover::Placeholder } else { Cover::Stars };
                return Ok(small(parts, whole, trailers, scrubber, cover));
            }
            let keeps_length = is_framed || length.is_some() && !is_small && !is_text;
            if !keeps_length {
                parts.headers.remove(CONTENT_LENGTH);
            }
            let cover = if keeps_length { Cover::Stars } else { Cover::Placeholder };
            let stream = StreamScrubber::new(scrubber.clone(), cover);
            body =
                body::filtered(body, Scrubbing { stream, scrubber: scrubber.clone(), sequel: Bytes::new() });
            if is_partial {
                let narrowed = self.range.and_then(|range| range.narrow(&mut parts, body));
                body = narrowed.ok_or_else(|| unreadable("is a part other than the one asked for"))?;
            }
        }
        Ok(Response::from_parts(parts, while_permitted(self.gateway, self.grant, body)))
    }
}

fn unreadable(why: &str) -> Denial {
    Denial::unreachable(format!("the upstream's response {why}"))
}

fn is_text(media_type: &str) -> bool {
    media_type.is_empty()
        || media_type.starts_with("text/")
        || ["json", "xml", "urlencoded", "yaml", "javascript"].iter().any(|end| media_type.ends_with(end))
}

fn small(
    mut parts: Parts,
    whole: Bytes,
    trailers: Option<HeaderMap>,
    scrubber: &Scrubber,
    cover: Cover,
) -> Response {
    let (length, whole) = (whole.len(), scrubber.scrub_whole(whole, cover));
    if whole.len() != length {
        parts.headers.insert(CONTENT_LENGTH, whole.len().into());
    }
    let Some(mut trailers) = trailers else { return Response::from_parts(parts, body::full(whole)) };
    scrub_headers(&mut trailers, scrubber);
    let body = http_body_util::BodyExt::with_trailers(body::full(whole), async { Some(Ok(trailers)) });
    Response::from_parts(parts, body::boxed(body))
}

pub(super) fn decode(parts: &mut Parts, mut body: Body) -> Result<Body, Denial> {
    let mut codings = headers::list(&parts.headers, CONTENT_ENCODING);
    codings.retain(|coding| coding != "identity");
    let refusal = || unreadable("is compressed in a way that was not asked for, so it cannot be checked");
    if parts.headers.get_all(GRPC_ENCODING).iter().any(|coding| coding != "identity") {
        return Err(refusal());
    } else if codings.is_empty() {
        return Ok(body);
    }
    if codings.len() > MAX_CODINGS || parts.status == StatusCode::PARTIAL_CONTENT {
        return Err(refusal());
    }
    for coding in codings.iter().rev() {
        body = body::decoded(body, coding).ok_or_else(refusal)?;
    }
    parts.headers.remove(CONTENT_ENCODING);
    parts.headers.remove(CONTENT_LENGTH);
    Ok(body)
}

/// The upstream's own version and reason phrase are not passed on.
pub(super) fn clean_head(parts: &mut Parts, scrubber: Option<&Scrubber>) {
    parts.version = http::Version::default();
    parts.extensions.clear();
    scrubber.into_iter().for_each(|scrubber| scrub_headers(&mut parts.headers, scrubber));
}

fn scrub_headers(headers: &mut HeaderMap, scrubber: &Scrubber) {
    if !scrubber.finds_any(headers.iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()])) {
        return;
    }
    headers::remove_if(headers, |name| scrubber.scrub_bytes(name.as_ref()).is_some());
    for value in headers.values_mut() {
        if let Some(scrubbed) = scrubber.scrub_bytes(value.as_bytes()) {
            *value = scrubbed.try_into().unwrap_or(HeaderValue::from_static(""));
        }
    }
}

struct Scrubbing {
    stream: StreamScrubber,
    scrubber: Arc<Scrubber>,
    sequel: Bytes,
}

impl Filter for Scrubbing {
    async fn feed(&mut self, data: Bytes) -> Result<Bytes, Error> {
        let first;
        [first, self.sequel] = self.stream.feed(data);
        Ok(first)
    }

    fn sequel(&mut self) -> Bytes {
        std::mem::take(&mut self.sequel)
    }

    async fn finish(&mut self) -> Result<Bytes, Error> {
        Ok(self.stream.finish())
    }

    fn trailers(&mut self, trailers: &mut HeaderMap) {
        scrub_headers(trailers, &self.scrubber);
    }
}
