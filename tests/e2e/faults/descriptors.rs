//! An instance that can open nothing more, or almost nothing.

use std::path::Path;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;

use super::site::{Agent, DENIED, POLICY, Site, Way};
use crate::support::http::agent as stranger;
use crate::support::{in_time, until};

const CAUSE: &str = "Too many open files";

/// It lasts until it is dropped.
struct Shortage {
    pid: Option<Pid>,
    before: Rlimit,
}

impl Shortage {
    fn leaving(spare: usize, agent: &Agent) -> Self {
        let pid = agent.reeve.pid();
        let mut free = (0..).filter(|number| !Path::new(&format!("/proc/{pid}/fd/{number}")).is_symlink());
        let current = if spare == 0 { Some(0) } else { free.nth(spare - 1).map(|last| last + 1) };
        let (pid, limit) =
            (Pid::from_raw(pid.cast_signed()), Rlimit { current, ..getrlimit(Resource::Nofile) });
        Shortage { pid, before: prlimit(pid, Resource::Nofile, limit).unwrap() }
    }
}

impl Drop for Shortage {
    fn drop(&mut self) {
        prlimit(self.pid, Resource::Nofile, self.before).ok();
    }
}

#[tokio::test]
async fn with_no_descriptor_left_nothing_passes_unrecorded_and_new_clients_wait() {
    let site = Site::new(json!({"audit": {"max_file_bytes": "2KiB"}})).await;
    let agent = site.start().await;
    agent.passes("/open/before").await;

    let shortage = Shortage::leaving(0, &agent);
    let newcomer = tokio::spawn(stranger(None).get(agent.reeve.url("/healthz")).send());
    agent.reeve.logged(&format!("cannot accept a connection: {CAUSE}")).await;
    agent.is_refused("/closed").await;
    agent.until_refused("/open/last", "audit log cannot be written").await;
    drop(shortage);

    assert_eq!(in_time("the newcomer's answer", newcomer).await.unwrap().unwrap().status(), 200);
    agent.until_passing("/open/after").await;
    site.assert_accounted_for(&["/open"]).await;
}

/// Two descriptors are enough to read a file, and too few to start the prover.
#[tokio::test]
async fn an_edit_or_a_rollback_that_could_not_be_proved_takes_hold_once_it_can_be() {
    let site = Site::new(json!({"boundary": "boundary.yaml"})).await;
    site.rig
        .write("boundary.yaml", format!("version: 1\n{}", POLICY.replace("/open", "/").replace("//", "/")));
    let (rig, agent) = (&site.rig, site.start().await);
    agent.grant(rig, "/granted", &[]).await;
    let has_failed = |agent: &Agent, what: &str| {
        agent.reeve.stderr().lines().any(|line| line.contains(what) && line.contains(CAUSE))
    };

    let shortage = Shortage::leaving(2, &agent);
    // As another instance's rollback does.
    let mut files = std::fs::read_dir(rig.path("state/approved")).unwrap().map(|file| file.unwrap().path());
    rig.write(
        files.find(|path| path.extension().unwrap() == "yaml").unwrap().to_str().unwrap(),
        "version: 1\n",
    );
    until("the rollback to fail", || has_failed(&agent, "the earlier ones stay in force")).await;
    drop(shortage);
    agent.until_refused("/granted", DENIED).await;

    // Those denials are being drafted, and the prover's pipes would be spare once it is done.
    drop(agent);
    let agent = site.start().await;
    let shortage = Shortage::leaving(2, &agent);
    rig.policy(&POLICY.replace("/open", "/other"));
    until("the reload to fail", || has_failed(&agent, "reload refused")).await;
    drop(shortage);
    agent.until_refused("/open/a", DENIED).await;
    agent.passes("/other/a").await;
    site.assert_accounted_for(&["/granted", "/open/a", "/other/a"]).await;
}

#[tokio::test]
async fn the_systems_certificates_are_read_again_if_there_was_no_descriptor_for_them() {
    let site = Site::new(json!({})).await;
    site.trust_the_authority().await;
    // A denial would otherwise start the prover.
    site.configure(json!({"advisor": {"enabled": false}}));
    let agent = site.start().await;
    agent.send(Way::Tunnel, "/closed").await.unwrap_err();

    // The one is for the connection to the upstream.
    let shortage = Shortage::leaving(1, &agent);
    agent.send(Way::Tunnel, "/open/during").await.ok();
    drop(shortage);
    assert_eq!(agent.send(Way::Tunnel, "/open/after").await, Ok(()));
    site.assert_accounted_for(&["/open"]).await;
}
