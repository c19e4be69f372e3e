//! Certificates and keys from PEM files. No error quotes a file's content.

use std::sync::Arc;

use reeve_policies::Diagnostic;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::Loader;
use super::schema::{Text, Tls};

impl Loader<'_> {
    pub(super) fn identity(&mut self, tls: &Tls) -> Result<Arc<CertifiedKey>, Diagnostic> {
        // Read first, so that both files are watched whichever is at fault.
        let key = self.pem(&tls.key);
        let chain = self.certificates(&tls.cert)?;
        let key = PrivateKeyDer::from_pem_slice(&key?).map_err(|_| {
            Diagnostic::error("this file holds no private key")
                .at(&tls.key)
                .help("it must be PEM, with no passphrase")
        })?;
        let identity = CertifiedKey::from_der(chain, key, &reeve_proxy::crypto());
        identity.map(Arc::new).map_err(|error| {
            let message = match error {
                rustls::Error::InconsistentKeys(_) => "the key is not that of the first certificate".into(),
                other => format!("the certificate and key cannot be used: {other}"),
            };
            Diagnostic::error(message).at(&tls.key).at(&tls.cert)
        })
    }

    pub(super) fn roots(&mut self, file: &Text) -> Result<Vec<CertificateDer<'static>>, Diagnostic> {
        let roots = self.certificates(file)?;
        match RootCertStore::empty().add_parsable_certificates(roots.iter().cloned()) {
            (_, 0) => Ok(roots),
            _ => Err(Diagnostic::error("a certificate in this file is damaged").at(file)),
        }
    }

    fn certificates(&mut self, file: &Text) -> Result<Vec<CertificateDer<'static>>, Diagnostic> {
        let certificates = CertificateDer::pem_slice_iter(&self.pem(file)?).collect::<Result<Vec<_>, _>>();
        certificates.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
            Diagnostic::error("this file holds no certificate, or a damaged one")
                .at(file)
                .help("it must be PEM")
        })
    }

    fn pem(&mut self, file: &Text) -> Result<Vec<u8>, Diagnostic> {
        let path = self.path(file)?;
        let bytes = self.inputs.read(&path).map_err(|error| {
            let error = Diagnostic::error(format!("cannot read this file: {error}")).at(file);
            error.help(format!("a relative path begins at {}", self.folder.display()))
        })?;
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
    }
}
