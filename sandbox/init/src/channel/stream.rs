//! One stream of a channel.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{CLOSE, CREDIT, DATA, FINISH, MAX_BODY, OUTBOX, RESET, Shared, WINDOW};

/// Like a TCP connection: each direction ends by itself, and what was written before a drop is still delivered.
pub struct Stream {
    shared: Arc<Shared>,
    id: u32,
    last_frame: u8,
}

impl Stream {
    pub(super) fn new(shared: Arc<Shared>, id: u32) -> Self {
        Stream { shared, id, last_frame: CLOSE }
    }

    /// The other end reads what was written, and then an error.
    pub fn reset(mut self) {
        self.last_frame = RESET;
    }
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.shared.lock();
        let flow = state.streams.get_mut(&self.id).ok_or(io::ErrorKind::NotConnected)?;
        if flow.inbox.is_empty() {
            return if flow.peer_reset && !flow.peer_finished {
                Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()))
            } else if flow.peer_finished || flow.peer_closed {
                Poll::Ready(Ok(()))
            } else if state.is_closed {
                Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()))
            } else {
                flow.reader = Some(cx.waker().clone());
                Poll::Pending
            };
        }
        let (front, _) = flow.inbox.as_slices();
        let count = front.len().min(buf.remaining());
        buf.put_slice(&front[..count]);
        flow.inbox.drain(..count);
        flow.consumed += count;
        if flow.consumed >= WINDOW / 2 {
            let credit = std::mem::take(&mut flow.consumed);
            self.shared.queue(state, CREDIT, self.id, credit);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let state = &mut *self.shared.lock();
        let flow = state.streams.get_mut(&self.id).ok_or(io::ErrorKind::NotConnected)?;
        if flow.peer_closed || state.is_closed {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let is_full = state.outbox.len() >= OUTBOX;
        if is_full || flow.in_flight == WINDOW {
            flow.writer = Some(cx.waker().clone());
            if is_full && !state.waiting.contains(&self.id) {
                state.waiting.push(self.id);
            }
            return Poll::Pending;
        }
        let count = bytes.len().min(MAX_BODY).min(WINDOW - flow.in_flight);
        flow.in_flight += count;
        self.shared.queue(state, DATA, self.id, count);
        state.outbox.extend_from_slice(&bytes[..count]);
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.shared.queue(&mut self.shared.lock(), FINISH, self.id, 0);
        Poll::Ready(Ok(()))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let state = &mut *self.shared.lock();
        state.streams.remove(&self.id);
        state.accepted -= usize::from(self.shared.is_peers(self.id));
        self.shared.queue(state, self.last_frame, self.id, 0);
    }
}
