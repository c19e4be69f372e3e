//! A running sandbox, from outside. Nothing that its init says is trusted beyond that sandbox's own policy.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use reeve_init::WORKLOAD_GONE;
use reeve_init::channel::{Channel, Side, Stream};
use reeve_init::message::{self, Order};
use reeve_policies::schema::Compatibility;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, copy_bidirectional};
use tokio::process::ChildStderr;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::backend::{Fence, with_progress};
use crate::calls::{self, Handed, Outside};
use crate::carry::{self, COPY_TIMEOUT, Original};
use crate::native::END_TIMEOUT;
use crate::{Backend, Layout, Protection, Refusal, Spec};

/// Dropping it ends the workload.
pub struct Sandbox {
    channel: Channel,
    pub protections: Vec<Protection>,
    original: Option<Original>,
    keeper: Option<ChildStderr>,
    alive: oneshot::Sender<()>,
    ending: JoinHandle<Option<String>>,
}

impl Sandbox {
    /// Builds the fence. Nothing runs in it until there is a [`Session`](crate::Session).
    pub async fn start(
        backend: &Backend,
        spec: &Spec,
        layout: &Layout,
        outside: Arc<impl Outside>,
    ) -> Result<Self, Refusal> {
        let Fence { from_init, to_init, exchange, protections, original, keeper, removal } =
            backend.build(spec, layout).await?;
        let (channel, calls, driver) = Channel::new(Side::Outside, from_init, to_init);
        let (alive, dropped) = oneshot::channel();
        tokio::spawn(calls::answer_streams(calls, outside.clone()));
        let handed = exchange.map(|exchange| Handed::through(exchange, outside));
        let ending = tokio::spawn(async move {
            tokio::select! {
                ended = driver => ended.unwrap_or_else(|error| tracing::warn!("lost the sandbox: {error}")),
                _ = dropped => {}
            }
            let last_words = removal.await;
            if let Some(handed) = handed {
                handed.drain().await;
            }
            last_words
        });
        let sandbox = Sandbox { channel, protections, original, keeper, alive, ending };
        let missing = sandbox.protections.iter().filter(|protection| !protection.applied);
        let missing: Vec<_> = missing.map(|it| format!("{} ({})", it.name, it.detail)).collect();
        if spec.policy.files().landlock == Compatibility::HardRequirement && !missing.is_empty() {
            sandbox.end().await;
            let cause = format!(
                "the policy says `hard_requirement`, and this host cannot apply: {}",
                missing.join("; ")
            );
            return Err(Refusal::new(cause, "`reeve doctor` says what the host lacks"));
        }
        Ok(sandbox)
    }

    /// A stream to the init, for a [`Session`](crate::Session).
    pub fn open(&self) -> Stream {
        self.channel.open()
    }

    /// Joins a client of the operator's to the init, for a session or [`request_stop`].
    pub fn admit<C>(&self, mut client: C) -> impl Future<Output = io::Result<()>> + use<C>
    where
        C: AsyncRead + AsyncWrite + Unpin,
    {
        let mut stream = self.open();
        async move { copy_bidirectional(&mut client, &mut stream).await.map(drop) }
    }

    /// Joins a client to a port of the sandbox's loopback.
    pub fn dial<C>(&self, port: u16, mut client: C) -> impl Future<Output = io::Result<()>> + use<C>
    where
        C: AsyncRead + AsyncWrite + Unpin,
    {
        let mut stream = self.open();
        async move {
            message::send(&mut stream, &Order::Dial(port)).await?;
            copy_bidirectional(&mut client, &mut stream).await.map(drop)
        }
    }

    /// Where the workload has a copy of the working folder: ends the workload, and makes its changes here too.
    /// Returns what the operator should be told.
    pub async fn bring_back(&mut self, given_up: impl Future<Output = ()>) -> Result<Vec<String>, Refusal> {
        let Some(original) = self.original.take() else { return Ok(Vec::new()) };
        let mut stream = self.open();
        let copying = async {
            message::send(&mut stream, &Order::Collect).await.map_err(carry::explained)?;
            carry::over(&mut stream, given_up, move |stream| original.bring_back(stream)).await
        };
        with_progress("the changes to be copied back", COPY_TIMEOUT, copying).await?.map_err(|error| {
            Refusal::bare(format!(
                "the workload's changes are lost, and the working folder is as it was: {error}"
            ))
        })
    }

