//! The forward proxy (CONNECT and absolute URLs) and `/routes/NAME`.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, CONNECTION, HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method, Request, Version};

use super::{Port, Slot, TurnedAway, assign, guard};
use crate::dial::Place;
use crate::http::body::{self, Body};
use crate::http::{Opening, Response, Way, exchange, switch, turn_away};
use crate::pipeline::{Caller, Denial, Door, Passage};

pub(super) const ROUTES: &str = "/routes/";

/// In HTTP/2 every request has an authority, so there only CONNECT is for the proxy.
pub(super) fn is_for_proxy<B>(request: &Request<B>) -> bool {
    request.method() == Method::CONNECT
        || request.version() < Version::HTTP_2 && request.uri().scheme().is_some()
}

/// `Proxy-Authorization`, as a bearer token or as the password in a proxy's URL. With no password, the user.
pub(super) fn token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(PROXY_AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().into());
    }
    let login = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
    let (user, password) = login.split_once(':').unwrap_or((&login, ""));
    Some(if password.is_empty() { user } else { password }.into())
}

impl Port {
    fn passage(&self, caller: Caller, place: Place) -> Passage {
        Passage { caller, program: self.vouched.as_ref().map(|(_, program)| program.clone()), place }
    }

    /// A web page can send neither kind of request, so `Host` and `Origin` are the upstream's business here.
    pub(super) async fn proxy(&self, request: Request<Body>, slot: Slot) -> Response {
        let caller = self.caller(token(request.headers()).as_deref(), Door::Proxy, "").await;
        let caller = match caller.and_then(|caller| assign(&slot, caller)) {
            Ok(caller) => caller,
            Err(why @ TurnedAway::TooMany) => {
                self.report("a request to the proxy", &why);
                return turn_away(request, &Denial::too_many(format!("the request was refused: {why}")));
            }
            Err(why) => {
                // git, for one, asks without its token first.
                if request.headers().contains_key(PROXY_AUTHORIZATION) {
                    self.report("a request to the proxy", &why);
                }
                let reason = match why {
                    TurnedAway::Jwt(fault) => format!("the request was refused: {fault}"),
                    _ => "the proxy needs a client's token, as in http://NAME:TOKEN@HOST:PORT".into(),
                };
                return turn_away(request, &Denial::new("proxy_authentication_required", reason));
            }
        };
        let is_connect = request.method() == Method::CONNECT;
        let target = match request.uri().authority().filter(|_| is_connect) {
            Some(authority) => Place::parse(authority.as_str(), None).map(|place| (place, false)),
            None => Place::of_url(request.uri()),
        };
        let (passage, is_secure) = match target {
            Ok((place, is_secure)) => (self.passage(caller, place), is_secure),
            Err(why) => {
                let denial = Denial::by_policy(format!("the target {why}"));
                self.gateway.pipeline.deny_unplaced(caller, request.method().as_str(), &denial);
                return turn_away(request, &denial);
            }
        };
        if !is_connect {
            let way = Way { passage: Arc::new(passage), is_secure, route: None };
            return exchange(&self.gateway, way, request).await;
        }
        let opened = async {
            let tab = self.gateway.pipeline.open_tab(&passage, "CONNECT", None, 1)?;
            Ok::<_, Denial>((Opening::new(&self.gateway, passage).await?, tab))
        };
        match Box::pin(opened).await {
            Ok((tunnel, tab)) => {
                let mut response = Response::default();
                let client = switch::inherit(&mut response);
                tokio::spawn(async move {
                    if let Ok(client) = client.await {
                        let _ = tunnel.carry(client).await;
                    }
                    drop((slot, tab));
                });
                response
            }
            Err(denial) => {
                let mut response = denial.response(None).map(body::full);
                if request.version() < Version::HTTP_2 {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            }
        }
    }

    /// A client's token is taken from `Proxy-Authorization`, or else from `Authorization`, and goes no further.
    pub(super) async fn by_route(&self, mut request: Request<Body>, slot: &Slot) -> Response {
        let token = token(request.headers());
        let shown = token.as_deref().or(guard::bearer(request.headers()));
        let caller = self.identify(&request, shown, Door::Route).await;
        let caller = match caller.and_then(|caller| assign(slot, caller)) {
            Ok(caller) => caller,
            Err(turned_away) => return self.turn_away(request, &turned_away),
        };
        if token.is_none() && caller.has_shown_a_token() {
            request.headers_mut().remove(AUTHORIZATION);
        }
        let path = request.uri().path().strip_prefix(ROUTES).unwrap_or_default();
        let (name, rest) = path.split_at(memchr::memchr(b'/', path.as_bytes()).unwrap_or(path.len()));
        let Some(route) = self.gateway.pipeline.settings().routes.get(name).cloned() else {
            return turn_away(request, &Denial::new("not_found", "the config has no such route"));
        };
        match route.target(rest, request.uri().query()).try_into() {
            Ok(target) => *request.uri_mut() = target,
            Err(_) => return turn_away(request, &Denial::malformed("the target is too long")),
        }
        request.headers_mut().remove(HOST);
        let passage = self.passage(caller, Place { host: route.host.clone(), port: route.port });
        let way = Way { passage: Arc::new(passage), is_secure: route.is_secure, route: Some(route) };
        exchange(&self.gateway, way, request).await
    }
}
