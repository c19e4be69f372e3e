//! This installation's certificate authority. It is made, or read, at first need.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use reeve_control::StateDir;
use reeve_policies::Host;
use reeve_policies::text::hex;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::dial::crypto;
use crate::tls::Tls;

/// The file's first line. The key follows, and then the certificate.
const VERSION: &str = "# Reeve certificate authority, version 1\n";
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----";
const DAMAGED: &str = "it is damaged; remove it to have a new one made";
const NEWER: &str = "it was written by a later version of Reeve: upgrade";
const AUTHORITY_DAYS: i64 = 20 * 365;
const LEAF_DAYS: i64 = 30;
const LEAF_KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);
const MAX_LEAVES: usize = 1024;
/// The most that X.509 allows.
const MAX_COMMON_NAME: usize = 64;

pub struct Authority {
    path: PathBuf,
    /// None until the file has been read.
    loaded: Mutex<Option<Loaded>>,
}

struct Loaded {
    stored: Stored,
    /// None until something is signed: its keys take time to make ready, and a sandbox's start has no need of them.
    signer: Option<Signer>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the certificate authority in {}: {cause}", path.display())]
pub struct AuthorityError {
    path: PathBuf,
    cause: String,
}

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Both in PEM.
struct Stored {
    key: String,
    certificate: String,
}

struct Signer {
    issuer: Issuer<'static, KeyPair>,
    /// Of every leaf. It never leaves this process.
    leaf_key: KeyPair,
    leaves: HashMap<Host, (Timestamp, Tls)>,
}

impl Authority {
    pub fn new(state: &StateDir) -> Self {
        Authority { path: state.ca().join("authority.pem"), loaded: Mutex::default() }
    }

    /// Whether it has been made yet.
    pub fn exists(&self) -> bool {
        self.path.try_exists().unwrap_or(true)
    }

    /// The public certificate, as PEM, if its key is fit to sign with.
    pub fn certificate(&self) -> Result<String, AuthorityError> {
        self.with_signer(|_| Ok(())).and_then(|()| self.certificate_alone())
    }

    /// The same, leaving the key for the first handshake to find fault with.
    pub(crate) fn certificate_alone(&self) -> Result<String, AuthorityError> {
        self.with_loaded(|loaded| Ok(loaded.stored.certificate.clone()))
    }

    /// What ends TLS for `host`.
    pub(super) fn tls_for(&self, host: &Host) -> Result<Tls, AuthorityError> {
        self.with_signer(|signer| {
            let now = Timestamp::now();
            let is_fresh = |made: &Timestamp| now.duration_since(*made).abs() < LEAF_KEPT_FOR;
            if let Some((_, tls)) = signer.leaves.get(host).filter(|(made, _)| is_fresh(made)) {
                return Ok(tls.clone());
            }
            if signer.leaves.len() >= MAX_LEAVES {
                signer.leaves.clear();
            }
            let tls = signer.mint(host)?;
            signer.leaves.insert(host.clone(), (now, tls.clone()));
            Ok(tls)
        })
    }

    fn with_signer<T>(&self, work: impl FnOnce(&mut Signer) -> Fallible<T>) -> Result<T, AuthorityError> {
        self.with_loaded(|Loaded { stored, signer }| match signer {
            Some(signer) => work(signer),
            None => work(signer.insert(Signer::new(stored)?)),
        })
    }

    fn with_loaded<T>(&self, work: impl FnOnce(&mut Loaded) -> Fallible<T>) -> Result<T, AuthorityError> {
        let outcome = match &mut *self.loaded.lock() {
            Some(loaded) => work(loaded),
            unread => crate::lanes::apart(|| Stored::read(&self.path))
                .and_then(|stored| work(unread.insert(Loaded { stored, signer: None }))),
        };
        outcome.map_err(|cause| AuthorityError { path: self.path.clone(), cause: cause.to_string() })
    }
}

impl Stored {
    fn read(path: &Path) -> Fallible<Self> {
        if !path.try_exists()? {
            create(path)?;
        }
        let (mut file, mut text) = (File::open(path)?, String::new());
        if file.metadata()?.mode() & 0o077 != 0 {
            return Err("other users can read it; remove it to have a new one made".into());
        }
        file.read_to_string(&mut text)?;
        let is_versioned =
            text.starts_with(VERSION.trim_end_matches(|it: char| it.is_ascii_digit() || it == '\n'));
        let pems = text.strip_prefix(VERSION).ok_or(if is_versioned { NEWER } else { DAMAGED })?;
        let (key, certificate) = pems.split_at(pems.find(CERTIFICATE).ok_or(DAMAGED)?);
        PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| DAMAGED)?;
        Ok(Stored { key: key.into(), certificate: certificate.into() })
    }
}

