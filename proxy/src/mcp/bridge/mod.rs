//! Pure translations of messages from one revision to another. When both sides agree, nothing is touched.

mod content;
mod mend;
mod tasks;

use reeve_policies::json::{Json, JsonBuf, Kind, Object, same_but_for_case};
use reeve_policies::jsonrpc::{Call, Reply};
use reeve_policies::mcp::Revision;
use serde_json::json;

pub(super) use mend::mend;
pub(super) use tasks::{of_task, rename_tasks, task_for_legacy, task_for_modern, without_task};

use super::protocol::{List, MAX_QUESTIONS, code, dig, key, with_member};

/// A server's final reply, as a client of the revision `to` expects it.
pub(super) fn reply(method: &str, reply: Reply, from: Revision, to: Revision) -> Reply {
    let outcome = match (from.is_modern(), to.is_modern()) {
        (false, true) => reply.outcome.map_err(error_for_modern).and_then(result_for_modern),
        (true, false) => {
            reply.outcome.map(result_for_legacy).map_err(|error| error_for_legacy(method, error))
        }
        _ => reply.outcome,
    };
    let outcome =
        if to < from { outcome.map(|result| content::downgrade(method, result, to)) } else { outcome };
    Reply { outcome, ..reply }
}

/// Adds what every modern result must have. What a caller may see depends on its policy, so no result may be
/// cached for another.
pub(super) fn complete_for_modern(method: &str, reply: Reply) -> Reply {
    let is_cacheable =
        List::of_method(method).is_some() || matches!(method, "resources/read" | "server/discover");
    let (complete, private) = (JsonBuf::string("complete"), JsonBuf::string("private"));
    let outcome = reply.outcome.map(|result| {
        let Some(mut object) = result.as_json().as_object() else { return result };
        let kind = object.get_str("resultType");
        if is_cacheable && kind.as_deref().is_none_or(|kind| kind == "complete") {
            object.set("ttlMs", object.get("ttlMs").unwrap_or(Json::ZERO));
            object.set("cacheScope", private.as_json());
        } else if kind.is_some() {
            return result;
        }
        object.with("resultType", complete.as_json()).to_buf()
    });
    Reply { outcome, ..reply }
}

/// A legacy server has no say in `resultType`: by that it could put questions that were never judged.
fn result_for_modern(result: JsonBuf) -> Result<JsonBuf, JsonBuf> {
    let Some(mut object) = result.as_json().as_object() else {
        let message = "The server's result is not an object with unique keys";
        return Err(json!({ "code": code::INTERNAL_ERROR, "message": message }).into());
    };
    object.retain(|key| !same_but_for_case(key, "resultType"));
    Ok(object.with("resultType", JsonBuf::string("complete").as_json()).to_buf())
}

fn result_for_legacy(result: JsonBuf) -> JsonBuf {
    let Some(mut object) = result.as_json().as_object() else { return result };
    object.retain(|key| !matches!(key, "resultType" | "ttlMs" | "cacheScope"));
    if object.get("structuredContent").is_some_and(|content| content.kind() != Kind::Object) {
        object.remove("structuredContent");
    }
    with_member(object, "_meta", |meta| meta.retain(|key| key != key::SERVER_INFO))
}

fn error_for_modern(error: JsonBuf) -> JsonBuf {
    match error.as_json().get("code").and_then(Json::as_i64) {
        Some(code::LEGACY_RESOURCE_NOT_FOUND) => with_code(&error, code::INVALID_PARAMS),
        Some(code::LEGACY_URL_ELICITATION_REQUIRED) => with_code(&error, code::INTERNAL_ERROR),
        _ => error,
    }
}

fn error_for_legacy(method: &str, error: JsonBuf) -> JsonBuf {
    let is_not_found = method == "resources/read"
        && error.as_json().get("code").and_then(Json::as_i64) == Some(code::INVALID_PARAMS);
    if is_not_found { with_code(&error, code::LEGACY_RESOURCE_NOT_FOUND) } else { error }
}

