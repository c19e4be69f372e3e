//! `rate_limit`, as a sliding window: no period ever holds more calls than the limit.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use reeve_policies::tools::{HOUSEKEEPING, TASK_METHODS};
use tokio::time::Instant;

use super::{Caller, Refusal};
use crate::settings::{Rate, Settings};

/// A client that cannot list, cancel or poll only does worse.
fn is_free(method: &str) -> bool {
    HOUSEKEEPING.contains(&method)
        || TASK_METHODS.contains(&method)
        || matches!(method, "completion/complete" | "resources/subscribe" | "resources/unsubscribe")
}

/// A caller, its JWT's subject, and a server or all of them.
type Key = (String, Option<String>, Option<String>);

#[derive(Default)]
pub(super) struct Rates(Mutex<HashMap<Key, Window>>);

impl Rates {
    /// A call that one limit refuses is not counted against the other.
    pub(super) fn spend(
        &self,
        settings: &Settings,
        caller: &Caller,
        server: &str,
        method: &str,
    ) -> Result<(), Refusal> {
        let of_caller = caller.settings(settings).and_then(|client| client.rate_limit);
        let of_server =
            settings.servers.iter().find(|known| known.name == server).and_then(|known| known.rate_limit);
        if of_caller.or(of_server).is_none() || is_free(method) {
            return Ok(());
        }
        let limits = [(None, of_caller), (Some(server), of_server)];
        let key = |scope: Option<&str>| {
            (caller.name().into(), caller.subject().map(Into::into), scope.map(Into::into))
        };
        let limits = limits.iter().filter_map(|&(scope, rate)| rate.map(|rate| (key(scope), rate)));
        let mut windows = self.0.lock();
        let now = Instant::now();
        for (key, rate) in limits.clone() {
            if let Some(wait) = windows.entry(key).or_default().wait(rate, now) {
                return Err(Refusal::RateLimited { rate, seconds: wait.as_secs() + 1 });
            }
        }
        limits.for_each(|(key, _)| windows.entry(key).or_default().0.push_back(now));
        Ok(())
    }

    /// Forgets the windows that no limit could still count, since subjects come and go.
    pub(super) fn sweep(&self, settings: &Settings) {
        let of_clients = settings.clients.iter().map(|client| client.rate_limit);
        let rates = of_clients.chain(settings.servers.iter().map(|server| server.rate_limit));
        let longest = rates.flatten().map(|rate| rate.period).max().unwrap_or_default();
        self.0.lock().retain(|_, window| window.0.back().is_some_and(|last| last.elapsed() < longest));
    }
}

/// When each call of the last period was made.
#[derive(Default)]
struct Window(VecDeque<Instant>);

impl Window {
    /// How long until there is room for a call, if there is none now.
    fn wait(&mut self, rate: Rate, now: Instant) -> Option<Duration> {
        while self.0.front().is_some_and(|call| now - *call >= rate.period) {
            self.0.pop_front();
        }
        let in_the_way = self.0.len().checked_sub(usize::try_from(rate.calls.get()).ok()?)?;
        Some(rate.period - (now - self.0[in_the_way]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_made_up_method_is_counted_whatever_it_starts_with() {
        assert!(is_free("tasks/get") && is_free("tools/list"));
        assert!(!["tasks/run", "tools/listAndRun", "pingAll", "logging/exec"].into_iter().any(is_free));
    }

    #[test]
    fn room_comes_back_as_calls_leave_the_period() {
        let rate = Rate { calls: 2.try_into().unwrap(), period: Duration::from_secs(60) };
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut window = Window([at(0), at(20)].into());
        assert_eq!(window.wait(rate, at(45)), Some(Duration::from_secs(15)));
        assert_eq!(window.wait(rate, at(60)), None);
        window.0.push_back(at(60));
        assert_eq!(window.wait(rate, at(61)), Some(Duration::from_secs(19)));
    }
}
