//! What the targets in `fuzz/` need of this crate's private parts. No release is built with it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http::header::{CONTENT_RANGE, CONTENT_TYPE, RANGE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::network::{Destination, Route};
use tokio::io::AsyncRead;

use crate::credentials::{Cover, Injection, Provider, Scrubber, Site, StreamScrubber};
use crate::dial::Place;
use crate::framing::{EventReader, Lines, Piece, Sighting, Sniffer};
use crate::http::range::Wanted;
use crate::http::{body, listing};
pub use crate::http1::oracle::{check_requests, check_response};
use crate::oauth::Challenge;
pub use crate::oidc::fuzzing::subject_of;

/// What a stream of server-sent events comes to.
#[derive(Debug, Default, PartialEq)]
pub struct Events {
    /// Each one's name, and its data unless that is over the limit.
    pub all: Vec<(String, Option<Vec<u8>>)>,
    pub last_id: Option<String>,
    pub retry: Option<Duration>,
}

pub fn events(pieces: &[&[u8]], limit: usize) -> Events {
    let mut reader = EventReader::new(limit);
    let all = pieces.iter().flat_map(|piece| reader.feed(piece)).map(|it| (it.name, kept(it.data))).collect();
    Events { all, last_id: reader.last_id, retry: reader.retry }
}

/// Each line, unless it is over the limit.
pub async fn lines(input: impl AsyncRead + Unpin, limit: usize) -> Vec<Option<Vec<u8>>> {
    let (mut reader, mut lines) = (Lines::new(input, limit), Vec::new());
    while let Ok(Some(line)) = reader.next().await {
        lines.push(kept(line));
    }
    lines
}

fn kept(piece: Piece) -> Option<Vec<u8>> {
    if let Piece::Whole(bytes) = piece { Some(bytes) } else { None }
}

/// The id of a message, found without parsing it, and whether it is a request.
pub fn sniff(message: &[u8]) -> Option<(JsonBuf, bool)> {
    match Sniffer::sight(message) {
        Sighting::Request(id) => Some((id, true)),
        Sighting::Response(id) => Some((id, false)),
        Sighting::Unknown => None,
    }
}

/// What a client gets of a successful reply that may list tools, and whether that is the whole reply.
pub async fn filter_tools(
    route: &'static Route<'static, 'static>,
    media_type: &'static str,
    pieces: &[&[u8]],
    limit: usize,
) -> (Vec<u8>, bool) {
    let (mut head, ()) = Response::new(()).into_parts();
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    read(listing::filter_with(route, limit, &head, body_of(pieces))).await
}

/// What a client that sent this `Range` gets of an upstream's part: a `Content-Range`, and bytes.
pub async fn narrow(
    range: HeaderValue,
    part: HeaderValue,
    pieces: &[&[u8]],
) -> Option<(HeaderValue, Vec<u8>)> {
    let wanted = Wanted::widen(&mut HeaderMap::from_iter([(RANGE, range)]))?;
    let (mut head, ()) = Response::new(()).into_parts();
    head.headers.insert(CONTENT_RANGE, part);
    let (bytes, _) = read(wanted.narrow(&mut head, body_of(pieces))?).await;
    Some((head.headers.remove(CONTENT_RANGE)?, bytes))
}

fn body_of(pieces: &[&[u8]]) -> body::Body {
    let frames = pieces.iter().map(|piece| Ok::<_, body::Error>(Frame::data(Bytes::copy_from_slice(piece))));
    body::boxed(StreamBody::new(stream::iter(frames.collect::<Vec<_>>())))
}

/// Its bytes, and whether it ended well.
async fn read(mut body: body::Body) -> (Vec<u8>, bool) {
    let mut got = Vec::new();
    loop {
        match body.frame().await {
            Some(Ok(frame)) => got.extend(frame.into_data().unwrap_or_default()),
            end => return (got, end.is_none()),
        }
    }
}

impl listing::Sieve for &'static Route<'static, 'static> {
    async fn sift(&self, result: Json<'_>) -> Option<JsonBuf> {
        self.filter_tools(result)
    }
}

/// Where a `WWW-Authenticate` header says that the metadata is, its scopes, and whether it wants more of those.
pub fn challenge(header: HeaderValue) -> (Option<String>, Vec<String>, bool) {
    let challenge = Challenge::of(&HeaderMap::from_iter([(WWW_AUTHENTICATE, header)]));
    (challenge.resource_metadata, challenge.scopes, challenge.wants_more_scopes)
}

/// With a `*` for each byte of a secret.
pub fn star_whole(scrubber: &Scrubber, bytes: &[u8]) -> Bytes {
    scrubber.scrub_whole(Bytes::copy_from_slice(bytes), Cover::Stars)
}

pub fn scrub_stream(scrubber: &Arc<Scrubber>, pieces: &[&[u8]], with_stars: bool) -> Vec<u8> {
    let cover = if with_stars { Cover::Stars } else { Cover::Placeholder };
    let (mut stream, mut scrubbed) = (StreamScrubber::new(scrubber.clone(), cover), Vec::new());
    pieces.iter().for_each(|piece| scrubbed.extend(stream.feed(Bytes::copy_from_slice(piece)).concat()));
    scrubbed.extend(&stream.finish());
    scrubbed
}

/// The parts of a request that have had a placeholder filled.
#[derive(Debug, Default, PartialEq)]
pub struct Injected {
    pub headers: Vec<(HeaderName, String)>,
    pub target: Option<String>,
    pub body: Option<String>,
}

/// A request over TLS, from a caller who holds every provider. Each error is what that caller would be told.
pub struct Outbound<'a> {
    pub providers: &'a [Arc<Provider>],
    pub destination: &'a Destination<'a>,
    pub route: &'a Route<'a, 'a>,
}

impl Outbound<'_> {
    pub fn request(&self, query: Option<&str>, headers: &HeaderMap, body: &[u8]) -> Result<Injected, String> {
        self.plan(|site| {
            let mut plan = site.plan_head(headers, query, None)?;
            site.plan_body(headers, body, &mut plan).map(|()| plan)
        })
    }

    pub fn message(&self, text: &str) -> Result<Injected, String> {
        self.plan(|site| site.plan_message(text))
    }

    fn plan<E: ToString>(&self, plan: impl Fn(Site<'_>) -> Result<Injection, E>) -> Result<Injected, String> {
        let site = Site {
            providers: self.providers,
            held: None,
            place: &Place { host: self.destination.host.clone(), port: self.destination.port },
            endpoint: self.route.endpoint(),
            path: Some(self.route.path()),
            is_private: true,
        };
        plan(site).map(Injection::unseal).map_err(|denial| denial.to_string())
    }
}
