//! An init, an engine, a QEMU and a cluster that do not get on with it. Scripts stand in for the programs.

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::silent_server;
use crate::support::origin::{Origin, Seen, reply};
use crate::support::{Clock, Process, Rig, eventually, in_time, is_running, send_signal, until};

/// `reeve run FLAGS -- true`
fn run(rig: &Rig, flags: &str) -> (Process, Clock) {
    rig.issue_certificate();
    let work = rig.write("work/file", "").with_file_name("");
    let mut run = rig.reeve(&Vec::from_iter(format!("run {flags} -- true").split(' ')));
    run.env_clear().envs(rig.reeve(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    run.env("PATH", format!("{}:/usr/bin:/bin", rig.path("own/bin").display())).env("HOME", rig.path("home"));
    run.env("KUBECONFIG", rig.path("kubeconfig")).env("SSL_CERT_FILE", rig.path("ca.pem"));
    let run = Process::spawn(run.env("REEVE_MICROVM_ACCEL", "tcg").current_dir(work));
    let clock = Clock::of(rig, &run);
    (run, clock)
}

fn install(rig: &Rig, program: &str, script: &str) {
    rig.write_program(&format!("own/bin/{program}"), format!("#!/bin/sh\n{script}\n"));
}

fn with_qemu(script: &str) -> Rig {
    let rig = Rig::with_clock();
    install(&rig, "qemu-system-x86_64", script);
    rig.write("state/microvm/kernel.json", r#"{"version": 1, "release": "1"}"#);
    rig.write("state/microvm/vmlinuz", "");
    rig.write("state/microvm/modules.cpio", "");
    rig
}

fn with_cluster(url: &str) -> Rig {
    let rig = Rig::with_clock();
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": {"server": url}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    rig.write("kubeconfig", kubeconfig.to_string());
    rig
}

/// It says what it waits for, gives up in time, and leaves no `sleep` behind.
async fn gives_up((run, mut clock): (Process, Clock), awaited: &str, seconds: u64) -> String {
    run.logged(&format!("waiting for {awaited}")).await;
    let sleeping = run.descendants_with("sleep");
    assert_eq!(clock.times(seconds, run.exited()).await.code(), Some(125));
    until("what it started to end", || !sleeping.iter().copied().any(is_running)).await;
    run.logged(&format!("gave up waiting for {awaited}")).await
}

#[tokio::test]
async fn an_engine_that_hangs_is_given_up_on() {
    const HANG: &str = "exec sleep 120";
    let rows = [
        ("docker", format!("run) {HANG}"), "docker to start the container", 120),
        (
            "docker",
            format!("run) echo No such image >&2;; pull) {HANG}"),
            "docker to pull the image",
            30 * 60,
        ),
        ("microvm", format!("image) {HANG}"), "docker to answer", 30),
        (
            "microvm",
            format!(r#"image) echo '[{{"Id": "1"}}]';; export) {HANG}"#),
            "docker to answer",
            30 * 60,
        ),
    ];
    let rows = rows.iter().filter(|(backend, ..)| *backend == "docker" || cfg!(target_arch = "x86_64"));
    join_all(rows.map(async |(backend, cases, awaited, seconds)| {
        let rig = with_qemu("");
        install(&rig, "docker", &format!("case $1 in {cases};; esac"));
        let said = gives_up(run(&rig, &format!("--backend {backend} --image any")), awaited, *seconds).await;
        assert_eq!(said, format!(" after {seconds} s"));
    }))
    .await;
}

#[cfg(target_arch = "x86_64")]
#[tokio::test]
async fn a_guest_that_does_not_boot_is_killed_and_the_end_of_its_console_is_shown() {
    let rig = with_qemu("printf %100000s | tr ' ' '~' >&2; exec sleep 120");
    let said = gives_up(run(&rig, "--backend microvm"), "the guest to boot", 180).await;
    assert!(said.starts_with(" after 180 s") && said.matches('~').count() == 4096, "{said:.200}");
}

#[cfg(target_arch = "x86_64")]
#[tokio::test]
async fn a_qemu_that_stays_after_its_guest_has_gone_has_ten_seconds() {
    let rig = with_qemu("exec sleep 120 >&-");
    let (run, mut clock) = run(&rig, "--backend microvm");
    let qemu = eventually("QEMU", async || run.descendants_with("sleep").pop()).await;
    assert_eq!(clock.times(10, run.exited()).await.code(), Some(125));
    run.logged("the guest did not boot").await;
    until("QEMU to end", || !is_running(qemu)).await;
}

#[tokio::test]
async fn an_init_that_does_not_answer_ends_the_run() {
    struct Stopped(Vec<u32>);
    impl Drop for Stopped {
        fn drop(&mut self) {
            self.0.iter().filter(|pid| is_running(**pid)).for_each(|pid| send_signal(*pid, Signal::KILL));
        }
    }
    // The init is started while the config loads, which this holds up.
    let (rig, script) = (Rig::with_clock(), "until [ -e go ]; do sleep .05; done; echo a-long-secret");
    rig.configure(
        &[],
        json!({"providers": {"p": {"credentials": {"TOKEN": {"command": ["sh", "-c", script]}}}}}),
    );
    rig.policy("");
    let (run, mut clock) = run(&rig, "--config ../reeve.yaml");
    until("the init", || !run.descendants_with("reeve-init").is_empty()).await;
    let init = Stopped(run.descendants_with("reeve-init"));
    init.0.iter().for_each(|pid| send_signal(*pid, Signal::STOP));
    rig.write("go", "");
    until("the config to load", || rig.path("state/run").exists()).await;
    assert_eq!(clock.times(30, run.exited()).await.code(), Some(125));
    run.logged("cannot start the sandbox's init: timed out").await;
}

#[tokio::test]
async fn a_clusters_api_server_that_does_not_answer_ends_the_run() {
    let (server, url) = silent_server().await;
    let rig = with_cluster(&url);
    let (run, mut clock) = run(&rig, "--backend kubernetes --image any");
    let _unanswered = in_time("a request", server.accept()).await.unwrap();
    assert_eq!(clock.times(60, run.exited()).await.code(), Some(125));
    run.logged("no answer has come in 60 s").await;
}

#[tokio::test]
async fn a_pod_that_no_node_takes_is_removed_after_five_minutes() {
    let server = Origin::start(&["localhost"], false, |seen| {
        let mut object = seen.text().parse::<Value>().unwrap_or(json!({"items": []}));
        object["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
        reply(200, &[("content-type", "application/json")], object.to_string())
    });
    let server = server.await;
    let rig = with_cluster(&format!("http://{}", server.address));
    let (run, mut clock) = run(&rig, "--backend kubernetes --image any");
    run.logged("waiting for a node").await;
    // A step of the clock may fall within a call, so what it last waited for is left open.
    assert_eq!(clock.times(300, run.exited()).await.code(), Some(125));
    run.logged("gave up waiting for").await;
    let is_removal = |seen: &Seen| seen.method == "DELETE" && seen.target.contains("/pods/");
    until("its removal", || server.take().iter().any(is_removal)).await;
}
