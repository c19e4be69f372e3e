//! deploy/kubernetes/appliance, before a real API server. The test cluster runs no StatefulSet, so no pod starts.

use serde_json::{Value, json};

use super::kubernetes::{kubectl, yard};

#[tokio::test]
async fn the_manifests_and_their_pod_are_admitted_as_restricted() {
    let Some(yard) = yard() else { return };
    let admin = async |words: &[&str]| {
        kubectl(&yard, &[&["--namespace=reeve-gateway", "--warnings-as-errors"], words].concat()).await
    };
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/kubernetes/appliance");
    admin(&["apply", "--validate=strict", "--kustomize", folder]).await.ok();
    admin(&["wait", "--for=create", "serviceaccount/default", "--timeout=120s"]).await.ok();

    let set: Value = admin(&["get", "statefulset/reeve", "--output=json"]).await.ok().parse().unwrap();
    let mut spec = set["spec"]["template"]["spec"].clone();
    let claim = &set["spec"]["volumeClaimTemplates"][0]["metadata"]["name"];
    let volumes = spec["volumes"].as_array_mut().unwrap();
    assert!(volumes.iter().any(|volume| volume["secret"]["defaultMode"] == 0o440), "{volumes:?}");
    volumes.push(json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}));
    let admit = async |spec: &Value| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "reeve-0"}, "spec": spec});
        yard.write("work/pod.json", pod.to_string());
        admin(&["create", "--dry-run=server", "--filename=pod.json"]).await
    };
    admit(&spec).await.ok();
    spec["containers"][0]["securityContext"].take();
    admit(&spec).await.assert(1, "violates PodSecurity");
}
