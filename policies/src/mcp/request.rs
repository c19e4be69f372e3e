//! Reads from a call the parts that rules speak of, and refuses a call in which they are unclear.

use std::borrow::Cow;

use crate::json::{Json, Kind, Object};
use crate::jsonrpc::{Call, Malformed, refuse_case_variants};

/// The keys of `params` that MCP gives a meaning to.
const PARAMS_KEYS: [&str; 15] = [
    "name",
    "arguments",
    "uri",
    "ref",
    "notifications",
    "_meta",
    "cursor",
    "task",
    "taskId",
    "requestId",
    "requestState",
    "inputResponses",
    "capabilities",
    "protocolVersion",
    "level",
];

/// A client's request or notification, ready to be judged.
#[derive(Debug, Clone, PartialEq)]
pub struct Request<'a> {
    pub method: &'a str,
    pub subject: Subject<'a>,
}

/// What a call acts on. Names and URIs are decoded from JSON, and otherwise as the client wrote them.
#[derive(Debug, Clone, PartialEq)]
pub enum Subject<'a> {
    /// `tools/call`. `arguments` is an object, if present.
    Tool { name: Cow<'a, str>, arguments: Option<Json<'a>> },
    /// `prompts/get`. `arguments` is an object, if present.
    Prompt { name: Cow<'a, str>, arguments: Option<Json<'a>> },
    /// `resources/read`, `resources/subscribe` and `resources/unsubscribe`.
    Resource { uri: Cow<'a, str> },
    /// `completion/complete` for a prompt's argument.
    CompletePrompt { name: Cow<'a, str> },
    /// `completion/complete` for a variable of a resource template.
    CompleteResource { template: Cow<'a, str> },
    /// `subscriptions/listen`, with the resources that it subscribes to.
    Listen { uris: Vec<Cow<'a, str>> },
    /// Any other method, with its `params`.
    Other { params: Option<Json<'a>> },
}

impl<'a> Request<'a> {
    /// `call` must be part of what has passed the checks of [`Json::parse_strict`].
    pub fn of(call: &'a Call) -> Result<Self, Malformed> {
        let raw = call.params.as_ref().map(|params| params.as_json()).filter(|raw| raw.kind() != Kind::Null);
        let params = open(raw.unwrap_or(Json::EMPTY_OBJECT), "params", &PARAMS_KEYS)?;
        let subject = match call.method.as_str() {
            "tools/call" => Subject::Tool { name: text(&params, "name")?, arguments: arguments(&params)? },
            "prompts/get" => Subject::Prompt { name: text(&params, "name")?, arguments: arguments(&params)? },
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
                Subject::Resource { uri: text(&params, "uri")? }
            }
            "completion/complete" => completion(&params)?,
            "subscriptions/listen" => Subject::Listen { uris: subscriptions(&params)? },
            _ => Subject::Other { params: raw },
        };
        Ok(Request { method: &call.method, subject })
    }
}

fn open<'a>(value: Json<'a>, name: &str, known: &[&str]) -> Result<Object<'a>, Malformed> {
    let object = value.as_object().ok_or_else(|| Malformed::params(format!("`{name}` must be an object")))?;
    refuse_case_variants(&object, known).map_err(Malformed::params)?;
    Ok(object)
}

fn text<'a>(object: &Object<'a>, key: &str) -> Result<Cow<'a, str>, Malformed> {
    object.get_str(key).ok_or_else(|| Malformed::params(format!("`{key}` must be a string")))
}

fn arguments<'a>(params: &Object<'a>) -> Result<Option<Json<'a>>, Malformed> {
    match params.get("arguments") {
        None | Some(Json::NULL) => Ok(None),
        Some(arguments) if arguments.kind() == Kind::Object => Ok(Some(arguments)),
        Some(_) => Err(Malformed::params("`arguments` must be an object")),
    }
}

fn completion<'a>(params: &Object<'a>) -> Result<Subject<'a>, Malformed> {
    let reference = open(params.get("ref").unwrap_or(Json::NULL), "ref", &["type", "name", "uri"])?;
    match text(&reference, "type")?.as_ref() {
        "ref/prompt" => Ok(Subject::CompletePrompt { name: text(&reference, "name")? }),
        "ref/resource" => Ok(Subject::CompleteResource { template: text(&reference, "uri")? }),
        _ => Err(Malformed::params("`ref.type` must be `ref/prompt` or `ref/resource`")),
    }
}

fn subscriptions<'a>(params: &Object<'a>) -> Result<Vec<Cow<'a, str>>, Malformed> {
    const KEY: &str = "resourceSubscriptions";
    let filter = open(params.get("notifications").unwrap_or(Json::NULL), "notifications", &[KEY])?;
    let Some(uris) = filter.get(KEY) else { return Ok(Vec::new()) };
    uris.as_array()
        .and_then(|uris| uris.into_iter().map(Json::as_str).collect())
        .ok_or_else(|| Malformed::params(format!("`{KEY}` must be an array of strings")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unclear_subject_is_refused() {
        for (method, params) in [
            ("tools/call", json!({ "name": 1 })),
            ("tools/call", json!({ "name": "a", "Name": "b" })),
            ("tools/call", json!({ "name": "a", "ARGUMENTS": {} })),
            ("tools/call", json!({ "name": "a", "arguments": [] })),
            ("tools/call", json!(["a"])),
            ("resources/read", json!({})),
            ("completion/complete", json!({ "ref": { "type": "ref/prompt", "name": "a", "Type": "b" } })),
            ("subscriptions/listen", json!({ "notifications": { "resourceSubscriptions": [1] } })),
        ] {
            let call = Call::new(method, Some(params.clone().into()));
            assert!(Request::of(&call).is_err(), "{method} {params}");
        }
    }

    #[test]
    fn null_arguments_are_no_arguments() {
        let call = Call::new("tools/call", Some(json!({ "name": "a", "arguments": null }).into()));
        assert_eq!(Request::of(&call).unwrap().subject, Subject::Tool { name: "a".into(), arguments: None });
    }
}