fn with_code(error: &JsonBuf, code: i64) -> JsonBuf {
    error
        .as_json()
        .as_object()
        .unwrap_or_default()
        .with("code", JsonBuf::from(json!(code)).as_json())
        .to_buf()
}

/// Legacy structured results are objects. A client would refuse the whole list for a schema of anything else.
pub(super) fn tool_for_legacy(tool: JsonBuf) -> JsonBuf {
    let Some(mut object) = tool.as_json().as_object() else { return tool };
    match object.remove("outputSchema") {
        Some(schema) if schema.get("type").and_then(Json::as_str).as_deref() != Some("object") => {
            object.to_buf()
        }
        _ => tool,
    }
}

/// A legacy URL elicitation must have an id.
pub(super) fn question_for_legacy(call: Call, number: u64) -> Call {
    let params = call.params();
    if params.get_str("mode").as_deref() != Some("url") || params.has("elicitationId") {
        return call;
    }
    let params = params.with("elicitationId", JsonBuf::string(&number.to_string()).as_json()).to_buf();
    Call { params: Some(params), ..call }
}

/// Turns the legacy error "visit these URLs first" into `input_required`. The retry is a new call.
pub(super) fn url_elicitations(reply: Reply) -> Reply {
    let error = reply.outcome.as_ref().err().map(JsonBuf::as_json);
    let elicitations =
        error.and_then(|error| dig(error, &["data", "elicitations"])?.as_array()).unwrap_or_default();
    if elicitations.is_empty() {
        return Reply { outcome: reply.outcome.map_err(error_for_modern), ..reply };
    }
    let (method, kind) = (JsonBuf::string("elicitation/create"), JsonBuf::string("input_required"));
    let request = |params| Object::default().with("method", method.as_json()).with("params", params).to_buf();
    let requests: Vec<_> = elicitations.into_iter().take(MAX_QUESTIONS).map(request).collect();
    let requests = requests
        .iter()
        .enumerate()
        .fold(Object::default(), |all, (key, one)| all.with(key.to_string(), one.as_json()));
    Reply::result(
        Object::default()
            .with("resultType", kind.as_json())
            .with("inputRequests", requests.to_buf().as_json())
            .to_buf(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn result_of(reply: Reply) -> Value {
        serde_json::from_str(reply.outcome.unwrap().text()).unwrap()
    }

    #[test]
    fn a_legacy_server_cannot_pass_its_result_off_as_a_question() {
        let sly =
            Reply::result(json!({ "resultType": "input_required", "ResultType": "input_required", "x": 1 }));
        let bridged = reply("tools/call", sly, Revision::V2025_11_25, Revision::V2026_07_28);
        assert_eq!(result_of(bridged), json!({ "resultType": "complete", "x": 1 }));
    }

    #[test]
    fn an_unreadable_result_is_not_passed_off_as_an_empty_success() {
        let bridged =
            reply("tools/call", Reply::result(json!([1])), Revision::V2025_11_25, Revision::V2026_07_28);
        assert_eq!(bridged.error_code(), Some(code::INTERNAL_ERROR));
    }

    #[test]
    fn a_list_is_never_publicly_cacheable() {
        let list = Reply::result(json!({ "tools": [], "ttlMs": 5, "cacheScope": "public" }));
        let expected = json!({ "tools": [], "ttlMs": 5, "cacheScope": "private", "resultType": "complete" });
        assert_eq!(result_of(complete_for_modern("tools/list", list)), expected);
    }

    #[test]
    fn an_old_client_gets_text_for_content_that_it_does_not_know() {
        let link = json!({ "type": "resource_link", "uri": "file:///a", "name": "a" });
        let result = json!({ "resultType": "complete", "content": [link, { "type": "text", "text": "b" }], "structuredContent": 1 });
        let bridged =
            reply("tools/call", Reply::result(result), Revision::V2026_07_28, Revision::V2025_03_26);
        let expected =
            json!([{ "type": "text", "text": "Resource a: file:///a" }, { "type": "text", "text": "b" }]);
        assert_eq!(result_of(bridged), json!({ "content": expected }));
    }
}
