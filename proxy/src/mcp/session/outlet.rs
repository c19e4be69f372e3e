//! Queues of messages on their way to a client.
//!
//! A server's reader never waits for a client, or one slow client could stall a child that others use. So a
//! queue has a budget, and past it notifications are dropped. Replies never are.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use reeve_policies::jsonrpc::Message;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, mpsc};
use tokio_util::sync::CancellationToken;

/// The notifications and server requests that may wait in one queue, in bytes. One more of any size fits.
const BUDGET: usize = 8 << 20;

pub(crate) struct Frame {
    pub(crate) line: Vec<u8>,
    /// A reply holds its request's slot until it is written. Other frames count against the budget instead.
    slot: Option<OwnedSemaphorePermit>,
}

#[derive(Clone)]
pub(crate) struct Outlet {
    frames: mpsc::UnboundedSender<Frame>,
    queued: Arc<AtomicUsize>,
}

pub(crate) struct Inlet {
    frames: mpsc::UnboundedReceiver<Frame>,
    queued: Arc<AtomicUsize>,
}

impl Outlet {
    pub(crate) fn new() -> (Outlet, Inlet) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let queued = Arc::new(AtomicUsize::new(0));
        (Outlet { frames: sender, queued: queued.clone() }, Inlet { frames: receiver, queued })
    }

    /// Whether the message was queued.
    pub(super) fn offer(&self, message: &Message) -> bool {
        if self.frames.is_closed() || self.queued.load(Ordering::Relaxed) >= BUDGET {
            return false;
        }
        let line = message.to_line();
        if self.queued.fetch_add(line.len(), Ordering::Relaxed) + line.len() >= BUDGET {
            tracing::warn!("a client is not keeping up; notifications for it are dropped until it does");
        }
        self.frames.send(Frame { line, slot: None }).is_ok()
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
            self.queued.fetch_sub(frame.line.len(), Ordering::Relaxed);
        }
        frame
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
}
