//! The official conformance suite, through `/mcp/NAME` to the fixture.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{LEGACY, MODERN, Rig, Wire, programs};

/// A check that did not succeed.
#[derive(Debug)]
struct Miss {
    scenario: String,
    check: Value,
}

/// Runs a revision's requirements, and returns whether the suite was content and each check that failed.
async fn run_suite(rig: &Rig, url: &str, revision: &str) -> (bool, Vec<Miss>) {
    let mut suite = programs::script("conformance");
    suite.args(["server", "--url", url, "--requirements", revision, "--output-dir"]).arg(rig.path("results"));
    let (content, stdout, stderr) = programs::run(suite).await;
    assert!(stdout.contains("=== SUMMARY ==="), "the suite did not finish: {stderr:.2000}");

    let (mut scenarios, mut misses) = (0, Vec::new());
    for folder in std::fs::read_dir(rig.path("results")).unwrap().map(Result::unwrap) {
        // The folder is named server-SCENARIO-2026-01-01T00-00-00-000Z.
        let name = folder.file_name().into_string().unwrap();
        let scenario = &name["server-".len()..name.len() - "-2026-01-01T00-00-00-000Z".len()];
        let checks: Vec<Value> =
            serde_json::from_slice(&std::fs::read(folder.path().join("checks.json")).unwrap()).unwrap();
        let failed = checks.into_iter().filter(|check| check["status"] == "FAILURE");
        misses.extend(failed.map(|check| Miss { scenario: scenario.to_owned(), check }));
        scenarios += 1;
    }
    assert!(scenarios >= if revision == MODERN { 37 } else { 30 }, "only {scenarios} scenarios ran");
    misses.retain(|miss| !is_beyond_any_gateway(miss));
    (content, misses)
}

/// Checks of scenarios that are not required, and that the fixture fails on its own.
fn is_beyond_any_gateway(miss: &Miss) -> bool {
    // The suite checks a task handle against the core schema, which has no such result.
    let task_handle = miss.scenario.starts_with("tasks-") && miss.check["id"] == "wire-schema-valid";
    // The fixture lacks this scenario's tool. `field::lossy_relay` shows that schemas arrive intact.
    task_handle || miss.scenario == "json-schema-2020-12"
}

fn describe(misses: &[Miss]) -> String {
    let line = |Miss { scenario, check }: &Miss| {
        format!("{scenario}: {}: {:.400}\n", check["id"], check["errorMessage"].to_string())
    };
    misses.iter().map(line).collect()
}

/// Runs the suite for `revision` against a server that speaks only `server`.
async fn through_reeve(revision: &str, server: &str, wire: Wire) -> (bool, Vec<Miss>) {
    let rig = Rig::new();
    let fixture = rig.fixture("fixture").revisions(&[server]).over(wire).await;
    let reeve = rig.serve_all(&[&fixture]).await;
    run_suite(&rig, &reeve.url("/mcp/fixture"), revision).await
}

/// Every required scenario passes, and so do the others that the fixture passes.
async fn assert_conforms(revision: &str, server: &str, wire: Wire) {
    let (content, misses) = through_reeve(revision, server, wire).await;
    assert!(content && misses.is_empty(), "\n{}", describe(&misses));
}

#[tokio::test]
async fn the_fixture_conforms_on_its_own() {
    for revision in [LEGACY, MODERN] {
        let rig = Rig::new();
        let fixture = rig.fixture("fixture").revisions(&[revision]).over(Wire::Http).await;
        let (content, misses) = run_suite(&rig, &fixture.url(), revision).await;
        assert!(content && misses.is_empty(), "\n{}", describe(&misses));
    }
}

#[tokio::test]
async fn legacy_over_http() {
    assert_conforms(LEGACY, LEGACY, Wire::Http).await;
}

#[tokio::test]
async fn legacy_over_stdio() {
    assert_conforms(LEGACY, LEGACY, Wire::Stdio).await;
}

#[tokio::test]
async fn modern_over_http() {
    assert_conforms(MODERN, MODERN, Wire::Http).await;
}

#[tokio::test]
async fn modern_over_stdio() {
    assert_conforms(MODERN, MODERN, Wire::Stdio).await;
}

#[tokio::test]
async fn legacy_bridged_to_a_modern_server() {
    assert_conforms(LEGACY, MODERN, Wire::Http).await;
}

#[tokio::test]
async fn modern_bridged_to_a_legacy_server() {
    let (_, misses) = through_reeve(MODERN, LEGACY, Wire::Stdio).await;
    // These scenarios ask for what only a modern server can do. Exactly these may fail.
    let meaningless = BTreeSet::from([
        // It wants the key `user_name`; a legacy request has no key.
        "input-required-result-basic-elicitation",
        // It wants three questions in one round; the fixture asks them in turn.
        "input-required-result-multiple-input-requests",
        // It wants a question and then a task from one call.
        "tasks-mrtr-composition",
        // It wants two questions pending at once.
        "tasks-mrtr-input",
        // It wants a refusal for a client that takes no tasks, where Reeve follows the task on the client's behalf.
        "tasks-required-task-error",
    ]);
    let missed: BTreeSet<_> = misses.iter().map(|miss| miss.scenario.as_str()).collect();
    assert_eq!(missed, meaningless, "\n{}", describe(&misses));
}
