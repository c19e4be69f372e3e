//! An HTTP request to an upstream, on a connection from the pool or a new one.

use std::sync::{Arc, OnceLock};

use http::header::{COOKIE, HOST, PROXY_AUTHORIZATION};
use http::uri::{PathAndQuery, Scheme};
use http::{HeaderValue, Request, Uri, Version};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::pool::{Label, Pool, Sender};
use super::{Dialler, Hop, Vetted, root_cause};
use crate::http::body::{self, Body};
use crate::http::{CONNECTION_WINDOW, MAX_HEAD_BYTES, Peekable, Response, STREAM_WINDOW};
use crate::http1::{self, Connection};
use crate::lanes;
use crate::shares::Owner;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

impl Wire {
    fn is_secure(self) -> bool {
        matches!(self, Wire::Tls | Wire::TlsUpgrade)
    }
}

impl Dialler {
    pub(crate) fn sweep(&self) {
        self.http1.iter().filter_map(OnceLock::get).for_each(|pool| pool.sweep());
        self.http2.sweep();
    }

    fn lanes_pool(&self) -> &Arc<Pool> {
        self.http1[lanes::current()].get_or_init(Arc::default)
    }

    /// Of the request's URL only the path and query are read. The vetted place is the authority.
    pub(crate) async fn request(
        &self,
        to: &Vetted,
        wire: Wire,
        mut request: Request<Body>,
    ) -> Result<Response, String> {
        let owner = request.extensions_mut().remove::<Owner>();
        let unaddressed = |_| "the request cannot be addressed";
        loop {
            let take = |pool: &Pool| pool.take(to, wire, owner.as_ref());
            let kept = take(self.lanes_pool()).or_else(|| take(&self.http2));
            let is_new = kept.is_none();
            let (sender, label) = match kept {
                Some(kept) => kept,
                None => Box::pin(self.open(to, wire, owner.clone())).await?,
            };
            let mut sender = match sender {
                Sender::Http2(sender, _) => sender,
                Sender::Http1(server) => {
                    self.address_http1(&mut request, &label).map_err(unaddressed)?;
                    let (pool, is_kept) =
                        (self.lanes_pool().clone(), matches!(wire, Wire::Plain | Wire::Tls));
                    let keep = move |server| {
                        if is_kept {
                            pool.keep(Sender::Http1(server), label);
                        }
                    };
                    return http1::send(server, &mut request, keep).await.map_err(|error| broke(&*error));
                }
            };
            address_http2(&mut request, &label).map_err(unaddressed)?;
            match Box::pin(sender.try_send_request(request)).await {
                Ok(response) => return Ok(response.map(body::boxed)),
                // If none of it was written, this is not a second sending.
                Err(mut error) => {
                    request =
                        error.take_message().filter(|_| !is_new).ok_or_else(|| broke(&error.into_error()))?
                }
            }
        }
    }

    async fn open(
        &self,
        to: &Vetted,
        wire: Wire,
        owner: Option<Owner>,
    ) -> Result<(Sender, Arc<Label>), String> {
        let (stream, hop) = self.connect(to, wire != Wire::Plain).await?;
        let (stream, is_h2) = match wire {
            Wire::Tls => self.secure(stream, to.place(), &["h2", "http/1.1"]).await?,
            Wire::TlsUpgrade => self.secure(stream, to.place(), &["http/1.1"]).await?,
            _ => (stream, wire == Wire::PlainHttp2),
        };
        let label = Arc::new(Label { place: to.place().clone(), wire, hop });
        if !is_h2 {
            return Ok((Sender::Http1(Connection::new(Peekable::new(stream)).into()), label));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        builder.max_header_list_size(MAX_HEAD_BYTES);
        let (sender, connection) =
            builder.handshake(TokioIo::new(stream)).await.map_err(|error| broke(&error))?;
        tokio::spawn(connection);
        self.http2.keep(Sender::Http2(sender.clone(), owner.clone()), label.clone());
        Ok((Sender::Http2(sender, owner), label))
    }

    fn address_http1(&self, request: &mut Request<Body>, to: &Label) -> http::Result<()> {
        let headers = request.headers_mut();
        if !headers.contains_key(HOST) {
            headers.insert(HOST, to.place.authority(to.wire.is_secure()).try_into()?);
        }
        // HTTP/2 lets a client split its cookies over several headers.
        if headers.get_all(COOKIE).iter().nth(1).is_some() {
            let crumbs: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
            headers.insert(COOKIE, crumbs.join(&b"; "[..]).try_into()?);
        }
        if let (Hop::Parent(authority), Some(parent), Wire::Plain) = (&to.hop, &self.settings.parent, to.wire)
        {
            headers.extend(parent.authorization().map(|value| (PROXY_AUTHORIZATION, value)));
            *request.uri_mut() = url(Scheme::HTTP, authority, request.uri())?;
        } else if request.uri().authority().is_some() {
            *request.uri_mut() = target(request.uri()).into();
        }
        Ok(())
    }
}

fn address_http2(request: &mut Request<Body>, to: &Label) -> http::Result<()> {
    let is_secure = to.wire.is_secure();
    let scheme = if is_secure { Scheme::HTTPS } else { Scheme::HTTP };
    *request.uri_mut() = url(scheme, &to.place.authority(is_secure), request.uri())?;
    *request.version_mut() = Version::HTTP_2;
    request.headers_mut().remove(HOST);
    Ok(())
}

fn target(url: &Uri) -> PathAndQuery {
    url.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"))
}

fn url(scheme: Scheme, authority: &str, old: &Uri) -> http::Result<Uri> {
    Uri::builder().scheme(scheme).authority(authority).path_and_query(target(old)).build()
}

fn broke(error: &dyn std::error::Error) -> String {
    format!("the connection broke: {}", root_cause(error))
}
