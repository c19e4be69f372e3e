//! Holds this module's reading of a stream against hyper's, for the tests and the fuzzer. No release has it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use bytes::{Buf, Bytes};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Connection, send, serve};
use crate::http::body::{self, Body};
use crate::http::{Peekable, headers};

/// A message without its framing.
#[derive(Debug, Clone, PartialEq)]
struct Message {
    start: String,
    headers: HeaderMap,
    body: Bytes,
    trailers: Option<HeaderMap>,
}

/// Gives its pieces one to a read. Then it is silent, or ends if `closes`. A server's are held until it is written to.
#[derive(Default)]
struct Script {
    pieces: VecDeque<Bytes>,
    written: Arc<Mutex<Vec<u8>>>,
    closes: bool,
}

/// Panics unless each request that is taken from these pieces is one that hyper takes too, and is sent on as one
/// that hyper reads the same. Returns how many there were. Call it inside a runtime that has timers.
pub fn check_requests(pieces: &[&[u8]]) -> usize {
    let ours = read_requests(pieces, false);
    let theirs = read_requests(&[&pieces.concat()], true);
    assert_eq!(Some(&ours[..]), theirs.get(..ours.len()));
    assert_eq!(ours, read_requests(&[&pieces.concat()], false), "it matters how the stream is split");
    for message in ours.iter().filter(|message| message.start.contains(" /")) {
        let (method, target) = message.start.split_once(' ').expect("a start has a space");
        let chunks =
            message.body.chunks(7).map(|it| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(it))));
        let streamed = body::boxed(StreamBody::new(futures_util::stream::iter(chunks.collect::<Vec<_>>())));
        for body in [body::full(message.body.clone()), streamed] {
            let mut request = Request::builder().method(method).uri(target).body(body).expect("it was read");
            request.headers_mut().clone_from(&message.headers);
            let server = Script::default();
            let written = server.written.clone();
            until_stalled(send(server.connection().into(), &mut request, drop));
            assert_eq!(
                read_requests(&[&written.lock()], true),
                [Message { trailers: None, ..message.clone() }]
            );
        }
    }
    ours.len()
}

/// Panics unless a response that is taken from these pieces is the one that hyper takes. Says whether there was one.
pub fn check_response(pieces: &[&[u8]]) -> bool {
    let read = async |response: Response<Body>| {
        let (parts, body) = response.into_parts();
        Message::read(parts.status.as_str().into(), parts.headers, body).await
    };
    let ours = |pieces| {
        let server = Script { closes: true, ..Script::of(pieces) }.connection();
        until_stalled(async { read(send(server.into(), &mut Request::default(), drop).await.ok()?).await })
            .flatten()
    };
    let stream = pieces.concat();
    let message = ours(pieces);
    assert_eq!(message, ours(&[&stream]), "it matters how the stream is split");
    let Some(message) = message else { return false };
    let theirs = until_stalled(async {
        let server = TokioIo::new(Script { closes: true, ..Script::of(&[&stream]) });
        let (mut sender, connection) = hyper::client::conn::http1::handshake(server).await.ok()?;
        let reading = async {
            read(sender.send_request(Request::<Body>::default()).await.ok()?.map(body::boxed)).await
        };
        futures_util::future::join(reading, connection.with_upgrades()).await.0
    });
    assert_eq!(Some(message), theirs.flatten());
    true
}

/// Up to the first that the pipeline would refuse for its framing.
fn read_requests(pieces: &[&[u8]], by_hyper: bool) -> Vec<Message> {
    let (client, taken) = (Script::of(pieces), Mutex::new(Vec::new()));
    let answer = async |request: Request<Body>| {
        let (parts, body) = request.into_parts();
        let message = Message::read(format!("{} {}", parts.method, parts.uri), parts.headers, body).await;
        taken.lock().push(message);
        Response::builder().status(StatusCode::NOT_FOUND).body(body::empty()).expect("it is a response")
    };
    if by_hyper {
        let service = hyper::service::service_fn(|request: Request<_>| async {
            Ok::<_, Infallible>(answer(request.map(body::boxed)).await)
        });
        until_stalled(
            hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(client), service),
        );
    } else {
        until_stalled(serve(client.connection(), std::future::pending(), answer));
    }
    taken.into_inner().into_iter().map_while(|message| message).collect()
}

impl Message {
    async fn read(start: String, mut headers: HeaderMap, body: Body) -> Option<Self> {
        if !headers::is_plainly_framed(&headers) || headers::is_framed_twice(&headers) {
            return None;
        }
        headers::remove_if(&mut headers, |name| name == CONTENT_LENGTH || name == TRANSFER_ENCODING);
        let all = body.collect().await.ok()?;
        Some(Message { start, headers, trailers: all.trailers().cloned(), body: all.to_bytes() })
    }
}

/// None if it has come to wait for something other than itself.
fn until_stalled<T>(work: impl Future<Output = T>) -> Option<T> {
    struct Woken(AtomicBool);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (woken, mut work) = (Arc::new(Woken(true.into())), pin!(work));
    let waker = Waker::from(woken.clone());
    while woken.0.swap(false, Ordering::Relaxed) {
        if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
    }
    None
}

impl Script {
    fn of(pieces: &[&[u8]]) -> Self {
        let pieces =
            pieces.iter().filter(|piece| !piece.is_empty()).map(|piece| Bytes::copy_from_slice(piece));
        Script { pieces: pieces.collect(), ..Script::default() }
    }

    fn connection(self) -> Connection {
        Connection::new(Peekable::new(Box::new(self)))
    }
}

impl AsyncRead for Script {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let closes = self.closes;
        if closes && self.written.lock().is_empty() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let Some(piece) = self.pieces.front_mut() else {
            return if closes { Poll::Ready(Ok(())) } else { Poll::Pending };
        };
        buf.put_slice(&piece.copy_to_bytes(piece.len().min(buf.remaining())));
        self.pieces.pop_front_if(|piece| piece.is_empty());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Script {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.written.lock().extend(buf);
        Poll::Ready(Ok(buf.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
