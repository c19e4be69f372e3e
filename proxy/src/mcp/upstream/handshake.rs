//! Finds out which transport and revision a server speaks, trying the client's own era first.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use parking_lot::Mutex;
use reeve_policies::json::{Json, JsonBuf, Kind, Object};
use reeve_policies::jsonrpc::{Call, Message, Reply};
use reeve_policies::mcp::Revision;

use super::connection::Connection;
use super::inbox::{Interest, Listeners};
use super::link::{Sending, dress};
use super::wire::Flavour;
use super::{Failure, Sharing, Upstream};
use crate::mcp::protocol::{dig, own_info};
use crate::settings::{Transport, Wire};
use crate::shares::Owner;

/// A child that ignores `server/discover` for this long is taken to be a legacy server.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);

/// How Reeve introduces the client to a server.
#[derive(Debug, Clone)]
pub(crate) struct Hello {
    pub(crate) revision: Revision,
    pub(crate) info: Option<JsonBuf>,
    /// Already without those that the policy withholds.
    pub(crate) capabilities: JsonBuf,
    /// The client's own `initialize` params, for the members that Reeve does not know.
    pub(crate) params: Option<JsonBuf>,
}

impl Hello {
    /// For a connection that belongs to no one client.
    pub(super) fn anonymous(era_of: Revision) -> Self {
        let revision = era_of.max(Revision::LATEST_LEGACY);
        Hello { revision, info: Some(own_info()), capabilities: Json::EMPTY_OBJECT.to_buf(), params: None }
    }

    fn initialize(&self, revision: Revision) -> Call {
        let version = JsonBuf::string(revision.as_str());
        let info = self.info.clone().unwrap_or_else(own_info);
        let params: Object = self.params.as_ref().and_then(|p| p.as_json().as_object()).unwrap_or_default();
        let params = params
            .with("protocolVersion", version.as_json())
            .with("capabilities", self.capabilities.as_json())
            .with("clientInfo", info.as_json());
        Call::new("initialize", Some(params.to_buf()))
    }
}

/// What a server said of itself.
#[derive(Debug, Clone)]
pub(crate) struct Greeting {
    pub(crate) revision: Revision,
    pub(crate) capabilities: JsonBuf,
    /// The whole result of `initialize` or `server/discover`.
    pub(crate) result: JsonBuf,
}

impl Greeting {
    fn new(revision: Revision, result: JsonBuf) -> Self {
        let capabilities = result.as_json().get("capabilities").filter(|json| json.kind() == Kind::Object);
        Greeting { revision, capabilities: capabilities.unwrap_or(Json::EMPTY_OBJECT).to_buf(), result }
    }

    /// Whether the capability at `path` is declared.
    pub(crate) fn offers(&self, path: &[&str]) -> bool {
        dig(self.capabilities.as_json(), path).is_some_and(|json| json != Json::FALSE && json != Json::NULL)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Dialect {
    Modern,
    Legacy,
    /// Legacy, over HTTP+SSE.
    OldSse,
}

/// The dialect that worked after another was turned down, which later connections try first.
#[derive(Default)]
pub(super) struct Memory(Mutex<Option<Dialect>>);

impl Memory {
    pub(super) fn forget(&self) {
        self.0.lock().take();
    }
}

enum Miss {
    /// The server is there, and may speak something else.
    Rejected(Failure),
    Silent,
    Broken(Failure),
}

impl From<Failure> for Miss {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::TurnedDown(_) => Miss::Rejected(failure),
            _ => Miss::Broken(failure),
        }
    }
}

pub(super) struct Handshake<'a> {
    pub(super) upstream: &'a Arc<Upstream>,
    pub(super) hello: &'a Hello,
    pub(super) sharing: Sharing,
    pub(super) owner: &'a Owner,
    pub(super) listeners: &'a Arc<Listeners>,
}

