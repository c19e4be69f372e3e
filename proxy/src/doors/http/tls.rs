//! TLS on the agents' port.

use std::io;
use std::sync::Arc;

use rustls::server::{Acceptor, ResolvesServerCert};
use rustls::{NamedGroup, ServerConfig};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use crate::dial::{Io, crypto};

const QUICK_GROUPS: [NamedGroup; 2] = [NamedGroup::X25519, NamedGroup::secp256r1];

/// As a server rustls insists on P-384 if both sides have it, which costs 2 ms and a second ClientHello. So that is
/// kept for the clients that have nothing else.
pub(super) struct Tls {
    quick: Arc<ServerConfig>,
    any: Arc<ServerConfig>,
}

impl Tls {
    pub(super) fn new(identity: Arc<dyn ResolvesServerCert>) -> Self {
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

    pub(super) async fn accept<S: Io>(&self, stream: S) -> io::Result<TlsStream<S>> {
        let handshake = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let offered = handshake.client_hello().named_groups().unwrap_or_default();
        let config =
            if offered.iter().any(|group| QUICK_GROUPS.contains(group)) { &self.quick } else { &self.any };
        handshake.into_stream(config.clone()).await
    }
}
