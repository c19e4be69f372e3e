//! Spans, in OTLP's JSON over HTTP.

use std::sync::{Arc, Weak};
use std::time::Duration;

use http::HeaderMap;
use serde_json::{Value, json};

use super::{Sink, Telemetry};
use crate::Gateway;

const PEER: &str = "traces";
const MAX_WAITING: usize = 2048;
const BATCH: usize = 512;
const LINGER: Duration = Duration::from_secs(1);
const MAX_VALUE_BYTES: usize = 1024;

/// The config's `traces`.
#[derive(Debug)]
pub struct Traces {
    pub sink: Sink,
    pub service_name: String,
    /// The share of the traces that begin at Reeve which is sent.
    pub sample: f64,
}

pub(super) fn text(key: &str, value: &str) -> Value {
    json!({ "key": key, "value": { "stringValue": value[..value.floor_char_boundary(MAX_VALUE_BYTES)] } })
}

pub(super) fn number(key: &str, value: u16) -> Value {
    json!({ "key": key, "value": { "intValue": value.to_string() } })
}

impl Telemetry {
    pub(super) fn export(&self, span: &Value) {
        if !self.spans.offer(span.to_string(), MAX_WAITING) {
            self.count_dropped(PEER, 1);
        }
    }
}

pub(super) async fn export(telemetry: Arc<Telemetry>, gateway: Weak<Gateway>) {
    let mut is_failing = false;
    loop {
        let spans = telemetry.spans.next(BATCH, LINGER).await;
        let Some(gateway) = gateway.upgrade() else { return };
        let Some(traces) = gateway.pipeline.settings().traces.clone() else { continue };
        let body = request(&traces, gateway.pipeline.audit.instance(), &spans);
        let is_passing = |status| matches!(status, 429 | 502..=504);
        let sent =
            Box::pin(traces.sink.post(&gateway, PEER, (HeaderMap::new(), body.into()), is_passing)).await;
        if let Err(why) = &sent {
            telemetry.count_dropped(PEER, spans.len());
            if !is_failing {
                tracing::warn!("spans are dropped until `traces.endpoint` takes them: {why}");
            }
        }
        is_failing = sent.is_err();
    }
}

fn request(traces: &Traces, instance: &str, spans: &[String]) -> String {
    let version = env!("CARGO_PKG_VERSION");
    let attributes = [
        ("service.name", &*traces.service_name),
        ("service.version", version),
        ("service.instance.id", instance),
    ];
    let resource = json!({ "attributes": attributes.map(|(key, value)| text(key, value)) });
    let (scope, spans) = (json!({ "name": "reeve", "version": version }), spans.join(","));
    format!(
        r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{scope},"spans":[{spans}]}}]}}]}}"#
    )
}
