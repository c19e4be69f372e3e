//! The agents' port: accepts connections, and routes each request that passes the guard.

mod guard;
mod mcp;
mod request;
mod response;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use self::response::{Response, error, text};
use crate::Gateway;
use crate::mcp::session::Mount;
use crate::pipeline::code;
use crate::text::LogBudget;

/// Past it, new connections wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 16_384;
const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// For a request's head, counted from the end of the last one: so also how long an idle connection is kept.
/// Longer than clients' pools keep theirs, or a request could meet a connection that is just closing.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_HEAD_BYTES: u32 = 256 << 10;
const MAX_STREAMS: u32 = 256;

struct Port {
    gateway: Arc<Gateway>,
    tls: Option<TlsAcceptor>,
    is_loopback: bool,
    log_budget: LogBudget,
}

/// Serves until the future is dropped. Connections that are open by then go on.
pub async fn serve(gateway: Arc<Gateway>, listener: TcpListener, tls: Option<Arc<rustls::ServerConfig>>) {
    let is_loopback = listener.local_addr().map_or(true, |address| address.ip().to_canonical().is_loopback());
    let port =
        Arc::new(Port { gateway, tls: tls.map(Into::into), is_loopback, log_budget: LogBudget::default() });
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let port = port.clone();
                tokio::spawn(async move {
                    port.connection(stream).await;
                    drop(slot);
                });
            }
            // Most likely there are no descriptors left, and trying again at once would spin.
            Err(error) => {
                port.warn(&format!("cannot accept a connection: {error}"));
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

impl Port {
    async fn connection(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.speak(stream, false).await };
        match timeout(TLS_HANDSHAKE_TIMEOUT, Box::pin(tls.accept(stream))).await {
            Ok(Ok(stream)) => {
                let is_h2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                Box::pin(self.speak(stream, is_h2)).await;
            }
            Ok(Err(error)) => self.warn(&format!("a TLS handshake failed: {error}")),
            Err(_) => {}
        }
    }

    async fn speak(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        is_h2: bool,
    ) {
        let service = service_fn(|request| {
            let port = self.clone();
            Box::pin(async move {
                let cors = guard::cors(&port.gateway.pipeline.settings(), Request::headers(&request));
                let is_preflight = request.method() == Method::OPTIONS && !cors.is_empty();
                let mut response =
                    if is_preflight { text(StatusCode::NO_CONTENT, "") } else { port.route(request).await };
                response.headers_mut().extend(cors);
                Ok::<_, Infallible>(response)
            })
        });
        let stream = TokioIo::new(stream);
        // An error here is the client's own doing, and hyper has answered it where that is possible.
        let _ = if is_h2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.timer(TokioTimer::new()).keep_alive_interval(HEAD_TIMEOUT);
            builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD_BYTES);
            Box::pin(builder.serve_connection(stream, service)).await
        } else {
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIMEOUT)
                .max_buf_size(MAX_HEAD_BYTES as usize);
            builder.serve_connection(stream, service).await
        };
    }

    async fn route(&self, request: Request<Incoming>) -> Response {
        let path = request.uri().path();
        if path == "/healthz" && matches!(*request.method(), Method::GET | Method::HEAD) {
            return text(StatusCode::OK, "ok\n");
        }
        let caller = match guard::identify(&self.gateway.pipeline.settings(), &request, self.is_loopback) {
            Ok(caller) => caller,
            Err(turned_away) => {
                self.warn(&format!("refused a request: {turned_away}"));
                return turned_away.response();
            }
        };
        let path = path.strip_suffix('/').unwrap_or(path);
        let mount = match path.strip_prefix("/mcp/") {
            Some(name) if self.gateway.upstream(name).is_some() => Mount::One(name.into()),
            _ if path == "/mcp" => Mount::Merged,
            _ => {
                let message = "Not found. MCP is at /mcp, and at /mcp/NAME for each server in the config";
                return error(StatusCode::NOT_FOUND, code::NOT_FOUND, message);
            }
        };
        mcp::Endpoint { gateway: &self.gateway, caller, mount }.handle(request).await
    }

    fn warn(&self, message: &str) {
        if self.log_budget.spend(|| ()) {
            tracing::warn!("{message}");
        }
    }
}
