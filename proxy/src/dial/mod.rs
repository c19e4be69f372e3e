//! Every connection that Reeve opens. Dialling takes a [`Vetted`] address, and certificates are always verified.

mod address;
mod fetch;
mod net;
mod parent;
mod pool;
mod request;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{FuturesUnordered, StreamExt};
use http::{Request, Response};
use reeve_control::tells_of_shortage;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use self::address::{Hop, Names};
pub(crate) use self::address::{Listeners, Naming, Place, Unresolved, Vetted};
pub(crate) use self::fetch::OWN_USER_AGENT;
pub use self::fetch::{Bounds, Fetcher, NamedBy};
pub(crate) use self::net::{Io, Net, Stream, System};
use self::pool::Pool;
pub(crate) use self::request::Wire;
use crate::http::body::{self, Body};
use crate::lanes::{self, MAX_LANES};
use crate::settings::DialSettings;

/// For each of a lookup, a connection and a TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long one address is waited for before the next is tried beside it.
const STAGGER: Duration = Duration::from_millis(250);

/// The algorithms of every TLS connection, upstream and on the listener.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider built in")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    use rustls::crypto::ring::{default_provider, kx_group};
    // A client offers the first. The provider's own first is P-384, which takes ten times as long.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    rustls::crypto::CryptoProvider { kx_groups, ..default_provider() }
}

/// Its errors name the cause and never a URL, which may hold a secret. It follows no redirect.
pub(crate) struct Dialler {
    pub(crate) settings: DialSettings,
    net: Arc<dyn Net>,
    pub(crate) listeners: Arc<Listeners>,
    names: Names,
    /// One for each lane.
    http1: [OnceLock<Arc<Pool>>; MAX_LANES],
    /// A connection has a task of its own, and serves every lane.
    http2: Pool,
    /// Made at first need, since reading the system's roots takes time and memory.
    tls: OnceCell<TlsConnector>,
}

impl Dialler {
    pub(crate) fn new(settings: DialSettings, net: Arc<dyn Net>, listeners: Arc<Listeners>) -> Self {
        let (names, http2, tls) = Default::default();
        Dialler { settings, net, listeners, names, http1: [const { OnceLock::new() }; MAX_LANES], http2, tls }
    }

    pub(crate) fn with(&self, settings: DialSettings) -> Self {
        Dialler::new(settings, self.net.clone(), self.listeners.clone())
    }

    /// Sends a request to a URL that the operator wrote.
    pub(crate) async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, String> {
        let (place, is_secure) = Place::of_url(request.uri()).map_err(|why| format!("the URL {why}"))?;
        let to = self.operators(&place).await.map_err(|cause| format!("cannot connect: {cause}"))?;
        self.request(&to, if is_secure { Wire::Tls } else { Wire::Plain }, request.map(body::full)).await
    }

    /// A byte stream to the place, inside TLS if `is_secure`.
    pub(crate) async fn stream(&self, to: &Vetted, is_secure: bool) -> Result<Stream, String> {
        let (stream, _) = self.connect(to, true).await?;
        if is_secure { Ok(self.secure(stream, to.place(), &[]).await?.0) } else { Ok(stream) }
    }

    /// The first of the addresses to answer. Without `tunnels`, a parent proxy is not asked to CONNECT.
    async fn connect(&self, to: &Vetted, tunnels: bool) -> Result<(Stream, Hop), String> {
        let attempt = |hop: Hop| async move {
            let stream = match &hop {
                Hop::Direct(address) => self.net.connect(*address).await.map_err(|error| error.to_string()),
                Hop::Parent(authority) => self.parent(tunnels.then_some(authority)).await,
            };
            stream.map(|stream| (stream, hop))
        };
        let racing = async {
            let (mut waiting, mut running) = (to.hops().iter().cloned(), FuturesUnordered::new());
            let mut failure = "it has no address".to_owned();
            loop {
                running.extend(waiting.next().map(attempt));
                tokio::select! {
                    outcome = running.next() => match outcome {
                        Some(Ok(connected)) => return Ok(connected),
                        Some(Err(cause)) => failure = cause,
                        None => return Err(failure),
                    },
                    () = sleep(STAGGER), if waiting.len() > 0 => {}
                }
            }
        };
        in_time(racing).await.map_err(|cause| format!("cannot connect: {cause}"))
    }

    /// The certificate must be the name's own, wherever `hosts` says it lives. Also says whether `h2` was agreed.
    async fn secure(&self, stream: Stream, place: &Place, offer: &[&str]) -> Result<(Stream, bool), String> {
        let handshake = async {
            let connector = self.tls.get_or_try_init(|| async { lanes::apart(|| self.connector()) }).await?;
            let name =
                ServerName::try_from(place.host.as_str().to_owned()).map_err(|error| error.to_string())?;
            let offer = offer.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
            connector.with_alpn(offer).connect(name, stream).await.map_err(|error| root_cause(&error))
        };
        let stream = in_time(handshake).await.map_err(|cause| format!("cannot connect: {cause}"))?;
        let is_h2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), is_h2))
    }

    fn connector(&self) -> Result<TlsConnector, String> {
        let (mut roots, system) = (RootCertStore::empty(), rustls_native_certs::load_native_certs());
        // The roots that could not be read now would be missing for good.
        if system.errors.iter().any(|error| tells_of_shortage(&error.to_string())) {
            return Err("too little memory or too few descriptors to read the system's certificates".into());
        }
        roots.add_parsable_certificates(system.certs);
        roots.add_parsable_certificates(self.settings.extra_roots.iter().cloned());
        let config = ClientConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| format!("cannot set up TLS: {error}"))?;
        Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
    }
}

async fn in_time<T>(step: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late = |_| Err(format!("no answer within {} s", CONNECT_TIMEOUT.as_secs()));
    timeout(CONNECT_TIMEOUT, step).await.unwrap_or_else(late)
}

pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
