//! The HTTP headers that mirror parts of a request's body: writing them, and checking that they agree with it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use reeve_policies::json::{Json, Kind};
use reeve_policies::jsonrpc::{Call, Malformed};

use super::protocol::{code, dig};

pub(crate) const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(crate) const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
const PARAM_PREFIX: &str = "mcp-param-";
const MARK: &str = "x-mcp-header";

/// How deep in a tool's input schema `x-mcp-header` is looked for.
const MAX_SCHEMA_DEPTH: usize = 16;
/// In one tool's schema. Each is a header, and servers take about a hundred of those.
const MAX_MARKS: usize = 64;

/// An argument that its tool's schema marks with `x-mcp-header`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Mirrored {
    header: HeaderName,
    path: Vec<Arc<str>>,
}

impl Mirrored {
    pub(crate) fn in_schema(schema: Json<'_>) -> Vec<Mirrored> {
        marks(schema).into_iter().flatten().collect()
    }

    /// Whether every mark in a tool's schema can be followed. A client must leave any other tool out.
    pub(crate) fn can_follow(tool: Json<'_>) -> bool {
        let schema = tool.text().contains(MARK).then(|| tool.get("inputSchema")).flatten();
        let mut names = HashSet::new();
        schema.into_iter().flat_map(marks).all(|mark| mark.is_some_and(|mark| names.insert(mark.header)))
    }

    fn argument<'a>(&self, call: &'a Call) -> Option<Json<'a>> {
        let path: Vec<&str> = self.path.iter().map(|key| &**key).collect();
        dig(call.params().get("arguments")?, &path)
            .filter(|value| matches!(value.kind(), Kind::String | Kind::Number | Kind::Bool))
    }
}

/// `None` for each mark that names no header, is on a value that cannot be in one, or is one too many.
fn marks(schema: Json<'_>) -> Vec<Option<Mirrored>> {
    let mut found = Vec::new();
    find_marks(schema, &mut Vec::new(), &mut found);
    found
}

fn find_marks(schema: Json<'_>, path: &mut Vec<Arc<str>>, found: &mut Vec<Option<Mirrored>>) {
    let is_searched = path.len() <= MAX_SCHEMA_DEPTH && found.len() <= MAX_MARKS;
    let Some(schema) = is_searched.then(|| schema.as_object()).flatten() else { return };
    if let Some(name) = schema.get(MARK) {
        let is_scalar = !matches!(schema.get_str("type").as_deref(), Some("object" | "array" | "null"));
        let name = name.as_str().filter(|name| is_scalar && !name.is_empty() && found.len() < MAX_MARKS);
        let header = name.and_then(|name| format!("{PARAM_PREFIX}{name}").parse().ok());
        found.push(header.map(|header| Mirrored { header, path: path.clone() }));
    }
    for (name, property) in schema.get_object("properties").unwrap_or_default().iter() {
        path.push(name.into());
        find_marks(property, path, found);
        path.pop();
    }
}

/// The `Mcp-Param-*` headers of a client's request.
pub(crate) fn params_of(headers: &HeaderMap) -> HeaderMap {
    let params = headers.iter().filter(|(name, _)| name.as_str().starts_with(PARAM_PREFIX));
    params.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Adds `Mcp-Method` and `Mcp-Name`, from the call as it will be sent.
pub(crate) fn write_standard(headers: &mut HeaderMap, call: &Call) {
    headers.insert(METHOD, encode(&call.method));
    if let Some(name) = name_of(call) {
        headers.insert(NAME, encode(&name));
    }
}

/// Sets the header of each mirrored argument from the body. Headers that the schema lacks stay.
pub(crate) fn write_params(headers: &mut HeaderMap, call: &Call, mirrored: &[Mirrored]) {
    for param in mirrored {
        match param.argument(call) {
            Some(value) => {
                headers.insert(&param.header, encode(&value.as_str().unwrap_or(value.text().into())))
            }
            None => headers.remove(&param.header),
        };
    }
}

/// `Mcp-Method` and `Mcp-Name` must agree with the body if present, and be present if `required`.
pub(crate) fn check_standard(headers: &HeaderMap, call: &Call, required: bool) -> Result<(), Malformed> {
    if !required && !headers.contains_key(METHOD) && !headers.contains_key(NAME) {
        return Ok(());
    }
    for (header, expected) in [(METHOD, Some(Cow::from(&call.method))), (NAME, name_of(call))] {
        match (read(headers, &header)?, expected) {
            (Some(seen), Some(expected)) if seen != expected => {
                return Err(mismatch(&header, "disagrees with the body"));
            }
            (None, Some(_)) if required => return Err(mismatch(&header, "is missing")),
            _ => {}
        }
    }
    Ok(())
}

/// Each mirrored argument must have its header, with the same value, and no header may lack its argument.
pub(crate) fn check_params(headers: &HeaderMap, call: &Call, mirrored: &[Mirrored]) -> Result<(), Malformed> {
    mirrored.iter().try_for_each(|param| match (read(headers, &param.header)?, param.argument(call)) {
        (None, None) => Ok(()),
        (Some(seen), Some(value)) if says(&seen, value) => Ok(()),
        (None, Some(_)) => Err(mismatch(&param.header, "is missing")),
        (Some(_), _) => Err(mismatch(&param.header, "disagrees with the body")),
    })
}

/// The one value of a header, decoded.
pub(crate) fn read<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<Cow<'a, str>>, Malformed> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    if values.next().is_some() {
        return Err(mismatch(name, "is repeated"));
    }
    let text = value.to_str().map_err(|_| mismatch(name, "is not ASCII"))?.trim();
    let Some(encoded) = unwrap_base64(text) else { return Ok(Some(text.into())) };
    let decoded = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.map(|text| Some(text.into())).ok_or_else(|| mismatch(name, "is not valid base64"))
}

