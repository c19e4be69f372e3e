//! Ten pods at once, each under a policy of its own.

use futures_util::future::join_all;
use reeve_terminal::Terminal;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::kubernetes::{kubectl, object, pods, yard};
use crate::sandbox::yard::{Ran, Yard, ran, rule};
use crate::support::eventually;
use crate::support::origin::echo;

/// Kills the detached supervisors that a failed test has left.
struct Fleet(Yard);

impl Fleet {
    fn listed(&self) -> Vec<Value> {
        serde_json::from_slice(&self.0.reeve(&["ps", "--output", "json"]).output().unwrap().stdout)
            .unwrap_or_default()
    }

    /// A sandbox's supervisor and pod.
    fn find(&self, name: &str) -> (Pid, String) {
        let instance = self.listed().into_iter().find(|it| it["sandboxes"][0]["name"] == name).unwrap();
        let detail = instance["sandboxes"][0]["protections"][0]["detail"].as_str().unwrap();
        (pid(&instance), detail.split(['/', ',']).nth(1).unwrap().into())
    }

    async fn sh(&self, name: &str, script: &str) -> Ran {
        ran(self.0.reeve(&["exec", name, "--", "sh", "-c", script])).await
    }

    /// In the same pod, under the same NetworkPolicy, but not behind the init.
    async fn unfenced(&self, name: &str, script: &str) -> Ran {
        kubectl(&self.0, &["exec", &self.find(name).1, "--", "sh", "-c", script]).await
    }

    async fn log(&self, name: &str) -> String {
        ran(self.0.reeve(&["logs", "--follow", name])).await.ok()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.listed().iter().for_each(|instance| _ = kill_process(pid(instance), Signal::KILL));
    }
}

fn pid(instance: &Value) -> Pid {
    Pid::from_raw(instance["pid"].as_i64().unwrap() as i32).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_pods_are_each_held_to_their_own_policy_by_the_init_alone() {
    let Some(yard) = yard() else { return };
    let (origin, fleet) = (yard.origin(echo).await, Fleet(yard));
    let (yard, port) = (&fleet.0, origin.address.port());
    let names: Vec<_> = (0..10).map(|number| format!("pod-{number}")).collect();
    let start = async |name: &String| {
        let allow = format!("rules: [{{ allow: {{ method: GET, path: /{name} }} }}]");
        let endpoint =
            format!("host: host.reeve.internal, port: {port}, protocol: rest, enforcement: enforce, {allow}");
        yard.write(&format!("{name}.yaml"), format!("version: 1\n{}", rule("/usr/bin/busybox", &endpoint)));
        let flags = ["--detach", "--name", name, "--policy", &yard.text(&format!("{name}.yaml"))];
        let run =
            yard.run(&flags, &["sh", "-c", &format!("echo {name} | tee {name}; exec httpd -f -p 8080")]);
        assert_eq!(ran(run).await.ok(), format!("{name}\n"));
    };
    // Ten starts at once would be too much for an emulated node on a busy machine.
    for pair in names.chunks(2) {
        join_all(pair.iter().map(start)).await;
    }

    for (name, other) in names.iter().zip(names.iter().cycle().skip(1)) {
        let get = |path| format!("wget -qO- http://host.reeve.internal:{port}/{path}");
        fleet.sh(name, &get(other)).await.assert(1, "403");
        fleet.sh(name, &get(name)).await.ok();
        assert_eq!(origin.only().target, format!("/{name}"));
    }
    let tui = Terminal::run(&yard.reeve(&["tui"]), 200, 60).unwrap();
    tui.wait_for_screen("every pod", |screen| names.iter().all(|name| screen.contents().contains(name)))
        .unwrap();
    drop(tui);

    no_packet_passes_between_pods(&fleet).await;
    each_way_of_ending_leaves_nothing(&fleet, &names).await;
}

async fn no_packet_passes_between_pods(fleet: &Fleet) {
    let target = object(&fleet.0, "pod", &fleet.find("pod-1").1).await.unwrap();
    let address = target["status"]["podIP"].as_str().unwrap();
    // What `pod-1` has received from the network, of IPv4.
    let received = async || fleet.sh("pod-1", "awk '/^Ip: [0-9]/ { print $4 }' /proc/net/snmp").await.ok();
    let (fetch, lookup) = (
        format!("wget -qO- http://{address}:8081/pod-1"),
        format!("nslookup -timeout=1 -retry=1 x.test {address}"),
    );
    fleet
        .unfenced("pod-1", &format!("httpd -p 8081 -h {} </dev/null &>/dev/null", fleet.0.text("work")))
        .await
        .ok();

    let before = received().await;
    fleet.sh("pod-0", &fetch).await.assert(1, "Permission denied");
    fleet.sh("pod-0", &format!("ping -c 1 -W 1 {address}")).await.assert(1, "permission denied");
    fleet.sh("pod-0", &format!("timeout 2 tftp -g -r x -l /dev/null {address}")).await;
    assert!(fleet.sh("pod-0", &lookup).await.stdout.contains("198.18."));
    assert_eq!(received().await, before);

    // The cluster itself lets all of it through.
    assert_eq!(fleet.unfenced("pod-0", &fetch).await.ok(), "pod-1\n");
    assert_ne!(received().await, before);
    // Even so, the workload's own server, which asked for every address, is not reached.
    fleet.unfenced("pod-0", &fetch.replace("8081", "8080")).await.assert(1, "Connection refused");
    assert_eq!(fleet.sh("pod-1", "wget -qO- http://localhost:8080/pod-1").await.ok(), "pod-1\n");
    // Nor can it end or enter the process that carries the channel.
    fleet.sh("pod-0", "kill -9 $(ps | awk '/init [j]oin/ { print $1 }')").await.assert(1, "not permitted");
}

async fn each_way_of_ending_leaves_nothing(fleet: &Fleet, names: &[String]) {
    let (yard, all) = (&fleet.0, pods(&fleet.0));
    let ((killed, abandoned), (_, deleted)) = (fleet.find("pod-8"), fleet.find("pod-9"));
    kill_process(killed, Signal::KILL).unwrap();
    // Another test's run may have swept it up by then.
    let has_ended =
        async || object(yard, "pod", &abandoned).await.is_none_or(|pod| pod["status"]["phase"] != "Running");
    eventually("the workload to end", async || has_ended().await.then_some(())).await;

    kubectl(yard, &["delete", "pod", &deleted, "--wait=false"]).await.ok();
    let log = fleet.log("pod-9").await;
    assert!(
        log.contains("it has been deleted")
            && log.contains("changes are lost")
            && log.ends_with("status 125\n"),
        "{log}"
    );

    join_all(names[..8].iter().map(async |name| {
        ran(yard.reeve(&["stop", name])).await.ok();
        let log = fleet.log(name).await;
        assert!(log.starts_with(&format!("{name}\n")) && log.ends_with("ended with status 143\n"), "{log}");
        assert_eq!(yard.read(&format!("work/{name}")), format!("{name}\n"));
    }))
    .await;
    assert_eq!(pods(yard), [abandoned]);
    ran(yard.run(&["--runtime-class", "absent"], &["true"]))
        .await
        .assert(125, "RuntimeClass \"absent\" not found");
    assert!(pods(yard).is_empty() && all.len() == 10);
    let left = kubectl(yard, &["get", "pods,networkpolicies", "--output=name"]).await.ok();
    assert!(all.iter().all(|pod| !left.contains(pod)), "{left}");
}
