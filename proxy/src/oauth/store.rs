//! Tokens at rest: a file for each account in the state folder, replaced whole, and changed only under a lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use reeve_control::StateDir;
use reeve_policies::text::hex;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use url::Url;

use super::{Client, Grant, Terms};
use crate::credentials::Secret;

pub(super) const VERSION: u32 = 1;
/// Above all that the responses behind a record can hold.
const MAX_FILE_BYTES: u64 = 2 << 20;
/// Longer than a holder waits for its issuer's token. The kernel frees the lock of one that dies.
const LOCK_TIMEOUT: Duration = Duration::from_secs(45);
const LOCK_POLL: Duration = Duration::from_millis(20);

pub(super) struct Store {
    path: PathBuf,
}

/// Writing takes one of these.
pub(super) struct Locked<'a> {
    store: &'a Store,
    _lock: File,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) version: u32,
    /// [`Terms::asked`], as it was when `access` was obtained.
    pub(super) asked: String,
    pub(super) access: Access,
    #[serde(serialize_with = "expose_any")]
    pub(super) refresh_token: Option<Secret>,
    pub(super) login: Option<Session>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Access {
    #[serde(serialize_with = "expose")]
    pub(crate) token: Secret,
    /// Tells it from an earlier one, where an issuer gives the same token again.
    pub(super) obtained: Timestamp,
    /// When to renew it.
    pub(super) due: Option<Timestamp>,
    pub(super) expires: Option<Timestamp>,
}

/// What a login settled. A renewal asks the server nothing, so the server cannot redirect a refresh token.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) began: Timestamp,
    pub(super) issuer: String,
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
    /// The secret of a client that the operator registered is not here: it stays where the config says.
    pub(super) client: Client,
    pub(super) resource: Option<String>,
    pub(super) scopes: Vec<String>,
    /// Why the issuer will renew it no more.
    pub(super) ended: Option<String>,
}

impl Terms {
    /// Whose tokens these are. A chain of refresh tokens has one file whatever is asked of it, since each link
    /// may be good only once.
    fn identity(&self) -> String {
        hash(&match &self.grant {
            Grant::Login { .. } => login_to(&self.name, self.server.as_ref().map(|server| &server.url)),
            Grant::ClientCredentials => json!(["client_credentials", self.asked()]),
            Grant::RefreshToken(first) => {
                let url = self.token_url.as_ref().map(Url::as_str).or(self.issuer.as_deref());
                let origin = url.and_then(|url| Url::parse(url).ok()).map(|url| super::web::origin(&url));
                json!(["refresh_token", origin, first.expose()])
            }
        })
    }

    /// All that decides what a token is good for.
    pub(super) fn asked(&self) -> String {
        let Terms { server, issuer, token_url, client, scopes, resource, audience, .. } = self;
        let urls = [server.as_ref().map(|server| server.url.as_str()), token_url.as_ref().map(Url::as_str)];
        hash(&json!([urls, issuer, client.as_ref().map(|client| &client.id), scopes, resource, audience]))
    }
}

fn login_to(server: &str, url: Option<&Url>) -> Value {
    json!(["login", server, url.map(Url::as_str)])
}

/// A file that exists from before a server's first login on, and never changes.
pub fn trace_of_login(state: &StateDir, server: &str, url: &Url) -> PathBuf {
    state.tokens().join(hash(&login_to(server, Some(url)))).with_extension("lock")
}

impl Store {
    pub(super) fn new(state: &StateDir, terms: &Terms) -> Self {
        Store { path: state.tokens().join(terms.identity()).with_extension("json") }
    }

    /// Empty if there is no file.
    pub(super) fn bytes(&self) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        match File::open(&self.path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.failed("read", &error)),
            _ => Ok(bytes),
        }
    }

    /// A damaged file holds nothing that could be kept, so it counts as none.
    pub(super) fn parse(&self, bytes: &[u8]) -> Result<Option<Record>, String> {
        let json = serde_json::from_slice::<Value>(bytes).unwrap_or_default();
        if let Some(version) = json["version"].as_u64().filter(|version| *version > VERSION.into()) {
            let path = self.path.display();
            return Err(format!(
                "{path} is of version {version}, and this release reads {VERSION}: upgrade Reeve"
            ));
        }
        let record = serde_json::from_value(json).ok();
        if record.is_none() && !bytes.is_empty() {
            tracing::warn!("{} is damaged, and its tokens are not used", self.path.display());
        }
        Ok(record)
    }

    pub(super) fn read(&self) -> Result<Option<Record>, String> {
        self.parse(&self.bytes()?)
    }

    /// The lock has a file of its own, which is never replaced or removed.
    pub(super) async fn lock(&self) -> Result<Locked<'_>, String> {
        let file = StateDir::open_private(&self.path.with_extension("lock"));
        let (file, deadline) =
            (file.map_err(|error| self.failed("lock", &error))?, Instant::now() + LOCK_TIMEOUT);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Locked { store: self, _lock: file }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(LOCK_POLL).await,
                Err(TryLockError::WouldBlock) => {
                    return Err(self.failed("lock", &"another instance holds it"));
                }
                Err(TryLockError::Error(error)) => return Err(self.failed("lock", &error)),
            }
        }
    }

    fn failed(&self, verb: &str, cause: &dyn std::fmt::Display) -> String {
        format!("cannot {verb} {}: {cause}", self.path.display())
    }
}

impl Locked<'_> {
    pub(super) fn write(&self, record: &Record) -> Result<(), String> {
        let bytes = serde_json::to_vec(record).map_err(io::Error::from);
        let written = bytes.and_then(|bytes| {
            crate::lanes::apart(|| StateDir::replace_file_durably(&self.store.path, &bytes))
        });
        written.map_err(|error| self.store.failed("write", &error))
    }

    pub(super) fn remove(&self) -> Result<(), String> {
        match fs::remove_file(&self.store.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.store.failed("remove", &error)),
            _ => Ok(()),
        }
    }
}

fn hash(json: &Value) -> String {
    hex(digest(&SHA256, json.to_string().as_bytes()).as_ref())
}

/// There is no `Serialize` to match, so a secret is written only where a field asks for that.
impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| text.as_str().into())
    }
}

fn expose<S: Serializer>(secret: &Secret, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose())
}

pub(super) fn expose_any<S: Serializer>(secret: &Option<Secret>, serializer: S) -> Result<S::Ok, S::Error> {
    secret.as_ref().map(Secret::expose).serialize(serializer)
}
