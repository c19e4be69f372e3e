//! The real TUI in a pseudo-terminal: how soon it shows a denial, how soon its yes holds, and how it takes a flood.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use reeve_terminal::Terminal;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::origin::Origin;
use super::{HOST, Legs};
use crate::http::{Connection, dial};
use crate::stage::{Stage, built};
use crate::stats::quantile;
use crate::table::Row;
use crate::{Options, usage};

const RULES: usize = 100;
const APPROVALS: u32 = 5;
const DENIALS: u32 = 20;
const FLOOD_RATE: u32 = 10_000;
const CONNECTIONS: u32 = 4;

/// An instance with a boundary and the advisor on.
struct Scene {
    stage: Stage,
    address: String,
}

/// A client of the forward proxy.
struct Agent(Connection);

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let origin = Origin::start(Legs::Plain)?;
    let median = |samples: anyhow::Result<Vec<f64>>| samples.map(|mut samples| quantile(&mut samples, 0.5));
    let runs = options.repeat("the TUI", || {
        let scene = Scene::new(&origin)?;
        let (tui, mut agent) = (scene.tui()?, scene.agent()?);
        let approval =
            median((0..APPROVALS.min(options.calls)).map(|n| approval(&tui, &mut agent, n)).collect())?;
        Ok([
            median((0..DENIALS.min(options.calls)).map(|n| denial(&tui, &mut agent, n)).collect())?,
            approval,
        ])
    })?;
    let floods = options.repeat("the TUI in a flood", || flood(options, &origin))?;
    Ok(vec![
        Row::alone("TUI: from a request to its denial on screen, ms", runs.iter().map(|run| run[0])),
        Row::alone("TUI: from the key to the retry's success, ms", runs.iter().map(|run| run[1])),
        Row::alone("TUI in a flood: denials shown a second", floods.iter().map(|run| run[0])),
        Row::alone("The same: slowest key, ms", floods.iter().map(|run| run[1])),
        Row::alone("The same: its peak memory, MiB", floods.iter().map(|run| run[2])),
        Row::beside(
            "Denials a second, with a stopped TUI",
            "no TUI",
            floods.iter().map(|run| [run[4], run[3]]),
        ),
    ])
}

fn approval(tui: &Terminal, agent: &mut Agent, n: u32) -> anyhow::Result<f64> {
    let path = format!("/repos/acme/wanted{n}/readme");
    ensure!(agent.get(&path)? == "403", "{path} is allowed already");
    let rules = json!([{"allow": {"method": "GET", "path": path}}]);
    let rule = json!({"endpoints": [{"host": HOST, "port": 80, "protocol": "rest", "rules": rules}]});
    let proposal =
        json!({"intent_summary": "x", "operations": [{"addRule": {"ruleName": "r", "rule": rule}}]});
    let taken: Value =
        agent.send("POST", "policy.local", "/v1/proposals", &proposal.to_string())?.1.parse()?;
    let id = taken["accepted_chunk_ids"][0].as_str().with_context(|| format!("not taken: {taken}"))?;
    tui.wait_for("PROPOSAL")?;
    tui.press("w")?;
    tui.wait_for("Proved to stay within it")?;
    tui.wait_for_bold("A always")?;

    let start = Instant::now();
    tui.press("A")?;
    agent.send("GET", "policy.local", &format!("/v1/proposals/{id}/wait"), "")?;
    ensure!(agent.get(&path)? == "200", "the approval is not in force:\n{}", tui.text());
    let elapsed = millis(start);
    tui.wait_for("✓ approved")?;
    tui.press("1")?;
    tui.wait_for("┃ GET")?;
    Ok(elapsed)
}

fn denial(tui: &Terminal, agent: &mut Agent, n: u32) -> anyhow::Result<f64> {
    // Uneven, so that it falls anywhere between two frames.
    thread::sleep(Duration::from_millis((7 * n % 50).into()));
    let (path, start) = (format!("/repos/acme/refused{n}x"), Instant::now());
    ensure!(agent.get(&path)? == "403", "{path} is allowed");
    tui.wait_for(&path)?;
    Ok(millis(start))
}

