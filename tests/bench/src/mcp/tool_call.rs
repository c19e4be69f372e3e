//! The latency and CPU that Reeve adds to a `tools/call`.

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::json;

use super::client::Client;
use super::setup::{self, MAX_TIMES, Wire};
use crate::stage::{PLACEHOLDER, SECRET, Stage};
use crate::stats::quantile;
use crate::table::Row;
use crate::{Options, usage};

/// Its name, how the client reaches Reeve, and how Reeve (or the direct client) reaches the server.
const PATHS: [(&str, Wire, Wire); 3] = [
    ("stdio to stdio", Wire::Stdio, Wire::Stdio),
    ("HTTP to stdio", Wire::Http, Wire::Stdio),
    ("HTTP to HTTP", Wire::Http, Wire::Http),
];
/// The argument that the rule judges, 32 bytes long. The result repeats it.
const TEXT: &str = "/srv/docs/report/2026/summary.md";
const MEBIBYTE: usize = (1 << 20) / TEXT.len();

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (path, door, wire) in PATHS {
        let work = format!("`tools/call`, {path}: added at the median, µs");
        let runs = options.repeat(&work, || compare(options, door, wire, 1))?;
        let median = Row::alone(work, runs.iter().map(|run| run[0]));
        rows.push(if wire == Wire::Stdio { median.at_most(100.0) } else { median });
        rows.push(Row::alone("The same: added at p99, µs", runs.iter().map(|run| run[1])));
        rows.push(Row::alone("The same: CPU, µs", runs.iter().map(|run| run[2])));
        let work = "The same with a result of 1 MiB: added at the median, µs";
        rows.push(Row::alone(work, options.repeat(work, || Ok(compare(options, door, wire, MEBIBYTE)?[0]))?));
    }
    Ok(rows)
}

pub(crate) fn beside_supergateway(options: &Options) -> anyhow::Result<Row> {
    let (work, budget) = ("`tools/call`, HTTP to stdio: CPU, µs", Duration::from_millis(options.millis));
    let runs = options.repeat(work, || {
        let [_, _, reeve] = compare(options, Wire::Http, Wire::Stdio, 1)?;
        let mut stage = Stage::new()?;
        let (mut client, pid) = setup::through_supergateway(&mut stage, &options.revision)?;
        // Long enough for Node to compile what is hot.
        run(&mut client, 1, options.calls, 3 * budget)?;
        let before = usage::cpu_time(pid)?;
        let calls = run(&mut client, 1, options.calls, budget)?.len();
        Ok([reeve, micros(usage::cpu_time(pid)?.saturating_sub(before)) / calls as f64])
    })?;
    Ok(Row::beside(work, "supergateway", runs).at_most(0.125))
}

/// One run directly and then one through Reeve, so that a drift in the machine's speed falls on both.
fn compare(options: &Options, door: Wire, wire: Wire, times: usize) -> anyhow::Result<[f64; 3]> {
    let budget = Duration::from_millis(options.millis);
    let warm_up = |client: &mut Client| run(client, times, options.calls.div_ceil(10), budget / 10);

    let mut stage = Stage::new()?;
    let mut client = setup::direct(&mut stage, &options.revision, wire)?;
    warm_up(&mut client)?;
    let mut direct = run(&mut client, times, options.calls, budget)?;
    drop(stage);

    let mut stage = Stage::new()?;
    let (mut client, reeve) = setup::through_reeve(&mut stage, &options.revision, door, wire)?;
    confirm_enforcement(&mut client)?;
    let unmeasured = warm_up(&mut client)?.len();
    let cpu_before = usage::cpu_time(reeve)?;
    let mut proxied = run(&mut client, times, options.calls, budget)?;
    let cpu = usage::cpu_time(reeve)?.saturating_sub(cpu_before);

    let (made, audited) = (unmeasured + proxied.len(), stage.audited_calls("repeat")?);
    ensure!(audited == made, "{made} calls were made, and {audited} were audited");

    let [median, p99] =
        [0.5, 0.99].map(|fraction| quantile(&mut proxied, fraction) - quantile(&mut direct, fraction));
    Ok([median, p99, micros(cpu) / proxied.len() as f64])
}

/// Calls until either bound is reached, checks every answer, and returns the latencies.
fn run(client: &mut Client, times: usize, calls: u32, budget: Duration) -> anyhow::Result<Vec<f64>> {
    let expected = TEXT.repeat(times);
    let (start, mut latencies) = (Instant::now(), Vec::new());
    for _ in 0..calls {
        let (answer, latency) = client.call("repeat", json!({"text": TEXT, "times": times}))?;
        ensure!(answer == expected, "a wrong answer: {answer:.300}");
        latencies.push(micros(latency));
        if start.elapsed() > budget {
            break;
        }
    }
    Ok(latencies)
}

/// Shows that the instance being measured applies the argument rule and looks for the secret.
fn confirm_enforcement(client: &mut Client) -> anyhow::Result<()> {
    for (text, times) in [("/etc/passwd", 1), (TEXT, MAX_TIMES + 1)] {
        let (answer, _) = client.call("repeat", json!({"text": text, "times": times}))?;
        ensure!(answer.starts_with("Denied by policy:"), "the argument rule is not in force: {answer:.300}");
    }
    ensure!(client.call("echo", json!({"text": SECRET}))?.0 == PLACEHOLDER, "the secret is not being hidden");
    Ok(())
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}