pub(crate) fn mismatch(header: &HeaderName, problem: &str) -> Malformed {
    Malformed { code: code::HEADER_MISMATCH, reason: format!("Header mismatch: {header} {problem}") }
}

fn name_of(call: &Call) -> Option<Cow<'_, str>> {
    let key = match call.method.as_str() {
        "tools/call" | "prompts/get" => "name",
        "resources/read" => "uri",
        "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
        _ => return None,
    };
    call.param(key)?.as_str()
}

fn says(header: &str, value: Json<'_>) -> bool {
    /// `42.0` is `42`.
    fn whole(number: &str) -> &str {
        number
            .split_once('.')
            .filter(|(_, rest)| rest.bytes().all(|b| b == b'0'))
            .map_or(number, |parts| parts.0)
    }
    match value.as_str() {
        Some(text) => text == header,
        None => whole(header) == whole(value.text()),
    }
}

fn unwrap_base64(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

fn encode(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text;
    let text = match plain && unwrap_base64(text).is_none() {
        true => text.to_owned(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)),
    };
    HeaderValue::try_from(text).expect("visible ASCII is valid in a header")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use reeve_policies::json::JsonBuf;
    use serde_json::json;

    use super::*;

    fn mirrored() -> Vec<Mirrored> {
        let inner = json!({ "properties": { "region": { "x-mcp-header": "Region" } } });
        Mirrored::in_schema(JsonBuf::from(json!({ "properties": { "where": inner } })).as_json())
    }

    fn call(name: &str, region: serde_json::Value) -> Call {
        Call::new(
            "tools/call",
            Some(json!({ "name": name, "arguments": { "where": { "region": region } } }).into()),
        )
    }

    #[test]
    fn a_mirrored_argument_must_agree_with_its_header() {
        let header = |value| HeaderMap::from_iter([("mcp-param-region".parse().unwrap(), encode(value))]);
        let check = |headers, region| check_params(&headers, &call("t", region), &mirrored()).is_ok();
        assert!(check(header("42.0"), json!(42)));
        assert!(check(HeaderMap::new(), json!(null)));
        assert!(!check(header("eu"), json!("us")));
        assert!(!check(header("eu"), json!(null)));
        assert!(!check(header("42.0"), json!("42")));
        assert!(!check(HeaderMap::new(), json!("us")));
    }

    #[test]
    fn a_tool_with_too_many_marks_cannot_be_followed() {
        let tool = |marks: usize| {
            let properties: serde_json::Value =
                (0..marks).map(|n| (n.to_string(), json!({ MARK: n.to_string() }))).collect();
            JsonBuf::from(json!({ "inputSchema": { "properties": properties } }))
        };
        assert_eq!(
            [MAX_MARKS, MAX_MARKS + 1].map(|marks| Mirrored::can_follow(tool(marks).as_json())),
            [true, false]
        );
        assert_eq!(Mirrored::in_schema(tool(1000).as_json().get("inputSchema").unwrap()).len(), MAX_MARKS);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_survives_a_header(text in r"(=\?base64\?)?[ a\r\n\té?=]{0,6}") {
            let sent = call(&text, json!(text));
            let mut headers = HeaderMap::new();
            write_standard(&mut headers, &sent);
            write_params(&mut headers, &sent, &mirrored());
            prop_assert_eq!(check_standard(&headers, &sent, true), Ok(()));
            prop_assert_eq!(check_params(&headers, &sent, &mirrored()), Ok(()));
            let other = call(&(text + "x"), json!(0));
            prop_assert!(check_standard(&headers, &other, false).is_err());
        }
    }
}
