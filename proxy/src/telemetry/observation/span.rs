//! An observation as a span, with OpenTelemetry's attributes for MCP and HTTP.

use jiff::Timestamp;
use reeve_control::Event;
use serde_json::{Value, json};

use super::{End, Noted, Observation};
use crate::telemetry::traces::{number, text};
use crate::telemetry::{Context, without_login_or_query};

const RESOURCE_URI: &str = "mcp.resource.uri";
const SPAN_KIND_SERVER: u8 = 2;
const STATUS_ERROR: u8 = 2;

impl Observation {
    pub(super) fn span(&self, own: &Context, parent: Option<u64>, noted: &Noted) -> Value {
        let event = noted.event.as_ref();
        let target = event.and_then(|event| event.target.as_deref());
        let (method_key, target_key) = match self.method {
            _ if !self.is_mcp => ("http.request.method", "url.path"),
            "tools/call" => ("mcp.method.name", "gen_ai.tool.name"),
            "completion/complete" if target.is_some_and(|it| it.contains("://")) => {
                ("mcp.method.name", RESOURCE_URI)
            }
            "prompts/get" | "completion/complete" => ("mcp.method.name", "gen_ai.prompt.name"),
            _ => ("mcp.method.name", RESOURCE_URI),
        };
        let mut attributes =
            vec![text(method_key, if self.method == "other" { "_OTHER" } else { self.method })];
        attributes.extend(target.map(|target| match target_key {
            RESOURCE_URI => text(target_key, &without_login_or_query(target)),
            _ => text(target_key, target),
        }));
        attributes.extend(event.into_iter().flat_map(describe));
        let failure = noted.failure();
        attributes.extend(failure.as_ref().map(|failure| text("error.type", failure)));
        attributes.extend(match noted.end {
            Some(End::Http(status)) => Some(number("http.response.status_code", status.as_u16())),
            Some(End::Error(code)) => Some(text("rpc.response.status_code", &code.to_string())),
            _ => None,
        });
        let name = match target.filter(|_| target_key.starts_with("gen_ai")) {
            Some(target) => format!("{} {target:.128}", self.method),
            None => self.method.into(),
        };
        let end = Timestamp::now().as_nanosecond();
        json!({
            "traceId": own.trace_id(),
            "spanId": format!("{:016x}", own.span),
            "parentSpanId": parent.map(|parent| format!("{parent:016x}")).unwrap_or_default(),
            "traceState": own.state.as_deref().unwrap_or_default(),
            "name": name,
            "kind": SPAN_KIND_SERVER,
            "startTimeUnixNano": (end - self.started.elapsed().as_nanos() as i128).to_string(),
            "endTimeUnixNano": end.to_string(),
            "attributes": attributes,
            "status": { "code": if failure.is_some() { STATUS_ERROR } else { 0 } },
        })
    }
}

fn describe(event: &Event) -> impl Iterator<Item = Value> {
    let texts = [
        ("reeve.caller", Some(event.caller.as_str())),
        ("reeve.door", Some(event.door.as_str())),
        ("reeve.verdict", Some(event.outcome())),
        ("reeve.rule", event.rule.as_deref()),
        ("reeve.server", event.server.as_deref()),
        ("reeve.approval", event.approval.as_deref()),
        ("enduser.id", event.subject.as_deref()),
        ("server.address", event.host.as_deref()),
    ];
    let texts = texts.into_iter().filter_map(|(key, value)| Some(text(key, value?)));
    texts.chain(event.port.map(|port| number("server.port", port)))
}

impl Noted {
    /// OpenTelemetry's `error.type`.
    fn failure(&self) -> Option<String> {
        match (self.outcome(), self.end.as_ref()?) {
            ("ok", _) | (_, End::Result) => None,
            ("refused", _) => Some("refused".into()),
            (_, End::ToolError) => Some("tool_error".into()),
            (_, End::Error(code)) => Some(code.to_string()),
            (_, End::Http(status)) => Some(status.as_str().into()),
        }
    }
}
