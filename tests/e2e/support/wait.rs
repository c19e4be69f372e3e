//! Waiting, always with a deadline.

use std::time::Duration;

/// Far above what anything takes on a loaded machine: reaching it means that the thing will never happen.
const DEADLINE: Duration = Duration::from_secs(30);
/// Beside the engines, where a guest is emulated.
const SLOW_DEADLINE: Duration = Duration::from_secs(150);
const POLL: Duration = Duration::from_millis(20);

pub(crate) async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    let deadline = if std::env::var_os("REEVE_BACKENDS_DIR").is_some() { SLOW_DEADLINE } else { DEADLINE };
    tokio::time::timeout(deadline, future).await.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
}

/// Polls until `probe` finds something.
pub(crate) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let polling = async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => tokio::time::sleep(POLL).await,
            }
        }
    };
    in_time(what, polling).await
}

/// Polls until `condition` holds.
pub(crate) async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, async || condition().then_some(())).await;
}
