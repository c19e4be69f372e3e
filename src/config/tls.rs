//! Certificates and keys from PEM files. No error quotes a file's content.

use std::sync::Arc;

use reeve_policies::{Diagnostic, saved};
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
        let key = PrivateKeyDer::from_pem_slice(key?.as_bytes()).map_err(|_| {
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
        let certificates =
            CertificateDer::pem_slice_iter(self.pem(file)?.as_bytes()).collect::<Result<Vec<_>, _>>();
        certificates.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
            Diagnostic::error("this file holds no certificate, or a damaged one")
                .at(file)
                .help("it must be PEM")
        })
    }

    fn pem(&mut self, file: &Text) -> Result<String, Diagnostic> {
        let path = self.path(file)?;
        let bytes = self.inputs.read(&path).map_err(|error| {
            let error = Diagnostic::error(format!("cannot read this file: {error}")).at(file);
            error.help(format!("a relative path begins at {}", self.folder.display()))
        })?;
        if let [0x30, 0x81..=0x84, ..] = bytes[..] {
            let error = Diagnostic::error("this file is DER or PKCS #12, and not PEM").at(file);
            return Err(error.help("convert it with `openssl x509`, `openssl pkey` or `openssl pkcs12`"));
        }
        // The comments of a bundle may be in any encoding.
        Ok(tidy_pem(&saved::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())))
    }
}

/// The parser passes over a block whose first line does not start with `-----BEGIN`. So this undoes what pasting
/// does to lines, and what `cat` makes of files with a byte order mark or with no last line break.
pub(super) fn tidy_pem(text: &str) -> String {
    let is_joint = |before: &str| saved::trim(before).starts_with("-----END");
    let lines = text.split(['\r', '\n']).flat_map(|line| {
        let joint = line.find("-----BEGIN").filter(|at| is_joint(&line[..*at]));
        <[&str; 2]>::from(line.split_at(joint.unwrap_or(0)))
    });
    lines.map(saved::trim).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}
