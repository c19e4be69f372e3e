//! The shapes of a task in the two eras, and the places where its id appears.

use reeve_policies::json::{Json, JsonBuf, Object};
use serde_json::json;

use crate::mcp::protocol::{key, with_member};

/// The members that differ only in name: legacy, then modern.
const RENAMED: [(&str, &str); 2] = [("ttl", "ttlMs"), ("pollInterval", "pollIntervalMs")];

pub(in crate::mcp) fn task_for_modern(mut task: Object<'_>) -> Object<'_> {
    for (legacy, modern) in RENAMED {
        task.remove(legacy).into_iter().for_each(|value| task.set(modern, value));
    }
    task
}

/// Only the status: a legacy client gets the questions and the outcome through `tasks/result`.
pub(in crate::mcp) fn task_for_legacy(mut task: Object<'_>) -> JsonBuf {
    for (legacy, modern) in RENAMED {
        task.remove(modern).into_iter().for_each(|value| task.set(legacy, value));
    }
    task.set("ttl", task.get("ttl").unwrap_or(Json::NULL));
    task.retain(|key| !matches!(key, "resultType" | "inputRequests" | "result" | "error"));
    with_member(task, "_meta", |meta| meta.retain(|key| key != key::SERVER_INFO))
}

/// Marks a result as that of a legacy task.
pub(in crate::mcp) fn of_task(result: Object<'_>, id: &str) -> JsonBuf {
    let related = JsonBuf::from(json!({ "taskId": id }));
    with_member(result, "_meta", |meta| meta.set(key::RELATED_TASK, related.as_json()))
}

pub(in crate::mcp) fn without_task(result: JsonBuf) -> JsonBuf {
    let Some(object) = result.as_json().as_object() else { return result };
    with_member(object, "_meta", |meta| meta.retain(|key| key != key::RELATED_TASK))
}

/// Rewrites the task ids in a result or in `params`.
pub(in crate::mcp) fn rename_tasks(json: JsonBuf, rename: impl Fn(&str) -> String) -> JsonBuf {
    if !json.text().contains("taskId") {
        return json;
    }
    let places: [&[&str]; 3] = [&["taskId"], &["task", "taskId"], &["_meta", key::RELATED_TASK, "taskId"]];
    places.into_iter().fold(json, |json, path| rewrite(json.as_json(), path, &rename).unwrap_or(json))
}

fn rewrite(json: Json<'_>, path: &[&str], rename: &impl Fn(&str) -> String) -> Option<JsonBuf> {
    let Some((key, rest)) = path.split_first() else {
        return Some(JsonBuf::string(&rename(&json.as_str()?)));
    };
    let object = json.as_object()?;
    let inner = rewrite(object.get(key)?, rest, rename)?;
    Some(object.with(*key, inner.as_json()).to_buf())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_protocols_own_task_ids_are_renamed() {
        let shape = |id: &str| {
            let related = json!({ key::RELATED_TASK: { "taskId": id } });
            JsonBuf::from(
                json!({ "task": { "taskId": id }, "_meta": related, "structuredContent": { "taskId": "1" } }),
            )
        };
        assert_eq!(rename_tasks(shape("1"), |id| format!("s:{id}")), shape("s:1"));
    }
}
