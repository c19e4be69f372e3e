//! A state database that is damaged, locked, moved or migrated.

use std::fs;

use rusqlite::Connection;
use rustix::process::Signal;
use serde_json::json;

use super::site::{Site, Way};
use crate::support::until;

const DATABASE: &str = "state/advisor/advisor.db";
const UNCHECKED: &str = "state database cannot be used";

#[tokio::test]
async fn a_damaged_database_is_named_and_kept_and_withholds_only_what_depends_on_it() {
    let site = Site::new(json!({})).await;
    let (rig, agent) = (&site.rig, site.start().await);
    agent.mcp.tools().await;
    agent.grant(rig, "/granted", &[]).await;
    let waiting = agent.propose(Way::Proxy, "/closed").await;
    agent.reeve.signal(Signal::TERM);
    agent.reeve.exited().await;
    assert_eq!(fs::read_dir(rig.path("state/advisor")).unwrap().count(), 1);

    let sound = fs::read(rig.path(DATABASE)).unwrap();
    let overwritten = [&sound[..4096], &vec![0xaa; sound.len() - 4096]].concat();
    for damaged in [b"not a database\n".repeat(100), sound[..6000].to_vec(), overwritten] {
        fs::remove_dir_all(rig.path("state/advisor")).unwrap();
        rig.write(DATABASE, &damaged);
        let agent = site.start().await;
        for command in [&["pending"][..], &["approve", &waiting], &["policy", "history"]] {
            rig.fails(command, "It is damaged, and is left as it is").await;
        }
        assert!(agent.send(Way::Gateway, "/open/unpinned").await.unwrap_err().contains(UNCHECKED));
        assert!(agent.mcp.request("tools/list", json!({})).await.raw.contains(UNCHECKED));
        assert!(agent.in_transit("tools/call", json!({"name": "note"})).await.contains(UNCHECKED));
        agent.reeve.logged(&format!("cannot use {}", rig.path(DATABASE).display())).await;
        assert_eq!(agent.send(Way::Proxy, "/granted").await, Ok(()));
        agent.is_refused("/closed").await;
        assert_eq!(fs::read(rig.path(DATABASE)).unwrap(), damaged);

        rig.write(DATABASE, &sound);
        agent.passes("/granted").await;
        assert!(rig.queue().await.iter().any(|item| item["id"] == waiting.as_str()));
    }
    site.assert_accounted_for(&["/granted"]).await;
}

#[tokio::test]
async fn a_locked_database_holds_up_only_the_requests_that_need_it() {
    let site = Site::new(json!({})).await;
    let agent = site.start_with(site.serve(&[]).env("TOKIO_WORKER_THREADS", "1")).await;
    agent.propose(Way::Proxy, "/closed").await;
    agent.passes("/open/before").await;
    site.origin.take();

    let lock = Connection::open(site.rig.path(DATABASE)).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (lists, mut is_listed) = (site.server.requests("tools/list").len(), false);
    let others = async {
        until("both lists", || {
            is_listed |= !site.origin.take().is_empty();
            is_listed && site.server.requests("tools/list").len() > lists
        })
        .await;
        agent.passes("/open/first").await;
        agent.passes("/open/second").await;
        drop(lock);
    };
    // Had the others waited for these, these would have run out of time.
    let (tools, in_transit, ()) =
        tokio::join!(agent.mcp.tools(), agent.in_transit("tools/list", json!({})), others);
    assert!(tools.contains(&"echo".into()) && in_transit.contains("note"), "{tools:?} {in_transit}");
}

#[tokio::test]
async fn a_database_that_is_moved_aside_takes_no_later_proposal_with_it() {
    let site = Site::new(json!({})).await;
    let (rig, agent) = (&site.rig, site.start().await);
    agent.grant(rig, "/granted", &[]).await;
    fs::rename(rig.path("state/advisor"), rig.path("aside")).unwrap();
    let asked = agent.propose(Way::Gateway, "/later").await;
    agent.passes("/granted").await;
    drop(agent);
    assert_eq!(rig.queue().await[0]["id"], asked);
}

#[tokio::test]
async fn a_database_that_a_newer_release_migrates_is_written_no_more() {
    let site = Site::new(json!({})).await;
    let agent = site.start().await;
    agent.propose(Way::Gateway, "/closed").await;
    let newer = Connection::open(site.rig.path(DATABASE)).unwrap();
    newer.pragma_update(None, "user_version", 2).unwrap();
    assert!(agent.mcp.request("tools/list", json!({})).await.raw.contains(UNCHECKED));
    agent.reeve.logged("format version 2").await;
    assert_eq!(newer.query_row("SELECT count(*) FROM pins", [], |row| row.get::<_, u32>(0)).unwrap(), 0);
}
