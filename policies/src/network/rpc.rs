//! JSON-RPC and MCP in transit: from a request to its messages, refusing what is malformed for its revision.

use base64::Engine;

use super::{Head, Inspection, MAX_BATCH, body};
use crate::Decision;
use crate::json::{Json, Kind};
use crate::jsonrpc::{Call, Message};
use crate::mcp::{self, Revision, Subject};
use crate::schema::Protocol;
use crate::text::{Quoted, printable};
use crate::tools::SERVER_METHODS;

/// The first and last revisions that have a method.
type Era = (Revision, Revision);
const ALWAYS: Era = (Revision::V2024_11_05, Revision::LATEST);
const LEGACY: Era = (Revision::V2024_11_05, Revision::LATEST_LEGACY);
const TASKS: Era = (Revision::V2025_11_25, Revision::V2025_11_25);
const MODERN: Era = (Revision::V2026_07_28, Revision::LATEST);

/// What a client may send without an extension.
pub const CORE_METHODS: [(&str, Era); 24] = [
    ("tools/list", ALWAYS),
    ("tools/call", ALWAYS),
    ("resources/list", ALWAYS),
    ("resources/read", ALWAYS),
    ("resources/templates/list", ALWAYS),
    ("prompts/list", ALWAYS),
    ("prompts/get", ALWAYS),
    ("completion/complete", ALWAYS),
    ("initialize", LEGACY),
    ("ping", LEGACY),
    ("logging/setLevel", LEGACY),
    ("resources/subscribe", LEGACY),
    ("resources/unsubscribe", LEGACY),
    ("notifications/initialized", LEGACY),
    ("notifications/cancelled", LEGACY),
    ("notifications/progress", LEGACY),
    ("notifications/roots/list_changed", LEGACY),
    ("tasks/get", TASKS),
    ("tasks/result", TASKS),
    ("tasks/list", TASKS),
    ("tasks/cancel", TASKS),
    ("notifications/tasks/status", TASKS),
    ("server/discover", MODERN),
    ("subscriptions/listen", MODERN),
];

type Refusal = Decision<'static>;

/// The calls in a request. None are in MCP's own traffic: a stream being opened, a session ended, a reply.
pub(super) fn calls(endpoint: &Inspection, head: &Head<'_>, bytes: &[u8]) -> Result<Vec<Call>, Refusal> {
    if endpoint.protocol != Protocol::Mcp {
        let (messages, _) = messages(head, bytes).map_err(Decision::deny)?;
        let calls = messages.into_iter().map(call_of).collect::<Option<_>>();
        return calls.ok_or_else(|| Decision::deny("a client of JSON-RPC sends no responses"));
    }
    let wants_stream = || {
        head.readings("accept")
            .flatten()
            .any(|accept| accept.to_ascii_lowercase().contains("text/event-stream"))
    };
    let (messages, is_batch) =
        match bytes.is_empty() && (head.is("DELETE") || head.is("GET") && wants_stream()) {
            true => (Vec::new(), false),
            false => messages(head, bytes).map_err(invalid)?,
        };
    let revision = match messages.as_slice() {
        // The handshake is where a revision is chosen.
        [Message::Request { call, .. }] if !is_batch && call.method == "initialize" => {
            Revision::LATEST_LEGACY
        }
        _ => revision(endpoint, head)?,
    };
    if revision.is_modern() && !head.is("POST") {
        return Err(Decision::deny(format!("MCP {revision} has only POST")).with_code("method_not_allowed"));
    }
    if is_batch && (!revision.has_batches() || messages.len() > mcp::MAX_BATCH) {
        return Err(invalid(format!(
            "only MCP 2025-03-26 has batches, of up to {} messages",
            mcp::MAX_BATCH
        )));
    }
    for message in &messages {
        check_message(endpoint, head, message, revision).map_err(invalid)?;
    }
    Ok(messages.into_iter().filter_map(call_of).collect())
}

fn invalid(reason: String) -> Refusal {
    Decision::deny(reason).with_code("invalid_mcp_request")
}

fn call_of(message: Message) -> Option<Call> {
    match message {
        Message::Request { call, .. } | Message::Notification(call) => Some(call),
        Message::Response { .. } => None,
    }
}

/// The messages, and whether they came as a batch.
fn messages(head: &Head<'_>, bytes: &[u8]) -> Result<(Vec<Message>, bool), String> {
    let json = body::strict_json(head, bytes)?;
    let members = json.as_array().unwrap_or_else(|| vec![json]);
    if !(1..=MAX_BATCH).contains(&members.len()) {
        return Err(format!("a batch must hold from 1 to {MAX_BATCH} messages"));
    }
    let messages = members.into_iter().map(Message::parse).collect::<Result<_, _>>();
    Ok((messages.map_err(|malformed| printable(&malformed.reason).into_owned())?, json.kind() == Kind::Array))
}

