//! What a client says of itself: once in `initialize`, or in the `_meta` of each request. None of it is verified.

use reeve_policies::json::{Json, JsonBuf, Kind, Object};
use reeve_policies::jsonrpc::{Call, Malformed, Reply};
use reeve_policies::mcp::Revision;
use reeve_policies::{Policy, Request, Verdict, decide};
use serde_json::json;

use crate::mcp::protocol::{ASKS, Level, code, dig, key, with_member};
use crate::mcp::upstream::Hello;

/// The most that is kept of a client's introduction, which lives as long as its session or its connections.
const MAX_INTRODUCTION_BYTES: usize = 256 << 10;

pub(crate) struct Client {
    pub(crate) revision: Revision,
    pub(super) info: Option<JsonBuf>,
    capabilities: JsonBuf,
    /// A modern request's own log level.
    pub(super) level: Option<Level>,
    initialize: Option<JsonBuf>,
    declared: AskSet,
}

/// Which of [`ASKS`] a server may send, one bit each.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub(super) struct AskSet(u8);

impl AskSet {
    fn of(has: impl Fn(usize, &str, &str) -> bool) -> Self {
        let bit = |(index, (capability, method)): (usize, &(&str, &str))| {
            u8::from(has(index, capability, method)) << index
        };
        AskSet(ASKS.iter().enumerate().map(bit).sum())
    }

    fn has(self, index: usize) -> bool {
        self.0 & (1 << index) != 0
    }

    pub(super) fn covers(self, other: AskSet) -> bool {
        self.0 & other.0 == other.0
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl Client {
    /// A revision that Reeve does not know is answered with the latest that has a handshake.
    pub(crate) fn of_initialize(call: &Call) -> Result<Client, Malformed> {
        let params = call.params();
        let named = params.get_str("protocolVersion");
        let named = named.ok_or_else(|| Malformed::params("`protocolVersion` must be a string"))?;
        let revision = Revision::parse(&named).unwrap_or(Revision::LATEST).min(Revision::LATEST_LEGACY);
        let capabilities = params.get("capabilities").or(Some(Json::EMPTY_OBJECT));
        Client::new(revision, params.get("clientInfo"), capabilities, call.params.as_ref())
    }

    /// The revision that a request's `_meta` names, as written.
    pub(crate) fn named_revision(meta: &Object<'_>) -> Option<String> {
        meta.get(key::VERSION).map(|named| named.as_str().map_or_else(|| named.text().into(), Into::into))
    }

    /// Whether a revision's name means a request without a session. An unknown one is refused as such.
    pub(crate) fn is_sessionless(named: &str) -> bool {
        Revision::parse(named).is_none_or(Revision::is_modern)
    }

    pub(crate) fn of_meta(meta: &Object<'_>) -> Result<Client, Reply> {
        let named = meta.get_str(key::VERSION).ok_or_else(|| {
            Malformed::params(format!(
                "A request needs `_meta[\"{}\"]`, or `initialize` before it",
                key::VERSION
            ))
        })?;
        let revision = Revision::parse(&named).filter(|revision| revision.is_modern());
        let revision = revision.ok_or_else(|| Client::unsupported(&named))?;
        let bad_level = || Malformed::params("The log level in `_meta` is not one of MCP's");
        let level =
            meta.get(key::LOG_LEVEL).map(|level| Level::parse(level).ok_or_else(bad_level)).transpose()?;
        let client =
            Client::new(revision, meta.get(key::CLIENT_INFO), meta.get(key::CLIENT_CAPABILITIES), None)?;
        Ok(Client { level, ..client })
    }

    pub(crate) fn unsupported(requested: &str) -> Reply {
        let data = json!({ "supported": Client::supported(), "requested": format!("{requested:.100}") });
        Reply::error_with_data(code::UNSUPPORTED_VERSION, "Unsupported protocol version", data)
    }

    pub(super) fn supported() -> Vec<&'static str> {
        Revision::ALL.iter().rev().map(|revision| revision.as_str()).collect()
    }

    fn new(
        revision: Revision,
        info: Option<Json<'_>>,
        capabilities: Option<Json<'_>>,
        initialize: Option<&JsonBuf>,
    ) -> Result<Client, Malformed> {
        let parts = [info, capabilities, initialize.map(JsonBuf::as_json)];
        if parts.iter().flatten().any(|part| part.text().len() > MAX_INTRODUCTION_BYTES) {
            return Err(Malformed::params(format!(
                "The client's description is over {MAX_INTRODUCTION_BYTES} bytes"
            )));
        }
        let bad = || Malformed::params("The client's capabilities must be given, as an object");
        let capabilities = capabilities.ok_or_else(bad)?;
        let declared = capabilities.as_object().ok_or_else(bad)?;
        Ok(Client {
            revision,
            info: info.map(Json::to_buf),
            capabilities: capabilities.to_buf(),
            level: None,
            initialize: initialize.cloned(),
            declared: AskSet::of(|_, name, _| {
                declared.get(name).is_some_and(|json| json.kind() == Kind::Object)
            }),
        })
    }

    pub(super) fn is_modern(&self) -> bool {
        self.revision.is_modern()
    }

    pub(super) fn has_tasks_extension(&self) -> bool {
        dig(self.capabilities.as_json(), &["extensions", key::TASKS]).is_some()
    }

    /// The capability that `method` needs, if the client has not declared it.
    pub(super) fn lacks(&self, method: &str) -> Option<&'static str> {
        let index = ASKS.iter().position(|(_, known)| *known == method)?;
        (!self.declared.has(index)).then_some(ASKS[index].0)
    }

    /// What the client can answer and the policy lets `server` ask.
    pub(super) fn askable(&self, policy: &Policy, server: &str) -> AskSet {
        AskSet::of(|index, _, method| {
            self.declared.has(index)
                && decide(policy, &Request::Server { server, method }).verdict() == Verdict::Allow
        })
    }

    /// The capabilities as a server sees them. It is not told of what it may not ask, so it does not try.
    pub(super) fn capabilities(&self, askable: AskSet, add_tasks_extension: bool) -> JsonBuf {
        let mut capabilities = self.capabilities.as_json().as_object().unwrap_or_default();
        for (_, (name, _)) in ASKS.iter().enumerate().filter(|(index, _)| !askable.has(*index)) {
            capabilities.remove(name);
        }
        match add_tasks_extension {
            true => with_member(capabilities, "extensions", |all| all.set(key::TASKS, Json::EMPTY_OBJECT)),
            false => capabilities.to_buf(),
        }
    }

    pub(super) fn hello(&self, askable: AskSet) -> Hello {
        Hello {
            revision: self.revision,
            info: self.info.clone(),
            capabilities: self.capabilities(askable, false),
            params: self.initialize.clone(),
        }
    }
}
