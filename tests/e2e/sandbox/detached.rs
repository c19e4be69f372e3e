//! `--detach` and `reeve logs`.

use super::yard::{Yard, ran};
use crate::support::cap;

#[tokio::test]
async fn a_detached_sandbox_outlives_its_command_and_its_log_tells_how_it_ended() {
    let yard = Yard::ordinary();
    let script = "echo out; echo error >&2; for i in $(seq 600); do [ -e go ] && exit 7; sleep 0.1; done";
    let name = ran(yard.run(&["--detach"], &["sh", "-c", script])).await.ok();
    let name = name.trim_end();
    assert_eq!(yard.status().await["sandboxes"][0]["name"], name);
    let (log, _) = tokio::join!(
        ran(yard.reeve(&["logs", "--follow", name])),
        ran(yard.reeve(&["exec", name, "--", "touch", "go"]))
    );
    assert_eq!(log.ok(), "out\nerror\nreeve: ended with status 7\n");
    assert!(ran(yard.reeve(&["logs", name])).await.ok().starts_with("out\n"));

    ran(yard.reeve(&["logs", "other"])).await.assert(2, "there is no log of `other`");
    ran(yard.reeve(&["logs", "../audit"])).await.assert(2, "letters, digits");
    ran(yard.run(&["--detach", "--policy", "absent.yaml"], &["true"])).await.assert(2, "absent.yaml");
    ran(yard.run(&["--namespace", "any"], &["true"]))
        .await
        .assert(2, "--namespace needs `--backend kubernetes`");
}

#[tokio::test]
async fn only_the_end_of_a_long_log_is_kept() {
    cap::apply();
    let yard = Yard::new();
    ran(yard.run(&["--detach", "--name", "box"], &["head", "-c", "40000000", "/dev/zero"])).await.ok();
    ran(yard.reeve(&["logs", "--follow", "box"])).await.ok();
    let log = ran(yard.reeve(&["logs", "box"])).await;
    assert!(
        log.stderr.contains("some of the output is missing") && log.stdout.ends_with("ended with status 0\n")
    );
    assert!((16 << 20..=32 << 20).contains(&log.stdout.len()));
}

#[tokio::test]
async fn a_detached_workload_keeps_your_limit_on_open_files() {
    let yard = Yard::ordinary();
    let limited = yard.with_open_files(50, &yard.run(&["--detach"], &["sh", "-c", "ulimit -Sn"]));
    let name = ran(limited).await.ok();
    assert!(ran(yard.reeve(&["logs", "--follow", name.trim_end()])).await.ok().starts_with("50\n"));
}
