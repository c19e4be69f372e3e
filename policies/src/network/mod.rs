//! `network_policies`: which programs may reach which hosts, and with what requests.
//!
//! A proxy goes in three steps. It decides a [`Request::Connect`](crate::Request::Connect), once before resolving
//! the name and once for each address. It gets a [`Route`] for each request's head, which says what to send and
//! whether to buffer the body. It then decides the [`Request::Http`](crate::Request::Http). No step trusts an
//! earlier one, so each may be taken under a newer policy.

mod address;
mod body;
mod compile;
mod connection;
mod decide;
mod graphql;
mod head;
mod matcher;
mod middleware;
mod operations;
mod pairs;
mod route;
mod rpc;
mod scope;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};

pub use address::{AddressClass, HOST_NAMES, Reach};
pub(crate) use compile::{compile, endpoint_path, reads_graphql, specificity};
pub use connection::{Address, Caller, Connection, Destination};
pub use decide::Frame;
pub(crate) use decide::{decide_connect, decide_frame, decide_http};
pub use graphql::{Operation, OperationType};
pub use head::{Head, METHOD_KEY, is_method_override, is_same_header};
pub use matcher::{CallMatcher, GraphqlMatcher, RequestMatcher, RestMatcher};
pub use middleware::Middleware;
pub use pairs::{Pairs, passes_for};
pub use route::Route;
pub use rpc::{CORE_METHODS, is_client_method};
pub use scope::Scope;
pub use target::canonical_path;

use crate::pattern::{Pattern, PatternSet};
use crate::rules::RuleSet;
use crate::schema::{Access, Protocol, Signing};
use crate::{Enforcement, Origin};

/// The largest body that is inspected, where the endpoint sets no limit.
pub const DEFAULT_MAX_BODY_BYTES: usize = 16 << 20;
/// The most calls or operations in one JSON-RPC or GraphQL request.
const MAX_BATCH: usize = 1000;
/// The method that rules give to a client's WebSocket message.
pub const WEBSOCKET_TEXT: &str = "WEBSOCKET_TEXT";

#[derive(Debug, Serialize)]
pub struct Network {
    /// In order of their policies' keys.
    pub endpoints: Vec<Endpoint>,
    /// In the order that they run.
    pub middlewares: Vec<Middleware>,
    #[serde(skip)]
    pub(crate) hosts: PatternSet,
}

#[derive(Debug, Serialize)]
pub struct Endpoint {
    #[serde(skip)]
    pub origin: Origin,
    /// The `name` of the policy that it is in.
    pub policy: String,
    #[serde(serialize_with = "as_slice")]
    pub binaries: Arc<[Pattern]>,
    pub host: Pattern,
    pub ports: Vec<u16>,
    pub path: Pattern,
    /// What a lenient router takes for `path`, if the endpoint parses bodies and enforces. No broader one passes that.
    #[serde(skip)]
    pub loose_path: Option<Pattern>,
    /// How many of the path's characters are not `*`. The highest among those that match picks the parser.
    pub specificity: usize,
    pub reach: Reach,
    pub transport: Transport,
    pub settings: Settings,
    /// None when requests are not judged.
    pub inspection: Option<Inspection>,
}

impl Endpoint {
    /// That of `loose_path`, in which a last slash counts for nothing.
    pub fn loose_specificity(&self) -> usize {
        let has_last_slash = self.path.as_literal().is_some_and(|path| path.ends_with('/'));
        self.specificity.saturating_sub(has_last_slash.into())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Transport {
    /// TLS is terminated, and HTTP is read.
    Terminated,
    /// `tls: skip`
    SkipTls,
    /// `protocol: tcp`
    Tcp,
}

/// What the proxy does with a request that is allowed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Settings {
    pub allow_encoded_slash: bool,
    pub request_body_credential_rewrite: bool,
    pub websocket_credential_rewrite: bool,
    pub allow_uninspected_credentials: bool,
    pub plaintext: bool,
    /// The provider that `credential_binding` names.
    pub credential_binding: Option<String>,
    pub signing: Option<Signature>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Signature {
    pub scheme: Signing,
    pub service: String,
    /// Left out, it is read from the host.
    pub region: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Inspection {
    /// Never `tcp` or `sql`.
    pub protocol: Protocol,
    pub enforcement: Enforcement,
    pub access: Option<Access>,
    /// With `access` and MCP's allow-all spelled out as rules.
    pub rules: RuleSet<RequestMatcher>,
    pub max_body_bytes: usize,
    /// Whether a REST rule has `arguments`.
    pub reads_bodies: bool,
    /// Whether operations are judged: on a GraphQL endpoint, and on a WebSocket one with GraphQL rules.
    pub reads_graphql: bool,
    /// Empty unless `persisted_queries: allow_registered`.
    pub persisted_queries: BTreeMap<String, Operation>,
    pub mcp_versions: Vec<&'static str>,
    pub strict_tool_names: bool,
}

impl Inspection {
    /// Whether every body is one of the protocol's own messages.
    fn parses_bodies(&self) -> bool {
        !matches!(self.protocol, Protocol::Rest | Protocol::Websocket)
    }
}

fn as_slice<S: Serializer>(patterns: &Arc<[Pattern]>, serializer: S) -> Result<S::Ok, S::Error> {
    patterns[..].serialize(serializer)
}

#[cfg(test)]
mod tests;
