//! What a pod's status says, in an operator's words.

use reeve_policies::text::printable;
use serde_json::Value;

use super::manifest::{Container, FILLER};
use crate::Refusal;

pub(super) const MAKE_THE_INITS_IMAGE: &str = "build the init's image by deploy/kubernetes/Containerfile, put it \
    where the cluster can pull it, and pass --init-image";
const NO_IMAGE: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

pub(super) enum Progress {
    Running,
    /// It completes "waiting for …".
    Waiting(String),
    Failed(Refusal),
}

pub(super) fn progress(pod: &Value, container: Container) -> Progress {
    let (status, state) = (&pod["status"], &container_status(pod, container)["state"]);
    let list = if container == FILLER { "initContainers" } else { "containers" };
    let image = text(&pod["spec"][list][0]["image"]);
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let unscheduled = conditions.find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    let waiting = &state["waiting"];
    match waiting["reason"].as_str().unwrap_or_default() {
        _ if state["running"].is_object() => Progress::Running,
        _ if has_ended(pod) || state["terminated"].is_object() => {
            let why = fate(pod).unwrap_or("it has ended".into());
            Progress::Failed(Refusal::bare(format!("the pod did not start: {why}")))
        }
        reason if NO_IMAGE.contains(&reason) => {
            let fix = if container == FILLER {
                MAKE_THE_INITS_IMAGE
            } else {
                "check its name, or pass --pull-secret"
            };
            Progress::Failed(Refusal::new(
                format!("the node cannot get {image}: {}", text(&waiting["message"])),
                fix,
            ))
        }
        "CreateContainerConfigError" => {
            Progress::Failed(Refusal::bare(format!("the pod did not start: {}", text(&waiting["message"]))))
        }
        _ if !pod["spec"]["nodeName"].is_string() => {
            Progress::Waiting(with_cause("a node", unscheduled.map_or(&Value::Null, |it| &it["message"])))
        }
        _ => {
            Progress::Waiting(with_cause(&format!("the node to pull and start {image}"), &waiting["message"]))
        }
    }
}

pub(super) fn has_ended(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

/// Why a pod has ended, unless it has not, or has ended as it should.
pub(super) fn fate(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    let containers =
        ["initContainerStatuses", "containerStatuses"].map(|list| &status[list][0]["state"]["terminated"]);
    let failed = containers.into_iter().find(|end| end.is_object() && end["exitCode"] != 0);
    if status["reason"].is_string() {
        Some(with_cause(&text(&status["reason"]), &status["message"]))
    } else if pod["metadata"]["deletionTimestamp"].is_string() {
        Some("it has been deleted".into())
    } else {
        failed.map(|end| match end["reason"].as_str() {
            Some("OOMKilled") => "it was killed for passing its limit on memory".into(),
            _ => {
                with_cause(&format!("a container has ended with status {}", end["exitCode"]), &end["message"])
            }
        })
    }
}

/// The last warning among a list of events.
pub(super) fn last_warning(events: &Value) -> Option<String> {
    events["items"]
        .as_array()?
        .iter()
        .rfind(|event| event["type"] == "Warning")
        .map(|event| text(&event["message"]))
}

fn container_status(pod: &Value, container: Container) -> &Value {
    &pod["status"][if container == FILLER { "initContainerStatuses" } else { "containerStatuses" }][0]
}

fn with_cause(what: &str, cause: &Value) -> String {
    match text(cause) {
        cause if cause.is_empty() => what.into(),
        cause => format!("{what} ({cause})"),
    }
}

fn text(value: &Value) -> String {
    printable(value.as_str().unwrap_or_default().trim()).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_that_was_ended_from_outside_says_why() {
        let ended =
            |end: Value| fate(&json!({"status": {"containerStatuses": [{"state": {"terminated": end}}]}}));
        assert_eq!(ended(json!({"exitCode": 0, "reason": "Completed"})), None);
        assert!(ended(json!({"exitCode": 137, "reason": "OOMKilled"})).unwrap().contains("limit on memory"));
        let evicted = json!({"status": {"reason": "Evicted", "message": "low on\u{1b}[2J disk"}});
        let said = fate(&evicted).unwrap();
        assert!(said.starts_with("Evicted (low on") && !said.contains('\u{1b}'), "{said}");
    }
}
