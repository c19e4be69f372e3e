//! Connections to the addresses that the operator wrote. Certificates are always verified.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower_service::Service;

use crate::settings::DialSettings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Below the 5 s after which Node and uvicorn close an idle connection: a request that meets a closing
/// connection fails, and a call is never sent twice.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Streams have no time limit, so the kernel is what notices a peer that has vanished.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

type Pool = Client<HttpsConnector<Redirected>, Full<Bytes>>;

/// The algorithms of every TLS connection, in either direction.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider built in")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Sends HTTP requests over pooled connections. It follows no redirect.
pub(crate) struct Dialler {
    pub(crate) settings: DialSettings,
    plain: OnceLock<Result<Pool, String>>,
    /// Apart from `plain`, since reading the system's roots takes time and memory.
    secure: OnceLock<Result<Pool, String>>,
}

impl Dialler {
    pub(crate) fn new(settings: DialSettings) -> Self {
        Dialler { settings, plain: OnceLock::new(), secure: OnceLock::new() }
    }

    /// The error names the cause and never the URL, which may hold a secret.
    pub(crate) async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, String> {
        let pool = match request.uri().scheme_str() {
            Some("http") => self.plain.get_or_init(|| self.pool(rustls::RootCertStore::empty())),
            _ => self.secure.get_or_init(|| self.pool(self.roots())),
        };
        pool.as_ref()?.request(request).await.map_err(|error| {
            let stage = if error.is_connect() { "cannot connect" } else { "the connection broke" };
            format!("{stage}: {}", root_cause(&error))
        })
    }

    fn roots(&self) -> rustls::RootCertStore {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(self.settings.extra_roots.iter().cloned());
        roots
    }

    fn pool(&self, roots: rustls::RootCertStore) -> Result<Pool, String> {
        let tls = rustls::ClientConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| format!("cannot set up TLS: {error}"))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_all_versions()
            .wrap_connector(Redirected { tcp, hosts: Arc::new(self.settings.hosts.clone()) });
        Ok(Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .build(connector))
    }
}

pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Applies the config's `hosts` below TLS, so the certificate must still be the name's own.
#[derive(Clone)]
struct Redirected {
    tcp: HttpConnector,
    hosts: Arc<HashMap<String, (String, Option<u16>)>>,
}

impl Redirected {
    fn redirect(&self, uri: &Uri) -> Option<Uri> {
        let (host, port) = self.hosts.get(&uri.host()?.to_ascii_lowercase())?;
        let host = if host.parse::<std::net::Ipv6Addr>().is_ok() { &format!("[{host}]") } else { host };
        let port = port.or(uri.port_u16()).map(|port| format!(":{port}")).unwrap_or_default();
        // A bare `/` has no host, so a bad entry fails to connect instead of being passed over.
        Some(format!("{}://{host}{port}", uri.scheme_str()?).parse().unwrap_or_default())
    }
}

impl Service<Uri> for Redirected {
    type Response = <HttpConnector as Service<Uri>>::Response;
    type Error = <HttpConnector as Service<Uri>>::Error;
    type Future = <HttpConnector as Service<Uri>>::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.tcp.poll_ready(context)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        self.tcp.call(self.redirect(&uri).unwrap_or(uri))
    }
}
