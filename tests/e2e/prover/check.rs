//! The command: its results, exit codes and formats.

use std::process::Command;

use serde_json::{Value, json};

use super::{check, pair, report, server};
use crate::policy::run;
use crate::support::cap;

const PROVER: &str = env!("CARGO_BIN_EXE_reeve-prover");
const READS: &str = "filesystem_policy:\n  read_only: [/usr, /etc]";
const WRITES: &str = "filesystem_policy:\n  read_only: [/usr, /etc]\n  read_write: [/tmp]";

#[test]
fn a_write_that_the_boundary_lacks_exceeds_it() {
    let rig = pair(WRITES, READS);
    let found = report(&rig, &[]);
    assert_eq!((&found["result"], &found["exit_code"]), (&json!("exceeds_boundary"), &json!(1)));
    let example = &found["counterexample"];
    assert_eq!([&example["domain"], &example["access"], &example["path"]], ["filesystem", "write", "/tmp"]);
    assert_eq!((&example["rule"]["file"], &example["rule"]["line"]), (&json!("candidate.yaml"), &json!(4)));

    let mut alone = Command::new(PROVER);
    alone.args(["check", "candidate.yaml", "--boundary", "boundary.yaml", "-o", "json"]);
    let alone = alone.current_dir(rig.path("")).env_clear().output().unwrap();
    assert_eq!(
        (alone.status.code(), serde_json::from_slice::<Value>(&alone.stdout).unwrap()),
        (Some(1), found)
    );

    let within = report(&pair(READS, READS), &[]);
    assert_eq!((&within["result"], &within["exit_code"]), (&json!("within_boundary"), &json!(0)));
    assert!(within["counterexample"].is_null() && within["reason_code"].is_null());
    assert_eq!((&within["schema_version"], &within["check"]), (&json!(1), &json!("boundary")));
}

#[test]
fn bad_input_is_an_error_with_its_place() {
    let found = report(&pair("filesystem_policy: { read_onyl: [] }", READS), &[]);
    assert_eq!((&found["exit_code"], &found["reason_code"]), (&json!(2), &json!("invalid_input")));
    assert!(
        found["reason"].as_str().unwrap().contains("candidate.yaml:2") && found["coverage"].is_null(),
        "{found}"
    );
    let rig = pair(READS, READS);
    assert_eq!(report(&rig, &["--rootfs", "nowhere"])["result"], "error");
    rig.write("boundary.yaml", " ".repeat(17 << 20));
    assert!(report(&rig, &[])["reason"].as_str().unwrap().contains("16 MiB"));
    for usage in ["check candidate.yaml", "check candidate.yaml --boundary boundary.yaml --timeout 0s"] {
        let ran = run(&rig, usage, &["--output", "json"]);
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""));
    }
}

#[test]
fn a_proof_that_takes_too_long_is_inconclusive() {
    cap::apply();
    let allowing = |regex| {
        server(&format!("rules: [{{ allow: {{ tool: t, arguments: {{ x: {{ regex: '{regex}' }} }} }} }}]"))
    };
    let rig = pair(&allowing("[ab]*a[ab]{40}"), &allowing("[abc]*a[abc]{40}"));
    let found =
        run(&rig, "check candidate.yaml --boundary boundary.yaml -o json --timeout 300ms", &[]).json();
    assert_eq!([&found["result"], &found["reason_code"]], ["inconclusive", "solver_timeout"]);
    assert_eq!(found["exit_code"], 3);
}

#[test]
fn of_several_candidates_the_worst_wins_in_every_format() {
    let rig = pair(WRITES, READS);
    rig.write("fine.yaml", format!("version: 1\n{READS}"));
    let all = report(&rig, &["fine.yaml"]);
    assert_eq!(all["result"], "exceeds_boundary");
    assert_eq!(
        [&all["results"][0]["result"], &all["results"][1]["result"]],
        ["exceeds_boundary", "within_boundary"]
    );
    assert_eq!(check(&rig, &["fine.yaml", "missing.yaml"]).code, 2);
    assert!(check(&rig, &["fine.yaml"]).stdout.ends_with("overall: exceeds_boundary\n"));

    let results = &check(&rig, &["fine.yaml", "-o", "sarif"]).json()["runs"][0]["results"];
    let place = &results[0]["locations"][0]["physicalLocation"];
    assert_eq!(
        (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
        (&json!("candidate.yaml"), &json!(4))
    );
    assert!(results[1].is_null());
}

#[test]
fn the_action_annotates_the_rule_and_a_policys_text_starts_no_command() {
    let rig = pair("filesystem_policy:\n  read_only: [\"/a\\n::stop-commands::x\"]", READS);
    rig.write("fine policy.yaml", format!("version: 1\n{READS}"));
    let act = |candidates: &str| {
        let mut action = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/action"));
        action.envs([
            ("PROGRAM", PROVER),
            ("BOUNDARY", "boundary.yaml"),
            ("CANDIDATES", candidates),
            ("ROOTFS", ""),
        ]);
        let output = action.current_dir(rig.path("")).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let (code, said) = act("cand*.yaml\nfine policy.yaml\n");
    let lines: Vec<_> = said.lines().collect();
    assert_eq!((code, lines.len()), (1, 2), "{said}");
    assert!(
        lines[0].starts_with("::error file=candidate.yaml,line=3,") && lines[1].starts_with("::notice"),
        "{said}"
    );
    assert_eq!([act("fine*").0, act("none*").0, act("").0], [0, 2, 2]);
}
