//! Responses on the agents' port. A reply that comes alone is JSON; anything else makes an event stream.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::Frame;
use reeve_policies::json::JsonBuf;
use reeve_policies::jsonrpc::{Message, Reply};
use tokio::runtime::Handle;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::request::{EVENT_STREAM, JSON, accepts, rejected};
use crate::mcp::session::Inlet;
use crate::pipeline::code;
use crate::shares::Tab;

/// A silent stream gets a comment this often, and a slow reply becomes a stream after this long, so that no
/// client or proxy on the way gives up on it. It is also how a client that has vanished is noticed.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: &[u8] = b":\n\n";

pub(super) type Response = http::Response<Either<Full<Bytes>, UnsyncBoxBody<Bytes, Infallible>>>;

/// Gives `None` if no reply is due, as after a cancellation.
pub(super) type Pending = BoxFuture<'static, Option<Answer>>;

/// A reply. It stays on its caller's tab until the client has read it.
pub(super) struct Answer {
    line: Vec<u8>,
    status: StatusCode,
    _tab: Tab,
}

impl Answer {
    /// One that its caller has no room for is replaced by an error for `id`.
    pub(super) fn new(id: JsonBuf, mut line: Vec<u8>, status: StatusCode, mut tab: Tab) -> Self {
        if tab.hold(line.len()).is_err() {
            let why = "The request has run, but its result was dropped: too many large messages are in flight or unread";
            line = Message::Response { id, reply: Reply::error(code::TOO_MANY, why) }.to_line();
        }
        Answer { line, status, _tab: tab }
    }

    fn into_event(self) -> Bytes {
        Bytes::from_owner(Answer { line: event(&self.line).into(), ..self })
    }
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        &self.line
    }
}

pub(super) fn text(status: StatusCode, body: &'static str) -> Response {
    let mut response = Response::new(Either::Left(body.into()));
    *response.status_mut() = status;
    response
}

pub(super) fn json(status: StatusCode, line: impl Into<Bytes>) -> Response {
    let mut response = text(status, "").map(|_| Either::Left(Full::new(line.into())));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
    response
}

pub(super) fn error(status: StatusCode, code: i64, message: &str) -> Response {
    json(status, rejected(status, Reply::error(code, message)).1.into_line())
}

/// The response to a request for which nothing came before the reply.
pub(super) fn single(answer: Option<Answer>, request: &HeaderMap) -> Response {
    match answer {
        Some(answer) if answer.status != StatusCode::OK || accepts(request, JSON) => {
            json(answer.status, Bytes::from_owner(answer))
        }
        Some(answer) => events(stream::iter([answer.into_event()])),
        // A request must get JSON or a stream, so a cancelled one gets a stream with nothing in it.
        None if accepts(request, EVENT_STREAM) => events(stream::empty()),
        None => text(StatusCode::ACCEPTED, ""),
    }
}

/// None if `lapse` returns first.
pub(super) async fn unless<T>(lapse: impl Future<Output = ()>, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = lapse => None,
        done = work => Some(done),
    }
}

/// A legacy session's GET stream.
pub(super) fn standing(
    inlet: impl Future<Output = OwnedMutexGuard<Inlet>> + Send + 'static,
    stop: CancellationToken,
    lapse: impl Future<Output = ()> + Send + 'static,
) -> Response {
    // A task of its own reads the queue. The body of a connection that has stalled is not polled, and could
    // never let go of the queue for the stream that replaces it.
    let (sender, mut chunks) = tokio::sync::mpsc::channel(1);
    let reading = stop.run_until_cancelled_owned(async move {
        let mut inlet = inlet.await;
        let mut chunk = Bytes::from(COMMENT);
        while sender.send(chunk).await.is_ok() {
            chunk = tokio::select! {
                biased;
                () = sender.closed() => return,
                frame = timeout(KEEP_ALIVE, inlet.next()) => match frame {
                    Ok(Some(frame)) => event(&frame.line),
                    Ok(None) => return,
                    Err(_) => COMMENT.into(),
                },
            };
        }
    });
    tokio::spawn(unless(lapse, reading));
    events(stream::poll_fn(move |context| chunks.poll_recv(context)))
}

/// One POST whose reply is being worked on.
pub(super) struct Exchange {
    pending: Option<Pending>,
    inlet: Inlet,
    answer: Option<Answer>,
    /// In a legacy revision, a dropped connection does not cancel the request.
    outlives_connection: bool,
}

impl Exchange {
    pub(super) fn new(pending: Pending, inlet: Inlet, outlives_connection: bool) -> Self {
        Exchange { pending: Some(pending), inlet, answer: None, outlives_connection }
    }

    pub(super) async fn respond(mut self, request: &HeaderMap) -> Response {
        let first = loop {
            match self.interim().await {
                Some(chunk) if accepts(request, EVENT_STREAM) => break chunk,
                Some(_) => {}
                None => return single(self.answer.take(), request),
            }
        };
        let rest = stream::unfold(self, |mut exchange| async move {
            let chunk =
                exchange.interim().await.or_else(|| exchange.answer.take().map(Answer::into_event))?;
            Some((chunk, exchange))
        });
        events(stream::iter([first]).chain(rest))
    }

    /// The next chunk that comes before the reply. `None` once only the reply is left.
    async fn interim(&mut self) -> Option<Bytes> {
        if let Some(pending) = &mut self.pending {
            self.answer = tokio::select! {
                biased;
                Some(frame) = self.inlet.next() => return Some(event(&frame.line)),
                answer = pending => answer,
                () = sleep(KEEP_ALIVE) => return Some(COMMENT.into()),
            };
            self.pending = None;
            self.inlet.close();
        }
        self.inlet.next_now().map(|frame| event(&frame.line))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let (Some(pending), true, Ok(runtime)) =
            (self.pending.take(), self.outlives_connection, Handle::try_current())
        {
            runtime.spawn(pending);
        }
    }
}

fn event(line: &[u8]) -> Bytes {
    [b"event: message\ndata: ", line, b"\n\n"].concat().into()
}

fn events(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let mut response = Response::new(Either::Right(
        StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed_unsync(),
    ));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENT_STREAM));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
