//! Against what others wrote: OpenShell's own files and decisions.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;
use serde_json::value::RawValue;

use super::run;
use crate::support::Rig;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The entries of a folder of reference data beside the checkout. None without it, except in CI, which fails.
pub(crate) fn references(folder: &str, keep: fn(&Path) -> bool) -> Vec<PathBuf> {
    let folder = Path::new(ROOT).join("../shared").join(folder);
    let Ok(entries) = fs::read_dir(&folder) else {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{} is missing", folder.display());
        // Not `eprintln!`, which the test runner would hide.
        let _ = writeln!(io::stderr(), "skipped: {} is missing", folder.display());
        return Vec::new();
    };
    let paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| keep(path)).collect();
    assert!(!paths.is_empty(), "{} is empty", folder.display());
    paths
}

#[test]
fn every_policy_and_profile_of_the_corpus_loads() {
    let rig = Rig::new();
    for (folder, command) in
        [("corpus/openshell", "policy validate"), ("corpus/openshell/profiles", "policy validate --profiles")]
    {
        for path in references(folder, |path| path.extension().is_some_and(|extension| extension == "yaml")) {
            let ran = run(&rig, command, &[path.to_str().unwrap()]);
            assert_eq!(ran.code, 0, "{}", ran.stderr);
        }
    }
}

#[test]
fn a_profile_of_the_corpus_composes_into_a_policy() {
    let rig = Rig::new();
    rig.policy("");
    for path in references("corpus/openshell/profiles", |path| path.ends_with("github.yaml")) {
        for (method, decision) in [("GET", "allow"), ("PUT", "deny")] {
            let line = format!(
                "explain -o json {method} https://api.github.com/user --binary /usr/bin/gh --policy policy.yaml --profile"
            );
            assert_eq!(run(&rig, &line, &[path.to_str().unwrap()]).json()["decision"], decision);
        }
    }
}

#[test]
fn every_recorded_decision_of_openshell_is_ours() {
    #[derive(serde::Deserialize)]
    struct Case {
        request: Box<RawValue>,
        decision: Value,
    }
    let rig = Rig::new();
    for theme in references("cases/verdicts", Path::is_dir) {
        let lines = fs::read_to_string(theme.join("cases.jsonl")).unwrap();
        let cases: Vec<Case> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        rig.write(
            "requests.jsonl",
            cases.iter().map(|case| format!("{}\n", case.request)).collect::<String>(),
        );
        let ran = run(
            &rig,
            "explain --requests requests.jsonl --policy",
            &[theme.join("policy.yaml").to_str().unwrap()],
        );
        let answers = ran.json_lines();
        assert_eq!(answers.len(), cases.len(), "{}", ran.stderr);
        for (case, answer) in cases.iter().zip(answers) {
            assert_eq!(
                answer["decision"],
                case.decision,
                "{}: {} got {answer}",
                theme.display(),
                case.request
            );
            assert!(!answer["reason"].as_str().unwrap().starts_with("this is not a request"), "{answer}");
        }
    }
}
