//! The gateway on Reeve's own standard streams, for a client that spawns it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reeve_policies::json::JsonBuf;
use reeve_policies::jsonrpc::{Call, Malformed, Message, Reply};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{Input, Rejection, parse};
use crate::Gateway;
use crate::framing::{Lines, Piece, Sighting, Sniffer};
use crate::mcp::session::{Arrival, Client, Inlet, Mount, Outlet, Session, Sessions, Stream};
use crate::pipeline::Caller;
use crate::shares::Tab;

/// Replies that may be pending or unwritten. Past it, input is left unread until the client reads its output.
const MAX_UNANSWERED: u32 = 2048;
/// How long calls in flight get to finish once the input has ended.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

/// Serves `server` alone, or all servers merged, under the policy of `client`, or the config's own.
/// Returns when the input has ended and the calls in flight are answered, or when the output is closed.
pub fn serve(
    gateway: Arc<Gateway>,
    server: Option<String>,
    client: Option<String>,
) -> BoxFuture<'static, io::Result<()>> {
    let (outlet, mut inlet) = Outlet::new();
    let mut door = Door {
        caller: Caller::on_stdio(client.as_deref()),
        mount: server.map_or(Mount::Merged, Mount::One),
        gateway,
        outlet,
        legacy: None,
        modern: None,
        unanswered: Arc::new(Semaphore::new(MAX_UNANSWERED as usize)),
    };
    let (done, is_done) = tokio::sync::oneshot::channel::<()>();
    let reading = async move {
        let _done = done;
        door.read(stdin()?).await
    };
    let writing = async move {
        let mut output = stdout()?;
        write(&mut output, &mut inlet, is_done).await
    };
    // On a task, not on the thread that blocks on this future: that would cost two more wake-ups a call.
    let task = AbortOnDropHandle::new(tokio::spawn(async { tokio::try_join!(reading, writing) }));
    Box::pin(async {
        match task.await? {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(()),
        }
    })
}

struct Door {
    gateway: Arc<Gateway>,
    caller: Caller,
    mount: Mount,
    outlet: Outlet,
    legacy: Option<Arc<Session>>,
    modern: Option<Arc<Session>>,
    unanswered: Arc<Semaphore>,
}

impl Door {
    async fn read(&mut self, input: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut lines = Lines::new(input, 0);
        while let Ok(slot) = self.unanswered.clone().acquire_owned().await {
            let limit =
                lines.renew_limit(|| self.gateway.pipeline.settings().limits.max_message_bytes).await?;
            let input = match lines.next().await? {
                Some(Piece::Whole(line)) => {
                    self.open(&line).inspect_err(|_| self.lose(&Sniffer::sight(&line)))
                }
                Some(Piece::TooLong(sighting)) => {
                    self.lose(&sighting);
                    Err(Rejection::too_long(sighting, limit))
                }
                None => break,
            };
            self.take(input, slot);
        }
        self.sessions().for_each(|session| session.wind_down());
        let _ = timeout(DRAIN_TIMEOUT, self.unanswered.acquire_many(MAX_UNANSWERED)).await;
        Ok(())
    }

    fn open(&self, line: &[u8]) -> Result<(Input, Tab), Rejection> {
        let tab = self.gateway.pipeline.shares.tab(self.caller.owner(), 0);
        let tab = tab.and_then(|mut tab| tab.hold(line.len()).map(|()| tab));
        let tab = tab.map_err(|refusal| Rejection::new(Sniffer::sight(line), refusal.into_reply("")))?;
        Ok((parse(line)?, tab))
    }

    fn lose(&self, sighting: &Sighting) {
        self.legacy.iter().for_each(|session| session.lose_answer(sighting));
    }

    fn take(&mut self, input: Result<(Input, Tab), Rejection>, slot: OwnedSemaphorePermit) {
        let rejection = match input {
            Ok((Input::One(Message::Request { id, call }), tab)) => match self.session_for(&call) {
                Ok((session, client)) => {
                    return self.answer(self.start(&session, client, id, call).inspect(|_| drop(tab)), slot);
                }
                Err(reply) => Rejection::new(Sighting::Request(id), reply),
            },
            // There is nobody to tell if one of these is refused. The audit log has it.
            Ok((Input::One(message), _)) => {
                return self.sessions().for_each(|session| drop(session.accept(message.clone())));
            }
            Ok((Input::Batch(members), tab)) => {
                let session = self
                    .legacy
                    .as_ref()
                    .ok_or_else(|| Malformed::request("A batch needs `initialize` before it"));
                match session.and_then(|session| session.batch(members, &self.outlet, None)) {
                    Ok(replies) => return self.answer(replies.inspect(|_| drop(tab)), slot),
                    Err(malformed) => Rejection::new(Sighting::Unknown, malformed),
                }
            }
            Err(rejection) => rejection,
        };
        rejection.record(&self.gateway, &self.caller, &self.mount);
        self.answer(async { Some(rejection.into_line()) }, slot);
    }

