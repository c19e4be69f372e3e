//! All that the data path needs to know, already loaded and checked. A reload replaces the whole value.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use reeve_policies::{Host, Policy};
use rustls::pki_types::CertificateDer;

pub use crate::confinement::{Confinement, Launched, Launcher, Pending, Process};
use crate::credentials::{Filled, Provider, Scrubber};
use crate::oauth::Account;
pub use crate::oidc::Oidc;
pub use crate::route::Route;
pub use crate::telemetry::{Sink, Traces, Webhook};

pub struct Settings {
    /// In the order of the config, which is the order of merged lists.
    pub servers: Vec<ServerSettings>,
    /// The policy of a caller that is not a named client.
    pub policy: Arc<Policy>,
    /// When there are any, every caller over HTTP must be one of them.
    pub clients: Vec<ClientSettings>,
    /// The issuer whose JWTs stand for clients.
    pub oidc: Option<Arc<Oidc>>,
    /// The sandboxes whose connections come in by [`Egress`](crate::doors::sandbox::Egress).
    pub workloads: Vec<Workload>,
    pub providers: Vec<Arc<Provider>>,
    pub routes: BTreeMap<String, Arc<Route>>,
    pub scrubber: Arc<Scrubber>,
    pub dial: DialSettings,
    /// Lower-case names, without a port, that the `Host` header may hold besides loopback's own.
    pub allowed_hosts: Vec<String>,
    /// Lower-case origins (`https://app.example.com`) that may call from a browser besides loopback's own.
    pub allowed_origins: Vec<String>,
    pub limits: Limits,
    pub traces: Option<Arc<Traces>>,
    pub webhook: Option<Arc<Webhook>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ServerSettings {
    /// Letters, digits, `-` and single `_`, with no `_` at either end; at most 32 characters.
    pub name: String,
    pub transport: Transport,
    /// Counted for each caller apart.
    pub rate_limit: Option<Rate>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Transport {
    Stdio(Program),
    Http(Remote),
}

impl Transport {
    pub fn account(&self) -> Option<&Arc<Account>> {
        match self {
            Transport::Stdio(_) => None,
            Transport::Http(remote) => remote.oauth.as_ref(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Program {
    /// The program and its arguments; never empty.
    pub command: Vec<String>,
    /// The child's whole environment.
    pub env: Vec<(String, Filled)>,
    pub cwd: PathBuf,
    /// One child serves every caller, and may not send requests of its own.
    pub shared: bool,
    pub confinement: Confinement,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Remote {
    /// An `http` or `https` URL with no user information.
    pub url: Filled,
    /// Each value is valid in a header.
    pub headers: Vec<(http::HeaderName, Filled)>,
    pub wire: Wire,
    /// Gives the `Authorization` header, which `headers` then lacks.
    pub oauth: Option<Arc<Account>>,
}

/// Which of MCP's two HTTP transports a server speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Wire {
    /// Streamable HTTP, or HTTP+SSE if the server turns that down.
    #[default]
    Detect,
    Streamable,
    Sse,
}

pub struct ClientSettings {
    pub name: String,
    /// SHA-256 of the bearer token.
    pub token_hash: [u8; 32],
    /// Those whose JWTs stand for it.
    pub subjects: Vec<String>,
    pub groups: Vec<String>,
    pub policy: Arc<Policy>,
    /// The providers whose placeholders resolve in its network traffic.
    pub providers: Vec<String>,
    /// Counted over all servers and network requests.
    pub rate_limit: Option<Rate>,
}

#[derive(Clone)]
pub struct Workload {
    /// The audit log's `caller`.
    pub name: String,
    pub policy: Arc<Policy>,
    /// The providers whose placeholders it is given.
    pub providers: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct DialSettings {
    /// Trusted for upstream TLS, in addition to the system's roots.
    pub extra_roots: Vec<CertificateDer<'static>>,
    /// Where a lower-case name lives: a host, and a port if that differs too.
    pub hosts: BTreeMap<String, (String, Option<u16>)>,
    pub parent: Option<Parent>,
}

/// `upstream_proxy`
#[derive(Debug, Clone, PartialEq)]
pub struct Parent {
    pub host: Host,
    pub port: u16,
    pub is_secure: bool,
    /// `user:password`
    pub login: Option<Filled>,
    pub bypass: Vec<Bypass>,
}

/// Hosts that are dialled directly.
#[derive(Debug, Clone, PartialEq)]
pub enum Bypass {
    /// With all its subdomains.
    Domain(String),
    /// For hosts that are written as addresses.
    Range(IpNet),
}

/// At most `calls` in any `period`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    pub calls: NonZeroU32,
    pub period: Duration,
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} calls in {} s", self.calls, self.period.as_secs())
    }
}

/// The limits that an operator can set. None may be zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// One MCP message, in either direction.
    pub max_message_bytes: usize,
    /// Bodies and messages of clients that are in memory at once, over all callers.
    pub max_buffered_bytes: usize,
    /// Sessions of one caller. Past it, that caller's longest-idle session ends.
    pub max_sessions: usize,
    /// Running children of one stdio server. Past it, the longest-idle child stops.
    pub max_children: usize,
    /// How long a session with no request and no open stream is kept, along with its children.
    pub idle_timeout: Duration,
    /// How long a server may take to start and answer the handshake.
    pub start_timeout: Duration,
    /// How long a merged list waits for one server before it is sent without that server's items.
    pub list_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Limits {
            max_message_bytes: 16 << 20,
            max_buffered_bytes: 512 << 20,
            max_sessions: 4096,
            max_children: 64,
            idle_timeout: Duration::from_secs(30 * 60),
            start_timeout: Duration::from_secs(60),
            list_timeout: Duration::from_secs(5),
        }
    }
}
