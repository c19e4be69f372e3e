//! `reeve.yaml` as it is written.

use reeve_policies::yaml::{self, Map, ScalarOr, Spanned};
use reeve_policies::{Diagnostic, Source};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::oauth::schema::OAuth;
use super::oidc::Oidc;
use super::operating::{Metrics, Shutdown, Traces, Webhook};
use super::units::{Count, Interval, Listen, RateLimit, Size};

pub(super) type Text = Spanned<String>;

/// Where things are: servers, secrets and clients. Paths are relative to this file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Reeve config")]
pub(super) struct File {
    #[serde(rename = "version")]
    #[schemars(with = "u32", extend("const" = 1))]
    _version: IgnoredAny,
    /// Where `reeve serve` listens. Off loopback, it needs `clients` and `tls`.
    pub listen: Option<Spanned<Listen>>,
    /// The policy file. Without one, all is denied.
    pub policy: Option<Text>,
    /// MCP servers, by name.
    #[serde(default)]
    pub servers: Map<Server>,
    /// Secrets, and where each may go.
    #[serde(default)]
    pub providers: Map<Provider>,
    /// Callers, by name. With any, every caller over HTTP must be one of them.
    pub clients: Option<Spanned<Map<Client>>>,
    /// The listener's certificate and key.
    pub tls: Option<Tls>,
    /// Where a name lives, like curl's `--connect-to`.
    #[serde(default)]
    pub hosts: Map<Text>,
    /// A file of PEM certificates that are trusted for upstreams, besides the system's.
    pub upstream_ca: Option<Text>,
    /// A company proxy to go out through.
    pub upstream_proxy: Option<ScalarOr<Text, UpstreamProxy>>,
    /// Base URLs by name, served at `/routes/NAME`.
    #[serde(default)]
    pub routes: Map<Text>,
    /// Names that the `Host` header may hold, besides loopback's.
    #[serde(default)]
    pub allowed_hosts: Vec<Text>,
    /// Origins that may call from a browser, besides loopback's.
    #[serde(default)]
    pub allowed_origins: Vec<Text>,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub audit: Audit,
    /// A policy that every other must be proved to stay inside.
    pub boundary: Option<Text>,
    #[serde(default)]
    pub advisor: Advisor,
    #[serde(default)]
    pub approvals: Approvals,
    /// The OpenID Connect issuer whose JWTs stand for `clients`.
    pub oidc: Option<Oidc>,
    /// A listener for Prometheus and for probes.
    pub metrics: Option<Metrics>,
    /// Where OpenTelemetry spans go.
    pub traces: Option<Traces>,
    /// What `reeve serve` does on SIGTERM.
    #[serde(default)]
    pub shutdown: Shutdown,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Advisor {
    /// Take agents' proposals, and draft rules from refusals.
    pub enabled: bool,
    /// `auto` needs a `boundary`.
    pub approval: Option<Spanned<Approval>>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Approval {
    Manual,
    Auto,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Approvals {
    /// How long a call is held.
    pub timeout: Option<Interval>,
    /// Withhold a tool whose definition has changed.
    pub pin_tools: Option<bool>,
    /// Is told of each item that joins the queue.
    pub webhook: Option<Webhook>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Server {
    /// The program and its arguments. No shell is involved.
    pub command: Option<Spanned<Vec<Text>>>,
    /// Its variables, on top of a minimal set.
    pub env: Option<Spanned<Map<Text>>>,
    /// Its working folder. The default is the config's.
    pub cwd: Option<Text>,
    /// One child for all callers, with the server's own requests off.
    pub shared: Option<Spanned<bool>>,
    /// A remote server.
    pub url: Option<Text>,
    /// Sent with every request to `url`.
    pub headers: Option<Spanned<Map<Text>>>,
    /// Detected if it is left out.
    pub transport: Option<Spanned<Transport>>,
    /// For each caller.
    pub rate_limit: Option<RateLimit>,
    /// A policy file that confines its process, or `none`.
    pub sandbox: Option<Text>,
    /// A container image to run it from.
    pub image: Option<Text>,
    /// For the image's entry point.
    pub args: Option<Spanned<Vec<Text>>>,
    pub backend: Option<Spanned<Engine>>,
    /// How Reeve gets this server's token. Without it `reeve login` still works, unless it is `false`.
    pub oauth: Option<Spanned<ScalarOr<bool, OAuth>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Engine {
    Docker,
    Podman,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Transport {
    Http,
    Sse,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Provider {
    /// By the name in the placeholder `reeve:resolve:env:NAME`.
    #[serde(default)]
    pub credentials: Map<Spanned<Origin>>,
    /// The MCP servers that may have them.
    #[serde(default)]
    pub servers: Vec<Text>,
    /// If one of its variables is not set, start without those servers.
    pub optional: Option<Spanned<bool>>,
    /// Where an agent's requests may be given them. This grants no access.
    pub endpoints: Option<Spanned<Vec<Spanned<Endpoint>>>>,
    /// An OpenShell provider profile, which also adds its rules to the policy.
    pub profile: Option<Text>,
    /// Whether an agent may bring a key of its own to these endpoints.
    pub foreign_credentials: Option<Foreign>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Endpoint {
    pub host: Text,
    pub port: Option<Spanned<u16>>,
    #[serde(default)]
    pub ports: Vec<Spanned<u16>>,
    pub path: Option<Text>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Foreign {
    Allow,
    Deny,
}

/// Where in an agent's request a secret may go.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Places {
    pub headers: Vec<Text>,
    pub query: Vec<Text>,
    pub path: Option<ScalarOr<Text, Vec<Text>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UpstreamProxy {
    pub url: Text,
    #[serde(default)]
    pub bypass: Vec<Text>,
}

/// Where a secret comes from.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Origin {
    /// A variable of Reeve's own environment.
    pub env: Option<Text>,
    /// A file that holds it.
    pub file: Option<Text>,
    /// Where it is in a `file` of JSON, as a pointer: `/tokens/access_token`.
    pub json: Option<Text>,
    /// A program that prints it.
    pub command: Option<Spanned<Vec<Text>>>,
    /// An issuer, which gives a provider's credential as an OAuth token.
    pub oauth: Option<Spanned<OAuth>>,
    /// How often `command` is run again.
    pub refresh: Option<Spanned<Interval>>,
    pub r#in: Option<Spanned<Places>>,
    /// Starts the placeholder, for an SDK that checks a token's form.
    pub prefix: Option<Text>,
    /// Gives a sandboxed server the secret itself.
    pub reveal: Option<Spanned<bool>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Client {
    #[schemars(with = "Option<Origin>")]
    pub token: Option<Spanned<ScalarOr<IgnoredAny, Origin>>>,
    /// The subjects whose JWTs stand for this client. `*` is anyone whom no other client has.
    #[serde(default)]
    pub subjects: Vec<Text>,
    /// The groups whose members' JWTs do.
    #[serde(default)]
    pub groups: Vec<Text>,
    /// In place of the top-level one.
    pub policy: Option<Text>,
    /// Whose placeholders it may use through the proxy.
    #[serde(default)]
    pub providers: Vec<Text>,
    pub rate_limit: Option<RateLimit>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Tls {
    pub cert: Text,
    pub key: Text,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Limits {
    pub max_message_bytes: Option<Size>,
    pub max_buffered_bytes: Option<Size>,
    pub max_sessions: Option<Count>,
    pub max_children: Option<Count>,
    pub idle_timeout: Option<Interval>,
    pub start_timeout: Option<Interval>,
    pub list_timeout: Option<Interval>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Audit {
    pub max_file_bytes: Option<Size>,
}

pub(crate) fn json_schema() -> schemars::Schema {
    yaml::json_schema::<File>()
}

impl File {
    pub(super) fn parse(source: &Source) -> Result<Self, Diagnostic> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Spanned<u32>,
        }
        // First and alone, so that a newer file is refused for its version and not for its keys.
        let Versioned { version } = yaml::parse(source)?;
        if version.value != 1 {
            let message =
                format!("this is a config of version {}, and this release reads version 1", version.value);
            return Err(Diagnostic::error(message).at(&version).help("write `version: 1`, or upgrade Reeve"));
        }
        yaml::parse(source)
    }
}