fn revision(endpoint: &Inspection, head: &Head<'_>) -> Result<Revision, Refusal> {
    let refuse = |code, reason: String| Decision::deny(reason).with_code(code);
    let revision = match head.single("mcp-protocol-version") {
        Ok(None) => Revision::V2025_03_26,
        Err(()) | Ok(Some("")) => {
            return Err(refuse(
                "invalid_mcp_protocol_version_header",
                "MCP-Protocol-Version is empty or repeated".into(),
            ));
        }
        Ok(Some(given)) => Revision::parse(given).ok_or_else(|| {
            refuse("unsupported_mcp_protocol_version", format!("{} is not a revision of MCP", Quoted(given)))
        })?,
    };
    match endpoint.mcp_versions.contains(&revision.as_str()) {
        true => Ok(revision),
        false => Err(refuse(
            "mcp_protocol_version_not_allowed",
            format!("MCP {revision} is not in the endpoint's `mcp.versions`"),
        )),
    }
}

fn check_message(
    endpoint: &Inspection,
    head: &Head<'_>,
    message: &Message,
    revision: Revision,
) -> Result<(), String> {
    let call = match message {
        Message::Request { call, .. } | Message::Notification(call) => call,
        Message::Response { .. } if revision.is_modern() => {
            return Err(format!("a client of MCP {revision} sends no responses"));
        }
        Message::Response { .. } => return Ok(()),
    };
    let (method, is_request) = (call.method.as_str(), matches!(message, Message::Request { .. }));
    let core = core_era(method, revision);
    if !is_client_method(method, revision) {
        return Err(format!("a client of MCP {revision} has no method {}", Quoted(method)));
    }
    if core.is_some() && is_request == method.starts_with("notifications/") {
        return Err(format!(
            "{} must {} an id",
            Quoted(method),
            if is_request { "not have" } else { "have" }
        ));
    }
    let request = mcp::Request::of(call).map_err(|malformed| printable(&malformed.reason).into_owned())?;
    let name = match &request.subject {
        Subject::Tool { name, .. } if endpoint.strict_tool_names && !is_strict_name(name) => {
            return Err("a tool's name must fit [A-Za-z0-9_.-]{1,128}".into());
        }
        Subject::Tool { name, .. } | Subject::Prompt { name, .. } | Subject::Resource { uri: name } => {
            Some(name.as_ref())
        }
        _ => None,
    };
    let required = revision.is_modern() && is_request;
    check_mirror(head, "Mcp-Method", method, required)?;
    name.map_or(Ok(()), |name| check_mirror(head, "Mcp-Name", name, required))?;
    if required {
        let meta = call.params().get_object("_meta").unwrap_or_default();
        let version = meta.get_str("io.modelcontextprotocol/protocolVersion");
        let capabilities = meta.get("io.modelcontextprotocol/clientCapabilities").map(Json::kind);
        if version.as_deref() != Some(revision.as_str()) || capabilities != Some(Kind::Object) {
            return Err(
                "`params._meta` must hold the client's capabilities, and the header's protocol version"
                    .into(),
            );
        }
    }
    Ok(())
}

/// Since 2026-07-28 tasks are an extension, under the names that they had in the core.
fn core_era(method: &str, revision: Revision) -> Option<Era> {
    let core = CORE_METHODS.iter().find(|(name, _)| *name == method);
    core.map(|(_, era)| *era).filter(|era| !(*era == TASKS && revision.is_modern()))
}

/// Whether a client of this revision may send the method at all. Any unknown name may be an extension's.
pub fn is_client_method(method: &str, revision: Revision) -> bool {
    SERVER_METHODS.iter().all(|(name, _)| *name != method)
        && core_era(method, revision).is_none_or(|(first, last)| (first..=last).contains(&revision))
}

fn is_strict_name(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

/// A server may route by the header, so it must say what the body says.
fn check_mirror(head: &Head<'_>, header: &str, in_body: &str, required: bool) -> Result<(), String> {
    let agrees = |value: &str| match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?="))
    {
        Some(encoded) => base64::engine::general_purpose::STANDARD
            .decode(encoded)
            .is_ok_and(|bytes| bytes == in_body.as_bytes()),
        None => value == in_body,
    };
    match head.single(header) {
        Ok(value) if value.map_or(!required, agrees) => Ok(()),
        _ => Err(format!("the {header} header must say what the body says")),
    }
}
