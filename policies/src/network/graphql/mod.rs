//! From a GraphQL request, however it travels, to the operations that it would run.

mod document;
mod grammar;
mod tokens;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::pairs::BLURRED;
use super::{Head, MAX_BATCH, Pairs, body};
use crate::json::{Json, Kind, Object};
use crate::jsonrpc::refuse_case_variants;
use crate::text::Quoted;

const ID_KEYS: [&str; 3] = ["id", "documentId", "queryId"];
const ONE_ID: &str = "a persisted query must have just one id";
const KEYS: [&str; 6] = ["query", "operationName", "extensions", "id", "documentId", "queryId"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum OperationType {
    Query,
    Mutation,
    Subscription,
}

impl OperationType {
    pub const ALL: [Self; 3] = [Self::Query, Self::Mutation, Self::Subscription];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Mutation => "mutation",
            Self::Subscription => "subscription",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Operation {
    pub kind: OperationType,
    /// Empty if it is anonymous.
    pub name: String,
    /// The root fields by their real names, with fragments flattened.
    pub fields: BTreeSet<String>,
}

/// One item of a request.
pub(super) enum Item {
    Given(Operation),
    /// A persisted query's hash or id.
    Persisted(String),
}

/// Every error is a whole reason, and repeats none of the document's values.
pub(super) fn of_request(head: &Head<'_>, query: &Pairs, bytes: &[u8]) -> Result<Vec<Item>, String> {
    if head.is("GET") && bytes.is_empty() {
        return Ok(vec![of_parameters(query)?]);
    }
    if !head.is("POST") {
        return Err("GraphQL travels in a POST, or in a GET with no body".into());
    }
    // A server that looks there first would run something other than what was judged.
    let has_operation = |pairs: &Pairs| KEYS.iter().any(|key| pairs.may_hold(key));
    if has_operation(query)
        || body::may_be_form(head, bytes) && Pairs::parse(bytes).as_ref().is_none_or(has_operation)
    {
        return Err("a GraphQL POST must have its operation in a JSON body, and nowhere else".into());
    }
    let json = body::strict_json(head, bytes)?;
    match json.as_array() {
        None => Ok(vec![of_json(json)?]),
        Some(items) if (1..=MAX_BATCH).contains(&items.len()) => items.into_iter().map(of_json).collect(),
        Some(_) => Err(format!("a batch must hold from 1 to {MAX_BATCH} operations")),
    }
}

/// A client's message in either of the WebSocket protocols. `None` for one that runs nothing.
pub(super) fn of_message(text: &[u8]) -> Result<Option<Item>, String> {
    let json = Json::parse_strict(text).map_err(|error| format!("the message is refused: {error}"))?;
    let message = object(json, &["type", "payload"])?;
    match message.get_str("type").as_deref() {
        Some("subscribe" | "start") => of_json(message.get("payload").unwrap_or(Json::NULL)).map(Some),
        Some("connection_init" | "connection_terminate" | "ping" | "pong" | "complete" | "stop") => Ok(None),
        _ => Err("the message is not one of GraphQL over WebSocket".into()),
    }
}

fn object<'a>(json: Json<'a>, known: &[&str]) -> Result<Object<'a>, String> {
    let object = json.as_object().ok_or("expected a JSON object in the GraphQL request")?;
    refuse_case_variants(&object, known)?;
    Ok(object)
}

fn of_parameters(query: &Pairs) -> Result<Item, String> {
    if let Some(key) = KEYS.iter().find(|key| query.blurs(key)) {
        return Err(format!("the parameter `{key}` {BLURRED}"));
    }
    let mut item = serde_json::Map::new();
    for (name, value) in query.iter().filter(|(name, _)| KEYS.contains(name)) {
        let value = match name {
            "extensions" if Json::parse_strict(value.as_bytes()).is_ok() => serde_json::from_str(value).ok(),
            "extensions" => None,
            _ => Some(value.into()),
        };
        if item.insert(name.into(), value.ok_or("`extensions` is not unambiguous JSON")?).is_some() {
            return Err(format!("the parameter {} is repeated", Quoted(name)));
        }
    }
    of_json(crate::json::JsonBuf::from(serde_json::Value::Object(item)).as_json())
}

fn of_json(json: Json<'_>) -> Result<Item, String> {
    let item = object(json, &KEYS)?;
    if let Some(document) = text(&item, "query")? {
        return document::operation(&document, text(&item, "operationName")?.as_deref()).map(Item::Given);
    }
    let mut ids = Vec::new();
    for key in ID_KEYS {
        ids.extend(text(&item, key)?);
    }
    if ids.len() > 1 {
        return Err(ONE_ID.into());
    }
    let persisted = inner(&inner(&item, "extensions", "persistedQuery")?, "persistedQuery", "sha256Hash")?;
    match (text(&persisted, "sha256Hash")?, ids.pop()) {
        (Some(hash), Some(id)) if hash != id => Err(ONE_ID.into()),
        (hash, id) => hash
            .or(id)
            .map(|id| Item::Persisted(id.into()))
            .ok_or("the request holds no GraphQL query".into()),
    }
}

/// None if it is missing, null or empty.
fn text<'a>(object: &Object<'a>, key: &str) -> Result<Option<Cow<'a, str>>, String> {
    let Some(value) = object.get(key).filter(|value| value.kind() != Kind::Null) else { return Ok(None) };
    let text = value.as_str().ok_or_else(|| format!("`{key}` must be a string"))?;
    Ok(Some(text).filter(|text| !text.is_empty()))
}

/// The object under `key`, of which only `wanted` is read. Empty if there is none.
fn inner<'a>(outer: &Object<'a>, key: &str, wanted: &str) -> Result<Object<'a>, String> {
    object(outer.get(key).filter(|value| value.kind() != Kind::Null).unwrap_or(Json::EMPTY_OBJECT), &[wanted])
}

impl fmt::Display for OperationType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {}", self.as_str())
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<&str> = self.fields.iter().map(String::as_str).collect();
        write!(f, "{} of {}", self.kind, Quoted(&fields.join(", ")))
    }
}

#[cfg(test)]
mod tests;
