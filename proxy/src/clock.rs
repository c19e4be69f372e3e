//! Waiting for a time of day, which timers know nothing of.

use std::time::Duration;

use jiff::Timestamp;

/// The longest sleep, since the clock can be set and the machine suspended.
const CLOCK_CHECK: Duration = Duration::from_secs(1);

/// Returns once the clock shows `time`.
pub async fn clock_reaches(time: Timestamp) {
    while let Ok(left) = Duration::try_from(time.duration_since(Timestamp::now()))
        && !left.is_zero()
    {
        tokio::time::sleep(left.min(CLOCK_CHECK)).await;
    }
}
