//! Removes what supervisors that were killed have left in a namespace.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use reeve_policies::text::hex;
use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::cluster::{Cluster, Fault, Kind};
use super::manifest::{LABEL, PATIENCE};
use super::status;
use crate::scratch::Scratch;

/// On top of a supervisor's own patience, in seconds.
const MARGIN: i64 = 600;

/// Where this machine notes its pods of one namespace.
pub(super) fn folder_for(cluster: &Cluster, scratch: &Path) -> PathBuf {
    let hash = digest(&SHA256, cluster.config.cluster_url.to_string().as_bytes());
    let hash = hex(&hash.as_ref()[..8]);
    scratch.join("kubernetes").join(format!("{}-{hash}", cluster.namespace()))
}

/// The pod first, so that it is never without its policy.
pub(super) async fn remove(cluster: &Cluster, name: &str) -> Result<(), Fault> {
    cluster.delete(Kind::Pod, name).await?;
    cluster.delete(Kind::NetworkPolicy, name).await
}

/// `abandoned` are this machine's. Another's can be told only by their state. `now` is by the cluster's clock.
pub(super) async fn run(cluster: &Cluster, abandoned: Vec<Scratch>, now: &Value) {
    for remains in abandoned {
        if remove(cluster, &remains.name()).await.is_err() {
            remains.keep();
        }
    }
    let query = format!("?labelSelector={LABEL}");
    let (pods, policies) =
        tokio::join!(cluster.get(Kind::Pod, &query), cluster.get(Kind::NetworkPolicy, &query));
    let (Ok(pods), Ok(policies)) = (pods, policies) else { return };
    for name in left_over(&pods, &policies, now) {
        // Whoever comes next tries again.
        let _ = remove(cluster, name).await;
    }
}

/// A pod that has lost its supervisor ends by itself, unless its first container has never run.
fn left_over<'a>(pods: &'a Value, policies: &'a Value, now: &Value) -> Vec<&'a str> {
    let items = |list: &'a Value| list["items"].as_array().into_iter().flatten();
    let name = |object: &'a Value| {
        object["metadata"]["name"].as_str().filter(|it| object["metadata"]["labels"][LABEL] == *it)
    };
    let seconds = |time: &Value| time.as_str()?.parse().ok().map(Timestamp::as_second);
    let is_overdue = |object: &Value, since: &Value| {
        let patience =
            object["metadata"]["annotations"][PATIENCE].as_str().and_then(|it| it.parse::<i64>().ok());
        let waited = seconds(now).zip(seconds(since)).map(|(now, since)| now - since - MARGIN);
        waited.zip(patience).is_some_and(|(waited, patience)| waited > patience)
    };
    let is_stuck = |pod: &Value| {
        let filler = &pod["status"]["initContainerStatuses"][0]["state"];
        let since = filler["terminated"].get("finishedAt").unwrap_or(&pod["metadata"]["creationTimestamp"]);
        pod["status"]["phase"] == "Pending" && !filler["running"].is_object() && is_overdue(pod, since)
    };
    let is_lone = |policy: &'a Value| {
        items(pods).all(|pod| name(pod) != name(policy))
            && is_overdue(policy, &policy["metadata"]["creationTimestamp"])
    };
    let pods = items(pods).filter(|pod| status::has_ended(pod) || is_stuck(pod));
    pods.chain(items(policies).filter(|policy| is_lone(policy))).filter_map(name).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_no_supervisor_can_still_want_is_left_over() {
        let object = |name: &str, hour: u8, status: Value| {
            let made = format!("2026-01-01T{hour:02}:00:00Z");
            let (labels, annotations) = (json!({LABEL: name}), json!({PATIENCE: "300"}));
            json!({"metadata": {"name": name, "labels": labels, "annotations": annotations, "creationTimestamp": made}, "status": status})
        };
        let pending =
            |filler: Value| json!({"phase": "Pending", "initContainerStatuses": [{"state": filler}]});
        let mut foreign = object("foreign", 1, json!({"phase": "Failed"}));
        foreign["metadata"]["labels"][LABEL] = "other".into();
        let pods = json!({"items": [
            object("ended", 12, json!({"phase": "Succeeded"})),
            object("old", 1, json!({"phase": "Running"})),
            object("new", 12, pending(json!({}))),
            object("stuck", 1, pending(json!({}))),
            object("filling", 1, pending(json!({"running": {}}))),
            object("filled", 1, pending(json!({"terminated": {"finishedAt": "2026-01-01T12:00:00Z"}}))),
            foreign,
        ]});
        let policies =
            [("old", 1), ("lone", 1), ("early", 12)].map(|(name, hour)| object(name, hour, Value::Null));
        let policies = json!({"items": policies});
        assert_eq!(left_over(&pods, &policies, &json!("2026-01-01T12:01:00Z")), ["ended", "stuck", "lone"]);
    }
}
