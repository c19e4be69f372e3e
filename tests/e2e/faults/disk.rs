//! A state folder on a disk that is full or read-only: a small tmpfs, in a mount namespace of the test's own.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::site::{Site, WAYS};
use crate::support::http::agent;
use crate::support::programs;

const INSIDE: &str = "REEVE_TEST_HAS_OWN_MOUNTS";

/// False in the test's first process, once a second has run the test in a namespace and passed.
async fn has_own_mounts(test: &str) -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let mut again = Command::new("bwrap");
    again.args("--unshare-user --uid 0 --gid 0 --cap-add ALL --die-with-parent --dev-bind / /".split(' '));
    again
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &format!("faults::disk::{test}")])
        .env(INSIDE, "1");
    let (succeeded, stdout, stderr) = programs::run(again).await;
    assert!(succeeded && stdout.contains("1 passed"), "{stdout}{stderr}");
    false
}

struct Mount(PathBuf);

impl Mount {
    fn new(flags: &[&str], source: impl AsRef<Path>, place: &Path) -> Self {
        std::fs::create_dir_all(place).unwrap();
        assert!(
            Command::new("mount").args(flags).arg(source.as_ref()).arg(place).status().unwrap().success()
        );
        Mount(place.into())
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.0).status().ok();
    }
}

/// The fault lasts for as long as what `begin` returns.
async fn survive<Fault>(cause: &str, begin: impl FnOnce(&Path) -> Fault) {
    let site = Site::new(json!({"audit": {"max_file_bytes": "2KiB"}})).await;
    let (rig, state) = (&site.rig, site.rig.path("state"));
    let _disk = Mount::new(&["-t", "tmpfs", "-o", "size=4m"], "tmpfs", &state);
    let running = site.start().await;
    running.grant(rig, "/granted", &[]).await;
    let asked = [running.propose(WAYS[0], "/later").await, running.propose(WAYS[1], "/later").await];
    let readiness = async || agent(None).get(running.reeve.url("/readyz")).send().await.unwrap().status();

    let fault = begin(&state);
    // What is left of the last block or the last file takes a few more records.
    running.until_refused("/open/last", "audit log cannot be written").await;
    running.is_refused("/open/unrecorded").await;
    assert!(rig.ps()[0]["audit_error"].to_string().contains(cause));
    for id in &asked {
        rig.fails(&["approve", id], "cannot").await;
    }
    drop(fault);

    assert_eq!(readiness().await, 200);
    running.passes("/granted").await;
    running.is_refused("/later").await;
    assert_eq!(rig.revisions().await.len(), 2);
    for id in &asked {
        rig.says(&["approve", id]).await;
    }
    running.passes("/later").await;
    assert_eq!(rig.reports(&["audit", "verify"]).await["warnings"], json!([]));
    site.assert_accounted_for(&["/open/last", "/granted", "/later"]).await;
}

#[tokio::test]
async fn a_full_disk_refuses_requests_and_approvals_until_it_has_room() {
    if has_own_mounts("a_full_disk_refuses_requests_and_approvals_until_it_has_room").await {
        let fill = |state: &Path| {
            let ballast = tempfile::NamedTempFile::new_in(state).unwrap();
            assert_eq!(
                std::fs::write(&ballast, vec![1; 5 << 20]).unwrap_err().kind(),
                ErrorKind::StorageFull
            );
            ballast
        };
        survive("No space left on device", fill).await;
    }
}

#[tokio::test]
async fn a_read_only_disk_refuses_requests_and_approvals_until_it_can_be_written() {
    if has_own_mounts("a_read_only_disk_refuses_requests_and_approvals_until_it_can_be_written").await {
        survive("Read-only file system", |state| Mount::new(&["--bind", "-o", "ro"], state, state)).await;
    }
}

#[tokio::test]
async fn no_instance_starts_on_a_read_only_disk() {
    if has_own_mounts("no_instance_starts_on_a_read_only_disk").await {
        let site = Site::new(json!({})).await;
        let state = site.rig.path("state");
        let _disk = Mount::new(&["-t", "tmpfs", "-o", "ro"], "tmpfs", &state);
        let cause = format!("cannot write the audit log at {}/audit: Read-only file system", state.display());
        for door in [&["serve", "--listen", "127.0.0.1:0"][..], &["mcp"]] {
            site.rig.fails(&[door, &["--config", "reeve.yaml"]].concat(), &cause).await;
        }
    }
}
