//! `reeve demo`.

use serde_json::Value;

use crate::support::{Rig, programs};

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