    /// Each request says which era it is of, so a client may probe in one and then settle in the other.
    fn session_for(&mut self, call: &Call) -> Result<(Arc<Session>, Arc<Client>), Reply> {
        let meta = call.params().get_object("_meta").unwrap_or_default();
        if !Client::named_revision(&meta).is_some_and(|named| Client::is_sessionless(&named)) {
            if call.method == "initialize" && self.legacy.as_ref().is_none_or(|session| session.is_closed()) {
                self.open_legacy(call)?;
            }
            if let Some((session, client)) =
                self.legacy.as_ref().and_then(|session| Some((session, session.client()?)))
            {
                return Ok((session.clone(), client.clone()));
            }
            if call.method == "ping" {
                return Err(Reply::result(serde_json::json!({})));
            }
        }
        let client = Client::of_meta(&meta)?;
        let session = self
            .modern
            .get_or_insert_with(|| Sessions::sessionless(&self.gateway, &self.caller, &self.mount));
        Ok((session.clone(), client.into()))
    }

    fn open_legacy(&mut self, initialize: &Call) -> Result<(), Reply> {
        let (client, stream) =
            (Arc::new(Client::of_initialize(initialize)?), Stream::always_open(self.outlet.clone()));
        let opened = Sessions::open(&self.gateway, &self.caller, &self.mount, &client, stream);
        self.legacy = Some(opened.map_err(|refusal| refusal.into_reply(&initialize.method))?.1);
        if let Some(probe) = self.modern.take_if(|session| session.is_at_rest()) {
            self.gateway.sessions.close(&probe);
        }
        Ok(())
    }

    fn start(
        &self,
        session: &Arc<Session>,
        client: Arc<Client>,
        id: JsonBuf,
        call: Call,
    ) -> impl Future<Output = Option<Vec<u8>>> + use<> {
        let reply = session.request(
            id.clone(),
            call,
            Arrival { client, outlet: self.outlet.clone(), mirrored: None, trace: None },
        );
        async { Some(Message::Response { id, reply: reply.await? }.to_line()) }
    }

    fn answer(
        &self,
        line: impl Future<Output = Option<Vec<u8>>> + Send + 'static,
        slot: OwnedSemaphorePermit,
    ) {
        let outlet = self.outlet.clone();
        let mut work = Box::pin(async move {
            if let Some(line) = line.await {
                outlet.deliver(line, slot);
            }
        });
        // Its first step is taken here, so that calls set out in the order in which the client wrote them.
        if work.as_mut().now_or_never().is_none() {
            tokio::spawn(work);
        }
    }

    fn sessions(&self) -> impl Iterator<Item = &Arc<Session>> {
        self.legacy.iter().chain(&self.modern)
    }
}

async fn write(
    output: &mut (impl AsyncWrite + Unpin),
    inlet: &mut Inlet,
    mut done: impl Future + Unpin,
) -> io::Result<()> {
    loop {
        let mut frame = tokio::select! {
            biased;
            Some(frame) = inlet.next() => frame,
            _ = &mut done => return Ok(()),
        };
        frame.line.push(b'\n');
        let written = async {
            output.write_all(&frame.line).await?;
            output.flush().await
        };
        tokio::select! {
            biased;
            written = written => written?,
            _ = &mut done => return Ok(()),
        }
    }
}

/// Pipes, and the socket pairs that Node gives its children, are polled like any connection. Tokio's own
/// `stdin` and `stdout` pass every read and write to another thread, and are kept for files and terminals.
enum Standard {
    Pipe(OwnedFd),
    Socket(UnixStream),
    Other,
}

fn classify(stream: BorrowedFd<'_>) -> io::Result<Standard> {
    let file = std::fs::File::from(stream.try_clone_to_owned()?);
    let kind = file.metadata()?.file_type();
    if kind.is_socket() {
        let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true)?;
        return Ok(Standard::Socket(UnixStream::from_std(socket)?));
    }
    Ok(if kind.is_fifo() { Standard::Pipe(file.into()) } else { Standard::Other })
}

fn stdin() -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    Ok(match classify(io::stdin().as_fd())? {
        Standard::Pipe(pipe) => Box::new(pipe::Receiver::from_owned_fd(pipe)?),
        Standard::Socket(socket) => Box::new(socket),
        Standard::Other => Box::new(tokio::io::stdin()),
    })
}

fn stdout() -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
    Ok(match classify(io::stdout().as_fd())? {
        Standard::Pipe(pipe) => Box::new(pipe::Sender::from_owned_fd(pipe)?),
        Standard::Socket(socket) => Box::new(socket),
        Standard::Other => Box::new(tokio::io::stdout()),
    })
}
