//! A request's body as rules see it: JSON, or a form read as an object of strings.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use super::{Head, Pairs, target};
use crate::json::{Json, JsonBuf, JsonError};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

pub(super) enum Body<'a> {
    Empty,
    Json(Json<'a>),
    Form(JsonBuf, Pairs),
    /// Completes the sentence "the argument …".
    Unreadable(&'static str),
}

impl<'a> Body<'a> {
    /// An error is for JSON that two parsers could read differently, which is refused.
    pub(super) fn of_request(head: &Head<'_>, bytes: &'a [u8]) -> Result<Self, JsonError> {
        match media_type(head, bytes).as_deref() {
            _ if bytes.is_empty() => Ok(Body::Empty),
            Some(json) if json == JSON || json.ends_with("+json") => Self::of_message(bytes),
            Some(FORM) => Ok(form(bytes).unwrap_or(Body::Unreadable("is in a form that is ambiguous"))),
            _ => Ok(Body::Unreadable("is in a body that is not plain JSON or a form")),
        }
    }

    pub(super) fn of_message(bytes: &'a [u8]) -> Result<Self, JsonError> {
        match Json::parse_strict(bytes) {
            Err(JsonError::Syntax(_)) => Ok(Body::Unreadable("is in a body that is not valid JSON")),
            parsed => parsed.map(Body::Json),
        }
    }

    /// Whether it is a form in which servers could differ on this name.
    pub(super) fn blurs(&self, name: &str) -> bool {
        matches!(self, Body::Form(_, pairs) if pairs.blurs(name))
    }
}

/// In lower case, and empty if there is none. `None` if the body is compressed, multipart or in a charset other than
/// UTF-8, or if servers could differ on its type: some take the first of a list, and some look only for a prefix.
fn media_type(head: &Head<'_>, bytes: &[u8]) -> Option<Cow<'static, str>> {
    if head.single("content-encoding").ok()?.is_some_and(|it| !it.eq_ignore_ascii_case("identity")) {
        return None;
    }
    let content_type = match head.single("content-type").ok()?.unwrap_or_default() {
        JSON => return Some(JSON.into()),
        other => other.to_ascii_lowercase(),
    };
    let (media_type, parameters) = content_type.split_once(';').unwrap_or((&content_type, ""));
    let media_type = media_type.trim_end();
    let is_one_type = media_type.split('/').all(|half| half.is_empty() || target::is_token(half))
        && (media_type == FORM || !content_type.contains(FORM))
        && !(parameters.contains(',') || content_type.contains("multipart/"));
    let is_utf8 = parameters.split("charset").skip(1).all(|rest| {
        match rest.split(';').next().unwrap_or_default().trim_matches(['=', '"', ' ']) {
            "us-ascii" => bytes.is_ascii(),
            charset => matches!(charset, "utf-8" | "utf8"),
        }
    });
    (is_one_type && is_utf8).then(|| media_type.to_owned().into())
}

/// A key that is repeated is an array.
fn form(bytes: &[u8]) -> Option<Body<'static>> {
    // Some servers read JSON whatever the content type says: after a byte order mark or a comment, or in UTF-16.
    if !bytes.first().is_some_and(|first| first.is_ascii_graphic() && !b"{[/#".contains(first)) {
        return None;
    }
    let pairs = Pairs::parse_strict(bytes)?;
    let mut fields: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    // A rule that names a key beside a `;` is in doubt. One on every value has to see both readings.
    for (key, value) in pairs.iter().chain(pairs.split()) {
        fields.entry(key).or_default().push(value.into());
    }
    let members = fields
        .into_iter()
        .map(|(key, mut values)| (key, if values.len() == 1 { values.remove(0) } else { values.into() }));
    Some(Body::Form(members.collect::<Value>().into(), pairs))
}

/// Whether a server could take the body for a form. Rails does where there is no type.
pub(super) fn may_be_form(head: &Head<'_>, bytes: &[u8]) -> bool {
    matches!(media_type(head, bytes).as_deref(), Some(FORM | ""))
}

/// The body of a GraphQL, JSON-RPC or MCP request. The error is a whole reason.
pub(super) fn strict_json<'a>(head: &Head<'_>, bytes: &'a [u8]) -> Result<Json<'a>, String> {
    if media_type(head, bytes).is_none() {
        return Err("the body is compressed, multipart, not UTF-8 or of more than one type".into());
    }
    Json::parse_strict(bytes).map_err(|error| format!("the body is refused: {error}"))
}
