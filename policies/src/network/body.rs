//! A REST body as `arguments` see it: JSON, or a form read as an object of strings.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Head, target};
use crate::json::{Json, JsonBuf, JsonError};

pub(super) const FORM: &str = "application/x-www-form-urlencoded";

pub(super) enum Body<'a> {
    Empty,
    Json(Json<'a>),
    Form(JsonBuf),
    /// Completes the sentence "the argument …".
    Unreadable(&'static str),
}

impl<'a> Body<'a> {
    /// An error is for JSON that two parsers could read differently, which is refused.
    pub(super) fn of_request(head: &Head<'_>, bytes: &'a [u8]) -> Result<Self, JsonError> {
        match media_type(head).as_deref() {
            _ if bytes.is_empty() => Ok(Body::Empty),
            Some(json) if json == "application/json" || json.ends_with("+json") => Self::of_message(bytes),
            Some(FORM) => {
                Ok(form(bytes).map_or(Body::Unreadable("is in a form that is ambiguous"), Body::Form))
            }
            _ => Ok(Body::Unreadable("is in a body that is not plain JSON or a form")),
        }
    }

    pub(super) fn of_message(bytes: &'a [u8]) -> Result<Self, JsonError> {
        match Json::parse(bytes) {
            Ok(json) => json.check_strict().map(|()| Body::Json(json)),
            Err(_) => Ok(Body::Unreadable("is in a body that is not valid JSON")),
        }
    }
}

/// In lower case, and empty if there is none. `None` if the body is compressed, or in a charset other than UTF-8.
pub(super) fn media_type(head: &Head<'_>) -> Option<String> {
    let content_type = head.single("content-type").ok()?.unwrap_or_default().to_ascii_lowercase();
    let mut parts = content_type.split(';').map(str::trim);
    let media_type = parts.next()?;
    let mut charsets = parts.filter_map(|part| part.strip_prefix("charset"));
    let is_plain =
        head.single("content-encoding").ok()?.is_none_or(|coding| coding.eq_ignore_ascii_case("identity"))
            && charsets.all(|charset| {
                matches!(charset.trim_matches(['=', '"', ' ']), "utf-8" | "utf8" | "us-ascii")
            });
    is_plain.then(|| media_type.into())
}

/// A key that is repeated is an array. One such as `a[b]`, which frameworks nest, makes `a` null and so in doubt.
fn form(bytes: &[u8]) -> Option<JsonBuf> {
    // Some servers read JSON whatever the content type says.
    if matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'[')) {
        return None;
    }
    let mut fields: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for (key, value) in target::pairs(bytes)? {
        match key.split_once('[') {
            Some((outer, _)) => fields.entry(outer.into()).or_default().push(Value::Null),
            None => fields.entry(key).or_default().push(value.into()),
        }
    }
    let members = fields
        .into_iter()
        .map(|(key, mut values)| (key, if values.len() == 1 { values.remove(0) } else { values.into() }));
    Some(Value::Object(members.collect()).into())
}

/// The body of a GraphQL, JSON-RPC or MCP request. The error is a whole reason.
pub(super) fn strict_json<'a>(head: &Head<'_>, bytes: &'a [u8]) -> Result<Json<'a>, String> {
    if media_type(head).is_none_or(|media_type| media_type.starts_with("multipart/")) {
        return Err("the body is compressed, multipart or not UTF-8".into());
    }
    let json = Json::parse(bytes).and_then(|json| json.check_strict().map(|()| json));
    json.map_err(|error| format!("the body is refused: {error}"))
}
