//! `reeve demo`.

use reeve_terminal::Terminal;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Rig, eventually, is_running, programs, until};

#[tokio::test]
async fn the_demo_needs_no_other_program_and_leaves_nothing_behind() {
    let rig = Rig::new();
    std::fs::create_dir(rig.path("tmp")).unwrap();
    let mut demo = rig.reeve(&["demo"]);
    demo.env("PATH", "").env("TMPDIR", rig.path("tmp"));
    let (succeeded, stdout, stderr) = programs::run(demo).await;

    assert!(succeeded, "{stdout}{stderr}");
    assert_eq!(stdout.matches('✓').count(), 11, "{stdout}");
    assert!(
        stdout.contains("Denied by policy:") && stdout.contains("reeve:resolve:env:NOTES_TOKEN"),
        "{stdout}"
    );
    assert_eq!(stdout.matches("403 Forbidden").count(), 2, "{stdout}");
    for outcome in ["Announce it on Monday.", "Mailed shared/plan.md", "it exceeds the boundary"] {
        assert!(stdout.contains(outcome), "{stdout}");
    }
    assert!(!stdout.contains('\x1b'), "colour in a pipe");
    assert_eq!(std::fs::read_dir(rig.path("tmp")).unwrap().count(), 0);
    assert!(!rig.path("state").exists());
}

#[tokio::test]
async fn the_demo_reports_as_json() {
    let (succeeded, stdout, stderr) = programs::run(Rig::new().reeve(&["demo", "--output", "json"])).await;
    assert!(succeeded, "{stdout}{stderr}");
    let report: Value = stdout.parse().unwrap();
    assert_eq!(report["passed"], true);
    assert_eq!(report["steps"][1]["observations"][1]["text"], "Ship on Friday.");
}

#[tokio::test]
async fn without_the_prover_the_demo_tells_what_it_can_and_says_so() {
    let rig = Rig::new();
    let (built, alone) = (env!("CARGO_BIN_EXE_reeve"), rig.path("reeve"));
    std::fs::hard_link(built, &alone).or_else(|_| std::fs::copy(built, &alone).map(drop)).unwrap();
    let mut demo = std::process::Command::new(alone);
    demo.arg("demo").env_remove("CARGO");
    let (succeeded, stdout, stderr) = programs::run(demo).await;
    assert!(succeeded && stdout.contains("as they need the prover"), "{stdout}{stderr}");
    assert_eq!(stdout.matches('✓').count(), 8, "{stdout}");
}

#[tokio::test]
async fn a_demo_that_is_killed_leaves_no_instance_running() {
    let rig = Rig::new();
    std::fs::create_dir(rig.path("tmp")).unwrap();
    // In a terminal it waits for an answer. A shell keeps the terminal open, so that nothing is hung up on.
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"sh -c 'echo $$ >pid; exec "$0" demo' "$0"; sleep 60"#, env!("CARGO_BIN_EXE_reeve")]);
    shell.current_dir(rig.path("")).env("TMPDIR", rig.path("tmp"));
    let _terminal = Terminal::run(&shell, 100, 30).unwrap();
    let instances = eventually("the gateway and the proxy", async || {
        let state = std::fs::read_dir(rig.path("tmp")).unwrap().next()?.unwrap().path().join("state");
        let listed = rig.reeve(&["ps", "--output", "json"]).env("REEVE_STATE_DIR", state).output().unwrap();
        serde_json::from_slice::<Vec<Value>>(&listed.stdout).ok().filter(|all| all.len() == 2)
    })
    .await;
    let demo = std::fs::read_to_string(rig.path("pid")).unwrap().trim().parse().unwrap();
    kill_process(Pid::from_raw(demo).unwrap(), Signal::KILL).unwrap();
    let pids = || instances.iter().map(|instance| instance["pid"].as_u64().unwrap() as u32);
    until("both to end", || !pids().any(is_running)).await;
}
