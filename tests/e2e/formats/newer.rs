//! Each format with a version that this build does not know. It is refused for that, and left byte for byte.

use std::collections::BTreeMap;

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::place::{Place, files_in, releases};

const JSON: [&str; 2] = [r#""version":1"#, r#""version":2"#];
const LOGIN: &str = "--config /srv/login/reeve.yaml";
const CONNECT: &str = "connect cursor --yes --config /srv/home/.config/reeve/reeve.yaml";

/// Those right in a folder of the state, or in a folder of it that has a `.` in its name.
fn stored_in(place: &Place, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let mut files = files_in(&place.rig.path(&format!("state/{folder}")));
    let is_kept = |name: &str| !name.ends_with("lock") && !name.ends_with("-shm");
    files
        .retain(|name, _| is_kept(name) && name.split_once('/').is_none_or(|(inner, _)| inner.contains('.')));
    files
}

async fn assert_refused_untouched(place: &Place, folder: &str, commands: &[&str]) {
    let before = stored_in(place, folder);
    for command in commands {
        let said = place.fails(&command.split(' ').collect::<Vec<_>>()).await;
        let blames_the_version =
            ["version 2", "later version", "version: 2"].iter().any(|it| said.contains(it));
        assert!(blames_the_version && !said.contains("remove it"), "{command}: {said}");
        assert!(stored_in(place, folder) == before, "{command} has changed {folder}");
    }
}

async fn check(folder: &str, [old, new]: [&str; 2], commands: &[&str]) {
    let place = releases().pop().unwrap();
    let _issuer = place.issuer().await;
    place.rig.write("work/unknown.yaml", "version: 1");
    let files = stored_in(&place, folder);
    assert!(!files.is_empty());
    for name in files.keys().map(|name| format!("state/{folder}/{name}")) {
        assert!(place.read(&name).contains(old), "{name}");
        std::fs::write(place.rig.path(&name), place.read(&name).replace(old, new)).unwrap();
    }
    assert_refused_untouched(&place, folder, commands).await;
}

#[tokio::test]
async fn audit_log() {
    check("audit", JSON, &["audit verify"]).await;
}

#[tokio::test]
async fn approved_rules() {
    check("approved", ["version: 1", "version: 2"], &["mcp", "policy rollback 0"]).await;
}

/// With a write-ahead log, as a newer instance that was killed leaves it.
#[tokio::test]
async fn state_database() {
    let place = releases().pop().unwrap();
    let newer = Connection::open(place.rig.path("state/advisor/advisor.db")).unwrap();
    newer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    newer.pragma_update(None, "user_version", 2).unwrap();
    drop(newer);
    assert_refused_untouched(&place, "advisor", &["pending", "policy history", "policy rollback 0"]).await;
}

#[tokio::test]
async fn tokens() {
    check("tokens", JSON, &[&format!("login crm {LOGIN}"), &format!("logout crm {LOGIN}")]).await;
}

#[tokio::test]
async fn authority() {
    check("ca", ["version 1", "version 2"], &["ca"]).await;
}

#[tokio::test]
async fn trusted_config() {
    check("trust", JSON, &["mcp", "trust", "trust --revoke"]).await;
}

#[tokio::test]
async fn files_that_a_workload_could_reach() {
    check("trust/accepted", JSON, &["trust", "trust --yes /srv/work"]).await;
    check("trust/exposed", JSON, &["mcp", "pending", "trust --yes /srv/work"]).await;
    check("trust/spans", [JSON[0], r#""version":3"#], &["mcp --config /srv/work/unknown.yaml"]).await;
}

#[tokio::test]
async fn records_of_clients() {
    check("clients/connected/cursor", JSON, &["disconnect cursor --yes"]).await;
    check("clients/imports", JSON, &[CONNECT]).await;
}
