//! Writes a message. Its `Content-Length` or `Transfer-Encoding` is always the one that its body is then held to.

use std::cell::RefCell;
use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::header::{self, CONNECTION, CONTENT_LENGTH, DATE, TRAILER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Version};
use hyper::body::{Body as _, Frame};

use super::{Connection, head};
use crate::http::body::{Body, Error};
use crate::http::headers::{lists, names};

/// These frame, route or authorise a message, or say how to read its body.
const NEVER_TRAILERS: [HeaderName; 12] = [
    header::AUTHORIZATION,
    header::CACHE_CONTROL,
    header::CONTENT_ENCODING,
    header::CONTENT_LENGTH,
    header::CONTENT_RANGE,
    header::CONTENT_TYPE,
    header::HOST,
    header::MAX_FORWARDS,
    header::SET_COOKIE,
    header::TE,
    header::TRAILER,
    header::TRANSFER_ENCODING,
];

/// A message whose head is in its connection's buffer.
pub(super) struct Outgoing {
    body: Body,
    framing: Framing,
}

enum Framing {
    /// What is left. Zero once a body of any kind has ended.
    Length(u64),
    /// With the values of `Trailer`. No trailer is sent that they do not name.
    Chunked(Vec<HeaderValue>),
    UntilClosed,
}

/// Either way the message is incomplete, and the connection must be dropped so that its reader can tell.
pub(super) enum Unsent {
    Body(Error),
    Stream(io::Error),
}

/// What a response must fit, of its request.
pub(super) struct Terms {
    pub(super) method: Method,
    pub(super) version: Version,
    pub(super) takes_trailers: bool,
    /// Writing the response's head may turn it off.
    pub(super) keeps_alive: bool,
}

/// What was among the fields that were written.
#[derive(Default)]
struct Seen {
    length: Option<u64>,
    trailers: Vec<HeaderValue>,
    has_date: bool,
    says_close: bool,
}

impl Outgoing {
    pub(super) fn request(connection: &mut Connection, request: &mut Request<Body>) -> Self {
        let (body, output, url) = (std::mem::take(request.body_mut()), connection.output(), request.uri());
        put(output, [request.method().as_str(), " "]);
        url.scheme_str().into_iter().for_each(|scheme| put(output, [scheme, "://"]));
        url.authority().into_iter().for_each(|authority| put(output, [authority.as_str()]));
        put(output, [url.path()]);
        url.query().into_iter().for_each(|query| put(output, ["?", query]));
        put(output, [" HTTP/1.1\r\n"]);
        let seen = put_fields(output, request.headers());
        let framing =
            length_of(&body).or(seen.length).map_or(Framing::Chunked(seen.trailers), Framing::Length);
        if seen.length.is_some() || !matches!(framing, Framing::Length(0)) {
            framing.declare(output);
        }
        put(output, ["\r\n"]);
        Outgoing { body, framing }
    }

    pub(super) fn response(
        connection: &mut Connection,
        response: &mut Response<Body>,
        to: &mut Terms,
    ) -> Self {
        let (body, output, status) =
            (std::mem::take(response.body_mut()), connection.output(), response.status());
        let is_old = to.version == Version::HTTP_10;
        put(output, [if is_old { "HTTP/1.0 " } else { "HTTP/1.1 " }, status.as_str(), " "]);
        put(output, [status.canonical_reason().unwrap_or_default(), "\r\n"]);
        let seen = put_fields(output, response.headers());
        if !seen.has_date {
            put_date(output);
        }
        let is_switched = head::ends_http(&to.method, status);
        let mut framing = Framing::Length(0);
        if is_switched || !head::may_have_body(status) {
            // It has no framing either.
        } else if to.method == Method::HEAD {
            let length = seen.length.or(length_of(&body).filter(|length| *length > 0));
            length.into_iter().for_each(|length| Framing::Length(length).declare(output));
        } else {
            framing = match length_of(&body).or(seen.length) {
                Some(length) => Framing::Length(length),
                None if is_old => Framing::UntilClosed,
                None => Framing::Chunked(if to.takes_trailers { seen.trailers } else { Vec::new() }),
            };
            framing.declare(output);
        }
        to.keeps_alive &= !seen.says_close && !matches!(framing, Framing::UntilClosed);
        match (to.keeps_alive, is_old) {
            _ if is_switched || seen.says_close => {}
            (true, true) => put(output, ["connection: keep-alive\r\n"]),
            (false, false) => put(output, ["connection: close\r\n"]),
            _ => {}
        }
        put(output, ["\r\n"]);
        Outgoing { body, framing }
    }

