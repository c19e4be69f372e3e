//! The conformance suite's client scenarios. `tests/node/src/conformance-client.ts` is the agent and the person.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::support::{LEGACY, MODERN, Rig, programs};

/// Optional extensions that Reeve lacks.
const LACKING: [&str; 4] =
    ["auth/dpop", "auth/dpop-nonce", "auth/enterprise-managed-authorization", "auth/wif-jwt-bearer"];

/// How many scenarios ran, and those with a check that failed or warned.
async fn run(selection: &[&str]) -> (usize, BTreeSet<String>) {
    let rig = Rig::new();
    let client = programs::installed("node/dist/conformance-client.js");
    let mut suite = programs::script("conformance");
    // The suite starts every client at once, which would starve the other tests, so three run at a time.
    suite.args(["client", "--timeout", "170000", "--output-dir", "results"]).args(selection);
    suite
        .args(["--command", r#"flock "lane-$(($$ % 3))" "$NODE" "$CLIENT""#])
        .env("NODE", programs::node())
        .env("CLIENT", client);
    suite
        .current_dir(rig.path(""))
        .env("REEVE", env!("CARGO_BIN_EXE_reeve"))
        .env("XDG_CONFIG_HOME", rig.path("xdg"));
    let (_, stdout, stderr) = programs::run(suite).await;
    assert!(
        stdout.contains("SUMMARY") || stderr.contains("Test Results"),
        "the suite did not finish: {stderr:.2000}"
    );

    let (mut scenarios, mut missed) = (0, BTreeSet::new());
    for group in ["", "auth/"] {
        for folder in fs::read_dir(rig.path("results").join(group)).into_iter().flatten().map(Result::unwrap)
        {
            let Ok(checks) = fs::read(folder.path().join("checks.json")) else { continue };
            // The folder is named SCENARIO-2026-01-01T00-00-00-000Z.
            let name = folder.file_name().into_string().unwrap();
            let scenario = format!("{group}{}", &name[..name.len() - "-2026-01-01T00-00-00-000Z".len()]);
            for check in
                serde_json::from_slice::<Vec<Value>>(&checks).unwrap().iter().filter(|it| is_miss(it))
            {
                let said = fs::read_to_string(folder.path().join("stderr.txt")).unwrap_or_default();
                if missed.insert(scenario.clone()) && !LACKING.contains(&&*scenario) {
                    eprintln!("{scenario}: {:.600}\n{said:.2000}", check.to_string());
                }
            }
            scenarios += 1;
        }
    }
    (scenarios, missed)
}

fn is_miss(check: &Value) -> bool {
    // The suite gives a reconnection 200 ms, which a loaded machine may miss. One that comes early is a fault.
    let is_only_late = check["id"] == "client-sse-retry-timing" && check["details"]["tooEarly"] == false;
    (check["status"] == "FAILURE" || check["status"] == "WARNING") && !is_only_late
}

#[tokio::test]
async fn legacy() {
    assert_eq!(run(&["--requirements", LEGACY]).await, (25, LACKING.map(String::from).into()));
}

#[tokio::test]
async fn modern() {
    assert_eq!(run(&["--requirements", MODERN]).await, (39, LACKING.map(String::from).into()));
}

#[tokio::test]
async fn servers_of_march_2025() {
    // An issuer with no metadata cannot say that it supports PKCE, and later revisions forbid going on without.
    let refused = ["auth/2025-03-26-oauth-endpoint-fallback".to_owned()];
    assert_eq!(run(&["--suite", "backcompat"]).await, (2, refused.into()));
}
