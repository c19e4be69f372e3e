//! From a GraphQL request, however it travels, to the operations that it would run.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use async_graphql_parser::types::{self, ExecutableDocument, Selection};
use serde::Serialize;

use super::{Head, MAX_BATCH, body};
use crate::json::{Json, Kind, Object, same_but_for_case};
use crate::jsonrpc::refuse_case_variants;
use crate::text::Quoted;

/// Checked before parsing, since the parser recurses.
const MAX_DEPTH: usize = 128;
const MAX_TOKENS: usize = 20_000;
const ID_KEYS: [&str; 3] = ["id", "documentId", "queryId"];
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
pub(super) fn of_request(
    head: &Head<'_>,
    query: &[(String, String)],
    bytes: &[u8],
) -> Result<Vec<Item>, String> {
    let is_key = |name: &str| KEYS.iter().any(|key| *key == name || same_but_for_case(key, name));
    let mut parameters = query.iter().filter(|(name, _)| is_key(name));
    if head.is("GET") && bytes.is_empty() {
        return Ok(vec![of_parameters(parameters)?]);
    }
    if !head.is("POST") {
        return Err("GraphQL travels in a POST, or in a GET with no body".into());
    }
    // A server that looks there first would run something other than what was judged.
    let in_form = body::media_type(head).as_deref() == Some(body::FORM)
        && url::form_urlencoded::parse(bytes).any(|(name, _)| is_key(&name));
    if in_form || parameters.next().is_some() {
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
    let json = Json::parse(text).and_then(|json| json.check_strict().map(|()| json));
    let message =
        object(json.map_err(|error| format!("the message is refused: {error}"))?, &["type", "payload"])?;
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

fn of_parameters<'a>(parameters: impl Iterator<Item = &'a (String, String)>) -> Result<Item, String> {
    let mut item = serde_json::Map::new();
    for (name, value) in parameters {
        let value = match name.as_str() {
            "extensions" if Json::parse(value.as_bytes()).and_then(Json::check_strict).is_ok() => {
                serde_json::from_str(value).ok()
            }
            "extensions" => None,
            _ => Some(value.as_str().into()),
        };
        if item.insert(name.clone(), value.ok_or("`extensions` is not unambiguous JSON")?).is_some() {
            return Err(format!("the parameter {} is repeated", Quoted(name)));
        }
    }
    of_json(crate::json::JsonBuf::from(serde_json::Value::Object(item)).as_json())
}

fn of_json(json: Json<'_>) -> Result<Item, String> {
    let item = object(json, &KEYS)?;
    let text =
        |object: &Object<'_>, key: &str| match object.get(key).filter(|value| value.kind() != Kind::Null) {
            Some(value) => value
                .as_str()
                .map(|text| Some(text.into_owned()).filter(|text| !text.is_empty()))
                .ok_or(format!("`{key}` must be a string")),
            None => Ok(None),
        };
    if let Some(document) = text(&item, "query")? {
        return operation(&document, text(&item, "operationName")?.as_deref()).map(Item::Given);
    }
    let mut ids = Vec::new();
    for key in ID_KEYS {
        ids.extend(text(&item, key)?);
    }
    if ids.len() > 1 {
        return Err("a persisted query must have just one id".into());
    }
    let persisted =
        item.get_object("extensions").and_then(|extensions| extensions.get_object("persistedQuery"));
    let hash = persisted.map(|persisted| text(&persisted, "sha256Hash")).transpose()?.flatten();
    hash.or(ids.pop()).map(Item::Persisted).ok_or("the request holds no GraphQL query".into())
}

fn operation(document: &str, wanted: Option<&str>) -> Result<Operation, String> {
    check_size(document)?;
    let parsed =
        async_graphql_parser::parse_query(document).map_err(|error| match error.positions().next() {
            Some(at) => {
                format!("the GraphQL document is malformed at line {}, column {}", at.line, at.column)
            }
            None => "the GraphQL document is malformed, or nested too deep".into(),
        })?;
    let mut named = parsed
        .operations
        .iter()
        .filter(|(name, _)| wanted.is_none() || name.map(|name| name.as_str()) == wanted);
    let (Some((name, chosen)), None) = (named.next(), named.next()) else {
        return Err("`operationName` must name one of the document's operations".into());
    };
    let kind = match chosen.node.ty {
        types::OperationType::Query => OperationType::Query,
        types::OperationType::Mutation => OperationType::Mutation,
        types::OperationType::Subscription => OperationType::Subscription,
    };
    let fields = root_fields(&parsed, &chosen.node.selection_set.node)?;
    Ok(Operation { kind, name: name.map(ToString::to_string).unwrap_or_default(), fields })
}

fn root_fields(
    document: &ExecutableDocument,
    root: &types::SelectionSet,
) -> Result<BTreeSet<String>, String> {
    let (mut fields, mut spread, mut pending) = (BTreeSet::new(), HashSet::new(), vec![root]);
    while let Some(set) = pending.pop() {
        for selection in &set.items {
            match &selection.node {
                Selection::Field(field) => drop(fields.insert(field.node.name.node.to_string())),
                Selection::InlineFragment(inline) => pending.push(&inline.node.selection_set.node),
                Selection::FragmentSpread(used) => {
                    let name = &used.node.fragment_name.node;
                    let fragment =
                        document.fragments.get(name).ok_or("the document uses a fragment that it lacks")?;
                    pending.extend(spread.insert(name).then_some(&fragment.node.selection_set.node));
                }
            }
        }
    }
    if fields.is_empty() { Err("the operation selects no field".into()) } else { Ok(fields) }
}

/// Counts brackets and tokens outside strings and comments.
fn check_size(document: &str) -> Result<(), String> {
    let (mut depth, mut tokens) = (0_usize, 0);
    let mut rest = document.as_bytes();
    while let [first, after @ ..] = rest {
        let length_while = |keep: fn(&u8) -> bool| 1 + after.iter().take_while(|byte| keep(byte)).count();
        let length = match first {
            b'#' => length_while(|byte| !b"\r\n".contains(byte)),
            b'"' => string_length(rest).ok_or("the GraphQL document holds a string that never ends")?,
            _ if first.is_ascii_alphanumeric() => {
                length_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
            }
            _ => 1,
        };
        depth = (depth + usize::from(b"{[(".contains(first))).saturating_sub(b"}])".contains(first).into());
        tokens += usize::from(!b"#, \t\r\n".contains(first));
        if depth > MAX_DEPTH || tokens > MAX_TOKENS {
            return Err(format!(
                "the GraphQL document is over {MAX_DEPTH} levels deep or {MAX_TOKENS} tokens long"
            ));
        }
        rest = &rest[length..];
    }
    Ok(())
}

fn string_length(text: &[u8]) -> Option<usize> {
    let (quote, escape): (&[u8], &[u8]) =
        if text.starts_with(br#"""""#) { (br#"""""#, br#"\""""#) } else { (b"\"", b"\\") };
    let mut at = quote.len();
    while !text.get(at..).filter(|rest| !rest.is_empty())?.starts_with(quote) {
        at += if text[at..].starts_with(escape) { escape.len().max(2) } else { 1 };
    }
    Some(at + quote.len())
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
