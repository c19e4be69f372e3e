//! Reeve as a TLS server, on the agents' port or inside a tunnel.

use std::io;
use std::sync::Arc;

use rustls::server::{Acceptor, ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::{NamedGroup, ServerConfig};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use crate::dial::{Io, crypto};

const QUICK_GROUPS: [NamedGroup; 2] = [NamedGroup::X25519, NamedGroup::secp256r1];

/// As a server rustls insists on P-384 if both sides have it, which costs 2 ms and a second ClientHello. So that is
/// kept for the clients that have nothing else.
#[derive(Clone)]
pub(crate) struct Tls {
    quick: Arc<ServerConfig>,
    any: Arc<ServerConfig>,
}

impl Tls {
    /// It offers HTTP/2 and HTTP/1.1.
    pub(crate) fn new(identity: Arc<dyn ResolvesServerCert>) -> Self {
        let config = |is_offered: fn(&NamedGroup) -> bool| {
            let mut provider = crypto();
            provider.kx_groups.retain(|group| is_offered(&group.name()));
            let builder =
                ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
            let builder = builder.expect("the provider has suites and groups for both versions");
            let mut config = builder.with_no_client_auth().with_cert_resolver(identity.clone());
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
            Arc::new(config)
        };
        Tls { quick: config(|group| QUICK_GROUPS.contains(group)), any: config(|_| true) }
    }

    pub(crate) fn without_sessions(mut self) -> Self {
        for config in [&mut self.quick, &mut self.any].map(Arc::make_mut) {
            config.session_storage = Arc::new(NoServerSessionStorage {});
            config.send_tls13_tickets = 0;
        }
        self
    }

    pub(crate) fn config_for(&self, hello: &ClientHello<'_>) -> Arc<ServerConfig> {
        let is_quick = hello.named_groups().unwrap_or_default().iter().any(|it| QUICK_GROUPS.contains(it));
        if is_quick { self.quick.clone() } else { self.any.clone() }
    }

    pub(crate) async fn accept<S: Io>(&self, stream: S) -> io::Result<TlsStream<S>> {
        let handshake = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let config = self.config_for(&handshake.client_hello());
        handshake.into_stream(config).await
    }
}
