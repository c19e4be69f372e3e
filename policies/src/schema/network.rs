//! `network_policies`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Allow, Globs, Matcher, OtherArguments, Text};
use crate::Enforcement;
use crate::yaml::{Map, Spanned};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkPolicy {
    pub name: Option<String>,
    pub endpoints: Vec<Spanned<Endpoint>>,
    /// The programs that may connect, or whose children may. An empty list matches none.
    pub binaries: Vec<Binary>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Binary {
    /// An executable's path, or a glob.
    pub path: Text,
    /// From before OpenShell 0.1.0.
    pub harness: Option<Spanned<bool>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Endpoint {
    /// A name, an IP address, or a wildcard such as `*.example.com`.
    pub host: Option<Text>,
    pub port: Option<Spanned<u16>>,
    pub ports: Vec<Spanned<u16>>,
    /// The requests that this endpoint is for. `/v1/**` includes `/v1`.
    pub path: Option<Text>,
    /// Addresses and CIDR ranges that the host must resolve inside.
    pub allowed_ips: Vec<Text>,
    pub addresses: Option<Spanned<Addresses>>,
    /// How its traffic is read. Left out, requests are not judged.
    pub protocol: Option<Spanned<Protocol>>,
    /// `skip` relays TLS unread.
    pub tls: Option<Spanned<Tls>>,
    /// Left out, it is `audit`, and the rules block nothing.
    pub enforcement: Option<Spanned<Enforcement>>,
    /// A whole class of requests, in place of `rules`.
    pub access: Option<Spanned<Access>>,
    /// What is allowed.
    pub rules: Option<Spanned<Vec<Allow<RequestRule>>>>,
    /// What is held until an operator answers.
    pub ask_rules: Option<Spanned<Vec<Spanned<RequestRule>>>>,
    /// What is refused, whatever allows it.
    pub deny_rules: Option<Spanned<Vec<Spanned<RequestRule>>>>,
    /// An RFC 3339 time.
    pub expires: Option<Text>,
    /// Approved rules that have become this endpoint's own.
    #[serde(skip)]
    pub(crate) approved: Vec<Allow<RequestRule>>,
    /// An approved endpoint that adds nothing as one of its own.
    #[serde(skip)]
    pub(crate) is_left_out: bool,
    /// Lets `%2F` stay inside a segment.
    pub allow_encoded_slash: Spanned<bool>,
    /// Resolves placeholders in a request's body too.
    pub request_body_credential_rewrite: Spanned<bool>,
    /// Resolves placeholders in WebSocket text too.
    pub websocket_credential_rewrite: Spanned<bool>,
    /// A credential may be sent here though requests are not judged.
    pub allow_uninspected_credentials: Spanned<bool>,
    /// A credential may be sent here without TLS.
    pub plaintext: Spanned<bool>,
    /// The provider whose credentials may be sent here.
    pub credential_binding: Option<CredentialBinding>,
    /// Signs each request afresh for AWS.
    pub credential_signing: Option<Spanned<Signing>>,
    pub signing_service: Option<Text>,
    pub signing_region: Option<Text>,
    pub persisted_queries: Option<Spanned<PersistedQueries>>,
    pub graphql_persisted_queries: Option<Spanned<Map<PersistedQuery>>>,
    pub graphql_max_body_bytes: Option<Spanned<u32>>,
    pub json_rpc: Option<Spanned<JsonRpcOptions>>,
    pub mcp: Option<Spanned<McpOptions>>,
}

/// Whether a name may resolve to a private address too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Addresses {
    Public,
    Private,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Rest,
    Websocket,
    Graphql,
    Mcp,
    JsonRpc,
    Tcp,
    Sql,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tls {
    Skip,
    /// From before OpenShell 0.1.0: the default.
    Terminate,
    /// From before OpenShell 0.1.0: the default as well.
    Passthrough,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    ReadWrite,
    Full,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CredentialBinding {
    pub provider: Text,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum Signing {
    #[serde(rename = "sigv4")]
    SigV4,
    #[serde(rename = "sigv4:body")]
    SigV4Body,
    #[serde(rename = "sigv4:no_body")]
    SigV4NoBody,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PersistedQueries {
    Deny,
    AllowRegistered,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PersistedQuery {
    pub operation_type: Text,
    #[serde(default)]
    pub operation_name: String,
    #[serde(default)]
    pub fields: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JsonRpcOptions {
    pub max_body_bytes: u32,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpOptions {
    pub max_body_bytes: u32,
    pub versions: Option<Spanned<Vec<Text>>>,
    pub strict_tool_names: Option<bool>,
    pub allow_all_known_mcp_methods: bool,
}

/// The keys of every protocol's rules. Which of them apply depends on the endpoint.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestRule {
    /// An HTTP or JSON-RPC method, or `*`.
    pub method: Option<Text>,
    /// A glob of the canonical path.
    pub path: Option<Text>,
    pub ignore_case: Option<Spanned<bool>>,
    /// Globs for the query's values, by key.
    pub query: Option<Spanned<Map<Globs>>>,
    /// Matchers, by header.
    pub headers: Option<Spanned<Map<Matcher>>>,
    /// Matchers for the JSON body or the call's parameters, by key.
    pub arguments: Option<Spanned<Map<Matcher>>>,
    pub other_arguments: Option<Spanned<OtherArguments>>,
    /// GraphQL: `query`, `mutation` or `subscription`.
    pub operation_type: Option<Text>,
    /// GraphQL: a glob of the operation's name.
    pub operation_name: Option<Text>,
    /// GraphQL: globs of the root fields.
    pub fields: Option<Spanned<Vec<Text>>>,
    /// MCP: the tool's name.
    pub tool: Option<Globs>,
    pub params: Option<Spanned<McpParams>>,
    pub command: Option<Text>,
}

/// Another spelling of `tool`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpParams {
    pub name: Globs,
}
