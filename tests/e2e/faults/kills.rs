//! `kill -9`, a hundred times, under load and in the middle of an approval.

use std::collections::HashSet;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use jsonrpsee::core::client::Client;
use reeve_control::{ControlClient, DeskClient, Kind, Pending, StateDir, Term, socket};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::site::{Agent, Site, WAYS, Way};
use crate::support::{eventually, in_time, until};

const KILLS: usize = 100;
const SEED: u64 = 0x5eed;
/// For each upstream.
const LOADERS: usize = 3;
/// All together stay below the records that a subscriber may fall behind by.
const MAX_REQUESTS_OF_A_LOADER: usize = 150;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Yes {
    Proposal,
    HeldCallOnce,
    HeldCallAlways,
}

struct Round {
    way: Way,
    yes: Yes,
    mark: String,
    id: String,
    /// Whether the operator was told that it was approved.
    was_told: bool,
}

async fn desk(site: &Site) -> Client {
    let [path] = socket::list(&StateDir::new(site.rig.path("state"))).await.unwrap().try_into().unwrap();
    socket::connect(&path).await.unwrap()
}

/// Each request has a name of its own, which its record has too. It ends with the instance.
async fn load(agent: &Agent, way: Way, name: String, answered: &AtomicU32) {
    for count in 0..MAX_REQUESTS_OF_A_LOADER {
        let request = match way {
            Way::Gateway => agent.call(&format!("n{name}-{count}"), json!({})),
            _ => agent.request(way, &format!("/open/{name}-{count}")),
        };
        let Ok(response) = request.send().await else { return };
        response.bytes().await.ok();
        answered.fetch_add(1, Ordering::Relaxed);
    }
}

