//! The `metrics`, `traces` and `shutdown` sections, and `approvals.webhook`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use reeve_policies::Diagnostic;
use reeve_policies::yaml::{Map, Spanned};
use reeve_proxy::credentials::{Credentials, Filled, Place, mentions_placeholder};
use reeve_proxy::settings::{self, Sink};
use schemars::JsonSchema;
use serde::Deserialize;

use super::schema::{File, Text};
use super::servers::check_url;
use super::units::{Delay, Interval, Listen};
use super::{Loader, Role};

/// With the time that children get to end, it fits the 30 s that Kubernetes gives a pod.
const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const OWN_HEADERS: [&str; 5] = ["connection", "content-length", "content-type", "host", "transfer-encoding"];
const USE_A_PROVIDER: &str = "give a provider a credential KEY, and write `reeve:resolve:env:KEY`";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Metrics {
    /// Where `reeve serve` answers /metrics, /healthz and /readyz, in plain HTTP and with no token.
    listen: Listen,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Traces {
    /// An OTLP/HTTP collector. With no path, /v1/traces is added.
    endpoint: Text,
    /// Sent with every request. A value may hold placeholders.
    #[serde(default)]
    headers: Map<Text>,
    /// The share, from 0 to 1, of the traces that begin at Reeve which is sent. The default is 1.
    sample: Option<Spanned<f64>>,
    /// The `service.name` of every span. The default is `reeve`.
    service_name: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Webhook {
    /// Gets a POST for each new item of the queue. It may hold placeholders, or be one.
    url: Text,
    /// Sent with every request. A value may hold placeholders.
    #[serde(default)]
    headers: Map<Text>,
    /// The placeholder of a key that signs each request, as Standard Webhooks has it.
    secret: Option<Text>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Shutdown {
    /// How long after SIGTERM new requests are still taken, while /readyz fails. The default is none.
    delay: Option<Delay>,
    /// How long requests in flight then get to finish. The default is 20s.
    timeout: Option<Interval>,
}

pub(crate) struct Operating {
    /// Only `reeve serve` has it.
    pub metrics: Option<SocketAddr>,
    pub drain_delay: Duration,
    pub drain_timeout: Duration,
    pub traces: Option<Arc<settings::Traces>>,
    pub webhook: Option<Arc<settings::Webhook>>,
}

impl Loader<'_> {
    pub(super) fn operating(&self, file: &File, credentials: &Credentials) -> Result<Operating, Diagnostic> {
        let is_served = matches!(self.role, Role::Http { .. });
        Ok(Operating {
            metrics: file.metrics.as_ref().filter(|_| is_served).map(|metrics| metrics.listen.0),
            drain_delay: file.shutdown.delay.map_or(Duration::ZERO, |delay| delay.0),
            drain_timeout: file.shutdown.timeout.map_or(DEFAULT_DRAIN_TIMEOUT, |time| time.0),
            traces: file.traces.as_ref().map(|it| traces(it, credentials)).transpose()?.map(Arc::new),
            webhook: file
                .approvals
                .webhook
                .as_ref()
                .map(|it| webhook(it, credentials))
                .transpose()?
                .map(Arc::new),
        })
    }
}

fn traces(written: &Traces, credentials: &Credentials) -> Result<settings::Traces, Diagnostic> {
    if let Some(sample) = written.sample.as_ref().filter(|sample| !(0.0..=1.0).contains(&sample.value)) {
        return Err(Diagnostic::error("expected a number from 0 to 1").at(sample));
    }
    let mut sink = sink(&written.endpoint, &written.headers, credentials)?;
    let base = sink.url.expose().trim_end_matches('/');
    if base.split_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?'])) {
        sink.url = sink.url.with_path("/v1/traces");
    }
    Ok(settings::Traces {
        sink,
        service_name: written.service_name.as_ref().map_or("reeve", |name| name.as_str()).into(),
        sample: written.sample.as_ref().map_or(1.0, |sample| sample.value),
    })
}

fn webhook(written: &Webhook, credentials: &Credentials) -> Result<settings::Webhook, Diagnostic> {
    let key = |secret: &Text| {
        if !mentions_placeholder(secret) {
            return Err(Diagnostic::error("a secret is not written in the config")
                .at(secret)
                .help(USE_A_PROVIDER));
        }
        settings::Webhook::key(fill(secret, Place::Header, credentials)?.expose()).ok_or_else(|| {
            Diagnostic::error("this secret is not 24 bytes or more in base64")
                .at(secret)
                .help("make one with `echo whsec_$(openssl rand -base64 32)`")
        })
    };
    let key = written.secret.as_ref().map(key).transpose()?;
    Ok(settings::Webhook { sink: sink(&written.url, &written.headers, credentials)?, key })
}

fn sink(url: &Text, written: &Map<Text>, credentials: &Credentials) -> Result<Sink, Diagnostic> {
    let mut sink = Sink { url: fill(url, Place::Url, credentials)?, headers: Vec::new() };
    check_url(sink.url.expose()).map_err(|error| error.at(url))?;
    for (name, value) in written.iter() {
        let refuse = |message| Diagnostic::error(message).at(name);
        let name =
            HeaderName::try_from(name.as_str()).map_err(|_| refuse("this cannot be the name of a header"))?;
        if OWN_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("webhook-") {
            return Err(refuse("Reeve sets this header itself").help("remove it"));
        }
        let filled = fill(value, Place::Header, credentials)?;
        if HeaderValue::from_str(filled.expose()).is_err() {
            return Err(refuse("a header cannot hold a line break or another control character"));
        }
        sink.headers.push((name, filled));
    }
    Ok(sink)
}

fn fill(template: &Text, place: Place, credentials: &Credentials) -> Result<Filled, Diagnostic> {
    let filled = credentials.fill_unbound(template, place, &mut Vec::new());
    filled.map_err(|error| Diagnostic::error(error.to_string()).at(template).help(USE_A_PROVIDER))
}