impl Signer {
    fn new(stored: &Stored) -> Fallible<Self> {
        let key = KeyPair::from_pem(&stored.key).map_err(|_| DAMAGED)?;
        Ok(Signer {
            issuer: Issuer::new(authority_params(&key)?, key),
            // It signs each handshake, which takes ten times as long on the authority's curve, P-384.
            leaf_key: KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
            leaves: HashMap::new(),
        })
    }

    fn mint(&self, host: &Host) -> Fallible<Tls> {
        let name = host.as_str();
        let mut params = params(&name[..name.len().min(MAX_COMMON_NAME)], LEAF_DAYS)?;
        params.subject_alt_names = CertificateParams::new([name.to_owned()])?.subject_alt_names;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&self.leaf_key, &self.issuer)?.der().clone()];
        let key = PrivateKeyDer::Pkcs8(self.leaf_key.serialize_der().into());
        let identity = SingleCertAndKey::from(CertifiedKey::from_der(chain, key, &crypto())?);
        // On loopback a full handshake is cheap, and a store of sessions for each host is not.
        Ok(Tls::new(Arc::new(identity)).without_sessions())
    }
}

/// Of two processes that get here at once, the first to link its file wins, and both use that.
fn create(path: &Path) -> Fallible<()> {
    let key = KeyPair::generate()?;
    let certificate = authority_params(&key)?.self_signed(&key)?;
    let draft = path.with_added_extension(format!("{}.new", std::process::id()));
    StateDir::replace_file(&draft, [VERSION, &key.serialize_pem(), &certificate.pem()].concat().as_bytes())?;
    let linked =
        File::open(&draft).and_then(|file| file.sync_all()).and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft)?;
    match linked {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}

/// The name follows from the key, so that two installations' authorities can share a trust store.
fn authority_params(key: &KeyPair) -> Fallible<CertificateParams> {
    let hash = digest(&SHA256, key.public_key_raw());
    let id = hex(&hash.as_ref()[..6]);
    let mut params = params(&format!("Reeve CA {id}"), AUTHORITY_DAYS)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(params)
}

/// Valid from yesterday, for a clock that is behind.
fn params(common_name: &str, days: i64) -> Fallible<CertificateParams> {
    let day = |offset: i64| {
        let date = TimeZone::UTC.to_datetime(Timestamp::now() + SignedDuration::from_hours(24 * offset));
        rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
    };
    let mut serial: [u8; 16] = generate(&SystemRandom::new()).map_err(|_| "there is no randomness")?.expose();
    serial[0] = serial[0] & 0x7f | 0x40;
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (day(-1), day(days));
    params.serial_number = Some(serial.to_vec().into());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::CertificateDer;
    use rustls::{ClientConfig, HandshakeKind, RootCertStore};
    use tokio_rustls::TlsConnector;

    use super::*;

    #[tokio::test]
    async fn a_handshake_takes_the_key_share_that_the_client_sends_first() {
        let folder = tempfile::tempdir().unwrap();
        let authority = Authority::new(&StateDir::new(folder.path()));
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_slice(authority.certificate().unwrap().as_bytes()).unwrap())
            .unwrap();
        let server = authority.tls_for(&Host::parse("api.test").unwrap()).unwrap();
        for first in 0..crypto().kx_groups.len() {
            let mut provider = crypto();
            provider.kx_groups.drain(..first);
            let client =
                ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
            let client =
                Arc::new(client.unwrap().with_root_certificates(roots.clone()).with_no_client_auth());
            let (near, far) = tokio::io::duplex(1 << 16);
            let connecting = TlsConnector::from(client).connect("api.test".try_into().unwrap(), near);
            let (stream, _) = tokio::try_join!(connecting, server.accept(far)).unwrap();
            assert_eq!(stream.get_ref().1.handshake_kind(), Some(HandshakeKind::Full), "{first}");
        }
    }

    #[test]
    fn leaves_past_their_number_are_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let authority = Authority::new(&StateDir::new(folder.path()));
        let host = |n: usize| Host::parse(&format!("h{n}.test")).unwrap();
        let first = (Timestamp::now(), authority.tls_for(&host(0)).unwrap());
        let fill = |signer: &mut Signer| {
            signer.leaves.extend((1..1024).map(|n| (host(n), first.clone())));
            Ok(())
        };
        authority.with_signer(fill).unwrap();
        let kept_after = |n| {
            authority.tls_for(&host(n)).unwrap();
            authority.with_signer(|signer| Ok(signer.leaves.len())).unwrap()
        };
        assert_eq!([0, 1024, 0].map(kept_after), [1024, 1, 2]);
    }
}
