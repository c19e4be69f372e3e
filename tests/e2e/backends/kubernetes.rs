//! Kubernetes. A pod takes long to start on an emulated node, so each of these asks much of its pods.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::sandbox::yard::{Fence, Ran, SECRET, User, Yard, ran, started};
use crate::support::{Process, eventually, programs, until};

const BUSYBOX: &str = "localhost/reeve-busybox";

pub(super) fn yard() -> Option<Yard> {
    Some(Yard::of(User::Root, Fence::Kubernetes)?.with_image(BUSYBOX))
}

pub(super) async fn kubectl(yard: &Yard, words: &[&str]) -> Ran {
    ran(yard.outside(&[&["kubectl", "--context=admin"], words].concat())).await
}

pub(super) async fn object(yard: &Yard, kind: &str, name: &str) -> Option<Value> {
    kubectl(yard, &["get", kind, name, "--ignore-not-found", "--output=json"]).await.ok().parse().ok()
}

async fn is_gone(yard: &Yard, pod: &str) -> bool {
    object(yard, "pod", pod).await.is_none() && object(yard, "networkpolicy", pod).await.is_none()
}

/// The pods that this yard's supervisors have noted as theirs.
pub(super) fn pods(yard: &Yard) -> Vec<String> {
    let within = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
    let all = within(yard.path("state/sandboxes/kubernetes")).flat_map(|cluster| within(cluster.path()));
    all.map(|entry| entry.file_name().to_string_lossy().to_lowercase()).collect()
}

/// The flag for an init's image that is made as the manual says, if Podman is there to make it.
async fn init_by_the_recipe(yard: &Yard) -> Option<&'static str> {
    if !std::env::var("REEVE_BACKENDS").unwrap().contains("podman") {
        return programs::skip("the recipe of the init's image is tried only beside Podman");
    }
    let script = r#"cd .. && mkdir context && reeve init-program >context/reeve-init && chmod 755 context/reeve-init
        podman build --file "$0/deploy/kubernetes/Containerfile" --tag localhost/by-the-recipe context
        podman save --output init.tar localhost/by-the-recipe
        "$0/scripts/cluster" "$(dirname "$KUBECONFIG")" load init.tar"#;
    ran(yard.outside(&["sh", "-ec", script, env!("CARGO_MANIFEST_DIR")])).await.ok();
    Some("--init-image=localhost/by-the-recipe")
}

