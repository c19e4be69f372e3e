//! Network traffic as an operator is shown it, and holding it until they answer.

use std::time::Duration;

use http::HeaderName;
use percent_encoding::percent_decode_str;
use reeve_control::Event;
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::Message;
use reeve_policies::network::DEFAULT_MAX_BODY_BYTES;
use reeve_policies::text::{hex, hints_at_a_secret, names_a_secret};
use ring::digest::{SHA256, digest};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use super::{Asked, Denial, Passage};
use crate::credentials::{is_credential_header, mentions_placeholder};
use crate::http::body::Body;
use crate::mcp::headers::SESSION;
use crate::mcp::protocol::key;
use crate::pipeline::hold::{Identity, PROGRESS_EVERY, progress};
use crate::pipeline::{Approval, Pipeline};

/// A retry is the same request even though these differ.
const CHANGING_HEADERS: [&str; 13] = [
    "amz-sdk-invocation-id",
    "amz-sdk-request",
    "baggage",
    "content-length",
    "date",
    "mcp-session-id",
    "sec-websocket-key",
    "sentry-trace",
    "traceparent",
    "tracestate",
    "x-amz-date",
    "x-request-id",
    "x-stainless-retry-count",
];
const CANCELLED: &str = "notifications/cancelled";

/// A request that passes at once, on an earlier yes, keeps its own response.
const FIRST_REPORT: Duration = Duration::from_millis(250);
/// Far below what a server counts in, since its progress must be more than Reeve's last.
const PROGRESS_STEP: f64 = 1e-6;

/// For the client of an MCP request in transit: the request with this id is still held.
pub(crate) struct Report {
    pub(crate) id: JsonBuf,
    pub(crate) note: Message,
}

impl Passage {
    /// As `reeve explain --requests` reads it, with `more` for the keys of its kind.
    pub(super) fn as_data(&self, more: &[(&str, JsonBuf)]) -> String {
        let program = self
            .program
            .iter()
            .flat_map(|it| [("binary", json!(it.binary)), ("ancestors", json!(it.ancestors))]);
        let program: Vec<(&str, JsonBuf)> = program.map(|(key, value)| (key, value.into())).collect();
        let all = more
            .iter()
            .chain(&program)
            .fold(Object::default(), |all, (key, value)| all.with(*key, value.as_json()));
        all.to_buf().text().into()
    }
}

impl Asked {
    /// With `method` and `body` for those of the request, or of a message on the WebSocket that it opened.
    pub(super) fn as_data(&self, method: &str, body: &[u8]) -> String {
        let scheme = if self.is_secure { "https" } else { "http" };
        let url = format!(
            "{scheme}://{}{}",
            self.passage.place.authority(self.is_secure),
            shown_target(&self.target)
        );
        let headers: Map<_, _> =
            self.headers.keys().map(|name| (name.as_str().into(), self.shown(name))).collect();
        let mut keys = vec![("method", JsonBuf::string(method)), ("url", JsonBuf::string(&url))];
        keys.extend((!body.is_empty()).then(|| ("body", shown_body(body))));
        keys.push(("headers", Value::from(headers).into()));
        self.passage.as_data(&keys)
    }

    /// A key of the agent's own is not kept, nor shown.
    fn shown(&self, name: &HeaderName) -> Value {
        let values = self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let value = values.collect::<Vec<_>>().join(", ");
        let is_secret = (is_credential_header(name) || hints_at_a_secret(name.as_str()))
            && !value.split([';', ',']).all(mentions_placeholder);
        if is_secret { format!("[{} bytes, which may be a secret]", value.len()) } else { value }.into()
    }

    pub(super) fn identity(&self, event: &Event, body: &[u8]) -> Identity {
        let mut headers: Vec<_> =
            self.headers.iter().filter(|(name, _)| !CHANGING_HEADERS.contains(&name.as_str())).collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        let identity = Identity::of(event).with([u8::from(self.is_secure)]).with(&self.target);
        let identity = headers.iter().fold(identity, |all, (name, value)| all.with(name).with(value));
        match (event.protocol.as_deref(), Json::parse(body)) {
            (Some("mcp" | "json-rpc"), Ok(message)) => identity.with_message(message),
            _ => identity.with(body),
        }
    }

    /// What names an MCP request in transit, both in itself and in its cancellation.
    fn name_of(&self, id: Json<'_>) -> [u8; 32] {
        let Passage { caller, place, .. } = &*self.passage;
        let session = self.headers.get(SESSION).map_or(&[][..], |session| session.as_bytes());
        let name =
            Identity::of(&Event::default()).with(caller.name()).with(caller.subject().unwrap_or_default());
        let name = name.with(place.to_string());
        name.with(self.path()).with(session).with(id.text()).finish()
    }
}

