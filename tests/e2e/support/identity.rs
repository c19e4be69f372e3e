//! A server's certificate, from a private CA of its own.

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub(crate) struct Identity {
    /// In PEM.
    pub ca: String,
    pub certificate: Certificate,
    pub key: KeyPair,
}

impl Identity {
    pub(crate) fn issue(names: &[&str]) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test CA");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new(Vec::from_iter(names.iter().map(|name| name.to_string()))).unwrap();
        Identity { ca: authority.pem(), certificate: leaf.signed_by(&key, &authority).unwrap(), key }
    }
}
