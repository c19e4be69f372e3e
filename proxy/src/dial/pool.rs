//! HTTP to upstreams, over connections that are kept. Each remembers the address that it was dialled to, and is
//! handed only to a request for which that very address was vetted.

use std::collections::HashMap;
use std::time::Duration;

use http::header::{CONTENT_LENGTH, COOKIE, HOST, PROXY_AUTHORIZATION, TRANSFER_ENCODING};
use http::uri::{PathAndQuery, Scheme};
use http::{HeaderValue, Request, Response, Uri, Version};
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Dialler, Hop, Place, Vetted, root_cause};
use crate::http::body::Body;
use crate::http::{CONNECTION_WINDOW, MAX_HEAD_BYTES, STREAM_WINDOW};
use crate::shares::Owner;

/// Below the 5 s after which Node and uvicorn close an idle connection: a request that meets a closing
/// connection fails, and a request is never sent twice.
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// HTTP/2 says when it closes, so there is no such race.
const HTTP2_IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PLACES: usize = 1024;
const MAX_KEPT_PER_PLACE: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Wire {
    Plain,
    /// HTTP/2 if the server offers it.
    Tls,
    /// HTTP/2 with no TLS and no negotiation, as gRPC speaks it.
    PlainHttp2,
    /// HTTP/1.1, on a connection that is about to become a WebSocket.
    PlainUpgrade,
    TlsUpgrade,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    /// With the one whose requests it carries, since their streams can use it up.
    Http2(http2::SendRequest<Body>, Option<Owner>),
}

struct Link {
    sender: Sender,
    hop: Hop,
    used: Instant,
}

/// An HTTP/1.1 connection comes back here when its response begins, and is ready again when that has ended.
#[derive(Default)]
pub(super) struct Pool(Mutex<HashMap<(Place, Wire), Vec<Link>>>);

impl Link {
    fn is_alive(&self, now: Instant) -> bool {
        match &self.sender {
            Sender::Http1(sender) => !sender.is_closed() && now - self.used < HTTP1_IDLE_TIMEOUT,
            Sender::Http2(sender, _) => !sender.is_closed() && now - self.used < HTTP2_IDLE_TIMEOUT,
        }
    }
}

impl Pool {
    fn take(&self, key: &(Place, Wire), vetted: &[Hop], owner: Option<&Owner>) -> Option<Link> {
        let (mut all, now) = (self.0.lock(), Instant::now());
        let links = all.get_mut(key)?;
        let at = links.iter().rposition(|link| {
            let is_free = match &link.sender {
                Sender::Http1(sender) => sender.is_ready(),
                Sender::Http2(_, user) => user.as_ref() == owner,
            };
            is_free && link.is_alive(now) && vetted.contains(&link.hop)
        })?;
        let Link { sender: Sender::Http2(sender, user), hop, used } = &mut links[at] else {
            return Some(links.remove(at));
        };
        *used = now;
        Some(Link { sender: Sender::Http2(sender.clone(), user.clone()), hop: hop.clone(), used: now })
    }

    fn keep(&self, key: (Place, Wire), link: Link) {
        let mut all = self.0.lock();
        if all.len() < MAX_PLACES || all.contains_key(&key) {
            let links = all.entry(key).or_default();
            if links.len() == MAX_KEPT_PER_PLACE {
                links.remove(0);
            }
            links.push(link);
        }
    }
}

impl Dialler {
    /// Closes the connections that have been idle for too long. A response in flight goes on.
    pub(crate) fn sweep(&self) {
        let now = Instant::now();
        self.pool.0.lock().retain(|_, links| {
            links.retain(|link| link.is_alive(now));
            !links.is_empty()
        });
    }

