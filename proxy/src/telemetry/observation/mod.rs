//! One request, timed for the metrics and told as a span. With neither turned on, none is made.
//!
//! It is the task's own while the request's future runs, so the pipeline can note a decision in it, and a link can
//! pass its context on, with no argument threaded through all that lies between.

mod span;

use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use parking_lot::Mutex;
use reeve_control::{Event, Side, Verdict};
use reeve_policies::jsonrpc::Reply;
use ring::rand::{SystemRandom, generate};

use super::metrics::{method_label, server_label};
use super::{Context, Telemetry};
use crate::Gateway;
use crate::settings::Settings;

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