/// Nor is a key in the query.
fn shown_target(target: &str) -> String {
    let Some((path, query)) = target.split_once('?') else { return target.into() };
    let is_secret = |name: &str| names_a_secret(&percent_decode_str(name).decode_utf8_lossy());
    let shown = |pair: &str| match pair.split_once('=') {
        Some((name, value)) if is_secret(name) && !mentions_placeholder(value) => {
            format!("{name}=({}-bytes-which-may-be-a-secret)", value.len())
        }
        _ => pair.into(),
    };
    format!("{path}?{}", query.split('&').map(shown).collect::<Vec<_>>().join("&"))
}

fn shown_body(body: &[u8]) -> JsonBuf {
    match (Json::parse(body), str::from_utf8(body)) {
        (Ok(json), _) if json.text().starts_with(['{', '[']) => json.to_buf(),
        (_, Ok(text)) => JsonBuf::string(text),
        _ => {
            let hash = hex(digest(&SHA256, body).as_ref());
            JsonBuf::string(&format!("[{} bytes that are not text, with the SHA-256 {hash}]", body.len()))
        }
    }
}

/// None at once if the client takes no progress, and otherwise it returns only when the client has gone.
async fn report_waiting(message: Option<Json<'_>>, reporter: Option<mpsc::Sender<Report>>) -> Option<()> {
    // The session's id comes in the head of the response to `initialize`.
    let message =
        message.filter(|it| it.get("method").and_then(Json::as_str).is_some_and(|it| it != "initialize"))?;
    let (id, token) = (message.get("id")?, message.get("params")?.get("_meta")?.get(key::PROGRESS_TOKEN)?);
    let reporter = reporter?;
    tokio::time::sleep(FIRST_REPORT).await;
    for count in 0.. {
        let note = progress(token, f64::from(count) * PROGRESS_STEP);
        if reporter.send(Report { id: id.to_buf(), note }).await.is_err() {
            break;
        }
        tokio::time::sleep(PROGRESS_EVERY).await;
    }
    Some(())
}

impl Pipeline {
    /// The whole body is read first: the operator sees it, and a yes is to those very bytes.
    pub(super) async fn hold_request(
        &self,
        event: Event,
        asked: &mut Asked,
        unread: &mut Option<Body>,
        reporter: Option<mpsc::Sender<Report>>,
    ) -> Result<Option<Approval>, Denial> {
        let refuse =
            |asked: &Asked, denial| self.deny(&asked.passage, &event.method, Some(asked.path()), denial);
        if let Err(denial) = asked.read_body(unread, DEFAULT_MAX_BODY_BYTES).await {
            return Err(refuse(asked, denial));
        }
        let Some(body) = &asked.body else {
            let reason = format!("{}, and a body over 16 MiB cannot be held for one", event.reason);
            return Err(refuse(asked, Denial::not_approved(reason)));
        };
        let is_mcp = event.protocol.as_deref() == Some("mcp");
        let message = Json::parse(body).ok().filter(|_| is_mcp);
        let name = message.and_then(|message| message.get("id")).map(|id| asked.name_of(id));
        let cancelled = async {
            let Some(name) = name else { return std::future::pending().await };
            let mut cancellations = self.cancellations.subscribe();
            // One that falls behind may have missed its own, and so gives up.
            while cancellations.recv().await.is_ok_and(|other| other != name) {}
        };
        let given_up = async {
            tokio::select! {
                () = cancelled => {}
                Some(()) = report_waiting(message, reporter) => {}
            }
        };
        let (request, identity) = (asked.as_data(&event.method, body), asked.identity(&event, body));
        self.hold_traffic(event, &request, identity, given_up).await
    }

    pub(super) async fn hold_traffic(
        &self,
        event: Event,
        request: &str,
        identity: Identity,
        given_up: impl Future<Output = ()>,
    ) -> Result<Option<Approval>, Denial> {
        self.record(event.clone(), Ok(())).map_err(Denial::unaudited)?;
        self.hold(event, request, identity, given_up).await.map_err(Denial::not_approved)
    }

    /// An MCP client gives up with a request of its own, and may leave the first one's connection open.
    pub(super) fn note_cancellation(&self, asked: &Asked) {
        let body = asked.body.as_ref().filter(|_| self.cancellations.receiver_count() > 0);
        let message = body.and_then(|body| Json::parse(body).ok());
        let note =
            message.filter(|it| it.get("method").and_then(Json::as_str).is_some_and(|it| it == CANCELLED));
        if let Some(id) = note.and_then(|note| note.get("params")?.get("requestId")) {
            let _ = self.cancellations.send(asked.name_of(id));
        }
    }
}