#[tokio::test]
async fn files_go_in_without_secrets_and_come_back_within_bounds() {
    let Some(yard) = yard() else { return };
    for name in ["edited", "removed", "both", "old/a", "private/key", ".git/config", "../outside/file"] {
        yard.write(&format!("work/{name}"), "as it was\n");
    }
    yard.configure(json!({"providers": {"p": {"credentials": {"TOKEN": {"file": "token"}}}}}));
    yard.write("work/.env", format!("TOKEN={SECRET}"));
    let kubeconfig = yard.write("work/kubeconfig", fs::read(std::env::var("KUBECONFIG").unwrap()).unwrap());
    symlink("../outside", yard.path("work/door")).unwrap();
    yard.policy("  deny: ['${workdir}/private']");
    let script = "echo listening on nothing >&2; until [ -e /dev/shm/go ]; do sleep 0.2; done
        echo more >>edited; echo theirs >both; rm removed; mv old new; printf run >tool; chmod 500 tool new
        ln -s new/a near; ln -s /etc far; echo planted >.mcp.json; rm door; mkdir door; echo inside >door/file; exit 7";
    let flags = Vec::from_iter(init_by_the_recipe(&yard).await.into_iter().chain(["--name", "box"]));
    let mut run = yard.run(&flags, &["sh", "-c", script]);
    let supervisor = started(run.env("KUBECONFIG", kubeconfig)).await;
    assert!(supervisor.stderr().contains(".env is not copied in: it holds a secret"));

    // Not even from outside the fence is there anything to find.
    let (pod, work) = (pods(&yard).remove(0), yard.text("work"));
    let sizes = format!("cd {work}; stat -c %s .env kubeconfig edited; ls /var/run/secrets");
    let found = kubectl(&yard, &["exec", &pod, "--", "sh", "-c", &sizes]).await;
    assert_eq!(found.stdout, "0\n0\n10\n", "{found:?}");
    found.assert(1, "/var/run/secrets: No such file");
    assert_eq!(kubectl(&yard, &["logs", &pod, "--all-containers"]).await.ok(), "");
    yard.exec(&["sh", "-c", "echo planted >>.git/config"]).await.assert(1, "Read-only file system");
    yard.exec(&["mv", ".git", "moved"]).await.assert(1, "busy");
    yard.exec(&["chmod", "700", "private"]).await.assert(1, "Read-only file system");

    yard.write("work/both", "mine\n");
    yard.write("work/meanwhile", "mine\n");
    yard.exec(&["touch", "/dev/shm/go"]).await;
    assert_eq!(supervisor.exited().await.code(), Some(7), "{}", supervisor.stderr());
    let aside = supervisor.logged("both is not copied back: it was changed here").await;
    assert_eq!(yard.read(&format!("work/{}", aside.rsplit(' ').next().unwrap())), "theirs\n");
    supervisor.logged("far is not copied back: it is a symlink that leads out").await;
    supervisor.logged(".mcp.json is not copied back").await;
    for name in ["near", "private/key", ".git/config", "../outside/file"] {
        assert_eq!(yard.read(&format!("work/{name}")), "as it was\n");
    }
    for (name, text) in [
        ("edited", "as it was\nmore\n"),
        ("both", "mine\n"),
        ("meanwhile", "mine\n"),
        ("door/file", "inside\n"),
    ] {
        assert_eq!(yard.read(&format!("work/{name}")), text);
    }
    assert!(
        ["removed", "old", "far", ".mcp.json"].iter().all(|it| yard
            .path("work")
            .join(it)
            .symlink_metadata()
            .is_err())
    );
    assert_eq!(yard.path("work/tool").metadata().unwrap().permissions().mode() & 0o777, 0o500);
    assert!(yard.read("work/.env").contains(SECRET) && is_gone(&yard, &pod).await && pods(&yard).is_empty());
}

