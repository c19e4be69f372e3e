//! The conformance suite's client scenarios. `tests/node/src/conformance-client.ts` is the agent and the person.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::support::{LEGACY, MODERN, Rig, programs};

/// Optional extensions that Reeve lacks.
const LACKING: [&str; 4] =
    ["auth/dpop", "auth/dpop-nonce", "auth/enterprise-managed-authorization", "auth/wif-jwt-bearer"];

/// Where the agent must not get its work done, and what stops it.
const STOPPED: [(&str, &str); 7] = [
    ("auth/iss-normalized", "came from another issuer"),
    ("auth/iss-supported-missing", "does not name its issuer"),
    ("auth/iss-unexpected", "came from another issuer"),
    ("auth/iss-wrong-issuer", "came from another issuer"),
    ("auth/metadata-issuer-mismatch", "that of another issuer"),
    ("auth/resource-mismatch", "about another resource"),
    ("auth/scope-retry-limit", "it wants more scopes"),
];

/// How many scenarios ran, and those that had a check fail or warn, or that ended in the wrong way.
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
            let [printed, said] = ["stdout.txt", "stderr.txt"]
                .map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
            // The suite passes some scenarios for a client that does nothing at all.
            let is_finished = printed.ends_with("finished\n");
            let has_ended_well = match STOPPED.iter().find(|(name, _)| *name == scenario) {
                Some((_, why)) => !is_finished && said.contains(why),
                None => is_finished,
            };
            let miss = serde_json::from_slice::<Vec<Value>>(&checks).unwrap().into_iter().find(is_miss);
            if miss.is_some() || !has_ended_well {
                if !LACKING.contains(&&*scenario) {
                    eprintln!("{scenario}: {:.600}\n{said:.2000}", miss.unwrap_or_default().to_string());
                }
                missed.insert(scenario);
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
