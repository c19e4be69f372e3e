//! Proofs that find too much, or need too much.

use std::fs::File;
use std::process::{Command, Stdio};

use super::{limit_of, list};
use crate::policy::run;
use crate::support::{Process, Rig, cap, programs, until};

#[tokio::test]
async fn a_diff_has_a_hundred_examples_and_a_proof_a_day() {
    let rig = Rig::new();
    rig.write("empty.yaml", "version: 1");
    rig.policy(&format!(
        "tool_policies: {{ a: {{ rules: {} }} }}",
        list(101, |n| format!("{{ allow: {{ tool: t{n} }} }}"))
    ));
    let diff = run(&rig, "policy diff empty.yaml policy.yaml --timeout 1440m -o json", &[]);
    assert_eq!((diff.code, diff.json()["gained"].as_array().unwrap().len()), (3, 100));
    rig.fails(&["policy", "diff", "empty.yaml", "policy.yaml", "--timeout", "1441m"], "at most a day").await;
}

#[tokio::test]
async fn the_prover_holds_itself_to_four_gibibytes() {
    let mut answer = Command::new(env!("CARGO_BIN_EXE_reeve-prover"));
    let prover = Process::spawn(answer.arg("answer").stdin(Stdio::piped()));
    until("its own limit", || limit_of(&prover, "Max data size") == (4_u64 << 30).to_string()).await;
}

#[test]
fn a_question_with_no_end_gets_no_proof() {
    cap::raise_by(512);
    let mut answer = cap::command(env!("CARGO_BIN_EXE_reeve-prover"));
    let output = answer.arg("answer").stdin(File::open("/dev/zero").unwrap()).output().unwrap();
    assert!(output.stdout.starts_with(br#"{"Err":"#), "{output:?}");
}

#[tokio::test]
async fn an_answer_with_no_end_proves_nothing() {
    let (rig, folder) = (Rig::new(), programs::reeve_alone());
    rig.write("empty.yaml", "version: 1");
    std::os::unix::fs::symlink("/usr/bin/yes", folder.path().join("reeve-prover")).unwrap();
    cap::raise_by(128);
    let mut diff = cap::command(folder.path().join("reeve").to_str().unwrap());
    diff.args(["policy", "diff", "empty.yaml", "empty.yaml", "--timeout", "60m"]).current_dir(rig.path(""));
    assert_eq!(Process::spawn(&mut diff).exited().await.code(), Some(3));
}

/// The cap is the lower limit here.
#[test]
fn a_proof_that_runs_out_of_memory_says_so() {
    let rig = Rig::new();
    for (name, letters) in [("candidate.yaml", "[ab]"), ("boundary.yaml", "[abc]")] {
        let rule = format!(
            "{{ allow: {{ tool: t, arguments: {{ x: {{ regex: '{letters}*a{letters}{{40}}' }} }} }} }}"
        );
        rig.write(name, format!("version: 1\ntool_policies: {{ s: {{ rules: [{rule}] }} }}"));
    }
    let check = run(&rig, "check candidate.yaml --boundary boundary.yaml -o json --timeout 3m", &[]);
    assert_eq!((check.code, check.json()["reason_code"].as_str()), (3, Some("resource_limit")), "{check:?}");
}
