//! Queues of messages on their way to a client.
//!
//! A reader that serves one client alone keeps to that client's pace. One that others share cannot, and none
//! waits for a client that has stopped reading. So a queue has a budget, and past it notifications are dropped.
//! Replies never are.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use reeve_policies::jsonrpc::Message;
use tokio::sync::{Notify, OwnedMutexGuard, OwnedSemaphorePermit, mpsc};
use tokio_util::sync::CancellationToken;

use crate::mcp::upstream::Room;

/// The notifications and server requests that may wait in one queue, in bytes. One more of any size fits.
const BUDGET: usize = 8 << 20;
/// A client that reads nothing for this long is no longer waited for, until it reads again.
const STALL: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    is_stalled: AtomicBool,
    /// Nobody is left to read it.
    is_gone: AtomicBool,
    shrunk: Notify,
}

impl Backlog {
    fn is_worth_waiting_for(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) >= BUDGET / 2 && !self.is_stalled.load(Ordering::Relaxed)
    }
}

pub(crate) struct Frame {
    pub(crate) line: Vec<u8>,
    /// A reply holds its request's slot until it is written. Other frames count against the budget instead.
    slot: Option<OwnedSemaphorePermit>,
}

#[derive(Clone)]
pub(crate) struct Outlet {
    frames: mpsc::UnboundedSender<Frame>,
    backlog: Arc<Backlog>,
}

pub(crate) struct Inlet {
    frames: mpsc::UnboundedReceiver<Frame>,
    backlog: Arc<Backlog>,
}

impl Outlet {
    pub(crate) fn new() -> (Outlet, Inlet) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let backlog = Arc::new(Backlog::default());
        (Outlet { frames: sender, backlog: backlog.clone() }, Inlet { frames: receiver, backlog })
    }

    /// Whether the message was queued.
    pub(super) fn offer(&self, message: &Message) -> bool {
        if self.frames.is_closed() || self.backlog.bytes.load(Ordering::Relaxed) >= BUDGET {
            return false;
        }
        let line = message.to_line();
        if self.backlog.bytes.fetch_add(line.len(), Ordering::Relaxed) + line.len() >= BUDGET {
            tracing::warn!("a client is not keeping up; notifications for it are dropped until it does");
        }
        self.frames.send(Frame { line, slot: None }).is_ok()
    }

    /// `None` while the client keeps up.
    pub(super) fn room(&self) -> Option<Room> {
        let backlog = self.backlog.is_worth_waiting_for().then(|| self.backlog.clone())?;
        Some(Box::pin(async move {
            while let shrunk = backlog.shrunk.notified()
                && backlog.is_worth_waiting_for()
            {
                let is_stalled = tokio::time::timeout(STALL, shrunk).await.is_err();
                backlog.is_stalled.store(is_stalled, Ordering::Relaxed);
            }
        }))
    }

    /// Returns once no reply could reach the client any more.
    pub(super) async fn gone(&self) {
        while let shrunk = self.backlog.shrunk.notified()
            && !self.backlog.is_gone.load(Ordering::SeqCst)
        {
            shrunk.await;
        }
    }

    /// Queues a reply behind what is already there.
    pub(crate) fn deliver(&self, line: Vec<u8>, slot: OwnedSemaphorePermit) {
        let _ = self.frames.send(Frame { line, slot: Some(slot) });
    }
}

impl Inlet {
    pub(crate) async fn next(&mut self) -> Option<Frame> {
        let frame = self.frames.recv().await?;
        Some(self.unpack(frame))
    }

    pub(crate) fn next_now(&mut self) -> Option<Frame> {
        let frame = self.frames.try_recv().ok()?;
        Some(self.unpack(frame))
    }

    /// Nothing more is accepted. What is queued can still be taken.
    pub(crate) fn close(&mut self) {
        self.frames.close();
    }

    fn unpack(&self, frame: Frame) -> Frame {
        if frame.slot.is_none() {
            self.backlog.bytes.fetch_sub(frame.line.len(), Ordering::Relaxed);
            self.backlog.is_stalled.store(false, Ordering::Relaxed);
            self.backlog.shrunk.notify_waiters();
        }
        frame
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        self.backlog.is_gone.store(true, Ordering::SeqCst);
        self.backlog.shrunk.notify_waiters();
    }
}

/// A legacy session's way to send what belongs to no request: stdout, or the GET stream.
pub(crate) struct Stream {
    pub(super) outlet: Outlet,
    /// Over HTTP the queue outlives any one GET, so that nothing is lost between two of them.
    inlet: Option<Arc<tokio::sync::Mutex<Inlet>>>,
    reader: Mutex<CancellationToken>,
}

impl Stream {
    pub(crate) fn always_open(outlet: Outlet) -> Self {
        Stream { outlet, inlet: None, reader: Mutex::default() }
    }

    pub(crate) fn detached() -> Self {
        let (outlet, inlet) = Outlet::new();
        Stream { outlet, inlet: Some(Arc::new(inlet.into())), reader: Mutex::default() }
    }

    /// Takes the queue over from any earlier reader, which may be a dead connection. The new reader must stop
    /// when the token is cancelled.
    pub(crate) fn attach(
        &self,
    ) -> Option<(impl Future<Output = OwnedMutexGuard<Inlet>> + use<>, CancellationToken)> {
        let inlet = self.inlet.clone()?;
        let stop = CancellationToken::new();
        std::mem::replace(&mut *self.reader.lock(), stop.clone()).cancel();
        Some((inlet.lock_owned(), stop))
    }

    pub(super) fn is_attached(&self) -> bool {
        self.inlet.as_ref().is_none_or(|inlet| inlet.try_lock().is_err())
    }

    pub(super) fn close(&self) {
        self.reader.lock().cancel();
    }
}

#[cfg(test)]
mod tests {
    use reeve_policies::json::JsonBuf;
    use reeve_policies::jsonrpc::Call;

    use super::*;

    #[test]
    fn a_full_queue_takes_more_once_it_is_read() {
        let note = Message::Notification(Call::new("n", Some(JsonBuf::string(&"x".repeat(BUDGET / 2)))));
        let (outlet, mut inlet) = Outlet::new();
        assert_eq!([outlet.offer(&note), outlet.offer(&note), outlet.offer(&note)], [true, true, false]);
        assert!(inlet.next_now().is_some());
        assert!(outlet.offer(&note));
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_is_waited_for_until_it_reads_or_stalls() {
        let note = Message::Notification(Call::new("n", Some(JsonBuf::string(&"x".repeat(BUDGET / 2)))));
        let (outlet, mut inlet) = Outlet::new();
        let start = tokio::time::Instant::now();
        outlet.offer(&note);
        tokio::join!(outlet.room().unwrap(), inlet.next());
        assert_eq!(start.elapsed(), Duration::ZERO);

        outlet.offer(&note);
        outlet.room().unwrap().await;
        assert_eq!(start.elapsed(), STALL);
        assert!(outlet.room().is_none());
    }
}
