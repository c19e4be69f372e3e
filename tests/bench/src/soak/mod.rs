//! A long mixed load, after which Reeve must have let go of all that it took.

mod clients;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use self::clients::Tally;
use crate::mcp::setup::SERVER_PROGRAM;
use crate::stage::{PLACEHOLDER, Stage, built};
use crate::table::Row;
use crate::web::origin::Origin;
use crate::web::proxy::Way;
use crate::web::rules::{PATH, Rules};
use crate::web::{HOST, Legs};
use crate::{Options, usage};

/// The allocator keeps some of what it has had. So memory may end at this multiple of the baseline, and this many MiB.
const TOLERANCE: (f64, f64) = (1.1, 4.0);
/// How long after the last session is due to expire all must be gone.
const PATIENCE: Duration = Duration::from_secs(60);
/// Reeve gives its free memory back every 5 s.
const TRIMMED: Duration = Duration::from_secs(6);
/// The least that a soak which is longer warms up for.
const WARM_UP: Duration = Duration::from_secs(30);
const PLAIN_HOST: &str = "plain.bench.test";

struct Soak {
    stage: Stage,
    pid: u32,
    address: String,
    tunnel: Way,
    origins: [Origin; 2],
    remote: String,
    pause: Duration,
    reloads: AtomicUsize,
}

#[derive(Debug, Clone, Copy)]
struct Reading {
    mebibytes: f64,
    descriptors: usize,
    sockets: usize,
    children: usize,
}

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let length = Duration::from_secs(options.seconds);
    let soak = Soak::start(options)?;
    let cold = soak.read()?;
    eprintln!("warming up: {cold:?}");
    let (warm_up, _) = soak.load(options.clients, (length / 5).max(length.min(WARM_UP)))?;
    soak.rest(|now| now.children <= cold.children && now.sockets <= cold.sockets)?;
    thread::sleep(TRIMMED);
    let baseline = soak.read()?;
    eprintln!("soaking: {baseline:?}");
    let (tally, peak) = soak.load(options.clients, length)?;
    let allowed = baseline.mebibytes * TOLERANCE.0 + TOLERANCE.1;
    let is_back = |now: &Reading| {
        now.children <= cold.children && now.descriptors <= baseline.descriptors && now.mebibytes <= allowed
    };
    let end = soak.rest(is_back).with_context(|| format!("after {baseline:?} and a peak of {peak:?}"))?;
    soak.confirm(warm_up.fetches + tally.fetches, warm_up.calls + tally.calls)?;

    let counts = [
        ("REST requests", tally.fetches),
        ("tool calls", tally.calls),
        ("denials", tally.denials),
        ("connections", tally.connections),
        ("sessions", tally.sessions),
        ("reloads, warm-up included", soak.reloads.load(Ordering::Relaxed)),
    ];
    let mut rows = Vec::from(counts.map(|(what, count)| Row::alone(format!("Soak: {what}"), [count as f64])));
    for (when, at) in [("cold", cold), ("baseline", baseline), ("peak", peak), ("end", end)] {
        let figures = [
            ("memory, MiB", at.mebibytes),
            ("descriptors", at.descriptors as f64),
            ("children", at.children as f64),
        ];
        rows.extend(figures.map(|(what, figure)| Row::alone(format!("Soak, {when}: {what}"), [figure])));
    }
    Ok(rows)
}

impl Soak {
    fn start(options: &Options) -> anyhow::Result<Self> {
        usage::raise_open_files()?;
        let pause = Duration::from_millis(options.pause);
        let mut stage = Stage::lasting(3 * Duration::from_secs(options.seconds) + 20 * pause + 5 * PATIENCE)?;
        stage.spawn(&built(SERVER_PROGRAM)?, &["--transport=http"])?;
        let (remote, origins) =
            (stage.address_of(SERVER_PROGRAM)?, [Origin::start(Legs::Plain)?, Origin::start(Legs::Tls)?]);
        stage.write("origin-ca.pem", &origins[1].identity.authority)?;
        let (address, tunnel, reloads) = (String::new(), Way::Route, 0.into());
        let mut soak = Soak { stage, pid: 0, address, tunnel, origins, remote, pause, reloads };
        soak.configure(0)?;
        (soak.pid, soak.address) = soak.stage.serve()?;
        soak.tunnel = Way::to(&soak.stage, Legs::Tls)?;
        Ok(soak)
    }

    fn idle_timeout(&self) -> Duration {
        3 * self.pause + Duration::from_secs(5)
    }

