//! A policy that is read before all of it is there.

use std::fs::File;
use std::io::Write;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::json;

use super::site::{DENIED, Site, Way};
use crate::support::{Client, MODERN, Process, cap, programs, until, words};

/// Each deny rule is on a line of its own, and what comes before either is a valid policy that lets `/closed` through.
const WHOLE: &str = "version: 1
tool_policies:
  main:
    access: full
    deny_rules: [{ tool: echo, arguments: { text: { under: /closed } } }]
network_policies:
  web:
    binaries: [{ path: '/**' }]
    endpoints:
      - host: api.test
        port: 80
        protocol: rest
        enforcement: enforce
        access: full
        deny_rules: [{ method: GET, path: '/closed/**' }]
";

#[tokio::test]
async fn half_a_policy_that_is_valid_waits_for_its_writer() {
    let site = Site::new(json!({})).await;
    let agent = site.start().await;
    let said = |words: &str| agent.reeve.stderr().matches(words).count();
    for (round, (cut, _)) in WHOLE.match_indices("deny_rules").enumerate() {
        let (waits, mut file) = (said("still writing"), File::create(site.rig.path("policy.yaml")).unwrap());
        file.write_all(&WHOLE.as_bytes()[..cut]).unwrap();
        until("the wait for the writer", || said("still writing") > waits).await;
        agent.reeve.signal(Signal::HUP);
        until("SIGHUP to wait too", || said("still writing") > waits + 1).await;
        agent.is_refused("/closed/a").await;
        agent.passes("/open/a").await;

        file.write_all(&WHOLE.as_bytes()[cut..]).unwrap();
        drop(file);
        until("the reload", || said("reloaded") > round).await;
        agent.is_refused("/closed/a").await;
        agent.passes("/new").await;
    }
    site.assert_accounted_for(&["/open", "/new"]).await;
}

#[tokio::test]
async fn a_writer_that_never_ends_holds_a_reload_up_for_a_while_only() {
    cap::apply();
    let site = Site::new(json!({})).await;
    let agent = site.start().await;
    let mut file = File::create(site.rig.path("policy.yaml")).unwrap();
    file.write_all(WHOLE.as_bytes()).unwrap();
    for _ in (0..60).take_while(|_| !agent.reeve.stderr().contains("reloaded")) {
        file.write_all(b"\n").unwrap();
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    }
    assert!(agent.reeve.stderr().contains("still writing"));
    agent.passes("/new").await;
}

#[tokio::test]
async fn a_start_waits_for_a_policys_writer_unless_that_has_started_it() {
    let site = Site::new(json!({})).await;
    let (path, (start, rest)) =
        (site.rig.path("policy.yaml"), WHOLE.split_at(WHOLE.find("    deny_rules").unwrap()));
    let writer = Process::spawn(Command::new("tee").arg(&path).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let (mut input, _output) = writer.take_pipes();
    input.write_all(start.as_bytes()).unwrap();
    until("the first half", || std::fs::read_to_string(&path).unwrap() == start).await;

    let client = Client::stdio(site.rig.instance("mcp").args(["--server", "main"])).revision(MODERN).build();
    client.process().logged("still writing").await;
    input.write_all(rest.as_bytes()).unwrap();
    drop(input);
    client.call("echo", json!({"text": "/closed/a"})).await.assert_denied();
    assert!(site.server.calls_of("echo").is_empty());

    let (mut shell, mcp) = (Command::new("sh"), site.rig.instance("mcp"));
    shell.args(["-c", r#"exec 3>>"$0"; echo >&3; "$@" 3>&-; exit $?"#]).arg(&path);
    shell.args(words(&mcp)).env_remove("REEVE_LOG");
    let (succeeded, _, said) = programs::run(shell).await;
    assert!(succeeded && !said.contains("still writing"), "{said}");
}

#[tokio::test]
async fn half_a_policy_that_is_invalid_leaves_the_last_one_in_force() {
    let site = Site::new(json!({})).await;
    let agent = site.start().await;
    std::fs::write(site.rig.path("policy.yaml"), &WHOLE[..WHOLE.len() - 8]).unwrap();
    agent.reeve.logged("reload refused").await;
    agent.passes("/open/a").await;
    agent.is_refused("/new").await;
    site.rig.fails(&["mcp", "--config", "reeve.yaml"], "policy.yaml:15").await;

    std::fs::write(site.rig.path("policy.yaml"), WHOLE).unwrap();
    agent.until_passing("/new").await;
    assert!(agent.send(Way::Proxy, "/closed/a").await.unwrap_err().contains(DENIED));
    site.assert_accounted_for(&["/open", "/new"]).await;
}

#[tokio::test]
async fn a_start_that_reads_a_changed_policy_again_runs_no_command_twice() {
    let edit = json!({"command": ["sh", "-c", "echo >>runs; cp whole.yaml policy.yaml; echo a-long-secret"]});
    let site = Site::new(json!({"providers": {"p": {"credentials": {"TOKEN": edit}}}})).await;
    site.rig.write("whole.yaml", WHOLE);
    let agent = site.start().await;
    agent.passes("/new").await;
    assert_eq!(std::fs::read_to_string(site.rig.path("runs")).unwrap(), "\n");
    assert!(!agent.reeve.stderr().contains("reloaded"));
}