    /// Returns when no process of the workload is left, with anything that the operator should be told.
    pub async fn end(self) -> Option<String> {
        self.end_and(drop).await.0
    }

    /// The same, and calls `then` as soon as the workload is gone, which can be before its fence is.
    /// `then` is told whether that is certain: a workload outlives a keeper that was killed, for a moment.
    pub async fn end_and<T>(self, then: impl FnOnce(bool) -> T) -> (Option<String>, T) {
        drop(self.alive);
        let ending = async { self.ending.await.ok().flatten() };
        let Some(mut keeper) = self.keeper else { return (ending.await, then(true)) };
        if let Ok(Ok(WORKLOAD_GONE)) = timeout(END_TIMEOUT, keeper.read_u8()).await {
            let done = then(true);
            return (ending.await, done);
        }
        (ending.await, then(false))
    }
}

/// Over a stream to the init: sends the workload `SIGTERM`, then after `grace` `SIGKILL`. Returns when it is gone.
pub async fn request_stop(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    grace: Duration,
) -> io::Result<()> {
    let grace_millis = grace.as_millis().try_into().unwrap_or(u64::MAX);
    message::send(&mut stream, &Order::Stop { grace_millis }).await?;
    // Nothing is ever sent back. Whether the stream ends or breaks, the init is done.
    let _ = stream.read(&mut [0]).await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use futures_util::FutureExt;
    use tokio::process::Command;
    use tokio::time::advance;

    use super::*;

    /// Whether `then` was called before the fence was removed, and what it was told. The removal waits for it, briefly.
    async fn ended_by(keeper: &str) -> (bool, bool) {
        let mut shell = Command::new("sh");
        let mut keeper = shell.args(["-c", keeper]).stderr(Stdio::piped()).spawn().unwrap();
        keeper.wait().await.unwrap();
        let (called, calls) = oneshot::channel();
        let removal = async { timeout(Duration::from_millis(500), calls).await.ok().map(|_| String::new()) };
        let sandbox = Sandbox {
            channel: Channel::new(Side::Outside, tokio::io::empty(), tokio::io::sink()).0,
            protections: Vec::new(),
            original: None,
            keeper: keeper.stderr.take(),
            alive: oneshot::channel().0,
            ending: tokio::spawn(removal),
        };
        let (removed, is_certain) = sandbox.end_and(|is_certain| (called.send(()), is_certain).1).await;
        (removed.is_some(), is_certain)
    }

    #[tokio::test]
    async fn only_the_keepers_word_says_that_the_workload_is_gone_before_its_fence() {
        assert_eq!(ended_by(r"printf '\0' >&2").await, (true, true));
        assert_eq!(ended_by("true").await, (false, false));
        assert_eq!(ended_by("echo failed >&2").await, (false, false));
    }

    #[tokio::test(start_paused = true)]
    async fn a_copy_back_is_given_up_after_six_hours() {
        let ((ours, _silent), (original, _folder)) = (tokio::io::duplex(1 << 16), Original::sample());
        let (reading, writing) = tokio::io::split(ours);
        let (channel, _calls, driver) = Channel::new(Side::Outside, reading, writing);
        let (alive, ending) = (oneshot::channel().0, tokio::spawn(driver.map(|_| None)));
        let mut sandbox = Sandbox {
            channel,
            protections: Vec::new(),
            original: Some(original),
            keeper: None,
            alive,
            ending,
        };
        let mut copying = Box::pin(sandbox.bring_back(std::future::pending()));
        for seconds in [6 * 3600 - 1, 1] {
            assert!(copying.as_mut().now_or_never().is_none());
            advance(Duration::from_secs(seconds)).await;
        }
        assert!(copying.await.unwrap_err().cause.ends_with("copied back after 21600 s"));
    }
}