    /// Of the request's URL only the path and query are read. The vetted place is the authority.
    pub(crate) async fn request(
        &self,
        to: &Vetted,
        wire: Wire,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, String> {
        let (key, owner) = ((to.place().clone(), wire), request.extensions_mut().remove::<Owner>());
        loop {
            let kept = self.pool.take(&key, to.hops(), owner.as_ref());
            let is_new = kept.is_none();
            let mut link = match kept {
                Some(link) => link,
                None => Box::pin(self.open(to, wire, owner.clone())).await?,
            };
            self.address(&mut request, &key, &link).map_err(|_| "the request cannot be addressed")?;
            let sent = match &mut link.sender {
                Sender::Http1(sender) => sender.try_send_request(request).await,
                Sender::Http2(sender, _) => sender.try_send_request(request).await,
            };
            match sent.map_err(|mut error: TrySendError<_>| (error.take_message(), error.into_error())) {
                Ok(response) => {
                    if matches!((&link.sender, wire), (Sender::Http1(_), Wire::Plain | Wire::Tls)) {
                        self.pool.keep(key, Link { used: Instant::now(), ..link });
                    }
                    return Ok(response);
                }
                // None of it was written, so this is not a second sending.
                Err((Some(unsent), _)) if !is_new => request = unsent,
                Err((_, error)) => return Err(format!("the connection broke: {}", root_cause(&error))),
            }
        }
    }

    async fn open(&self, to: &Vetted, wire: Wire, owner: Option<Owner>) -> Result<Link, String> {
        let (stream, hop) = self.connect(to, wire != Wire::Plain).await?;
        let (stream, is_h2) = match wire {
            Wire::Tls => self.secure(stream, to.place(), &["h2", "http/1.1"]).await?,
            Wire::TlsUpgrade => self.secure(stream, to.place(), &["http/1.1"]).await?,
            _ => (stream, wire == Wire::PlainHttp2),
        };
        let (stream, used) = (TokioIo::new(stream), Instant::now());
        let broke = |error: hyper::Error| format!("the connection broke: {}", root_cause(&error));
        if !is_h2 {
            let handshake = http1::Builder::new().max_buf_size(MAX_HEAD_BYTES as usize).handshake(stream);
            let (sender, connection) = handshake.await.map_err(broke)?;
            tokio::spawn(connection.with_upgrades());
            return Ok(Link { sender: Sender::Http1(sender), hop, used });
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        builder.max_header_list_size(MAX_HEAD_BYTES);
        let (sender, connection) = builder.handshake(stream).await.map_err(broke)?;
        tokio::spawn(connection);
        let shared = Link { sender: Sender::Http2(sender.clone(), owner.clone()), hop: hop.clone(), used };
        self.pool.keep((to.place().clone(), wire), shared);
        Ok(Link { sender: Sender::Http2(sender, owner), hop, used })
    }

    /// Spells the request's target and framing as this connection needs them.
    fn address(&self, request: &mut Request<Body>, key: &(Place, Wire), link: &Link) -> http::Result<()> {
        let (place, wire) = key;
        let is_secure = matches!(wire, Wire::Tls | Wire::TlsUpgrade);
        let target = request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
        let (url, authority) = (Uri::builder().path_and_query(target), place.authority(is_secure));
        let has_body = !request.body().is_end_stream() && request.body().size_hint().exact().is_none();
        let headers = request.headers_mut();
        let (version, url) = if let Sender::Http2(..) = link.sender {
            headers.remove(HOST);
            (
                Version::HTTP_2,
                url.scheme(if is_secure { Scheme::HTTPS } else { Scheme::HTTP }).authority(authority),
            )
        } else {
            if !headers.contains_key(HOST) {
                headers.insert(HOST, authority.try_into()?);
            }
            if has_body && !headers.contains_key(CONTENT_LENGTH) {
                headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
            // HTTP/2 lets a client split its cookies over several headers.
            if headers.get_all(COOKIE).iter().nth(1).is_some() {
                let crumbs: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
                headers.insert(COOKIE, crumbs.join(&b"; "[..]).try_into()?);
            }
            match (&link.hop, &self.settings.parent) {
                (Hop::Parent(authority), Some(parent)) if *wire == Wire::Plain => {
                    headers.extend(parent.authorization().map(|value| (PROXY_AUTHORIZATION, value)));
                    (Version::HTTP_11, url.scheme(Scheme::HTTP).authority(authority.as_str()))
                }
                _ => (Version::HTTP_11, url),
            }
        };
        (*request.version_mut(), *request.uri_mut()) = (version, url.build()?);
        Ok(())
    }
}
