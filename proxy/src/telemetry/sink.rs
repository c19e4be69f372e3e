//! Sending to an address of the operator's, from a queue that never makes anyone wait.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, Request};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::credentials::Filled;
use crate::{Bounds, Gateway, NamedBy};

const BOUNDS: Bounds = Bounds { time: Duration::from_secs(10), bytes: 64 << 10 };
/// The waits before each further attempt, unless `Retry-After` asks for longer.
const RETRIES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(3), Duration::from_secs(9)];
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct Sink {
    pub url: Filled,
    pub headers: Vec<(HeaderName, Filled)>,
}

impl Sink {
    /// Posts JSON, again if it gets no answer or a status that `is_passing`. The error is scrubbed.
    pub(super) async fn post(
        &self,
        gateway: &Gateway,
        peer: &str,
        (headers, body): (HeaderMap, Bytes),
        is_passing: fn(u16) -> bool,
    ) -> Result<(), String> {
        let mut retries = RETRIES.into_iter();
        loop {
            let mut request = Request::post(self.url.expose()).header(CONTENT_TYPE, "application/json");
            for (name, value) in &self.headers {
                request = request.header(name, value.expose());
            }
            let mut request = request.body(body.clone()).map_err(|_| "its URL is not valid")?;
            request.headers_mut().extend(headers.clone());
            let outcome = gateway.fetcher().fetch(request, NamedBy::Operator, BOUNDS).await;
            let is_taken = outcome.as_ref().is_ok_and(|response| response.status().is_success());
            gateway.pipeline.telemetry.count_exchange(peer, is_taken);
            let (why, wait) = match outcome {
                Ok(_) if is_taken => return Ok(()),
                Ok(response) => {
                    let asked =
                        response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                    let asked = Duration::from_secs(asked.unwrap_or(0)).min(MAX_RETRY_AFTER);
                    let wait = retries.next().filter(|_| is_passing(response.status().as_u16()));
                    (format!("it answered HTTP {}", response.status()), wait.map(|wait| wait.max(asked)))
                }
                Err(why) => (gateway.pipeline.settings().scrubber.scrub_text(&why).into(), retries.next()),
            };
            tokio::time::sleep(wait.ok_or(why)?).await;
        }
    }
}

/// An item stays in it until its sender is done with it.
pub(super) struct Outbox<T> {
    /// The items that wait, and how many more are being sent.
    state: watch::Sender<(VecDeque<T>, usize)>,
    is_flushing: CancellationToken,
}

impl<T> Default for Outbox<T> {
    fn default() -> Self {
        Outbox { state: watch::Sender::new((VecDeque::new(), 0)), is_flushing: CancellationToken::new() }
    }
}

impl<T> Outbox<T> {
    /// False if `limit` are waiting already.
    pub(super) fn offer(&self, item: T, limit: usize) -> bool {
        self.state.send_if_modified(|(waiting, _)| {
            (waiting.len() < limit).then(|| waiting.push_back(item)).is_some()
        })
    }

    /// Says that the last batch is done with, and waits for the next: `size` items, or fewer after `linger`.
    pub(super) async fn next(&self, size: usize, linger: Duration) -> Vec<T> {
        self.state.send_modify(|(_, sending)| *sending = 0);
        self.until(|waiting, _| waiting > 0).await;
        let filling = tokio::time::timeout(linger, self.until(|waiting, _| waiting >= size));
        self.is_flushing.run_until_cancelled(filling).await;
        let mut batch = Vec::new();
        self.state.send_modify(|(waiting, sending)| {
            *sending = waiting.len().min(size);
            batch.extend(waiting.drain(..*sending));
        });
        batch
    }

    pub(super) async fn flush(&self) {
        self.is_flushing.cancel();
        self.until(|waiting, sending| waiting + sending == 0).await;
    }

    async fn until(&self, holds: impl Fn(usize, usize) -> bool) {
        // The sender is this outbox's own, so it cannot be gone.
        drop(self.state.subscribe().wait_for(|(waiting, sending)| holds(waiting.len(), *sending)).await);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_batch_leaves_when_it_is_full_or_late_and_a_flush_waits_for_it() {
        let (outbox, start, linger) = (Outbox::default(), Instant::now(), Duration::from_secs(1));
        assert_eq!([1, 2, 3, 4].map(|item| outbox.offer(item, 3)), [true, true, true, false]);
        assert_eq!((outbox.next(2, linger).await, start.elapsed()), (vec![1, 2], Duration::ZERO));
        assert_eq!((outbox.next(2, linger).await, start.elapsed()), (vec![3], linger));
        assert!(outbox.flush().now_or_never().is_none());
        assert!(outbox.next(2, linger).now_or_never().is_none());
        assert!(outbox.flush().now_or_never().is_some());
    }
}
