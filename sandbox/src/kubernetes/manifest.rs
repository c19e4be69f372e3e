//! The objects that a sandbox is made of. They pass the "restricted" standard of Pod Security.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use reeve_init::plan::{Entry, RESOLVER, User, View};
use serde_json::{Value, json};

use super::Options;
use crate::view::OWN;

/// On all that Reeve makes. Its value is the pod's name.
pub(super) const LABEL: &str = "reeve.sandbox";
/// The seconds for which a pod's supervisor may wait for one container to start.
pub(super) const PATIENCE: &str = "reeve.sandbox/patience";
const VOLUME: &str = "files";
const HOSTNAME: &str = "sandbox";

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Container {
    pub(super) name: &'static str,
    pub(super) init: &'static str,
}

/// It has the whole volume. The workload has only parts of it, each as a mount.
pub(super) const FILLER: Container = Container { name: "fill", init: "/reeve-init" };
pub(super) const WORKLOAD: Container = Container { name: "workload", init: "/.reeve/init" };

pub(super) struct Manifest<'a> {
    pub(super) options: &'a Options,
    pub(super) image: &'a str,
    pub(super) user: User,
    pub(super) memory_bytes: Option<u64>,
    /// Whether each is writable.
    pub(super) mounts: BTreeMap<PathBuf, bool>,
    pub(super) is_root_writable: bool,
}

/// Makes a view fit for a pod.
pub(super) fn fit(view: &mut View) {
    // The kubelet writes the first, and the second names this machine.
    let mut entries = BTreeMap::from_iter(view.entries.drain(..));
    entries.remove(Path::new("/etc/resolv.conf"));
    entries
        .insert("/etc/hosts".into(), Entry::File(format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n")));
    entries.insert(OWN.into(), Entry::Sealed);
    view.entries.extend(entries);
}

/// It names no rule, so it allows nothing.
pub(super) fn network_policy(name: &str, manifest: &Manifest<'_>) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": manifest.metadata(name),
        "spec": {"podSelector": {"matchLabels": {LABEL: name}}, "policyTypes": ["Ingress", "Egress"]},
    })
}

impl Manifest<'_> {
    pub(super) fn pod(&self, name: &str) -> Value {
        let Options { init_image, pull_secrets, runtime_class, node_selector, .. } = self.options;
        let User { uid, gid, .. } = self.user;
        let mounts = self.mounts.iter().map(|(place, writable)| {
            let place = place.to_string_lossy();
            json!({"name": VOLUME, "mountPath": place, "subPath": place[1..], "readOnly": !writable})
        });
        let whole = json!([{"name": VOLUME, "mountPath": "/files"}]);
        let filler = self.container(FILLER, init_image, &["fill", "/files", &WORKLOAD.init[1..]], whole);
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": self.metadata(name),
            "spec": {
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "hostname": HOSTNAME,
                "dnsPolicy": "None",
                "dnsConfig": {"nameservers": [Ipv4Addr::from(RESOLVER).to_string()]},
                "runtimeClassName": runtime_class,
                "nodeSelector": node_selector,
                "imagePullSecrets": pull_secrets.iter().map(|name| json!({"name": name})).collect::<Value>(),
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": uid,
                    "runAsGroup": gid,
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
                "volumes": [{"name": VOLUME, "emptyDir": {}}],
                "initContainers": [filler],
                "containers": [self.container(WORKLOAD, self.image, &[], mounts.collect())],
            },
        })
    }

    fn metadata(&self, name: &str) -> Value {
        json!({
            "name": name,
            "labels": {LABEL: name, "app.kubernetes.io/managed-by": "reeve", "sidecar.istio.io/inject": "false"},
            "annotations": {
                PATIENCE: self.options.start_timeout.as_secs().to_string(),
                "linkerd.io/inject": "disabled",
                // The only copy of the workload's changes is in the pod.
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            },
        })
    }

    fn container(&self, container: Container, image: &str, task: &[&str], mounts: Value) -> Value {
        let patience = (2 * self.options.start_timeout.as_secs() + 1).to_string();
        let mut limits = self.options.limits.clone();
        limits.extend(self.memory_bytes.map(|bytes| ("memory".into(), bytes.to_string())));
        json!({
            "name": container.name,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": ([&[container.init, "await", &patience], task].concat()),
            "workingDir": "/",
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "resources": {"requests": self.options.requests, "limits": limits},
            "volumeMounts": mounts,
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": container == FILLER || !self.is_root_writable,
            },
        })
    }
}

/// What an admission controller has added to a pod, if that could give the workload a credential or a neighbour.
pub(super) fn tampering(asked: &Value, made: &Value) -> Option<String> {
    let (asked, made) = (&asked["spec"], &made["spec"]);
    let count = |list: &Value| list.as_array().map_or(0, Vec::len);
    let (ours, theirs) = (&asked["containers"][0], &made["containers"][0]);
    let lists = ["containers", "initContainers", "volumes"].map(|key| (key, &asked[key], &made[key]));
    let own_lists = ["volumeMounts", "envFrom"].map(|key| (key, &ours[key], &theirs[key]));
    let longer = lists.into_iter().chain(own_lists).find(|(_, asked, made)| count(asked) != count(made));
    let switches =
        ["hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace", "automountServiceAccountToken"];
    let switched = switches.into_iter().find(|key| made[key] == true);
    let mut variables = theirs["env"].as_array().into_iter().flatten();
    let has_secret = variables.any(|variable| variable["valueFrom"]["secretKeyRef"].is_object());
    longer.map(|(key, ..)| key).or(switched).or(has_secret.then_some("env")).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_has_gained_a_neighbour_or_a_credential_is_noticed() {
        let asked = json!({"spec": {"containers": [{"volumeMounts": [{}]}], "volumes": [{}], "initContainers": [{}]}});
        let made = |change: fn(&mut Value)| {
            let mut made = asked.clone();
            change(&mut made["spec"]);
            tampering(&asked, &made)
        };
        assert_eq!(made(|spec| spec["containers"][0]["env"] = json!([{"name": "TZ", "value": "UTC"}])), None);
        assert_eq!(made(|spec| spec["volumes"] = json!([{}, {}])).unwrap(), "volumes");
        assert_eq!(made(|spec| spec["initContainers"] = json!([{}, {}])).unwrap(), "initContainers");
        assert_eq!(made(|spec| spec["hostNetwork"] = true.into()).unwrap(), "hostNetwork");
        assert_eq!(made(|spec| spec["containers"][0]["envFrom"] = json!([{}])).unwrap(), "envFrom");
        let secret =
            |spec: &mut Value| spec["containers"][0]["env"] = json!([{"valueFrom": {"secretKeyRef": {}}}]);
        assert_eq!(made(secret).unwrap(), "env");
    }
}
