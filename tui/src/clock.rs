//! The time, as a value: only the main loop reads a clock.

use std::time::Instant;

use jiff::Timestamp;
use jiff::tz::TimeZone;

#[derive(Clone)]
pub(crate) struct Clock {
    pub now: Timestamp,
    pub instant: Instant,
    pub zone: TimeZone,
}

impl Clock {
    pub(crate) fn read(zone: TimeZone) -> Self {
        Clock { now: Timestamp::now(), instant: Instant::now(), zone }
    }

    pub(crate) fn time_of_day(&self, time: Timestamp) -> String {
        self.zone.to_datetime(time).strftime("%H:%M:%S").to_string()
    }

    pub(crate) fn date_and_time(&self, time: Timestamp) -> String {
        self.zone.to_datetime(time).strftime("%Y-%m-%d %H:%M:%S").to_string()
    }

    pub(crate) fn age(&self, time: Timestamp) -> String {
        match self.now.duration_since(time).as_secs().max(0) {
            seconds @ ..60 => format!("{seconds}s"),
            seconds @ ..3600 => format!("{}m", seconds / 60),
            seconds @ ..86_400 => format!("{}h", seconds / 3600),
            seconds => format!("{}d", seconds / 86_400),
        }
    }

    /// `0:42`
    pub(crate) fn countdown(&self, deadline: Timestamp) -> String {
        let seconds = deadline.duration_since(self.now).as_secs().max(0);
        format!("{}:{:02}", seconds / 60, seconds % 60)
    }
}
