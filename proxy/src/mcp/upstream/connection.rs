//! Requests and replies over one transport. Ids toward a server are ours, so clients' ids can never collide.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use http::HeaderMap;
use reeve_policies::json::{JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Message, Reply};
use tokio::sync::mpsc;
use tokio_util::sync::DropGuard;

use super::handshake::Handshake;
use super::inbox::{Inbox, Interest};
use super::wire::{Flavour, Wire};
use super::{Failure, Sharing};
use crate::mcp::protocol::code;
use crate::shares::Turns;

/// How long a server may take to accept a message that needs no reply.
const POST_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping it shuts the transport down.
pub(super) struct Connection {
    pub(super) inbox: Arc<Inbox>,
    pub(super) wire: Arc<Wire>,
    /// For the input of a shared child, so that no caller waits behind another's whole backlog.
    turns: Option<Turns>,
    _stop: DropGuard,
}

impl Connection {
    pub(super) async fn open(handshake: &Handshake<'_>, flavour: Flavour) -> Result<Self, Failure> {
        let (inbox, queue) = Inbox::new(handshake);
        let stop = inbox.stopped.clone().drop_guard();
        let wire = Arc::new(Wire::open(&inbox, flavour).await?);
        tokio::spawn(inbox.stopped.clone().run_until_cancelled_owned(post_all(
            queue,
            wire.clone(),
            inbox.clone(),
        )));
        let turns = (handshake.sharing == Sharing::Shared).then(|| Turns::new(1));
        Ok(Connection { inbox, wire, turns, _stop: stop })
    }

    /// Sends the call that `build` makes for the id, and waits for the reply without a time limit.
    /// Dropping the future cancels the call.
    pub(super) async fn request(
        &self,
        interest: Interest,
        build: impl FnOnce(u64) -> (Call, HeaderMap),
    ) -> Result<Reply, Failure> {
        let turn = self.turns.as_ref().map(|turns| Box::pin(turns.take(interest.owner.clone())));
        let (id, mut reply) = self.inbox.expect(interest);
        let (call, headers) = build(id);
        let is_handshake = matches!(call.method.as_str(), "initialize" | "server/discover");
        let closing_cancels = self.wire.cancels_by_closing(&headers);
        let mut in_flight =
            InFlight { inbox: &self.inbox, id, say_cancelled: !is_handshake && !closing_cancels };
        let send = pin!(async {
            let _turn = OptionFuture::from(turn).await;
            self.wire.send(Message::Request { id: id.into(), call }, headers).await
        });
        // Always `Other`: the server may have acted on this call, so it must not look fit to send again.
        let ended =
            || Failure::new(self.inbox.failure().map_or("it was stopped".into(), |why| why.to_string()));
        let outcome = tokio::select! {
            biased;
            settled = &mut reply => settled.unwrap_or_else(|_| Err(ended())),
            Err(failure) = send => Err(failure),
            () = self.inbox.stopped.cancelled() => Err(ended()),
        };
        in_flight.say_cancelled = false;
        if outcome.as_ref().is_ok_and(|reply| reply.error_code() == Some(code::UNSUPPORTED_VERSION))
            && !is_handshake
        {
            self.inbox.retire(Failure::new("it no longer speaks the revision that was agreed"));
        }
        outcome
    }
}

struct InFlight<'a> {
    inbox: &'a Inbox,
    id: u64,
    say_cancelled: bool,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let Some(interest) = self.inbox.forget(self.id).filter(|_| self.say_cancelled) else { return };
        let given = interest.audience.and_then(|audience| audience.cancellation());
        let params: Object =
            given.as_ref().and_then(|params| params.as_json().as_object()).unwrap_or_default();
        let params = params.with("requestId", JsonBuf::from(self.id).as_json()).to_buf();
        self.inbox.post(Message::Notification(Call::new("notifications/cancelled", Some(params))));
    }
}

async fn post_all(mut queue: mpsc::Receiver<Message>, wire: Arc<Wire>, inbox: Arc<Inbox>) {
    while let Some(message) = queue.recv().await {
        match tokio::time::timeout(POST_TIMEOUT, wire.send(message, HeaderMap::new())).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => inbox.log("did not take a message", &failure.to_string()),
            Err(_) => inbox.log("did not take a message in time", ""),
        }
    }
}
