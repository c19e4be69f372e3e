//! Bodies, and the few things that are done to them on their way through.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use http::HeaderMap;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::io::AsyncRead;
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::dial::root_cause;

pub(crate) type Error = Box<dyn std::error::Error + Send + Sync>;

/// The longest silence within a body that is being read whole.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const DECODED_PIECE_BYTES: usize = 32 << 10;

pub(crate) enum Body {
    /// All of it is at hand, as a small one usually is.
    Whole(Bytes),
    Streamed(UnsyncBoxBody<Bytes, Error>),
}

impl Default for Body {
    fn default() -> Self {
        Body::Whole(Bytes::new())
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match self.get_mut() {
            Body::Whole(data) => {
                Poll::Ready((!data.is_empty()).then(|| Ok(Frame::data(std::mem::take(data)))))
            }
            Body::Streamed(body) => Pin::new(body).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Body::Whole(data) => data.is_empty(),
            Body::Streamed(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Body::Whole(data) => SizeHint::with_exact(data.len() as u64),
            Body::Streamed(body) => body.size_hint(),
        }
    }
}

pub(crate) fn boxed(body: impl hyper::body::Body<Data = Bytes, Error: Into<Error>> + Send + 'static) -> Body {
    Body::Streamed(body.map_err(Into::into).boxed_unsync())
}

pub(crate) fn full(bytes: impl Into<Bytes>) -> Body {
    Body::Whole(bytes.into())
}

pub(crate) fn empty() -> Body {
    Body::default()
}

pub(crate) enum Gathered {
    Whole(Bytes, Option<HeaderMap>),
    /// The same body, from its start.
    TooLong(Body),
}

pub(crate) fn gather(body: Body, limit: usize) -> impl Future<Output = Result<Gathered, Error>> {
    gather_while(body, limit, |_| true)
}

/// It is too long as well once `has_room` says no to its length so far.
pub(crate) async fn gather_while(
    mut body: Body,
    limit: usize,
    mut has_room: impl FnMut(usize) -> bool,
) -> Result<Gathered, Error> {
    if body.size_hint().lower() > limit as u64 {
        return Ok(Gathered::TooLong(body));
    } else if let Body::Whole(whole) = body {
        return Ok(if has_room(whole.len()) {
            Gathered::Whole(whole, None)
        } else {
            Gathered::TooLong(full(whole))
        });
    }
    let (mut whole, mut trailers) = (Bytes::new(), None);
    let mut joined = Vec::new();
    while !body.is_end_stream()
        && let Some(frame) = timeout(STALL_TIMEOUT, body.frame()).await?
    {
        match frame?.into_data() {
            // A body that comes in one piece is not copied.
            Ok(data) if whole.is_empty() && joined.is_empty() => whole = data,
            Ok(data) => [std::mem::take(&mut whole), data].iter().for_each(|it| joined.extend_from_slice(it)),
            Err(frame) => trailers = frame.into_trailers().ok(),
        }
        let length = whole.len() + joined.len();
        if length > limit || !has_room(length) {
            let read = [whole, joined.into()].map(|data| Ok(Frame::data(data)));
            return Ok(Gathered::TooLong(boxed(StreamBody::new(
                stream::iter(read).chain(BodyStream::new(body)),
            ))));
        }
    }
    Ok(Gathered::Whole(if joined.is_empty() { whole } else { joined.into() }, trailers))
}

/// Breaks off the body when `stop` returns.
pub(super) fn until(body: Body, stop: BoxFuture<'static, Error>) -> Body {
    boxed(Until { body, stop: Some(stop) })
}

struct Until {
    body: Body,
    stop: Option<BoxFuture<'static, Error>>,
}

impl hyper::body::Body for Until {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let Some(stop) = &mut self.stop else {
            return Poll::Ready(Some(Err("the body was broken off".into())));
        };
        if let Poll::Ready(error) = stop.as_mut().poll(cx) {
            self.stop = None;
            return Poll::Ready(Some(Err(error)));
        }
        // As text alone: hyper would pass an upstream's own HTTP/2 reset code on, and `NO_ERROR` reads as success.
        Pin::new(&mut self.body).poll_frame(cx).map_err(|error| root_cause(&*error).into())
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Changes a body piece by piece.
pub(super) trait Filter: Send + 'static {
    fn feed(&mut self, data: Bytes) -> impl Future<Output = Result<Bytes, Error>> + Send;

    /// What follows that at once, if it is kept apart. It is given only once.
    fn sequel(&mut self) -> Bytes {
        Bytes::new()
    }

    /// What was held back. It is not asked for if the body broke.
    fn finish(&mut self) -> impl Future<Output = Result<Bytes, Error>> + Send {
        async { Ok(Bytes::new()) }
    }

    fn trailers(&mut self, _: &mut HeaderMap) {}
}

pub(super) fn filtered(body: Body, filter: impl Filter) -> Body {
    let filtered = Box::new(Filtered { body: Some(body), filter, trailers: None });
    let frames = stream::try_unfold(filtered, |mut filtered| async move {
        filtered.next().await.map(|frame| frame.map(|frame| (frame, filtered)))
    });
    boxed(StreamBody::new(frames))
}

struct Filtered<F> {
    /// None once it has ended.
    body: Option<Body>,
    filter: F,
    trailers: Option<HeaderMap>,
}

impl<F: Filter> Filtered<F> {
    async fn next(&mut self) -> Result<Option<Frame<Bytes>>, Error> {
        while let Some(body) = &mut self.body {
            let sequel = self.filter.sequel();
            if !sequel.is_empty() {
                return Ok(Some(Frame::data(sequel)));
            }
            let frame = body.frame().await.transpose()?;
            let data = match frame.map(Frame::into_data) {
                Some(Ok(data)) => self.filter.feed(data).await?,
                last => {
                    self.trailers = last.and_then(|frame| frame.err()?.into_trailers().ok());
                    self.body = None;
                    self.filter.finish().await?
                }
            };
            if !data.is_empty() {
                return Ok(Some(Frame::data(data)));
            }
        }
        Ok(self.trailers.take().map(|mut trailers| {
            self.filter.trailers(&mut trailers);
            Frame::trailers(trailers)
        }))
    }
}

/// Undoes one content coding, in constant memory. None if it is not known.
pub(super) fn decoded(body: Body, coding: &str) -> Option<Body> {
    let trailers = Arc::new(Mutex::new(None));
    let seen = trailers.clone();
    let data = BodyStream::new(body.map_err(io::Error::other)).map_ok(move |frame| {
        frame.into_data().unwrap_or_else(|frame| {
            *seen.lock() = frame.into_trailers().ok();
            Bytes::new()
        })
    });
    let reader = StreamReader::new(data);
    let decoder: Pin<Box<dyn AsyncRead + Send>> = match coding {
        "gzip" | "x-gzip" => {
            let mut decoder = GzipDecoder::new(reader);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        "deflate" => Box::pin(ZlibDecoder::new(reader)),
        "br" => Box::pin(BrotliDecoder::new(reader)),
        _ => return None,
    };
    let frames = ReaderStream::with_capacity(decoder, DECODED_PIECE_BYTES).map_ok(Frame::data);
    let last =
        stream::poll_fn(move |_| Poll::Ready(trailers.lock().take().map(|it| Ok(Frame::trailers(it)))));
    Some(boxed(StreamBody::new(frames.chain(last))))
}
