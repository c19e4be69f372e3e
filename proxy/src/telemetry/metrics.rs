//! Prometheus metrics. Every label's value is a name from the config or one of a fixed few, never an agent's text.

use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};
use reeve_control::{Event, InstanceStatus, Kind, ServerState};

use crate::Gateway;
use crate::settings::Settings;

const OTHER: &str = "other";
const SECONDS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0];
#[rustfmt::skip]
const METHODS: [&str; 34] = [
    "tools/call", "tools/list", "prompts/get", "prompts/list", "resources/read", "resources/list",
    "resources/templates/list", "resources/subscribe", "resources/unsubscribe", "subscriptions/listen",
    "completion/complete", "initialize", "server/discover", "ping", "logging/setLevel", "tasks/get", "tasks/result",
    "tasks/list", "tasks/update", "tasks/cancel", "sampling/createMessage", "elicitation/create", "roots/list",
    "notifications/cancelled", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "RELAY",
    "WEBSOCKET_TEXT",
];

pub(crate) struct Metrics {
    registry: Registry,
    decisions: IntCounterVec,
    pub(super) durations: HistogramVec,
    pub(crate) turned_away: IntCounterVec,
    pub(crate) answers: IntCounterVec,
    pub(super) exchanges: IntCounterVec,
    pub(super) dropped: IntCounterVec,
}

/// What only the instance knows, as of a scrape.
pub struct Snapshot {
    pub status: InstanceStatus,
    /// The kind of each item in the queue. None if that cannot be read.
    pub pending: Option<Vec<Kind>>,
}

pub(super) fn method_label(method: &str) -> &'static str {
    METHODS.into_iter().find(|known| *known == method).unwrap_or(OTHER)
}

pub(super) fn server_label<'s>(settings: &'s Settings, server: Option<&str>) -> &'s str {
    let known = |name| settings.servers.iter().find(|it| it.name == name).map_or(OTHER, |it| &it.name);
    server.map_or("", known)
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<C>) -> C {
    let added = made.and_then(|collector| registry.register(Box::new(collector.clone())).map(|()| collector));
    added.expect("every metric's name is valid and its own")
}

fn counter(registry: &Registry, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    add(registry, IntCounterVec::new(Opts::new(name, help), labels))
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str]| counter(&registry, name, help, labels);
        let durations =
            HistogramOpts::new("reeve_request_duration_seconds", "Time to a request's reply, holds included");
        Metrics {
            decisions: counter(
                "reeve_decisions_total",
                "Decisions of the policy",
                &["caller", "door", "server", "method", "verdict"],
            ),
            durations: add(
                &registry,
                HistogramVec::new(durations.buckets(SECONDS.into()), &["server", "method", "outcome"]),
            ),
            turned_away: counter("reeve_turned_away_total", "Requests refused at the door", &["reason"]),
            answers: counter(
                "reeve_answers_total",
                "Answers given through this instance",
                &["kind", "answer"],
            ),
            exchanges: counter(
                "reeve_exchanges_total",
                "Reeve's own attempts to reach other systems",
                &["peer", "outcome"],
            ),
            dropped: counter("reeve_dropped_total", "Spans and notices that were not delivered", &["peer"]),
            registry,
        }
    }

    pub(super) fn count_decision(&self, settings: &Settings, event: &Event) {
        let server = server_label(settings, event.server.as_deref());
        let labels = [&event.caller, &event.door, server, method_label(&event.method), event.outcome()];
        self.decisions.with_label_values(&labels).inc();
    }

    /// In Prometheus's text format.
    pub(crate) fn render(&self, gateway: &Gateway, snapshot: &Snapshot) -> String {
        let families = [self.registry.gather(), levels(gateway, snapshot).gather()].concat();
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }
}

/// Made afresh for each scrape, so that a server which has left the config leaves these too.
fn levels(gateway: &Gateway, Snapshot { status, pending }: &Snapshot) -> Registry {
    let registry = Registry::new();
    let gauge = |name, help, labels: &[&str]| add(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
    for (name, help, value) in [
        ("process_start_time_seconds", "When the instance started", status.started.as_second()),
        ("reeve_ready", "1 while /readyz answers 200", gateway.readiness().is_ok().into()),
        (
            "reeve_config_current",
            "0 while the files on disk do not load",
            status.reload_error.is_none().into(),
        ),
        (
            "reeve_audit_writable",
            "0 while the audit log cannot be written",
            status.audit_error.is_none().into(),
        ),
        ("reeve_sessions", "Open MCP sessions", gateway.sessions.all().len() as i64),
        (
            "reeve_connections",
            "Open connections and tunnels on the agents' port",
            gateway.drain.connections() as i64,
        ),
    ] {
        gauge(name, help, &[]).with_label_values::<&str>(&[]).set(value);
    }
    gauge("reeve_build_info", "The release of Reeve", &["version"])
        .with_label_values(&[&status.version])
        .set(1);
    let reloads = counter(&registry, "reeve_reloads_total", "Reloads that took effect", &[]);
    reloads.with_label_values::<&str>(&[]).inc_by(status.reloads);
    let waiting = gauge("reeve_pending", "Items in the approval queue", &["kind"]);
    for (kinds, kind) in pending.iter().flat_map(|kinds| Kind::ALL.map(|kind| (kinds, kind))) {
        waiting.with_label_values(&[kind.name()]).set(kinds.iter().filter(|it| **it == kind).count() as i64);
    }
    let failed = gauge("reeve_server_failed", "1 while a server cannot be started or reached", &["server"]);
    let links = gauge("reeve_server_connections", "A server's children or connections", &["server"]);
    let restarts = counter(&registry, "reeve_server_restarts_total", "Restarts of a server", &["server"]);
    for server in &status.servers {
        failed.with_label_values(&[&server.name]).set((server.state == ServerState::Failed).into());
        links.with_label_values(&[&server.name]).set(server.connections as i64);
        restarts.with_label_values(&[&server.name]).inc_by(server.restarts);
    }
    registry
}
