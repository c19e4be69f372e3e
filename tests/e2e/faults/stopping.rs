//! A stop that waits for nothing still closes the books.

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::site::{Site, WAYS};
use crate::support::eventually;

#[tokio::test]
async fn sigint_under_load_gives_each_held_request_its_outcome_and_notes_the_last_record() {
    let site = Site::new(json!({})).await;
    for round in 1..=3 {
        let agent = site.start().await;
        let held = join_all(WAYS.map(|way| agent.send(way, "/held/a")));
        let load = async |way| {
            for _ in 0..500 {
                let Ok(()) = agent.send(way, "/open/a").await else { return };
            }
        };
        let stop = async {
            eventually("both held requests", async || (site.rig.queue().await.len() == 2).then_some(()))
                .await;
            let interrupt = async {
                agent.passes("/open/b").await;
                agent.reeve.signal(Signal::INT);
            };
            tokio::join!(join_all([WAYS, WAYS].concat().into_iter().map(load)), interrupt);
        };
        assert!(tokio::join!(held, stop).0.iter().all(Result::is_err));
        assert!(agent.reeve.exited().await.success());
        let is_outcome =
            |it: &&Value| it["verdict"] == "deny" && it["reason"].to_string().contains("Reeve stopped");
        assert_eq!(site.rig.records().iter().filter(is_outcome).count(), 2 * round);
    }

    let files = std::fs::read_dir(site.rig.path("state/audit")).unwrap().map(|file| file.unwrap().path());
    let heads =
        files.filter(|path| path.extension().unwrap() == "head").map(|path| std::fs::read(path).unwrap());
    let noted = heads.map(|head| serde_json::from_slice::<Value>(&head).unwrap()["seq"].as_u64().unwrap());
    assert_eq!(noted.sum::<u64>(), site.rig.records().len() as u64);
    site.assert_accounted_for(&["/open"]).await;
}
