//! A connection that has finished its handshake. A client's call gets onto it only with a [`Permit`].

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Message, Reply};
use reeve_policies::mcp::Revision;

use super::connection::Connection;
use super::inbox::Interest;
use super::topics::Subscriptions;
use super::{Audience, Failure, Greeting, Hello};
use crate::mcp::headers::{self, Mirrored};
use crate::mcp::protocol::{Level, key, may_need_input, with_member};
use crate::pipeline::Permit;
use crate::shares::Owner;
use crate::telemetry::Context;

/// How long a server may take over a request that Reeve makes on its own behalf.
pub(super) const HOUSEKEEPING_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Link {
    pub(crate) greeting: Greeting,
    pub(super) connection: Arc<Connection>,
    pub(super) hello: Arc<Hello>,
    pub(super) subscriptions: Subscriptions,
    /// The level that a legacy server was last told to log at.
    level: Mutex<Option<Level>>,
}

/// What goes with a call besides its judged content.
#[derive(Default)]
pub(crate) struct Sending<'a> {
    pub(crate) owner: Owner,
    pub(crate) audience: Option<Arc<dyn Audience>>,
    /// For a modern server, which is told these with every request.
    pub(crate) info: Option<Json<'a>>,
    pub(crate) capabilities: Option<Json<'a>>,
    pub(crate) level: Option<Level>,
    /// For a modern server: the client's `Mcp-Param-*` headers, and the arguments that the tool mirrors.
    pub(crate) headers: HeaderMap,
    pub(crate) mirrored: &'a [Mirrored],
    /// For a legacy server: ask it to run the call as a task.
    pub(crate) as_task: bool,
    /// Reeve's own span, which takes the place of the client's.
    pub(crate) trace: Option<Context>,
}

impl<'a> Sending<'a> {
    pub(super) fn of(hello: &'a Hello) -> Self {
        let info = hello.info.as_ref().map(JsonBuf::as_json);
        Sending { info, capabilities: Some(hello.capabilities.as_json()), ..Sending::default() }
    }
}

impl Link {
    pub(super) fn new(connection: Connection, greeting: Greeting, hello: Arc<Hello>) -> Self {
        let connection = Arc::new(connection);
        Link { greeting, connection, hello, subscriptions: Subscriptions::default(), level: Mutex::default() }
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.greeting.revision.is_modern()
    }

    pub(crate) fn is_open(&self) -> bool {
        self.connection.inbox.is_open()
    }

    pub(crate) fn has_abandoned_work(&self) -> bool {
        self.connection.inbox.has_abandoned_work()
    }

    /// Whether the server reads `Mcp-Param-*` headers.
    pub(crate) fn takes_mirrored_arguments(&self) -> bool {
        self.is_modern() && self.connection.wire.has_headers()
    }

    /// Waits for the reply without a time limit. Dropping the future cancels the call.
    pub(crate) async fn call(&self, permit: Permit, mut sending: Sending<'_>) -> Result<Reply, Failure> {
        let call = permit.into_call();
        let task = (call.method == "tasks/result").then(|| call.params().get_str("taskId")).flatten();
        let audience = sending.audience.take();
        let interest = Interest {
            owner: std::mem::take(&mut sending.owner),
            audience: audience.clone(),
            is_work: may_need_input(&call.method) || task.is_some(),
            task: task.map(Into::into),
            acknowledged: None,
        };
        let build = |id| {
            audience.inspect(|audience| audience.numbered(id));
            dress(call, id, self.greeting.revision, sending)
        };
        self.connection.request(interest, build).await
    }

    pub(crate) fn notify(&self, permit: Permit) {
        self.connection.inbox.post(Message::Notification(permit.into_call()));
    }

    /// A request of Reeve's own: a list, a log level, or a subscription that was judged when it was made.
    pub(super) async fn housekeeping(&self, call: Call) -> Result<Reply, Failure> {
        let build = |id| dress(call, id, self.greeting.revision, Sending::of(&self.hello));
        let request = self.connection.request(Interest::default(), build);
        tokio::time::timeout(HOUSEKEEPING_TIMEOUT, request).await.unwrap_or_else(|_| Err(too_slow()))
    }

    /// Has a legacy server log at `level` or below. What a client did not ask for is dropped on the way back.
    pub(crate) async fn log_at(&self, level: Level) {
        if self.is_modern()
            || self.level.lock().is_some_and(|told| told <= level)
            || !self.greeting.offers(&["logging"])
        {
            return;
        }
        self.logs_at(level);
        let params = Object::default().with("level", level.to_json().as_json()).to_buf();
        if let Err(failure) = self.housekeeping(Call::new("logging/setLevel", Some(params))).await {
            self.connection.inbox.log("did not take a log level", &failure.to_string());
        }
    }

    /// The client itself has told the server.
    pub(crate) fn logs_at(&self, level: Level) {
        *self.level.lock() = Some(level);
    }
}

pub(super) fn too_slow() -> Failure {
    Failure::new(format!("it did not answer within {} s", HOUSEKEEPING_TIMEOUT.as_secs()))
}

/// Fits a call to the server's era. It touches `_meta` and `task` only, which no rule speaks of.
pub(super) fn dress(call: Call, id: u64, revision: Revision, sending: Sending<'_>) -> (Call, HeaderMap) {
    let mut headers = HeaderMap::new();
    if !revision.is_modern() && !sending.as_task && sending.trace.is_none() && call.param("_meta").is_none() {
        let params = call.params.filter(|params| params.as_json() != Json::NULL);
        return (Call { params, ..call }, headers);
    }
    let mut params = call.params();
    if revision.is_modern() {
        params.remove("task");
        headers = sending.headers;
        headers.insert(headers::VERSION, HeaderValue::from_static(revision.as_str()));
        headers::write_standard(&mut headers, &call);
        headers::write_params(&mut headers, &call, sending.mirrored);
    } else if sending.as_task {
        params.set("task", Json::EMPTY_OBJECT);
    }
    let (token, version, level) =
        (JsonBuf::from(id), JsonBuf::string(revision.as_str()), sending.level.map(Level::to_json));
    sending.trace.as_ref().inspect(|trace| trace.write(&mut headers));
    let trace = sending.trace.iter().flat_map(Context::fields);
    let trace: Vec<_> = trace.map(|(key, value)| (key, value.as_deref().map(JsonBuf::string))).collect();
    let params = with_member(params, "_meta", |meta| {
        for (key, value) in &trace {
            match value {
                Some(value) => meta.set(*key, value.as_json()),
                None => drop(meta.remove(key)),
            }
        }
        if meta.has(key::PROGRESS_TOKEN) {
            meta.set(key::PROGRESS_TOKEN, token.as_json());
        }
        for (key, value) in [
            (key::VERSION, Some(version.as_json())),
            (key::CLIENT_INFO, sending.info),
            (key::CLIENT_CAPABILITIES, sending.capabilities.or(Some(Json::EMPTY_OBJECT))),
            (key::LOG_LEVEL, level.as_ref().map(JsonBuf::as_json)),
        ] {
            match value.filter(|_| revision.is_modern()) {
                Some(value) => meta.set(key, value),
                None => drop(meta.remove(key)),
            }
        }
    });
    (Call { params: Some(params), ..call }, headers)
}
