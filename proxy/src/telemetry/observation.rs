//! One request, timed for the metrics and told as a span. With neither turned on, none is made.
//!
//! It is the task's own while the request's future runs, so the pipeline can note a decision in it, and a link can
//! pass its context on, with no argument threaded through all that lies between.

use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use reeve_control::{Event, Side, Verdict};
use reeve_policies::jsonrpc::Reply;
use ring::rand::{SystemRandom, generate};
use serde_json::{Value, json};

use super::metrics::{method_label, server_label};
use super::traces::{number, text};
use super::{Context, Telemetry};
use crate::Gateway;
use crate::settings::Settings;

const SPAN_KIND_SERVER: u8 = 2;
const STATUS_ERROR: u8 = 2;

tokio::task_local! {
    static CURRENT: Observation;
}

pub(crate) struct Observation {
    gateway: Arc<Gateway>,
    /// One of a fixed few.
    method: &'static str,
    is_mcp: bool,
    started: Instant,
    /// Its own, and its parent's span.
    trace: Option<(Context, Option<u64>)>,
    noted: Mutex<Noted>,
}

#[derive(Default)]
struct Noted {
    /// The latest decision. It has no server if the request went to several.
    event: Option<Event>,
    /// None if the client gave up.
    end: Option<End>,
}

enum End {
    Result,
    ToolError,
    Error(i64),
    Http(StatusCode),
}

/// Counts a scrubbed decision, and ties it to the request's trace.
pub(crate) fn note(telemetry: &Telemetry, settings: &Settings, event: &mut Event) {
    telemetry.metrics.get().inspect(|metrics| metrics.count_decision(settings, event));
    let _ = CURRENT.try_with(|current| {
        event.trace_id = current.trace.as_ref().map(|(own, _)| own.trace_id());
        let noted = &mut current.noted.lock().event;
        if event.from == Side::Client && !event.method.starts_with("notifications/") {
            let is_spread = noted.as_ref().is_some_and(|earlier| earlier.server != event.server);
            *noted = Some(Event { server: event.server.clone().filter(|_| !is_spread), ..event.clone() });
        }
    });
}

/// What the upstream of the request in hand is to be told.
pub(crate) fn onward() -> Option<Context> {
    CURRENT.try_with(|current| Some(current.trace.as_ref()?.0.clone())).ok()?
}

fn random<const N: usize>() -> [u8; N]
where
    [u8; N]: ring::rand::RandomlyConstructable,
{
    generate(&SystemRandom::new()).expect("the kernel has randomness").expose()
}

/// A caller's own choice of sampling stands.
fn child_of(parent: Option<Context>, sample: f64) -> (Context, Option<u64>) {
    let span = u64::from_ne_bytes(random()).max(1);
    match parent {
        Some(parent) => (Context { span, ..parent.clone() }, Some(parent.span)),
        None => {
            let trace = u128::from_ne_bytes(random()).max(1);
            let is_sampled = f64::from(trace as u32) <= sample * f64::from(u32::MAX) && sample > 0.0;
            (Context { trace, span, is_sampled, state: None }, None)
        }
    }
}

impl Observation {
    pub(crate) fn begin(
        gateway: &Arc<Gateway>,
        method: &str,
        is_mcp: bool,
        parent: impl FnOnce() -> Option<Context>,
    ) -> Option<Self> {
        let sample = gateway.pipeline.settings().traces.as_ref().map(|traces| traces.sample);
        (sample.is_some() || gateway.pipeline.telemetry.metrics.get().is_some()).then(|| Observation {
            gateway: gateway.clone(),
            method: method_label(method),
            is_mcp,
            started: Instant::now(),
            trace: sample.map(|sample| child_of(parent(), sample)),
            noted: Mutex::default(),
        })
    }

    /// Its own context, if the request came with one.
    pub(crate) fn in_place_of_parent(&self) -> Option<&Context> {
        self.trace.as_ref().and_then(|(own, parent)| parent.map(|_| own))
    }

    pub(crate) fn of_call(
        self,
        reply: impl Future<Output = Option<Reply>>,
    ) -> impl Future<Output = Option<Reply>> {
        self.around(reply, |reply| {
            let reply = reply.as_ref()?;
            let is_failure = |result: &reeve_policies::json::JsonBuf| {
                result.text().contains("isError")
                    && result.as_json().get("isError").is_some_and(|it| it.text() == "true")
            };
            Some(match &reply.outcome {
                Ok(result) if is_failure(result) => End::ToolError,
                Ok(_) => End::Result,
                Err(_) => End::Error(reply.error_code().unwrap_or_default()),
            })
        })
    }

    /// It ends with the response's head.
    pub(crate) fn of_request<B>(
        self,
        response: impl Future<Output = http::Response<B>>,
    ) -> impl Future<Output = http::Response<B>> {
        self.around(response, |response| Some(End::Http(response.status())))
    }

    fn around<T>(self, work: impl Future<Output = T>, end: fn(&T) -> Option<End>) -> impl Future<Output = T> {
        CURRENT.scope(self, async move {
            let outcome = work.await;
            CURRENT.with(|current| current.noted.lock().end = end(&outcome));
            outcome
        })
    }

    fn span(&self, own: &Context, parent: Option<u64>, noted: &Noted) -> Value {
        let event = noted.event.as_ref();
        let target = event.and_then(|event| event.target.as_deref());
        let (method_key, target_key) = match self.method {
            _ if !self.is_mcp => ("http.request.method", "url.path"),
            "tools/call" => ("mcp.method.name", "gen_ai.tool.name"),
            "prompts/get" | "completion/complete" => ("mcp.method.name", "gen_ai.prompt.name"),
            _ => ("mcp.method.name", "mcp.resource.uri"),
        };
        let mut attributes =
            vec![text(method_key, if self.method == "other" { "_OTHER" } else { self.method })];
        attributes.extend(target.map(|target| text(target_key, target)));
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
    fn outcome(&self) -> &'static str {
        let is_refused = self.event.as_ref().is_some_and(|event| event.verdict != Verdict::Allow);
        match self.end {
            None => "cancelled",
            Some(End::Result) => "ok",
            Some(_) if is_refused => "refused",
            Some(End::Http(status)) if !status.is_server_error() => "ok",
            Some(_) => "error",
        }
    }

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

impl Drop for Observation {
    fn drop(&mut self) {
        let (pipeline, noted) = (&self.gateway.pipeline, self.noted.lock());
        if let Some(metrics) = pipeline.telemetry.metrics.get() {
            let settings = pipeline.settings();
            let server =
                server_label(&settings, noted.event.as_ref().and_then(|event| event.server.as_deref()));
            let durations = metrics.durations.with_label_values(&[server, self.method, noted.outcome()]);
            durations.observe(self.started.elapsed().as_secs_f64());
        }
        if let Some((own, parent)) = self.trace.as_ref().filter(|(own, _)| own.is_sampled) {
            pipeline.telemetry.export(&self.span(own, *parent, &noted));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_of_new_traces_is_sampled() {
        let sampled = |share| (0..2000).filter(|_| child_of(None, share).0.is_sampled).count();
        assert_eq!([sampled(0.0), sampled(1.0)], [0, 2000]);
        // Over ten standard deviations each way.
        assert!((300..700).contains(&sampled(0.25)));
    }
}
