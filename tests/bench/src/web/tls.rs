//! The origin's certificate, which nginx uses too, and both ends of a TLS connection.

use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, StreamOwned};

use super::HOST;
use crate::http::Connection;

/// All in PEM. The authority's key is P-384 and the other P-256, as Reeve's own are.
pub(crate) struct Identity {
    pub(crate) authority: String,
    pub(super) certificate: String,
    pub(super) key: String,
}

impl Identity {
    pub(super) fn new() -> anyhow::Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Benchmark CA");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = CertificateParams::new([HOST.to_owned()])?.signed_by(&key, &authority)?.pem();
        Ok(Identity { authority: authority.pem(), certificate, key: key.serialize_pem() })
    }

    pub(super) fn server(&self) -> anyhow::Result<Arc<ServerConfig>> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes())?];
        let config = ServerConfig::builder_with_provider(reeve_proxy::crypto().into());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        Ok(config.with_single_cert(chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes())?)?.into())
    }
}

/// It resumes no session, so each handshake is a full one.
pub(super) fn trusting(authority: &str) -> anyhow::Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.as_bytes())?)?;
    let config = ClientConfig::builder_with_provider(reeve_proxy::crypto().into());
    let mut config =
        config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    config.resumption = Resumption::disabled();
    Ok(config.into())
}

pub(super) fn connect(socket: TcpStream, trust: &Arc<ClientConfig>) -> anyhow::Result<Connection> {
    Ok(Connection::over(StreamOwned::new(ClientConnection::new(trust.clone(), HOST.try_into()?)?, socket)))
}
