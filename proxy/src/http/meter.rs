//! Books what a client has sent on a WebSocket, and is not yet passed on, against its share of memory.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::io::InspectReader;

use crate::dial::{Io, Stream};
use crate::shares::Tab;

/// A socket keeps its buffer, so its tab stays at the most that has ever waited.
pub(super) struct Meter {
    waiting: Mutex<(usize, Tab)>,
    pub(super) overdrawn: Notify,
}

impl Meter {
    pub(super) fn on(client: impl Io, tab: Tab) -> (Arc<Meter>, Stream) {
        let meter = Arc::new(Meter { waiting: Mutex::new((0, tab)), overdrawn: Notify::new() });
        let counting = meter.clone();
        (meter, Box::new(InspectReader::new(client, move |read: &[u8]| counting.count(read.len()))))
    }

    fn count(&self, read: usize) {
        let (bytes, tab) = &mut *self.waiting.lock();
        *bytes += read;
        if tab.hold(*bytes).is_err() {
            self.overdrawn.notify_one();
        }
    }

    pub(super) fn passed_on(&self) {
        self.waiting.lock().0 = 0;
    }
}
