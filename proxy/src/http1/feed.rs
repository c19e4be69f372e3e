//! A body that is read from a connection which stays with its own task. Nothing is read until a frame is asked for.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::sync::{mpsc, oneshot};

use super::decode::Decoder;
use super::{Connection, Fault};
use crate::http::body::{self, Body, Error};

/// A frame, and what follows it.
type Piece = Result<(Option<Frame<Bytes>>, Decoder), Fault>;

/// The connection's end.
pub(super) struct Feed {
    decoder: Decoder,
    /// Never more than one waits.
    asks: mpsc::UnboundedReceiver<oneshot::Sender<Piece>>,
    ask: Option<oneshot::Sender<Piece>>,
}

struct Fed {
    decoder: Decoder,
    asks: mpsc::UnboundedSender<oneshot::Sender<Piece>>,
    answer: Option<oneshot::Receiver<Piece>>,
}

impl Feed {
    pub(super) fn new(decoder: Decoder) -> (Self, Body) {
        let (sender, asks) = mpsc::unbounded_channel();
        (Feed { decoder, asks, ask: None }, body::boxed(Fed { decoder, asks: sender, answer: None }))
    }

    /// Whether the body's reader is waiting for the connection.
    pub(super) fn is_starved(&self) -> bool {
        self.ask.is_some()
    }

    /// Whether the body was read to its end. Otherwise it broke, or its reader dropped it.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, from: &mut Connection) -> Poll<bool> {
        while self.decoder != Decoder::Done {
            let ask = self.ask.take().map_or_else(|| self.asks.poll_recv(cx), |ask| Poll::Ready(Some(ask)));
            let Some(mut ask) = ready!(ask) else { return Poll::Ready(false) };
            match from.poll_frame(cx, &mut self.decoder) {
                Poll::Ready(Ok(frame)) => drop(ask.send(Ok((frame, self.decoder)))),
                Poll::Ready(Err(fault)) => {
                    let _ = ask.send(Err(fault));
                    return Poll::Ready(false);
                }
                Poll::Pending => {
                    let dropped = ask.poll_closed(cx);
                    self.ask = Some(ask);
                    return dropped.map(|()| false);
                }
            }
        }
        Poll::Ready(true)
    }
}

impl hyper::body::Body for Fed {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let Fed { decoder, asks, answer } = self.get_mut();
        if *decoder == Decoder::Done {
            return Poll::Ready(None);
        }
        let asked = answer.get_or_insert_with(|| {
            let (ask, answer) = oneshot::channel();
            // If the connection is gone, so is the ask, and the answer tells of that.
            let _ = asks.send(ask);
            answer
        });
        let piece = ready!(Pin::new(asked).poll(cx)).unwrap_or(Err(Fault::Closed));
        *answer = None;
        let frame;
        (frame, *decoder) = piece?;
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.decoder == Decoder::Done
    }

    fn size_hint(&self) -> SizeHint {
        self.decoder.size_hint()
    }
}