    /// Each edition has another policy, and every tenth restarts the stdio servers.
    fn configure(&self, edition: usize) -> anyhow::Result<()> {
        let (command, env) =
            ([built(SERVER_PROGRAM)?], json!({"TOKEN": PLACEHOLDER, "EDITION": edition / 10}));
        let endpoints = json!([{"host": HOST, "port": 443}, {"host": PLAIN_HOST, "port": 80}]);
        let credentials = json!({"TOKEN": {"env": "BENCH_TOKEN"}});
        let config = json!({
            "version": 1, "policy": "policy.yaml", "upstream_ca": "origin-ca.pem",
            "hosts": {PLAIN_HOST: self.origins[0].address, HOST: self.origins[1].address},
            "routes": {"api": format!("http://{PLAIN_HOST}")},
            "servers": {
                "own": {"command": command, "env": env},
                "shared": {"command": command, "env": env, "shared": true},
                "remote": {"url": format!("http://{}/mcp", self.remote)},
            },
            "providers": {"p": {"credentials": credentials, "endpoints": endpoints, "servers": ["own", "shared"]}},
            // A busy machine can take long over the lists of twenty children that restart at once.
            "limits": {"idle_timeout": format!("{}ms", self.idle_timeout().as_millis()), "list_timeout": "60s"},
        });
        let mut policy = Rules::OnOneEndpoint(20 + edition % 7).policy(443);
        let mut plain = policy["network_policies"]["api"].clone();
        (plain["endpoints"][0]["host"], plain["endpoints"][0]["port"]) = (PLAIN_HOST.into(), 80.into());
        policy["network_policies"]["plain"] = plain;
        let rules = json!({"rules": [{"allow": {"tool": {"any": ["echo", format!("edition{edition}")]}}}]});
        policy["tool_policies"] = json!({"own": rules, "shared": rules, "remote": rules});
        self.stage.replace("policy.yaml", policy)?;
        self.stage.replace("reeve.yaml", config)
    }

    /// Returns what the clients did, and the most that Reeve held of each thing meanwhile.
    fn load(&self, clients: u32, length: Duration) -> anyhow::Result<(Tally, Reading)> {
        let (end, has_failed) = (Instant::now() + length, &AtomicBool::new(false));
        let goes_on = &|| Instant::now() < end && !has_failed.load(Ordering::Relaxed);
        thread::scope(|scope| {
            let client = |number| {
                scope.spawn(move || {
                    let outcome = clients::run(self, number, clients, goes_on);
                    has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
                    outcome.with_context(|| format!("client {number}"))
                })
            };
            let clients: Vec<_> = (0..clients).map(client).collect();
            let mut peak = self.read()?;
            while goes_on() {
                self.configure(self.reloads.fetch_add(1, Ordering::Relaxed) + 1)?;
                kill_process(Pid::from_raw(self.pid.cast_signed()).context("no process")?, Signal::HUP)?;
                thread::sleep(self.pause);
                peak = peak.max(self.read()?);
            }
            let tallies =
                clients.into_iter().map(|client| client.join().map_err(|_| anyhow!("a client panicked"))?);
            Ok((tallies.sum::<anyhow::Result<Tally>>()?, peak))
        })
    }

    /// Waits for the sessions that were abandoned to expire, and for `is_back` to hold.
    fn rest(&self, is_back: impl Fn(&Reading) -> bool) -> anyhow::Result<Reading> {
        let deadline = Instant::now() + self.idle_timeout() + PATIENCE;
        loop {
            thread::sleep(Duration::from_millis(250));
            match self.read()? {
                now if is_back(&now) => return Ok(now),
                now => ensure!(Instant::now() < deadline, "with no client left, Reeve still has {now:?}"),
            }
        }
    }

    fn read(&self) -> anyhow::Result<Reading> {
        let descriptors = usage::descriptors(self.pid)?;
        Ok(Reading {
            mebibytes: usage::anonymous_mib(self.pid)?,
            sockets: descriptors.iter().filter(|it| it.starts_with("socket:")).count(),
            descriptors: descriptors.len(),
            children: usage::children_except(self.pid, "")?.len(),
        })
    }

    fn confirm(&self, fetches: usize, calls: usize) -> anyhow::Result<()> {
        let authorised: usize = self.origins.iter().map(Origin::take_authorised).sum();
        let audited = [self.stage.audited_calls(PATH)?, self.stage.audited_calls("echo")?];
        ensure!(
            authorised == fetches,
            "{fetches} requests were allowed, and {authorised} carried the secret"
        );
        // A call that a reload overtakes is judged, and recorded, again.
        ensure!(
            audited[0] == fetches && audited[1] >= calls,
            "of {fetches} and {calls}, {audited:?} were audited"
        );
        let status: Value = self.stage.reeve(&["ps", "--output=json"])?.parse()?;
        ensure!(
            status[0]["reloads"] != 0 && status[0]["reload_error"].is_null(),
            "a reload failed: {status}"
        );
        self.stage.reeve(&["audit", "verify"]).map(drop)
    }
}

impl Reading {
    fn max(self, other: Reading) -> Reading {
        Reading {
            mebibytes: self.mebibytes.max(other.mebibytes),
            descriptors: self.descriptors.max(other.descriptors),
            sockets: self.sockets.max(other.sockets),
            children: self.children.max(other.children),
        }
    }
}