#[tokio::test]
async fn five_megabytes_pass_twenty_times_in_a_pod_that_is_made_as_asked() {
    let Some(yard) = yard() else { return };
    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "plain"}, "handler": "runc"});
    yard.write("class.json", class.to_string());
    kubectl(&yard, &["apply", "--filename", &yard.text("class.json")]).await.ok();
    let bytes: Vec<u8> = (0..5_000_000_u32).map(|at| (at.wrapping_mul(at) >> 7) as u8).collect();
    let flags = "--name box --context admin --namespace reeve --runtime-class plain --node-selector kubernetes.io/os=linux \
        --request cpu=10m --limit cpu=4 --memory 256m --pids 20";
    let script = "echo listening on nothing >&2; until [ -e /dev/shm/go ]; do sleep 1; done; exec cat";
    let mut run = yard.run(&flags.split(' ').collect::<Vec<_>>(), &["sh", "-c", script]);
    run.stdin(File::open(yard.write("input", &bytes)).unwrap())
        .stdout(File::create(yard.path("last")).unwrap());
    let supervisor = started(&mut run).await;

    let name = pods(&yard).remove(0);
    let (pod, policy) =
        (object(&yard, "pod", &name).await.unwrap(), object(&yard, "networkpolicy", &name).await.unwrap());
    assert_eq!(
        (&pod["spec"]["runtimeClassName"], &pod["spec"]["nodeSelector"]["kubernetes.io/os"]),
        (&json!("plain"), &json!("linux"))
    );
    let resources = &pod["status"]["containerStatuses"][0]["resources"];
    assert_eq!((&resources["requests"]["cpu"], &resources["limits"]["cpu"]), (&json!("10m"), &json!("4")));
    let selector = json!({"matchLabels": {"reeve.sandbox": pod["metadata"]["labels"]["reeve.sandbox"]}});
    assert_eq!(policy["spec"], json!({"podSelector": selector, "policyTypes": ["Ingress", "Egress"]}));
    assert!(
        policy["metadata"]["creationTimestamp"].as_str() <= pod["metadata"]["creationTimestamp"].as_str()
    );
    let limit = kubectl(&yard, &["exec", &name, "--", "cat", "/sys/fs/cgroup/memory.max"]).await;
    assert_eq!(limit.ok().trim(), (256 << 20).to_string());
    yard.exec(&["sh", "-c", "for i in $(seq 40); do sleep 2 & done"]).await.assert(2, "fork");
    eventually("room for processes", async || {
        (yard.exec(&["sh", "-c", "true | true | true"]).await.code == 0).then_some(())
    })
    .await;
    assert!(
        ran(yard.reeve(&["ps"]))
            .await
            .ok()
            .contains("in force: namespaces, user, landlock, seccomp, memory, pids")
    );

    for _ in 1..20 {
        let mut echo = yard.reeve(&["exec", "box", "--", "cat"]);
        let output = echo.stdin(File::open(yard.path("input")).unwrap()).output().unwrap();
        assert!(output.status.success() && output.stdout == bytes);
    }
    // The twentieth is the main command's, so the pod ends as soon as that is written.
    yard.exec(&["touch", "/dev/shm/go"]).await;
    assert!(supervisor.exited().await.success() && fs::read(yard.path("last")).unwrap() == bytes);
    assert!(supervisor.stderr().ends_with("listening on nothing\n"), "{}", supervisor.stderr());
}

#[tokio::test]
async fn what_cannot_start_says_why_and_leaves_nothing() {
    let Some(yard) = yard() else { return };
    let run = async |flags: &[&str]| ran(yard.run(flags, &["touch", "ran"])).await;
    run(&["--context", "absent"]).await.assert(125, "it has no context `absent`");
    run(&["--namespace", "default"]).await.assert(125, "rbac.yaml has the rights that it needs");
    run(&["--detach", "--limit", "cpu=lots"]).await.assert(125, "quantities must match");
    run(&["--init-image", "localhost/absent"]).await.assert(125, "build the init's image");
    let nowhere = ["--node-selector", "disk=none"];
    run(&[&nowhere[..], &["--start-timeout", "8s"]].concat())
        .await
        .assert(125, "didn't match Pod's node affinity");

    let mut broken = yard.run(&[], &["true"]);
    broken.env("KUBECONFIG", yard.write("broken", "users: [{ user: { token: hush-hush } }, 7]"));
    let broken = ran(broken).await;
    broken.assert(125, "cannot use the kubeconfig: line 1");
    assert!(!broken.stderr.contains("hush-hush"));

    let waiting = Process::spawn(&mut yard.run(&nowhere, &["true"]));
    waiting.logged("waiting for a node").await;
    until("its folder", || !pods(&yard).is_empty()).await;
    let pod = pods(&yard).remove(0);
    assert!(!is_gone(&yard, &pod).await);
    waiting.signal(Signal::INT);
    assert!(waiting.exited().await.code() == Some(130) && is_gone(&yard, &pod).await);

    let _socket = std::os::unix::net::UnixListener::bind(yard.path("socket")).unwrap();
    yard.policy(&format!("  unix_sockets: [{}]", yard.text("socket")));
    run(&[]).await.assert(125, "a pod cannot reach");
    yard.policy("");
    let yard = yard.with_image("localhost/absent");
    yard.sh("touch ran").await.assert(125, "the node cannot get localhost/absent");
    assert!(!yard.path("work/ran").exists() && pods(&yard).is_empty());
}
