//! The time and memory of `reeve-prover check`, from the start of its process to the end.

use std::fmt::Write;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::stage::{Stage, built};
use crate::table::Row;
use crate::{Options, usage};

const DENIES: usize = 200;
const CHECK: [&str; 5] = ["check", "candidate.yaml", "--boundary", "boundary.yaml", "--timeout=100s"];
const TYPICAL: &str = "version: 1
include: ['preset:github-read-only', 'preset:pypi', 'preset:npm', 'preset:anthropic']
tool_policies:
  files:
    rules: [{ allow: { tool: { any: [read_file, list] }, arguments: { path: { under: FOLDER } } } }]
    deny_rules: [{ tool: '*', arguments: { '**': { path_glob: '**/.env' } } }]
";

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let prove = |case: &str, [candidate, boundary]: [String; 2], is_within| {
        let (stage, work) = (Stage::new()?, format!("Proof, {case}, ms").replace(" 1 hosts", " one host"));
        stage.write("candidate.yaml", candidate)?;
        stage.write("boundary.yaml", boundary)?;
        let runs = options.repeat(&work, || time(&stage, is_within))?;
        anyhow::Ok((Row::alone(work, runs.clone()), stage, runs))
    };
    let typical = ["/srv/docs", "/srv"].map(|folder| TYPICAL.replace("FOLDER", folder));
    let mut rows = vec![prove("four presets and a server", typical, true)?.0.at_most(50.0)];
    let mut on_one_host = Vec::new();
    for (rules, share) in [100, 10, 1].map(|share| ((options.rules as usize).div_ceil(share), share)) {
        for hosts in [1, 100] {
            let pair = [true, false].map(|is_candidate| policy(rules, hosts, is_candidate));
            let (row, _, runs) = prove(&format!("{rules} rules on {hosts} hosts"), pair, true)?;
            on_one_host.extend((hosts == 1).then_some(runs));
            rows.push(if share < 100 { row.at_most(10_000.0 / share as f64) } else { row });
        }
    }
    let rules = options.rules as usize;
    let growth = on_one_host[2].iter().zip(&on_one_host[1]).map(|(large, small)| [*large, *small]);
    let work = format!("Proof, growth to {rules} rules on one host, ms");
    rows.push(Row::beside(work, "a tenth of the rules", growth).at_most(12.0));
    let short = [policy(rules, 1, true), policy(rules - 1, 1, false)];
    let (row, stage, _) = prove(&format!("{rules} rules, one of them outside"), short, false)?;
    rows.extend([
        row,
        Row::alone("The same: peak memory in one more run, MiB", [peak_memory(&stage)?]).at_most(500.0),
    ]);
    Ok(rows)
}

/// No rule of the candidate is spelled as the boundary's is, so nothing cancels out without being proved.
fn policy(rules: usize, hosts: usize, is_candidate: bool) -> String {
    let mut yaml =
        "version: 1\nnetwork_policies:\n  n:\n    binaries: [{ path: /usr/bin/gh }]\n    endpoints:\n"
            .to_owned();
    let (owner, below, ending) = if is_candidate { ("acme", "*/docs/*.md", "*") } else { ("*", "**", "") };
    for host in 0..hosts.min(rules) {
        let keys = "port: 443\n      protocol: rest\n      enforcement: enforce\n      rules:";
        let _ = writeln!(yaml, "    - host: api{host}.example.com\n      {keys}");
        for n in (host..rules).step_by(hosts) {
            let method = ["GET", "PUT", "POST"][n % 3];
            let _ = writeln!(
                yaml,
                "      - allow: {{ method: {method}, path: '/repos/{owner}/app{n}/v{}/{below}' }}",
                n % 7
            );
        }
        yaml += "      deny_rules:\n";
        for n in (host..DENIES).step_by(hosts) {
            let _ = writeln!(yaml, "      - {{ method: '*', path: '/repos/**/secret{n}x{ending}/**' }}");
        }
    }
    yaml
}

fn time(stage: &Stage, is_within: bool) -> anyhow::Result<f64> {
    let (mut command, start) = (stage.command(&built("reeve-prover")?, &CHECK), Instant::now());
    let output = command.output()?;
    let elapsed = start.elapsed();
    let said = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.code() == Some(i32::from(!is_within)), "a wrong answer: {said}");
    Ok(elapsed.as_secs_f64() * 1e3)
}

/// Of the process that proves. It is read every millisecond, in a run that is not timed.
fn peak_memory(stage: &Stage) -> anyhow::Result<f64> {
    let mut check =
        stage.command(&built("reeve-prover")?, &CHECK).stdout(std::process::Stdio::null()).spawn()?;
    let (mut workers, mut peak) = (Vec::new(), 0_f64);
    while check.try_wait()?.is_none() {
        if workers.is_empty() {
            workers = usage::children_except(check.id(), "")?;
        }
        peak = workers.iter().filter_map(|pid| usage::peak_resident_mib(*pid).ok()).fold(peak, f64::max);
        thread::sleep(Duration::from_millis(1));
    }
    Ok(peak)
}
