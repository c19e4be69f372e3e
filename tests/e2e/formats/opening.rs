//! This build reads all that each release has stored.

use serde_json::{Value, json};

use super::making::CURSOR;
use super::place::{files_in, releases};
use crate::support::Client;

fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().filter_map(|item| item[key].as_str()).collect()
}

async fn echoes(agent: &Client, words: &str) -> bool {
    agent.call("main__echo", json!({"text": words})).await.result()["isError"] != true
}

#[tokio::test]
async fn the_audit_log_verifies_reads_whole_and_is_held_to_its_checkpoints() {
    for place in releases() {
        let stored = files_in(&place.rig.path("state/audit"));
        let lines = place.rig.audit_log().lines().count();
        let report = place.reports(&["audit", "verify"]).await;
        assert!(
            report["records"] == lines && report["files"].as_u64() > report["instances"].as_u64(),
            "{report}"
        );
        for format in ["json", "ocsf"] {
            assert_eq!(place.says(&["events", "--output", format]).await.lines().count(), lines);
        }
        let events = place.says(&["events"]).await;
        for said in [
            "ask    local -> main  tools/call sum",
            "allow  local -> main  tools/call sum",
            "deny   local -> api.test:80  GET /drafted",
            "approved for 3600 s by ",
            "approved automatically",
            "not now",
        ] {
            assert!(events.contains(said), "{said}: {events}");
        }

        place.agent(&[]).await.call("main__sum-of-nothing", json!({})).await;
        assert!(place.reports(&["audit", "verify"]).await["records"].as_u64() > report["records"].as_u64());
        assert!(
            stored.iter().all(|(name, bytes)| place.read(&format!("state/audit/{name}")).as_bytes() == bytes)
        );
        let last = stored.keys().rfind(|name| name.ends_with(".jsonl")).unwrap();
        place.rig.write(&format!("state/audit/{last}"), "");
        assert!(place.fails(&["audit", "verify"]).await.contains("the log ends here"));
    }
}

#[tokio::test]
async fn the_approved_rules_hold_for_as_long_and_under_the_config_that_they_did() {
    for mut place in releases() {
        let agent = place.agent(&[]).await;
        for (words, holds) in
            [("always", true), ("for an hour", true), ("automatic", false), ("rejected", false)]
        {
            assert_eq!(echoes(&agent, words).await, holds, "{words}");
        }
        assert!(echoes(&place.agent(&["--config", "auto.yaml"]).await, "automatic").await);
        let explained =
            place.reports(&["explain", "--policy", "policy.yaml", "GET", "https://api.test/issues"]).await;
        assert_eq!(explained["decision"], "allow");

        place.time = "@2026-01-15 14:00:00";
        let agent = place.agent(&[]).await;
        assert_eq!([echoes(&agent, "always").await, echoes(&agent, "for an hour").await], [true, false]);
    }
}

#[tokio::test]
async fn the_state_database_has_its_queue_its_history_and_its_pins() {
    for place in releases() {
        let history = place.reports(&["policy", "history"]).await;
        assert_eq!(each(&history, "cause"), ["automatic", "approval", "approval", "approval"]);
        let queue = place.reports(&["pending"]).await;
        let item = |author: &str| {
            queue
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["kind"] == "proposal" && it["author"] == author)
                .unwrap()
        };
        assert_eq!(item("reeve")["title"], "api.test:80: GET /drafted");
        place.says(&["approve", item("agent")["id"].as_str().unwrap()]).await;
        let agent = place.agent(&[]).await;
        assert!(echoes(&agent, "waiting").await);
        place.says(&["policy", "rollback", "1"]).await;
        assert_eq!([echoes(&agent, "always").await, echoes(&agent, "waiting").await], [true, false]);
        drop(agent);

        // Before any list, so that only the fixture's pin can know of the change.
        place.rig.write(
            "project/reeve.yaml",
            place.read("project/reeve.yaml").replace("Takes a note", "Takes all"),
        );
        let tools = place.agent(&["--config", "reeve.yaml"]).await.tools().await;
        assert!(tools.contains(&"main__echo".into()) && !tools.contains(&"main__note".into()), "{tools:?}");
        assert!(each(&place.reports(&["pending"]).await, "diff").concat().contains("Takes a note"));
    }
}

#[tokio::test]
async fn the_tokens_are_sent_and_renewed() {
    for place in releases() {
        let issuer = place.issuer().await;
        let standing = place.reports(&["login", "--config", "/srv/login/reeve.yaml"]).await;
        assert_eq!([&standing[0]["logged_in"], &standing[0]["scopes"]], [&json!(true), &json!(["read"])]);
        issuer.books().access.insert("access-minted-0002".into(), "read".into());
        let agent = place.agent(&["--config", "/srv/login/reeve.yaml"]).await;
        assert_eq!(agent.call("crm__read", json!({})).await.text(), "reeve:oauth:crm after []");

        issuer.books().access.clear();
        agent.call("crm__read", json!({})).await;
        let renewal = issuer.books().asked.pop().unwrap();
        assert_eq!([&renewal["refresh_token"], &renewal["client_id"]], ["refresh-minted-0003", "client-0"]);
    }
}

#[tokio::test]
async fn the_authority_is_the_one_that_clients_trust() {
    for place in releases() {
        assert_eq!(place.says(&["ca"]).await, place.read("home/ca.pem"));
    }
}

#[tokio::test]
async fn a_trusted_config_is_used_and_a_policy_that_awaits_trust_still_does() {
    for place in releases() {
        assert!(place.agent(&[]).await.tools().await.contains(&"main__note".into()));
        place.rig.write("project/reeve.yaml", place.read("project/reeve.yaml") + "# edited\n");
        assert!(place.fails(&["mcp"]).await.contains("has changed since it was trusted"));

        assert!(place.fails(&["trust", "--dry-run", "/srv/work"]).await.contains("+# edited"));
        place.says(&["trust", "--yes", "/srv/work/policy.yaml"]).await;
        assert!(!each(&place.reports(&["pending"]).await, "kind").contains(&"policy_change"));
    }
}

#[tokio::test]
async fn a_connection_is_undone_and_made_again_from_its_records() {
    for place in releases() {
        let (file, config) = ("home/.cursor/mcp.json", "/srv/home/.config/reeve/reeve.yaml");
        place.says(&["disconnect", "cursor", "--yes"]).await;
        assert_eq!(place.read(file), CURSOR);
        place.says(&["connect", "cursor", "--yes", "--config", config]).await;
        assert!(!place.read(file).contains("notes"), "the imported server stays in the client's file");
    }
}
