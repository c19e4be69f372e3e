//! A process in a pod, as a byte stream. Each message of its WebSocket begins with the number of a stream.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use kube_client::client::Connection;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};
use tokio_tungstenite::tungstenite::{Error, Message};

const INPUT: u8 = 0;
const OUTPUT: u8 = 1;
const ERRORS: u8 = 2;
/// How the process has ended, as JSON.
const STATUS: u8 = 3;
/// Ends the stream whose number follows.
const CLOSE: u8 = 255;

const MESSAGE_BYTES: usize = 64 << 10;
const MAX_COMPLAINT_BYTES: usize = 4 << 10;
/// Pings keep a load balancer from closing a quiet connection, and show up a dead one. They are counted and not
/// timed, since the supervisor may be suspended.
const PING_EVERY: Duration = Duration::from_secs(15);
const MAX_UNANSWERED: u32 = 12;

/// Dropping it cuts the connection.
pub(super) struct Exec(JoinSet<io::Result<()>>);

impl Exec {
    /// Closing the stream ends the process's input, and no more.
    pub(super) fn over(connection: Connection) -> io::Result<(UnixStream, Self)> {
        if !connection.supports_stream_close() {
            return Err(io::Error::other("the API server is older than Kubernetes 1.30"));
        }
        let (ours, theirs) = UnixStream::pair()?;
        let ((reading, writing), (sink, messages)) = (ours.into_split(), connection.into_stream().split());
        let carrying = async move {
            let (unanswered, mut is_closed) = (AtomicU32::new(0), false);
            // If the connection has broken, the side that reads has the last words and says so.
            let sending = async {
                is_closed = send(reading, sink).await.is_ok();
                std::future::pending().await
            };
            tokio::select! {
                ended = receive(messages, writing, &unanswered) => ended?,
                () = sending => {}
                () = watch(&unanswered) => return Err(io::Error::other("the API server has stopped answering")),
            }
            if is_closed { Ok(()) } else { Err(io::Error::other("its init has ended")) }
        };
        Ok((theirs, Exec(JoinSet::from_iter([carrying]))))
    }

    /// Succeeds only if the process's input was closed first, and the cluster has then reported its end.
    pub(super) async fn ended(mut self) -> io::Result<()> {
        self.0.join_next().await.ok_or(io::ErrorKind::NotFound)??
    }
}

async fn send(
    mut from: OwnedReadHalf,
    mut to: impl Sink<Message, Error = Error> + Unpin,
) -> Result<(), Error> {
    let (mut buffer, mut pings) = (vec![INPUT; 1 + MESSAGE_BYTES], interval(PING_EVERY));
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = pings.tick() => to.send(Message::Ping(Default::default())).await?,
            count = from.read(&mut buffer[1..]) => match count.unwrap_or(0) {
                0 => return to.send(Message::binary(vec![CLOSE, INPUT])).await,
                count => to.send(Message::binary(buffer[..=count].to_vec())).await?,
            },
        }
    }
}

async fn receive(
    mut from: impl Stream<Item = Result<Message, Error>> + Unpin,
    mut to: OwnedWriteHalf,
    unanswered: &AtomicU32,
) -> io::Result<()> {
    let mut complaint = Vec::new();
    while let Some(message) = from.next().await {
        unanswered.store(0, Ordering::Relaxed);
        let Message::Binary(bytes) = message.map_err(io::Error::other)? else { continue };
        match bytes.split_first() {
            // Once this end has hung up, what is still on the way is dropped.
            Some((&OUTPUT, output)) => drop(to.write_all(output).await),
            Some((&ERRORS, words)) => {
                complaint.extend(words.iter().take(MAX_COMPLAINT_BYTES - complaint.len()))
            }
            Some((&STATUS, status @ [_, ..])) => return outcome(status, &complaint),
            _ => {}
        }
    }
    Err(io::Error::other("the API server has closed the connection"))
}

async fn watch(unanswered: &AtomicU32) {
    while unanswered.fetch_add(1, Ordering::Relaxed) < MAX_UNANSWERED {
        tokio::time::sleep(PING_EVERY).await;
    }
}

/// The process goes with its container, so a status of its own is no fault.
fn outcome(status: &[u8], complaint: &[u8]) -> io::Result<()> {
    let status: Value = serde_json::from_slice(status)?;
    match String::from_utf8_lossy(complaint).trim() {
        "" if status["status"] == "Success" || status["reason"] == "NonZeroExitCode" => Ok(()),
        "" => Err(io::Error::other(status["message"].as_str().unwrap_or("it has failed").to_owned())),
        complaint => Err(io::Error::other(complaint.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_server_is_lost_after_twelve_pings_with_no_answer() {
        let (unanswered, start) = (AtomicU32::new(0), tokio::time::Instant::now());
        let (_, to) = UnixStream::pair().unwrap().0.into_split();
        let pong = futures_util::stream::once(async {
            tokio::time::sleep(Duration::from_secs(170)).await;
            Ok(Message::Pong(Default::default()))
        });
        let messages = std::pin::pin!(pong.chain(futures_util::stream::pending()));
        tokio::select! {
            ended = receive(messages, to, &unanswered) => panic!("{ended:?}"),
            () = watch(&unanswered) => assert_eq!(start.elapsed().as_secs(), 180 + 12 * 15),
        }
    }
}
