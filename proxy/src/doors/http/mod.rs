//! The agents' port: accepts connections, and routes each request that passes the guard.

mod guard;
mod mcp;
mod proxy;
mod request;
mod response;

use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use self::guard::TurnedAway;
use self::response::{Response, error, text};
use crate::Gateway;
use crate::dial::Io;
use crate::http::body;
use crate::mcp::session::Mount;
use crate::pipeline::{Caller, Door, Program, code};

/// Past it, new connections wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 16_384;
const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// One of [`MAX_CONNECTIONS`]. A tunnel keeps its connection's. A sandbox counts its own.
type Slot = Option<Arc<OwnedSemaphorePermit>>;

struct Port {
    gateway: Arc<Gateway>,
    tls: Option<TlsAcceptor>,
    is_loopback: bool,
    /// Who is calling, where a sandbox vouches for that. No token is asked for then.
    vouched: Option<(Caller, Program)>,
}

/// Serves one connection from inside a sandbox.
pub(super) async fn serve_vouched(gateway: Arc<Gateway>, caller: Caller, program: Program, stream: impl Io) {
    let port = Port { gateway, tls: None, is_loopback: true, vouched: Some((caller, program)) };
    Arc::new(port).speak(stream, false, None).await;
}

/// Serves until the future is dropped. Connections that are open by then go on.
pub async fn serve(gateway: Arc<Gateway>, listener: TcpListener, tls: Option<Arc<rustls::ServerConfig>>) {
    let is_loopback = listener.local_addr().map_or(true, |address| address.ip().to_canonical().is_loopback());
    listener.local_addr().into_iter().for_each(|address| gateway.dialler().listeners.add(address));
    let port = Arc::new(Port { gateway, tls: tls.map(Into::into), is_loopback, vouched: None });
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                tokio::spawn(port.clone().connection(stream, Some(slot.into())));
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
    async fn connection(self: Arc<Self>, stream: TcpStream, slot: Slot) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.speak(stream, false, slot).await };
        match timeout(TLS_HANDSHAKE_TIMEOUT, Box::pin(tls.accept(stream))).await {
            Ok(Ok(stream)) => {
                let is_h2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                Box::pin(self.speak(stream, is_h2, slot)).await;
            }
            Ok(Err(error)) => self.warn(&format!("a TLS handshake failed: {error}")),
            Err(_) => {}
        }
    }

    async fn speak(self: Arc<Self>, stream: impl Io, is_h2: bool, slot: Slot) {
        crate::http::serve(stream, is_h2, |request| self.clone().answer(request, slot.clone())).await;
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>, slot: Slot) -> crate::http::Response {
        if proxy::is_for_proxy(&request) {
            return Box::pin(self.proxy(request, slot)).await;
        }
        if request.uri().path().starts_with(proxy::ROUTES) {
            return Box::pin(self.by_route(request)).await;
        }
        let cors = guard::cors(&self.gateway.pipeline.settings(), request.headers());
        let is_preflight = request.method() == Method::OPTIONS && !cors.is_empty();
        let mut response =
            if is_preflight { text(StatusCode::NO_CONTENT, "") } else { self.route(request).await };
        response.headers_mut().extend(cors);
        response.map(body::boxed)
    }

    async fn route(&self, request: Request<Incoming>) -> Response {
        let path = request.uri().path();
        if path == "/healthz" && matches!(*request.method(), Method::GET | Method::HEAD) {
            return text(StatusCode::OK, "ok\n");
        }
        let caller = match self.identify(&request, guard::bearer(request.headers()), Door::Http) {
            Ok(caller) => caller,
            Err(turned_away) => return self.turn_away(&turned_away),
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

    /// For a request to Reeve itself, which a web page could have sent.
    fn identify<B>(
        &self,
        request: &Request<B>,
        token: Option<&[u8]>,
        door: Door,
    ) -> Result<Caller, TurnedAway> {
        if self.vouched.is_none() {
            guard::check_names(&self.gateway.pipeline.settings(), request, self.is_loopback)?;
        }
        self.caller(token, door).ok_or(TurnedAway::Token)
    }

    fn caller(&self, token: Option<&[u8]>, door: Door) -> Option<Caller> {
        match &self.vouched {
            Some((caller, _)) => Some(caller.clone()),
            None => Caller::on_http(&self.gateway.pipeline.settings(), token).map(|it| it.through(door)),
        }
    }

    fn turn_away(&self, why: &TurnedAway) -> Response {
        self.warn(&format!("refused a request: {why}"));
        why.response()
    }

    fn warn(&self, message: &str) {
        self.gateway.pipeline.warn(format_args!("{message}"));
    }
}
