//! A workload's connection while it is carried. One that breaks off must be reset and not closed, or the workload
//! would take half a download for all of it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(crate) struct Lent<S>(Arc<Mutex<Loan<S>>>);

struct Loan<S> {
    stream: S,
    /// All that the workload is to read has been written.
    is_finished: bool,
}

/// Gives the stream back if `carry` has failed before finishing it.
pub(crate) async fn lend<S, F>(stream: S, carry: impl FnOnce(Lent<S>) -> F) -> Option<S>
where
    F: Future<Output = io::Result<()>>,
{
    let loan = Arc::new(Mutex::new(Loan { stream, is_finished: false }));
    carry(Lent(loan.clone())).await.err()?;
    let Loan { stream, is_finished } = Arc::into_inner(loan)?.into_inner();
    (!is_finished).then_some(stream)
}

impl<S: AsyncRead + Unpin> AsyncRead for Lent<S> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_read(cx, buf)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Lent<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0.lock().stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0.lock().stream).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.lock().stream.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut loan = self.0.lock();
        loan.is_finished = true;
        Pin::new(&mut loan.stream).poll_shutdown(cx)
    }
}
