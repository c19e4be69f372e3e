//! Streamable HTTP: a POST for each message, answered by JSON or by an event stream.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::OptionFuture;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::jsonrpc::{Call, Message};
use reeve_policies::mcp::Revision;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::remote::{Endpoint, is_event_stream, next_chunk, refusal};
use crate::framing::{EventReader, Piece};
use crate::http::body::Body;
use crate::mcp::headers;
use crate::mcp::protocol::code;
use crate::mcp::upstream::Failure;

/// The wait before a broken stream is opened again, unless the server names one, and the bounds on that.
const RETRY: Duration = Duration::from_secs(1);
const RETRY_BOUNDS: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(30));
/// Failed attempts in a row to resume a call's stream, after which the call fails.
const MAX_RESUMES: u32 = 3;
/// For the steps that are only a courtesy: reading a stream past its reply, and ending the session.
const COURTESY: Duration = Duration::from_secs(1);
/// For reading an error's body, and for finding out whether the session is lost.
const PATIENCE: Duration = Duration::from_secs(5);

pub(in crate::mcp::upstream) struct Streamable {
    endpoint: Endpoint,
    session: OnceLock<HeaderValue>,
    revision: OnceLock<Revision>,
}

impl Streamable {
    pub(super) fn new(endpoint: Endpoint) -> Arc<Self> {
        let this = Arc::new(Streamable { endpoint, session: OnceLock::new(), revision: OnceLock::new() });
        this.endpoint.inbox.upstream.cleanup.spawn(this.clone().end_session());
        this
    }

    pub(super) fn agree(&self, revision: Revision) {
        self.revision.get_or_init(|| revision);
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        message: Message,
        mut headers: HeaderMap,
    ) -> Result<(), Failure> {
        let (request, is_initialize) = match &message {
            Message::Request { id, call } => (id.text().parse().ok(), call.method == "initialize"),
            _ => (None, false),
        };
        headers.extend(self.session_headers());
        let mut response = self.endpoint.send(&self.endpoint.uri, headers, Some(message.to_line())).await?;
        drop(message);
        if !response.status().is_success() {
            return self.rejected(response, request).await;
        }
        if is_initialize && let Some(session) = response.headers().get(headers::SESSION) {
            self.session.get_or_init(|| session.clone());
        }
        let Some(id) = request else { return Ok(()) };
        if is_event_stream(&response) {
            return self.follow(response.into_body(), id).await;
        }
        let inbox = &self.endpoint.inbox;
        let body = self.endpoint.read_all(response.body_mut()).await?;
        inbox.receive(Piece::Whole(body), request);
        if inbox.awaits(id) { Err(Failure::new("its response held no reply")) } else { Ok(()) }
    }

    /// An error status may carry the protocol's own error, or mean that the server has lost the session.
    async fn rejected(&self, mut response: Response<Body>, request: Option<u64>) -> Result<(), Failure> {
        let status = response.status();
        let body = timeout(PATIENCE, self.endpoint.read_all(response.body_mut())).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        let error = error_in(&body);
        let inbox = &self.endpoint.inbox;
        if self.has_lost_session(status, error.map(|(_, code)| code)).await {
            inbox.retire(Failure::SessionLost);
            return Err(Failure::SessionLost);
        }
        let failure = refusal(status);
        let is_unauthorised = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        if let (Some(id), Some((named, _)), false) = (request, error, is_unauthorised)
            && named.is_none_or(|named| named == id)
        {
            inbox.receive(Piece::Whole(body), request);
            return if inbox.awaits(id) { Err(failure) } else { Ok(()) };
        }
        if is_unauthorised {
            inbox.upstream.health.unreachable(&failure);
        }
        Err(failure)
    }

    /// The specification has 404 for an unknown session, and servers modelled on the SDKs' examples say 400. But
    /// a tool that has run may answer with either. So the session is lost only if a ping is turned away alike.
    async fn has_lost_session(&self, status: StatusCode, error: Option<i64>) -> bool {
        if self.session.get().is_none()
            || !matches!(status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST)
            || error == Some(code::METHOD_NOT_FOUND)
        {
            return false;
        }
        let ping = Message::Request { id: JsonBuf::string("reeve"), call: Call::new("ping", None) }.to_line();
        let probe = async {
            let mut response =
                self.endpoint.send(&self.endpoint.uri, self.session_headers(), Some(ping)).await?;
            let is_alike = response.status() == status
                && error_in(&self.endpoint.read_all(response.body_mut()).await?).map(|(_, code)| code)
                    == error;
            Ok::<_, Failure>(is_alike)
        };
        timeout(PATIENCE, probe).await == Ok(Ok(true))
    }

