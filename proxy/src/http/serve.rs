//! Speaks HTTP to an agent, on the port or inside a tunnel.

use std::convert::Infallible;
use std::time::Duration;

use http::{Method, Request};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use super::body::{self, Body};
use super::{CONNECTION_WINDOW, MAX_HEAD_BYTES, Peekable, Response, STREAM_WINDOW, switch};
use crate::http1::{self, Connection};

/// For a request's head, counted from the end of the last response: so also how long an idle connection is kept.
/// Longer than clients' pools keep theirs, or a request could meet a connection that is just closing.
pub(crate) const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_STREAMS: u32 = 256;

/// Once `closing` returns, the requests under way are finished and no more are taken.
pub(crate) async fn serve<F>(
    client: Peekable,
    is_h2: bool,
    closing: impl Future<Output = ()>,
    answer: impl Fn(Request<Body>) -> F + Send,
) where
    F: Future<Output = Response> + Send + 'static,
{
    match is_h2 {
        true => Box::pin(serve_h2(client, closing, answer)).await,
        false => http1::serve(Connection::new(client), closing, answer).await,
    }
}

async fn serve_h2<F>(
    client: Peekable,
    closing: impl Future<Output = ()>,
    answer: impl Fn(Request<Body>) -> F + Send,
) where
    F: Future<Output = Response> + Send + 'static,
{
    let service = service_fn(move |mut request: Request<Incoming>| {
        let tunnel = (request.method() == Method::CONNECT).then(|| hyper::upgrade::on(&mut request));
        let response = answer(request.map(body::boxed));
        Box::pin(async {
            let mut response = response.await;
            if let Some((tunnel, heir)) = tunnel.zip(switch::heir(&mut response)) {
                tokio::spawn(async { tunnel.await.map(|it| drop(heir.send(Box::new(TokioIo::new(it))))) });
            }
            Ok::<_, Infallible>(response)
        })
    });
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(HEAD_TIMEOUT);
    builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD_BYTES);
    builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(client), service));
    // An error here is the client's own doing, and hyper has answered it where that is possible.
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = closing => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
