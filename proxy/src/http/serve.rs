//! Speaks HTTP to an agent, on the port or inside a tunnel.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::Request;
use http::header::TRANSFER_ENCODING;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use super::tap::{Ambiguous, Tap};
use super::{CONNECTION_WINDOW, MAX_HEAD_BYTES, Response, STREAM_WINDOW};
use crate::dial::Io;

/// For a request's head, counted from the end of the last one: so also how long an idle connection is kept.
/// Longer than clients' pools keep theirs, or a request could meet a connection that is just closing.
pub(super) const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_STREAMS: u32 = 256;

/// Once `closing` returns, the requests under way are finished and no more are taken.
pub(crate) async fn serve<F>(
    stream: impl Io,
    is_h2: bool,
    closing: impl Future<Output = ()>,
    answer: impl Fn(Request<Incoming>) -> F + Send,
) where
    F: Future<Output = Response> + Send + 'static,
{
    let is_ambiguous = Arc::new(AtomicBool::new(false));
    let seen = is_ambiguous.clone();
    let service = service_fn(move |mut request: Request<Incoming>| {
        if seen.load(Ordering::Relaxed) && request.headers().contains_key(TRANSFER_ENCODING) {
            request.extensions_mut().insert(Ambiguous);
        }
        let response = answer(request);
        Box::pin(async { Ok::<_, Infallible>(response.await) })
    });
    // An error here is the client's own doing, and hyper has answered it where that is possible.
    if is_h2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(HEAD_TIMEOUT);
        builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD_BYTES);
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let mut connection = Box::pin(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = closing => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    } else {
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES as usize);
        let stream = TokioIo::new(Tap::new(stream, is_ambiguous));
        let mut connection = pin!(builder.serve_connection(stream, service).with_upgrades());
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = closing => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }
}