fn flood(options: &Options, origin: &Origin) -> anyhow::Result<[f64; 5]> {
    let (scene, budget) = (Scene::new(origin)?, Duration::from_millis(options.millis));
    let pace = Duration::from_secs(CONNECTIONS.into()) / FLOOD_RATE;
    let (_, alone) = scene.load(options.calls, budget, Duration::ZERO)?;

    let scene = Scene::new(origin)?;
    let tui = scene.tui()?;
    let (start, mut slowest) = (Instant::now(), 0_f64);
    let (made, _) = thread::scope(|scope| {
        let load = scope.spawn(|| scene.load(options.calls, 3 * budget, pace));
        for (key, view) in [("3", "TIMES"), ("1", "Decisions")].into_iter().cycle() {
            let pressed = Instant::now();
            tui.press(key)?;
            tui.wait_for(view)?;
            slowest = slowest.max(millis(pressed));
            if load.is_finished() {
                break;
            }
            thread::sleep(Duration::from_millis(100));
        }
        load.join().map_err(|_| anyhow!("a client panicked"))?
    })?;
    let count = if made < 1000 { made.to_string() } else { format!("{},{:03}", made / 1000, made % 1000) };
    tui.wait_for(&format!(" {count} denied"))?;
    let (shown, memory) = (f64::from(made) / millis(start) * 1e3, usage::peak_resident_mib(tui.pid())?);

    kill_process(Pid::from_raw(tui.pid().cast_signed()).context("no process")?, Signal::STOP)?;
    Ok([shown, slowest, memory, alone, scene.load(options.calls, budget, Duration::ZERO)?.1])
}

fn millis(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

impl Scene {
    fn new(origin: &Origin) -> anyhow::Result<Self> {
        let policy = |paths: Vec<String>| {
            let rules: Vec<_> =
                paths.iter().map(|path| json!({"allow": {"method": "GET", "path": path}})).collect();
            let endpoint = json!({
                "host": HOST, "port": 80, "protocol": "rest", "enforcement": "enforce",
                "rules": rules, "deny_rules": [{"method": "*", "path": "/secrets/**"}],
            });
            json!({"version": 1, "network_policies": {"api": {"binaries": [{"path": "/**"}], "endpoints": [endpoint]}}})
        };
        let mut stage = Stage::new()?;
        stage.write(
            "policy.yaml",
            policy((0..RULES).map(|n| format!("/repos/acme/app{n}/*/docs/**")).collect()),
        )?;
        stage.write("boundary.yaml", policy(vec!["/repos/acme/**".into()]))?;
        let config = json!({
            "version": 1, "policy": "policy.yaml", "boundary": "boundary.yaml",
            "advisor": {"enabled": true}, "hosts": {HOST: origin.address},
        });
        stage.write("reeve.yaml", config)?;
        Ok(Scene { address: stage.serve()?.1, stage })
    }

    fn tui(&self) -> anyhow::Result<Terminal> {
        let tui = Terminal::run(&self.stage.command(&built("reeve")?, &["tui"]), 120, 40)?;
        tui.wait_for("1 instance ")?;
        Ok(tui)
    }

    fn agent(&self) -> anyhow::Result<Agent> {
        Ok(Agent(Connection::over(dial(&self.address)?)))
    }

    /// Each connection is denied at most once in `pace`, until either bound. Returns how often, in all and a second.
    fn load(&self, calls: u32, budget: Duration, pace: Duration) -> anyhow::Result<(u32, f64)> {
        let start = Instant::now();
        let ask = || {
            let (mut agent, mut made) = (self.agent()?, 0);
            while made == 0 || made < calls && start.elapsed() < budget {
                thread::sleep((pace * made).saturating_sub(start.elapsed()));
                ensure!(agent.get(&format!("/secrets/n{made}"))? == "403", "a secret is allowed");
                made += 1;
            }
            Ok(made)
        };
        let made: u32 = thread::scope(|scope| {
            let clients: Vec<_> = (0..CONNECTIONS).map(|_| scope.spawn(ask)).collect();
            let counts =
                clients.into_iter().map(|client| client.join().map_err(|_| anyhow!("a client panicked"))?);
            counts.sum::<anyhow::Result<_>>()
        })?;
        Ok((made, f64::from(made) / millis(start) * 1e3))
    }
}

impl Agent {
    /// Returns the status.
    fn get(&mut self, path: &str) -> anyhow::Result<String> {
        Ok(self.send("GET", HOST, path, "")?.0)
    }

    /// Returns the status and the body.
    fn send(&mut self, method: &str, host: &str, path: &str, body: &str) -> anyhow::Result<(String, String)> {
        let head = format!(
            "{method} http://{host}{path} HTTP/1.1\r\nhost: {host}\r\ncontent-length: {}",
            body.len()
        );
        self.0.send(format!("{head}\r\n\r\n{body}").as_bytes())?;
        let (head, mut body) = (self.0.head()?, Vec::new());
        self.0.body(&head, &mut body)?;
        Ok((head.start.split(' ').nth(1).unwrap_or_default().to_owned(), String::from_utf8(body)?))
    }
}