/// Approves `item` under load, and kills the instance at a moment that the dice choose. Returns whether the operator
/// was told that it is approved.
async fn approve_and_kill(
    agent: &Agent,
    desk: &Client,
    item: &Pending,
    term: Term,
    dice: &mut fastrand::Rng,
) -> bool {
    // Most of an approval is its proof, so half of the kills count from its record, which the writing follows.
    let (awaits_the_record, delay) =
        (dice.bool(), Duration::from_millis(2f64.powf(7.0 * dice.f64()) as u64 - 1));
    let answered = [AtomicU32::new(0), AtomicU32::new(0)];
    let loaders =
        (0..2 * LOADERS).map(|at| load(agent, WAYS[at % 2], format!("{}-{at}", item.id), &answered[at % 2]));
    let operator = async {
        until("the load", || answered.iter().all(|count| count.load(Ordering::Relaxed) > 0)).await;
        let mut records = desk.subscribe_events().await.unwrap();
        let kill = async {
            let is_answer = |record: &str| record.contains(r#""kind":"answer""#);
            while awaits_the_record
                && !is_answer(in_time("the answer", records.next()).await.unwrap().unwrap().get())
            {
            }
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            agent.reeve.signal(Signal::KILL);
        };
        tokio::join!(desk.approve(item.id.clone(), item.token.clone(), term, None), kill).0.is_ok()
    };
    let (_, was_told) = tokio::join!(join_all(loaders), operator);
    agent.reeve.exited().await;
    was_told
}

/// In the instance after the kill: the rule, the history and the queue agree. Returns whether the rule is in force.
async fn check_after(round: &Round, agent: &Agent, desk: &Client) -> bool {
    let Round { way, yes, mark, id, was_told } = round;
    let is_in_history = desk.history().await.unwrap().iter().any(|it| it.diff.contains(mark.as_str()));
    let is_in_force = desk.policies().await.unwrap()[0].yaml.contains(mark.as_str());
    assert_eq!(is_in_history, is_in_force, "{yes:?} {mark}");
    match yes {
        Yes::HeldCallOnce => assert!(!is_in_force, "{mark}"),
        _ => assert!(is_in_force || !was_told, "{mark} was approved, and is lost"),
    }
    if *yes == Yes::Proposal {
        assert_eq!(agent.send(*way, mark).await.is_ok(), is_in_force, "{mark}");
        let is_waiting = desk.pending().await.unwrap().iter().any(|item| item.id == *id);
        assert_eq!(is_waiting, !is_in_force, "{mark}");
        if is_waiting {
            desk.reject(id.clone(), String::new(), None).await.unwrap();
        }
    }
    is_in_force
}

/// As a kill in the middle of a write would, which is too rare to wait for.
fn tear_a_last_line(site: &Site, instance: &str) {
    let files = std::fs::read_dir(site.rig.path("state/audit")).unwrap().map(|file| file.unwrap().path());
    let last = files.filter(|path| path.to_string_lossy().contains(&format!("{instance}-"))).max().unwrap();
    write!(std::fs::File::options().append(true).open(last).unwrap(), r#"{{"version":1,"time":"20"#).unwrap();
}

#[tokio::test]
async fn a_hundred_kills_under_load_and_during_approvals_lose_nothing_and_let_nothing_through() {
    let site = Site::new(json!({"audit": {"max_file_bytes": "16KiB"}})).await;
    let mut dice = fastrand::Rng::with_seed(SEED);
    let (mut rounds, mut in_force) = (Vec::<Round>::new(), Vec::new());
    for number in 0..=KILLS {
        let agent = site.start().await;
        let desk = desk(&site).await;
        if let Some(last) = rounds.last()
            && check_after(last, &agent, &desk).await
        {
            in_force.push(last.id.clone());
        }
        if number == KILLS {
            agent.passes("/open/after").await;
            break;
        }
        let instance = desk.status().await.unwrap().id;
        let yes = dice.choice([Yes::Proposal, Yes::HeldCallOnce, Yes::HeldCallAlways]).unwrap();
        let way = dice.choice(WAYS).unwrap();
        let mark = format!("/{}/round-{number}-", if yes == Yes::Proposal { "closed" } else { "held" });
        let term = if yes == Yes::HeldCallOnce { Term::Once } else { Term::Always };
        let operator = async {
            let id = match yes {
                Yes::Proposal => agent.propose(way, &mark).await,
                _ => {
                    let is_held = |item: &Pending| item.kind == Kind::Call;
                    eventually("the held call", async || {
                        desk.pending().await.unwrap().into_iter().find(is_held)
                    })
                    .await
                    .id
                }
            };
            let item = desk.show(id).await.unwrap();
            (approve_and_kill(&agent, &desk, &item, term, &mut dice).await, item.id)
        };
        let held = async { yes != Yes::Proposal && agent.send(way, &mark).await.is_ok() };
        let ((was_told, id), _) = tokio::join!(operator, held);
        rounds.push(Round { way, yes, mark, id, was_told });
        if number % 25 == 0 {
            tear_a_last_line(&site, &instance);
        }
    }

    let report = site.rig.reports(&["audit", "verify"]).await;
    let warnings = report["warnings"].as_array().unwrap();
    assert!(report["instances"] == KILLS + 1 && warnings.len() >= 4, "{report}");
    assert!(warnings.iter().all(|it| it["problem"].as_str().unwrap().contains("torn")), "{report}");
    let events = site.rig.says(&["events", "--output", "json"]).await;
    let records: Vec<Value> = events.lines().map(|line| line.parse().unwrap()).collect();
    let having = |key: &str, value: &str, wanted: &str| -> HashSet<&str> {
        records.iter().filter(|it| it[key] == value).filter_map(|it| it[wanted].as_str()).collect()
    };
    let (allowed, approved) =
        (having("verdict", "allow", "target"), having("answer", "approved", "approval"));

    let (calls, [texts, paths]) = (site.server.requests("tools/call"), site.arrivals());
    let tools = calls.iter().map(|call| call.body["params"]["name"].as_str().unwrap());
    for name in tools.chain(paths.iter().map(String::as_str)) {
        assert!(allowed.contains(name), "{name} is not on record");
    }
    let released = having("verdict", "allow", "approval");
    for Round { yes, mark, id, was_told, .. } in &rounds {
        let runs = texts.iter().chain(&paths).filter(|seen| *seen == mark).count();
        assert!(runs <= 1, "{mark} ran {runs} times");
        let has_counted = runs > 0 || *was_told || in_force.contains(id);
        assert!(!has_counted || approved.contains(id.as_str()), "{mark} has no answer on record");
        assert!(
            runs == 0 || *yes == Yes::Proposal || released.contains(id.as_str()),
            "{mark} is not on record"
        );
    }
    let told = rounds.iter().filter(|round| round.was_told).count();
    let begun = rounds.iter().filter(|round| approved.contains(round.id.as_str())).count();
    let requests = calls.len() + paths.len();
    println!(
        "{requests} requests; {told} kills after an answer, {} inside one, {} before",
        begun - told,
        KILLS - begun
    );
    assert!(0 < begun && begun < KILLS, "the kills all fell on one side of the answer's record");
}