impl Handshake<'_> {
    pub(super) async fn run(&self) -> Result<(Connection, Greeting), Failure> {
        let mut plan = self.plan();
        let mut connection = None;
        let mut cause = None;
        let mut step = 0;
        while let Some(&dialect) = plan.get(step) {
            if step > 0 {
                // Before the attempt: if our first words have wedged the server, the next start avoids them.
                *self.upstream.memory.0.lock() = Some(dialect);
            }
            step += 1;
            match self.attempt(dialect, &mut connection).await {
                Ok(done) => return Ok(done),
                // It may only be slow to start, so it gets a second chance at the end.
                Err(Miss::Silent) if step == 1 => plan.push(dialect),
                Err(Miss::Silent) => {}
                Err(Miss::Broken(failure @ Failure::LoginNeeded(_))) => {
                    cause = Some(failure);
                    break;
                }
                // A legacy server may die of a method that it does not know, or answer it with any error.
                Err(Miss::Broken(failure)) if dialect == Dialect::Modern => cause = cause.or(Some(failure)),
                Err(Miss::Broken(failure)) => {
                    cause = if dialect == Dialect::Legacy { Some(failure) } else { cause.or(Some(failure)) };
                    break;
                }
                Err(Miss::Rejected(failure)) if dialect == Dialect::Legacy => cause = Some(failure),
                Err(Miss::Rejected(failure)) => cause = cause.or(Some(failure)),
            }
        }
        self.upstream.memory.forget();
        Err(cause.unwrap_or_else(|| Failure::new("it did not answer the handshake")))
    }

    fn plan(&self) -> Vec<Dialect> {
        let mut plan = vec![Dialect::Legacy, Dialect::Modern];
        if self.hello.revision.is_modern() {
            plan.reverse();
        }
        match &self.upstream.setup().transport {
            Transport::Http(remote) if remote.wire == Wire::Sse => return vec![Dialect::OldSse],
            Transport::Http(remote) if remote.wire == Wire::Detect => plan.push(Dialect::OldSse),
            _ => {}
        }
        let remembered = *self.upstream.memory.0.lock();
        plan.sort_by_key(|dialect| Some(*dialect) != remembered);
        plan
    }

    /// A child that has turned one dialect down is kept in `spare` for the next, since starting one is slow.
    async fn attempt(
        &self,
        dialect: Dialect,
        spare: &mut Option<Connection>,
    ) -> Result<(Connection, Greeting), Miss> {
        let flavour = if dialect == Dialect::OldSse { Flavour::OldSse } else { Flavour::Streamable };
        loop {
            let is_fresh = spare.is_none();
            let connection = match spare.take() {
                Some(connection) => connection,
                None => Connection::open(self, flavour).await?,
            };
            let greeting = match dialect {
                Dialect::Modern => self.discover(&connection).await,
                Dialect::Legacy | Dialect::OldSse => self.initialize(&connection).await,
            };
            match greeting {
                Ok(greeting) => return Ok((connection, greeting)),
                Err(Miss::Broken(_)) if !is_fresh => {}
                Err(miss) => {
                    *spare = Some(connection).filter(|connection| connection.wire.is_child());
                    return Err(miss);
                }
            }
        }
    }

    async fn discover(&self, connection: &Connection) -> Result<Greeting, Miss> {
        let send = |revision| {
            let call = Call::new("server/discover", None);
            connection
                .request(Interest::default(), move |id| dress(call, id, revision, Sending::of(self.hello)))
        };
        let probe = async {
            let reply = send(Revision::LATEST).await?;
            match counter_offers(&reply).filter(|revision| revision.is_modern()).max() {
                Some(other) => send(other).await,
                None => Ok(reply),
            }
        };
        let is_known = *self.upstream.memory.0.lock() == Some(Dialect::Modern);
        let reply = match connection.wire.is_child() && !is_known {
            true => tokio::time::timeout(PROBE_PATIENCE, probe).await.map_err(|_| Miss::Silent)??,
            false => probe.await?,
        };
        let result = reply.outcome.map_err(|error| rejection("server/discover", &error))?;
        let revision = revisions(result.as_json().get("supportedVersions")).filter(|r| r.is_modern()).max();
        let revision =
            revision.ok_or_else(|| Miss::Rejected(Failure::new("it speaks no revision that Reeve does")))?;
        Ok(Greeting::new(revision, result))
    }

    async fn initialize(&self, connection: &Connection) -> Result<Greeting, Miss> {
        let send = |revision| {
            connection
                .request(Interest::default(), move |_| (self.hello.initialize(revision), HeaderMap::new()))
        };
        let wanted = self.hello.revision.min(Revision::LATEST_LEGACY);
        let mut reply = send(wanted).await?;
        let other = counter_offers(&reply).filter(|revision| !revision.is_modern()).max();
        if let Some(other) = other.filter(|other| *other != wanted) {
            reply = send(other).await?;
        }
        let result = reply.outcome.map_err(|error| rejection("initialize", &error))?;
        let named = result.as_json().get("protocolVersion").and_then(Json::as_str).unwrap_or_default();
        let revision = Revision::parse(&named).filter(|revision| !revision.is_modern()).ok_or_else(|| {
            Miss::Rejected(Failure::new(format!(
                "it chose the revision {named:.40?}, which has no such handshake"
            )))
        })?;
        connection.wire.agree(revision);
        let initialized = Message::Notification(Call::new("notifications/initialized", None));
        connection.wire.send(initialized, HeaderMap::new()).await.map_err(Miss::Broken)?;
        connection.wire.listen().await;
        Ok(Greeting::new(revision, result))
    }
}

fn revisions(list: Option<Json<'_>>) -> impl Iterator<Item = Revision> {
    list.and_then(Json::as_array).into_iter().flatten().filter_map(|name| Revision::parse(&name.as_str()?))
}

/// The revisions that an error says the server supports.
fn counter_offers(reply: &Reply) -> impl Iterator<Item = Revision> {
    revisions(reply.outcome.as_ref().err().and_then(|error| dig(error.as_json(), &["data", "supported"])))
}

fn rejection(method: &str, error: &JsonBuf) -> Miss {
    let message = error.as_json().get("message").and_then(Json::as_str).unwrap_or_default();
    Miss::Rejected(Failure::new(format!("it refused {method}: {message:.200}")))
}
