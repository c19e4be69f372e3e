//! What the two HTTP transports have in common: the operator's URL and headers, and reading responses.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::BodyExt;

use crate::dial::{OWN_USER_AGENT, root_cause};
use crate::framing::{Gather, Piece};
use crate::http::body::Body;
use crate::http::headers::media_type;
use crate::mcp::upstream::Failure;
use crate::mcp::upstream::inbox::Inbox;
use crate::settings::Remote;

pub(super) struct Endpoint {
    pub(super) uri: Uri,
    pub(super) inbox: Arc<Inbox>,
    headers: HeaderMap,
}

impl Endpoint {
    pub(super) fn new(remote: &Remote, inbox: &Arc<Inbox>) -> Result<Self, Failure> {
        let uri = url::Url::parse(remote.url.expose()).ok().and_then(|url| url.as_str().parse().ok());
        let uri = uri.ok_or_else(|| Failure::new("its URL is not valid"))?;
        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, OWN_USER_AGENT);
        for (name, value) in &remote.headers {
            let mut value = HeaderValue::from_str(value.expose())
                .map_err(|_| Failure::new(format!("its header {name} is not valid")))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Endpoint { uri, inbox: inbox.clone(), headers })
    }

    /// A POST if there is a body, else a GET for an event stream.
    pub(super) async fn send(
        &self,
        uri: &Uri,
        mut headers: HeaderMap,
        body: Option<Vec<u8>>,
    ) -> Result<Response<Body>, Failure> {
        let (method, accept) = match body {
            Some(_) => (Method::POST, "application/json, text/event-stream"),
            None => (Method::GET, "text/event-stream"),
        };
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        if body.is_some() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let (health, is_post) = (&self.inbox.upstream.health, body.is_some());
        let response = self.request(method, uri, headers, body.unwrap_or_default()).await;
        match &response {
            Ok(_) => health.reached(),
            Err(failure @ Failure::LoginNeeded(_)) => {
                self.inbox.rests_on_login.notify_one();
                // A server may keep only its stream for those who have logged in.
                if is_post {
                    health.unreachable(failure);
                }
            }
            Err(failure) => health.unreachable(failure),
        }
        response
    }

    /// The operator's headers go last, so that nothing from a client can replace one.
    pub(super) async fn request(
        &self,
        method: Method,
        uri: &Uri,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response<Body>, Failure> {
        headers.extend(self.headers.clone());
        let mut request = Request::new(Bytes::from(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri.clone(), headers);
        match self.inbox.setup.transport.account() {
            Some(account) => self.authorised(account, request).await,
            None => self.dial(request).await,
        }
    }

    pub(super) async fn dial(&self, mut request: Request<Bytes>) -> Result<Response<Body>, Failure> {
        self.inbox.owner.mark(&mut request);
        let setup = &self.inbox.setup;
        setup.dialler.send(request).await.map_err(|cause| Failure::new(setup.scrubber.scrub_text(&cause)))
    }

    pub(super) fn limit(&self) -> usize {
        self.inbox.setup.limits.max_message_bytes
    }

    /// The whole of a body that is one message.
    pub(super) async fn read_all(&self, body: &mut Body) -> Result<Vec<u8>, Failure> {
        let mut gathered = Gather::new(self.limit());
        while !gathered.has_overflowed()
            && let Some(chunk) = next_chunk(body).await?
        {
            gathered.push(&chunk);
        }
        match gathered.take() {
            Piece::Whole(bytes) => Ok(bytes),
            Piece::TooLong(_) => Err(Failure::new(format!(
                "it sent a message of more than {} bytes (limits.max_message_bytes)",
                self.limit()
            ))),
        }
    }
}

pub(super) async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, Failure> {
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|error| Failure::new(format!("the connection broke: {}", root_cause(&*error))))?;
        if let Ok(chunk) = frame.into_data() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}

pub(super) fn is_event_stream(response: &Response<Body>) -> bool {
    response.status().is_success() && media_type(response.headers()) == "text/event-stream"
}

pub(super) fn refusal(status: StatusCode) -> Failure {
    match status.as_u16() {
        400 | 404 | 405 | 406 | 415 | 422 => Failure::TurnedDown(status),
        401 | 403 => {
            Failure::new(format!("it answered HTTP {status}; check the credential in its `headers`"))
        }
        300..400 => Failure::new(format!("it answered HTTP {status}; put the final address in its `url`")),
        _ => Failure::new(format!("it answered HTTP {status}")),
    }
}
