//! What an instance tells other systems: metrics, traces and the webhook. None of it delays or decides a request.

mod context;
mod metrics;
mod observation;
mod sink;
mod traces;
mod webhook;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

pub(crate) use self::context::Context;
pub(crate) use self::metrics::Metrics;
pub use self::metrics::Snapshot;
pub(crate) use self::observation::{Observation, note, onward};
pub use self::sink::Sink;
pub use self::traces::Traces;
pub use self::webhook::Webhook;
use crate::Gateway;

/// How long an exit waits for the last spans and notices to leave.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Telemetry {
    /// Set only while there is a listener for them.
    pub(crate) metrics: OnceLock<Metrics>,
    spans: sink::Outbox<String>,
    notices: webhook::Notices,
}

impl Telemetry {
    /// Starts the two senders, which sleep until there is something to send.
    pub(crate) fn start(self: &Arc<Self>, gateway: &Weak<Gateway>) {
        tokio::spawn(traces::export(self.clone(), gateway.clone()));
        tokio::spawn(webhook::deliver(self.clone(), gateway.clone()));
    }

    pub(crate) async fn flush(&self) {
        let both = async { tokio::join!(self.spans.flush(), self.notices.outbox.flush()) };
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, both).await;
    }

    pub(crate) fn count_exchange(&self, peer: &str, is_ok: bool) {
        self.metrics
            .get()
            .inspect(|it| it.exchanges.with_label_values(&[peer, if is_ok { "ok" } else { "error" }]).inc());
    }

    fn count_dropped(&self, peer: &str, count: usize) {
        self.metrics.get().inspect(|it| it.dropped.with_label_values(&[peer]).inc_by(count as u64));
    }
}

/// A resource's URI, or a text that ends in some, less the parts that may hold a key which Reeve does not know.
fn without_login_or_query(text: &str) -> String {
    let text = text.split(['?', '#']).next().unwrap_or_default();
    let mut pieces = text.split_inclusive("://");
    let start = pieces.next();
    let rest = pieces.map(|piece| {
        let login_end = piece.split('/').next().and_then(|authority| authority.rfind('@'));
        &piece[login_end.map_or(0, |at| at + 1)..]
    });
    start.into_iter().chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_keeps_only_what_names_the_resource() {
        for (whole, kept) in [
            ("postgres://ada:p@ss@db/a@b?sslkey=k", "postgres://db/a@b"),
            ("main: https://x.test#token=k", "main: https://x.test"),
            ("me@x: s3://k@a/1; me@x: s3://k@b/2", "me@x: s3://a/1; me@x: s3://b/2"),
            ("file:///a@b", "file:///a@b"),
            ("note:1?k", "note:1"),
        ] {
            assert_eq!(without_login_or_query(whole), kept);
        }
    }
}
