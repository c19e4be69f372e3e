//! `reeve.yaml` as it is written.

use reeve_policies::yaml::{self, Map, ScalarOr, Spanned};
use reeve_policies::{Diagnostic, Source};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::units::{Count, Interval, Listen, RateLimit, Size};

pub(super) type Text = Spanned<String>;

/// A key that asks for a protection which this version lacks. Ignoring it would pass for giving it.
type Unenforced = Option<Spanned<IgnoredAny>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    pub listen: Option<Spanned<Listen>>,
    pub policy: Option<Text>,
    #[serde(default)]
    pub servers: Map<Server>,
    #[serde(default)]
    pub providers: Map<Provider>,
    pub clients: Option<Spanned<Map<Client>>>,
    pub tls: Option<Tls>,
    #[serde(default)]
    pub hosts: Map<Text>,
    pub upstream_ca: Option<Text>,
    pub upstream_proxy: Option<ScalarOr<Text, UpstreamProxy>>,
    #[serde(default)]
    pub routes: Map<Text>,
    #[serde(default)]
    pub allowed_hosts: Vec<Text>,
    #[serde(default)]
    pub allowed_origins: Vec<Text>,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub audit: Audit,
    pub boundary: Option<Text>,
    #[serde(default)]
    pub advisor: Advisor,
    #[serde(default)]
    pub approvals: Approvals,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Advisor {
    pub enabled: bool,
    pub approval: Option<Spanned<Approval>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Approval {
    Manual,
    Auto,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Approvals {
    pub timeout: Option<Interval>,
    pub pin_tools: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Server {
    pub command: Option<Spanned<Vec<Text>>>,
    pub env: Option<Spanned<Map<Text>>>,
    pub cwd: Option<Text>,
    pub shared: Option<Spanned<bool>>,
    pub url: Option<Text>,
    pub headers: Option<Spanned<Map<Text>>>,
    pub transport: Option<Spanned<Transport>>,
    pub rate_limit: Option<RateLimit>,
    /// A policy, or `none`.
    pub sandbox: Option<Text>,
    pub image: Option<Text>,
    /// For the image's entry point.
    pub args: Option<Spanned<Vec<Text>>>,
    pub backend: Option<Spanned<Engine>>,
    oauth: Unenforced,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Engine {
    Docker,
    Podman,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Transport {
    Http,
    Sse,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Provider {
    #[serde(default)]
    pub credentials: Map<Spanned<Origin>>,
    #[serde(default)]
    pub servers: Vec<Text>,
    pub endpoints: Option<Spanned<Vec<Spanned<Endpoint>>>>,
    pub profile: Option<Text>,
    pub foreign_credentials: Option<Foreign>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Endpoint {
    pub host: Text,
    pub port: Option<Spanned<u16>>,
    #[serde(default)]
    pub ports: Vec<Spanned<u16>>,
    pub path: Option<Text>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Foreign {
    Allow,
    Deny,
}

/// Where in an agent's request a secret may go.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Places {
    pub headers: Vec<Text>,
    pub query: Vec<Text>,
    pub path: Option<ScalarOr<Text, Vec<Text>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UpstreamProxy {
    pub url: Text,
    #[serde(default)]
    pub bypass: Vec<Text>,
}

/// Where a secret comes from.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Origin {
    pub env: Option<Text>,
    pub file: Option<Text>,
    pub command: Option<Spanned<Vec<Text>>>,
    pub refresh: Option<Spanned<Interval>>,
    pub r#in: Option<Spanned<Places>>,
    pub prefix: Option<Text>,
    pub reveal: Option<Spanned<bool>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Client {
    pub token: Spanned<ScalarOr<IgnoredAny, Origin>>,
    pub policy: Option<Text>,
    #[serde(default)]
    pub providers: Vec<Text>,
    pub rate_limit: Option<RateLimit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tls {
    pub cert: Text,
    pub key: Text,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Limits {
    pub max_message_bytes: Option<Size>,
    pub max_sessions: Option<Count>,
    pub max_children: Option<Count>,
    pub idle_timeout: Option<Interval>,
    pub start_timeout: Option<Interval>,
    pub list_timeout: Option<Interval>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Audit {
    pub max_file_bytes: Option<Size>,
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
        let file: File = yaml::parse(source)?;
        for (_, server) in file.servers.iter() {
            refuse([("oauth", &server.oauth)])?;
        }
        Ok(file)
    }
}

fn refuse<const N: usize>(keys: [(&str, &Unenforced); N]) -> Result<(), Diagnostic> {
    match keys.into_iter().find_map(|(key, value)| Some((key, value.as_ref()?))) {
        Some((key, place)) => Err(Diagnostic::error(format!("this version cannot enforce `{key}`"))
            .at(place)
            .help("remove the key to run without it")),
        None => Ok(()),
    }
}