    /// Whatever the body has ready goes out in one write, and nothing waits for more.
    pub(super) fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        to: &mut Connection,
    ) -> Poll<Result<(), Unsent>> {
        while !matches!(self.framing, Framing::Length(0)) {
            if to.is_full() {
                ready!(to.poll_flush(cx)).map_err(Unsent::Stream)?;
            }
            let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) else {
                ready!(to.poll_flush(cx)).map_err(Unsent::Stream)?;
                return Poll::Pending;
            };
            let put = match frame.transpose().map_err(Unsent::Body)?.map(Frame::into_data) {
                Some(Ok(data)) => self.framing.put_data(to, data),
                Some(Err(last)) => self.framing.put_end(to, last.into_trailers().ok()),
                None => self.framing.put_end(to, None),
            };
            put.map_err(|why| Unsent::Body(why.into()))?;
        }
        self.body = Body::default();
        to.poll_flush(cx).map_err(Unsent::Stream)
    }
}

impl Framing {
    fn declare(&self, output: &mut Vec<u8>) {
        match self {
            Framing::Length(it) => put(output, ["content-length: ", itoa::Buffer::new().format(*it), "\r\n"]),
            Framing::Chunked(_) => put(output, ["transfer-encoding: chunked\r\n"]),
            Framing::UntilClosed => {}
        }
    }

    fn put_data(&mut self, to: &mut Connection, data: Bytes) -> Result<(), &'static str> {
        match self {
            Framing::Length(left) => {
                *left = left.checked_sub(data.len() as u64).ok_or("the body is longer than it said")?;
                to.queue(data, b"");
            }
            // An empty chunk would end the body.
            Framing::Chunked(_) if data.is_empty() => {}
            Framing::Chunked(_) => {
                let _ = write!(to.output(), "{:X}\r\n", data.len());
                to.queue(data, b"\r\n");
            }
            Framing::UntilClosed => to.queue(data, b""),
        }
        Ok(())
    }

    fn put_end(&mut self, to: &mut Connection, trailers: Option<HeaderMap>) -> Result<(), &'static str> {
        match self {
            Framing::Length(_) => return Err("the body is shorter than it said"),
            Framing::Chunked(declared) => {
                let (output, mut trailers) = (to.output(), trailers.unwrap_or_default());
                put(output, ["0\r\n"]);
                for name in names(declared).filter(|name| !NEVER_TRAILERS.contains(name)) {
                    trailers.get_all(&name).iter().for_each(|value| put_field(output, &name, value));
                    trailers.remove(name);
                }
                put(output, ["\r\n"]);
            }
            Framing::UntilClosed => {}
        }
        *self = Framing::Length(0);
        Ok(())
    }
}

fn length_of(body: &Body) -> Option<u64> {
    if body.is_end_stream() { Some(0) } else { body.size_hint().exact() }
}

fn put<const N: usize>(output: &mut Vec<u8>, pieces: [&str; N]) {
    pieces.iter().for_each(|piece| output.extend_from_slice(piece.as_bytes()));
}

/// The types of a name and a value admit no line break.
fn put_field(output: &mut Vec<u8>, name: &HeaderName, value: &HeaderValue) {
    put(output, [name.as_str(), ": "]);
    output.extend_from_slice(value.as_bytes());
    put(output, ["\r\n"]);
}

/// All but those of framing.
fn put_fields(output: &mut Vec<u8>, headers: &HeaderMap) -> Seen {
    let mut seen = Seen::default();
    for (name, value) in headers {
        if name == CONTENT_LENGTH {
            seen.length = head::number(value.as_bytes(), 10);
        } else if name != TRANSFER_ENCODING {
            put_field(output, name, value);
            seen.has_date |= name == DATE;
            seen.says_close |= name == CONNECTION && lists(value.as_bytes(), "close");
            seen.trailers.extend((name == TRAILER).then(|| value.clone()));
        }
    }
    seen
}

/// A clock that is before 1970 or after 9999 gives none.
fn put_date(output: &mut Vec<u8>) {
    const YEAR_10000: u64 = 253_402_300_800;
    thread_local!(static LAST: RefCell<(u64, String)> = const { RefCell::new((u64::MAX, String::new())) });
    let now = SystemTime::now();
    let Ok(second @ ..YEAR_10000) = now.duration_since(UNIX_EPOCH).map(|since| since.as_secs()) else {
        return;
    };
    LAST.with_borrow_mut(|last| {
        if last.0 != second {
            *last = (second, httpdate::fmt_http_date(now));
        }
        put(output, ["date: ", &last.1, "\r\n"]);
    });
}
