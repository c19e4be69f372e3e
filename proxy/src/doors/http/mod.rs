//! The agents' port: accepts connections, and routes each request that passes the guard.

mod guard;
mod lobby;
mod mcp;
mod proxy;
mod request;
mod resource;
mod response;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::WWW_AUTHENTICATE;
use http::{Method, Request, StatusCode};
use rustls::server::ResolvesServerCert;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use self::guard::TurnedAway;
pub(super) use self::guard::has_allowed_host;
use self::lobby::Lobby;
use self::resource::{Resource, WELL_KNOWN};
use self::response::{Response, error, text};
use crate::Gateway;
use crate::dial::Stream;
use crate::http::body::{self, Body};
use crate::http::{Peekable, answer_unread};
use crate::lanes::Lanes;
use crate::mcp::session::Mount;
use crate::oidc::{self, Holder};
use crate::pipeline::{Caller, Door, Program, code};
use crate::tls::Tls;

const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// None in a sandbox, which counts its own connections.
type Slot = Option<Arc<lobby::Slot>>;

struct Port {
    gateway: Arc<Gateway>,
    tls: Option<Tls>,
    is_loopback: bool,
    /// Who is calling, where a sandbox vouches for that. No token is asked for then.
    vouched: Option<(Caller, Program)>,
}

/// Serves one connection from inside a sandbox.
pub(super) async fn serve_vouched(gateway: Arc<Gateway>, caller: Caller, program: Program, stream: Stream) {
    let port = Port { gateway, tls: None, is_loopback: true, vouched: Some((caller, program)) };
    Arc::new(port).speak(stream, false, None).await;
}

/// Never returns. A drain closes the port. With an `identity`, it speaks only TLS.
pub fn serve(
    gateway: Arc<Gateway>,
    listener: TcpListener,
    lanes: Lanes,
    identity: Option<Arc<dyn ResolvesServerCert>>,
) -> BoxFuture<'static, ()> {
    let is_loopback = listener.local_addr().map_or(true, |address| address.ip().to_canonical().is_loopback());
    listener.local_addr().into_iter().for_each(|address| gateway.dialler().listeners.add(address));
    let port = Arc::new(Port { gateway, tls: identity.map(Tls::new), is_loopback, vouched: None });
    Box::pin(async move {
        let (gateway, accepting) = (&port.gateway, port.accept(listener, &lanes));
        tokio::join!(gateway.drain.closed.run_until_cancelled(accepting), oidc::keep_keys(gateway));
    })
}

/// The answer to `/healthz` or `/readyz`, which anyone may ask.
pub(super) fn probe<B>(gateway: &Gateway, request: &Request<B>) -> Option<(StatusCode, &'static str)> {
    let outcome = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => return None,
        "/healthz" => Ok(()),
        "/readyz" => gateway.readiness(),
        _ => return None,
    };
    Some(outcome.map_or_else(|why| (StatusCode::SERVICE_UNAVAILABLE, why), |()| (StatusCode::OK, "ok\n")))
}

/// Counts the connection against the caller's share.
fn assign(slot: &Slot, caller: Caller) -> Result<Caller, TurnedAway> {
    slot.iter().try_for_each(|slot| slot.assign(&caller)).map(|()| caller).map_err(|_| TurnedAway::TooMany)
}

