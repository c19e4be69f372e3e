//! Many byte streams over one, each with its own flow control. Neither end trusts the other.
//!
//! A frame is its kind (one byte), a stream's id and a number (four big-endian bytes each). Only `DATA` has a body,
//! of that many bytes. A frame that breaks a rule ends the channel, and with it every stream.

mod stream;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, mpsc};

pub use stream::Stream;

/// The most streams that one end may have open, of those that the other end began.
pub const MAX_STREAMS: usize = 8192;
/// The most bytes of one stream that are sent and not yet read.
const WINDOW: usize = 256 << 10;
const MAX_BODY: usize = 64 << 10;
/// Past this many unsent bytes, writers wait.
const OUTBOX: usize = 1 << 20;
/// Only frames without a body pass `OUTBOX`, and this many only if the other end has stopped reading.
const STUCK_OUTBOX: usize = 8 * OUTBOX;

const OPEN: u8 = 1;
const DATA: u8 = 2;
/// This many more bytes may be sent.
const CREDIT: u8 = 3;
/// No more bytes will be sent.
const FINISH: u8 = 4;
/// No more bytes will be sent or read.
const CLOSE: u8 = 5;
/// The same, and what was sent is not all.
const RESET: u8 = 6;

/// The two ends of a channel must differ.
#[derive(Debug, Clone, Copy)]
pub enum Side {
    Outside = 0,
    Inside = 1,
}

/// Opens streams.
#[derive(Clone)]
pub struct Channel(Arc<Shared>);

/// The streams that the other end opens.
pub type Incoming = mpsc::UnboundedReceiver<Stream>;

struct Shared {
    side: Side,
    state: Mutex<State>,
    has_output: Notify,
}

#[derive(Default)]
struct State {
    streams: HashMap<u32, Flow>,
    opened: u32,
    accepted: usize,
    outbox: Vec<u8>,
    /// The streams that wait for room in the outbox.
    waiting: Vec<u32>,
    is_closed: bool,
}

#[derive(Default)]
struct Flow {
    inbox: VecDeque<u8>,
    /// Read here, and not yet credited to the other end.
    consumed: usize,
    /// Sent, and not yet credited by the other end.
    in_flight: usize,
    peer_finished: bool,
    peer_closed: bool,
    peer_reset: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl Channel {
    /// Nothing moves unless the future is polled. It returns when the channel has ended, and dropping it ends it.
    pub fn new(
        side: Side,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) -> (Channel, Incoming, impl Future<Output = io::Result<()>>) {
        let shared = Arc::new(Shared { side, state: Mutex::default(), has_output: Notify::new() });
        let (accepted, incoming) = mpsc::unbounded_channel();
        let ending = Ending(shared.clone());
        let driver = async move {
            let (reading, writing) = (ending.0.read(input, accepted), ending.0.write(output));
            tokio::pin!(reading);
            tokio::select! {
                biased;
                read = &mut reading => read,
                // What the other end said before it stopped listening still counts.
                _ = writing => reading.await,
            }
        };
        (Channel(shared), incoming, driver)
    }

    /// On a channel that has ended, the stream fails at its first use.
    pub fn open(&self) -> Stream {
        let mut state = self.0.lock();
        let id = loop {
            state.opened = state.opened.wrapping_add(2);
            let id = state.opened + self.0.side as u32;
            if !state.streams.contains_key(&id) {
                break id;
            }
        };
        state.streams.insert(id, Flow::default());
        self.0.queue(&mut state, OPEN, id, 0);
        Stream::new(self.0.clone(), id)
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_peers(&self, id: u32) -> bool {
        id % 2 != self.side as u32
    }

    fn queue(&self, state: &mut State, kind: u8, id: u32, number: usize) {
        if !state.is_closed {
            state.outbox.push(kind);
            state.outbox.extend(id.to_be_bytes());
            state.outbox.extend((number as u32).to_be_bytes());
            self.has_output.notify_one();
        }
    }

    async fn write(&self, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut batch = Vec::new();
        loop {
            self.has_output.notified().await;
            {
                let state = &mut *self.lock();
                std::mem::swap(&mut batch, &mut state.outbox);
                for id in state.waiting.drain(..) {
                    state.streams.get_mut(&id).map(Flow::wake);
                }
            }
            output.write_all(&batch).await?;
            output.flush().await?;
            batch.clear();
        }
    }

    async fn read(
        self: &Arc<Self>,
        input: impl AsyncRead + Unpin,
        accepted: mpsc::UnboundedSender<Stream>,
    ) -> io::Result<()> {
        let (mut input, mut body) = (BufReader::new(input), Vec::new());
        loop {
            let kind = match input.read_u8().await {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
                kind => kind?,
            };
            let (id, number) = (input.read_u32().await?, input.read_u32().await? as usize);
            if kind == DATA && number > MAX_BODY {
                return Err(broken("a frame is too long"));
            }
            body.resize(if kind == DATA { number } else { 0 }, 0);
            input.read_exact(&mut body).await?;
            self.apply(kind, id, number, &body).map_err(broken)?;
            if kind == OPEN {
                // If nobody accepts it, dropping it closes it.
                drop(accepted.send(Stream::new(self.clone(), id)));
            }
        }
    }

    fn apply(&self, kind: u8, id: u32, number: usize, body: &[u8]) -> Result<(), &'static str> {
        let state = &mut *self.lock();
        if state.outbox.len() > STUCK_OUTBOX {
            return Err("it sends and does not read");
        }
        match (kind, state.streams.get_mut(&id)) {
            (OPEN, None) if self.is_peers(id) && state.accepted < MAX_STREAMS => {
                state.accepted += 1;
                state.streams.insert(id, Flow::default());
            }
            (OPEN, _) => return Err("it opened a stream that it may not"),
            // It was on its way when this end closed the stream.
            (DATA..=RESET, None) => {}
            (DATA..=RESET, Some(flow)) => {
                match kind {
                    DATA if flow.inbox.len() + flow.consumed + number > WINDOW => {
                        return Err("it sent more than its credit");
                    }
                    DATA => flow.inbox.extend(body),
                    CREDIT => flow.in_flight = flow.in_flight.checked_sub(number).ok_or("too much credit")?,
                    FINISH => flow.peer_finished = true,
                    _ => (flow.peer_closed, flow.peer_reset) = (true, kind == RESET),
                }
                flow.wake();
            }
            _ => return Err("a frame is of no known kind"),
        }
        Ok(())
    }
}

impl Flow {
    fn wake(&mut self) {
        self.reader.take().into_iter().chain(self.writer.take()).for_each(Waker::wake);
    }
}

/// Fails every stream when it is dropped.
struct Ending(Arc<Shared>);

impl Drop for Ending {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        state.streams.values_mut().for_each(Flow::wake);
    }
}

fn broken(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the other end broke the channel's rules: {why}"))
}