    /// Relays a call's stream up to the reply, resuming it where a legacy server has given it event ids.
    async fn follow(self: &Arc<Self>, mut body: Body, id: u64) -> Result<(), Failure> {
        let inbox = &self.endpoint.inbox;
        let mut events = EventReader::new(self.endpoint.limit());
        loop {
            let ended = self.relay(&mut body, &mut events, Some(id), || inbox.awaits(id)).await;
            if !inbox.awaits(id) {
                // Reading to the end lets the connection be used again.
                let this = self.clone();
                let rest = async move { this.relay(&mut body, &mut events, None, || true).await };
                tokio::spawn(timeout(COURTESY, rest));
                return Ok(());
            }
            let mut failure =
                ended.err().unwrap_or_else(|| Failure::new("it closed the stream before its reply"));
            let mut attempts = if events.last_id.is_some() { MAX_RESUMES } else { 0 };
            body = loop {
                attempts = attempts.checked_sub(1).ok_or(failure)?;
                sleep(pause(&events)).await;
                failure = match self.open_stream(&mut events).await {
                    Ok(body) => break body,
                    // The call did start, so this must not be taken for a request that can be sent again.
                    Err(Failure::SessionLost) => {
                        return Err(Failure::new("it lost the session during the call"));
                    }
                    Err(failure) => failure,
                };
            };
        }
    }

    async fn relay(
        &self,
        body: &mut Body,
        events: &mut EventReader,
        origin: Option<u64>,
        go_on: impl Fn() -> bool,
    ) -> Result<(), Failure> {
        while go_on()
            && let Some(chunk) = next_chunk(body).await?
        {
            for event in events.feed(&chunk).into_iter().filter(|event| event.name == "message") {
                OptionFuture::from(self.endpoint.inbox.receive(event.data, origin)).await;
            }
        }
        Ok(())
    }

    async fn open_stream(&self, events: &mut EventReader) -> Result<Body, Failure> {
        events.reconnect();
        let mut headers = self.session_headers();
        if let Some(last) = events.last_id.as_ref().and_then(|id| id.parse().ok()) {
            headers.insert("last-event-id", last);
        }
        let response = self.endpoint.send(&self.endpoint.uri, headers, None).await?;
        match response.status() {
            _ if is_event_stream(&response) => Ok(response.into_body()),
            StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST if self.session.get().is_some() => {
                Err(Failure::SessionLost)
            }
            status => Err(refusal(status)),
        }
    }

    /// Keeps the server's GET stream open. Returns once it is, so that no early notification is missed.
    pub(super) async fn listen(self: &Arc<Self>) {
        let (opened, first_attempt) = oneshot::channel();
        tokio::spawn(
            self.endpoint.inbox.stopped.clone().run_until_cancelled_owned(self.clone().hold(opened)),
        );
        // Some servers hold the response's head back until they have an event.
        let _ = timeout(COURTESY / 4, first_attempt).await;
    }

    async fn hold(self: Arc<Self>, opened: oneshot::Sender<()>) {
        let mut events = EventReader::new(self.endpoint.limit());
        let mut first = self.open_stream(&mut events).await;
        drop(opened);
        for attempt in 0..MAX_RESUMES {
            if matches!(first, Err(Failure::Other(_))) {
                sleep(RETRY * (1 << attempt)).await;
                first = self.open_stream(&mut events).await;
            }
        }
        // A server need not offer the stream at all.
        let Ok(mut body) = first else { return };
        loop {
            let _ = self.relay(&mut body, &mut events, None, || true).await;
            let mut wait = pause(&events);
            body = loop {
                sleep(wait).await;
                match self.open_stream(&mut events).await {
                    Ok(body) => break body,
                    Err(Failure::SessionLost) => return self.endpoint.inbox.retire(Failure::SessionLost),
                    Err(_) => wait = (wait * 2).min(RETRY_BOUNDS.1),
                }
            };
        }
    }

    async fn end_session(self: Arc<Self>) {
        let inbox = &self.endpoint.inbox;
        inbox.stopped.cancelled().await;
        if self.session.get().is_some() && inbox.failure() != Some(Failure::SessionLost) {
            let delete =
                self.endpoint.request(Method::DELETE, &self.endpoint.uri, self.session_headers(), Vec::new());
            let _ = timeout(COURTESY, delete).await;
        }
    }

    fn session_headers(&self) -> HeaderMap {
        let session = self.session.get().map(|id| (headers::SESSION, id.clone()));
        let version = self.revision.get().map(|r| (headers::VERSION, HeaderValue::from_static(r.as_str())));
        session.into_iter().chain(version).collect()
    }
}

/// The id, if it is one of ours, and the code of a body that is a JSON-RPC error.
fn error_in(body: &[u8]) -> Option<(Option<u64>, i64)> {
    let Message::Response { id, reply } = Message::parse(Json::parse(body).ok()?).ok()? else { return None };
    Some((id.text().parse().ok(), reply.error_code()?))
}

fn pause(events: &EventReader) -> Duration {
    events.retry.unwrap_or(RETRY).clamp(RETRY_BOUNDS.0, RETRY_BOUNDS.1)
}
