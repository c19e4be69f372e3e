//! Keeps what servers write from flooding or steering the operator's terminal.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const MAX_LOGGED_BYTES: usize = 2000;
const LINES_PER_WINDOW: u32 = 200;
const WINDOW: Duration = Duration::from_secs(10);

/// `text` cut to a length fit for a log line, with control and invisible characters escaped.
pub(crate) fn printable(text: &str) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(MAX_LOGGED_BYTES));
    let kept = reeve_policies::text::printable(kept);
    if rest.is_empty() { kept.into() } else { format!("{kept} [{} more bytes]", rest.len()) }
}

/// Allows so many log lines in each window of time.
#[derive(Default)]
pub(crate) struct LogBudget(Mutex<Option<(Instant, u32)>>);

impl LogBudget {
    /// Whether a line may be logged. `exhausted` is called for the first one in a window that may not.
    pub(crate) fn spend(&self, exhausted: impl FnOnce()) -> bool {
        let mut window = self.0.lock();
        let (start, spent) =
            window.filter(|(start, _)| start.elapsed() < WINDOW).unwrap_or((Instant::now(), 0));
        *window = Some((start, spent.saturating_add(1)));
        drop(window);
        if spent == LINES_PER_WINDOW {
            exhausted();
        }
        spent < LINES_PER_WINDOW
    }
}