impl Port {
    async fn accept(self: &Arc<Self>, listener: TcpListener, lanes: &Lanes) {
        let lobby = Lobby::new(self.gateway.pipeline.shares.clone());
        for number in 0.. {
            let Ok(open) = self.gateway.drain.slots.clone().acquire_owned().await else { return };
            let serve = |stream, seat| {
                let (port, (slot, dismissed)) = (self.clone(), lobby.enter(number, open, seat));
                async move {
                    tokio::select! {
                        biased;
                        () = port.connection(stream, Some(slot.into())) => {}
                        Ok(()) = dismissed => {}
                    }
                }
            };
            // Several callers should not wait for each other beside an idle core. Nor should all that a load
            // balancer sends over a few connections of HTTP/2.
            let is_shared = || self.tls.is_some() || !self.gateway.pipeline.settings().clients.is_empty();
            let place = |(stream, _)| lanes.spawn(stream, is_shared(), serve);
            // Most likely there are no descriptors left, and trying again at once would spin.
            if let Err(error) = listener.accept().await.and_then(place) {
                self.warn(&format!("cannot accept a connection: {error}"));
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    async fn connection(self: Arc<Self>, stream: TcpStream, slot: Slot) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.speak(Box::new(stream), false, slot).await };
        match timeout(TLS_HANDSHAKE_TIMEOUT, Box::pin(tls.accept(stream))).await {
            Ok(Ok(stream)) => {
                let is_h2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                Box::pin(self.speak(Box::new(stream), is_h2, slot)).await;
            }
            Ok(Err(error)) => self.warn(&format!("a TLS handshake failed: {error}")),
            Err(_) => {}
        }
    }

    async fn speak(self: Arc<Self>, stream: Stream, is_h2: bool, slot: Slot) {
        let closing = async {
            match self.vouched {
                Some(_) => std::future::pending().await,
                None => self.gateway.drain.closing().cancelled_owned().await,
            }
        };
        crate::http::serve(Peekable::new(stream), is_h2, closing, |request| {
            self.clone().answer(request, slot.clone())
        })
        .await;
    }

    async fn answer(self: Arc<Self>, request: Request<Body>, slot: Slot) -> crate::http::Response {
        if proxy::is_for_proxy(&request) {
            return self.proxy(request, slot).await;
        }
        if request.uri().path().starts_with(proxy::ROUTES) {
            return self.by_route(request, &slot).await;
        }
        let cors = guard::cors(&self.gateway.pipeline.settings(), request.headers());
        let is_preflight = request.method() == Method::OPTIONS && !cors.is_empty();
        let mut response = if is_preflight {
            text(StatusCode::NO_CONTENT, "").map(body::boxed)
        } else {
            Box::pin(self.route(request, &slot)).await
        };
        response.headers_mut().extend(cors);
        response
    }

    async fn route(&self, request: Request<Body>, slot: &Slot) -> crate::http::Response {
        let path = request.uri().path();
        if let Some((status, body)) = probe(&self.gateway, &request) {
            return text(status, body).map(body::boxed);
        }
        if path.starts_with(WELL_KNOWN)
            && let Some(metadata) = self.metadata(&request)
        {
            return metadata.map(body::boxed);
        }
        let caller = self.identify(&request, guard::bearer(request.headers()), Door::Http).await;
        let caller = match caller.and_then(|caller| assign(slot, caller)) {
            Ok(caller) => caller,
            Err(turned_away) => return self.turn_away(request, &turned_away),
        };
        let path = path.strip_suffix('/').unwrap_or(path);
        let mount = match path.strip_prefix("/mcp/") {
            Some(name) if self.gateway.upstream(name).is_some() => Mount::One(name.into()),
            _ if path == "/mcp" => Mount::Merged,
            _ => {
                let message = "Not found. MCP is at /mcp, and at /mcp/NAME for each server in the config";
                return error(StatusCode::NOT_FOUND, code::NOT_FOUND, message).map(body::boxed);
            }
        };
        mcp::Endpoint { gateway: &self.gateway, caller, mount }.handle(request).await.map(body::boxed)
    }

    /// None if the config has no issuer, or this is not where a resource's metadata is.
    fn metadata<B>(&self, request: &Request<B>) -> Option<Response> {
        let settings = self.gateway.pipeline.settings();
        let rules =
            settings.oidc.as_ref().filter(|_| self.vouched.is_none() && request.method() == Method::GET)?;
        match guard::check_names(&settings, request, self.is_loopback) {
            Ok(()) => Resource::new(rules, request, self.tls.is_some()).metadata(request.uri().path()),
            Err(turned_away) => Some(self.refusal(request, &turned_away)),
        }
    }

    /// For a request to Reeve itself, which a web page could have sent.
    fn identify<'a>(
        &'a self,
        request: &'a Request<Body>,
        token: Option<&'a [u8]>,
        door: Door,
    ) -> impl Future<Output = Result<Caller, TurnedAway>> + Send {
        let names = match self.vouched {
            Some(_) => Ok(()),
            None => guard::check_names(&self.gateway.pipeline.settings(), request, self.is_loopback),
        };
        let path = request.uri().path();
        let endpoint = if door == Door::Http { path.strip_suffix('/').unwrap_or(path) } else { "" };
        async move {
            names?;
            self.caller(token, door, endpoint).await
        }
    }

    async fn caller(&self, token: Option<&[u8]>, door: Door, endpoint: &str) -> Result<Caller, TurnedAway> {
        if let Some((caller, _)) = &self.vouched {
            return Ok(caller.clone());
        }
        let pipeline = &self.gateway.pipeline;
        if let Some(caller) = Caller::on_http(&pipeline.settings(), token) {
            return Ok(caller.through(door));
        }
        let (token, rules) = token.zip(pipeline.settings().oidc.clone()).ok_or(TurnedAway::Token)?;
        let holder = Box::pin(Holder::of(token, endpoint, &rules, &self.gateway.keys)).await?;
        Ok(Caller::holding(&pipeline.settings(), holder)?.through(door))
    }

    fn turn_away(&self, request: Request<Body>, why: &TurnedAway) -> crate::http::Response {
        let refusal = self.refusal(&request, why);
        answer_unread(request, refusal.map(body::boxed))
    }

    fn refusal<B>(&self, request: &Request<B>, why: &TurnedAway) -> Response {
        self.report("a request", why);
        let (mut response, settings) = (why.response(), self.gateway.pipeline.settings());
        let resource = settings.oidc.as_ref().map(|rules| Resource::new(rules, request, self.tls.is_some()));
        if let Some(challenge) = resource.and_then(|resource| resource.challenge(why)) {
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        response
    }

    fn report(&self, what: &str, why: &TurnedAway) {
        self.warn(&format!("refused {what}: {why}"));
        if let Some(metrics) = self.gateway.pipeline.telemetry.metrics.get() {
            metrics.turned_away.with_label_values(&[why.label()]).inc();
        }
    }

    fn warn(&self, message: &str) {
        self.gateway.pipeline.warn(format_args!("{message}"));
    }
}
