//! `kill -9`, a hundred times, under load and in the middle of an approval.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jsonrpsee::core::client::Client;
use reeve_control::{ControlClient, DeskClient, Kind, Pending, StateDir, Term, socket};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::site::{Agent, Site, WAYS, Way};
use crate::support::{eventually, until};

const KILLS: usize = 100;
const SEED: u64 = 0x5eed;
/// For each upstream.
const LOADERS: usize = 3;
const MAX_REQUESTS_OF_A_LOADER: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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

/// Approves `item` under load, and kills the instance after `delay`, or else once it has answered. Returns how long
/// the answer took, if there was one.
async fn approve_and_kill(
    (agent, desk): (&Agent, &Client),
    item: &Pending,
    term: Term,
    delay: Option<Duration>,
) -> Option<Duration> {
    let answered = [AtomicU32::new(0), AtomicU32::new(0)];
    let loaders =
        (0..2 * LOADERS).map(|at| load(agent, WAYS[at % 2], format!("{}-{at}", item.id), &answered[at % 2]));
    let operator = async {
        until("the load", || answered.iter().all(|count| count.load(Ordering::Relaxed) > 0)).await;
        let started = Instant::now();
        let approval = async {
            desk.approve(item.id.clone(), item.token.clone(), term, None).await.map(|_| started.elapsed())
        };
        let Some(delay) = delay else {
            let took = approval.await.unwrap();
            agent.reeve.signal(Signal::KILL);
            return Some(took);
        };
        let kill = async {
            tokio::time::sleep(delay).await;
            agent.reeve.signal(Signal::KILL);
        };
        tokio::join!(approval, kill).0.ok()
    };
    let (_, took) = tokio::join!(join_all(loaders), operator);
    agent.reeve.exited().await;
    took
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
    let (mut dice, mut durations) = (fastrand::Rng::with_seed(SEED), HashMap::<Yes, Duration>::new());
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
        // From the approval's start until just after its end, going by the last one of its kind that ended.
        let share = 1.2 * dice.f64();
        let delay = durations.get(&yes).map(|took| took.mul_f64(share));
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
            (approve_and_kill((&agent, &desk), &item, term, delay).await, item.id)
        };
        let held = async { yes != Yes::Proposal && agent.send(way, &mark).await.is_ok() };
        let ((took, id), _) = tokio::join!(operator, held);
        durations.extend(took.map(|took| (yes, took)));
        rounds.push(Round { way, yes, mark, id, was_told: took.is_some() });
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
}
