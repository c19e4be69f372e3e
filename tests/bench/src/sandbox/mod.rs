//! What the native sandbox adds to a start, to work on files, and to a new connection.

mod containers;
mod job;
mod microvm;
mod pod;

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::thread;

use anyhow::{Context, ensure};
use serde_json::json;

pub(crate) use self::job::Job;
use self::job::median_micros;
use crate::Options;
use crate::stage::{Stage, built};
use crate::table::Row;

const BUBBLEWRAP: &str = "--unshare-all --ro-bind / / --proc /proc --dev /dev --die-with-parent true";
const HOST: &str = "db.bench.test";
const PORT: u16 = 5432;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let (stage, server) = (Stage::new()?, echo_server()?);
    furnish(&stage, server, options)?;
    let own = std::env::current_exe()?;
    let confined = |words: &[&str]| {
        let run = ["run", "--config=../reeve.yaml", "--"];
        anyhow::Ok(in_work(&stage, stage.command(&built("reeve")?, &[&run, words].concat())))
    };
    let own_path = own.to_str().context("the benchmark's path is not UTF-8")?;
    let calls = format!("--calls={}", options.calls);
    let timed = |name, target: &str, is_confined, millis: u64| {
        let millis = format!("--millis={millis}");
        let words = [own_path, &calls, &millis, "job", name, target];
        let output =
            if is_confined { confined(&words)? } else { in_work(&stage, stage.command(&own, &words[1..])) }
                .output()?;
        ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        anyhow::Ok(String::from_utf8(output.stdout)?.trim().parse::<f64>()?)
    };
    let job = |name, target: &str, is_confined| timed(name, target, is_confined, options.millis);
    let (named, direct) = (format!("{HOST}:{PORT}"), server.to_string());
    ensure!(job("connect", &format!("{HOST}:{}", PORT + 1), true).is_err(), "the sandbox refused nothing");

    let mut bubblewrap = stage.command("bwrap".as_ref(), &BUBBLEWRAP.split(' ').collect::<Vec<_>>());
    let starts = [&mut bubblewrap, &mut confined(&["true"])?];
    let mut rows =
        vec![compare_starts(options, "`reeve run -- true`, ms", "bubblewrap", starts)?.at_most(2.0)];
    for (work, name, target, pairs) in
        [("`find` over /usr/share", "find", "/usr/share", 15), ("A C build", "build", ".", 3)]
    {
        let work = format!("{work} in the sandbox, ms");
        let once = |is_confined| anyhow::Ok(timed(name, target, is_confined, 1)? / 1e3);
        let runs = options.repeat(&work, || median_pair(options.calls.min(pairs), once))?;
        rows.push(Row::beside(work, "unconfined", runs).at_most(1.05));
    }
    let work = "New connection from the sandbox: added, µs";
    let runs =
        options.repeat(work, || Ok(job("connect", &named, true)? - job("connect", &direct, false)?))?;
    rows.push(Row::alone(work, runs).at_most(300.0));
    Ok(rows)
}

/// A row for each engine that `scripts/backends` has started.
pub(crate) fn measure_backends(options: &Options) -> anyhow::Result<Vec<Row>> {
    let stage = Stage::new()?;
    furnish(&stage, echo_server()?, options)?;
    let mut rows = containers::start(options, &stage).context("a container")?;
    rows.extend(microvm::start(options, &stage).context("the MicroVM")?);
    rows.extend(pod::start(options, &stage).context("the pod")?);
    ensure!(!rows.is_empty(), "no engine is up: run this suite under scripts/backends");
    Ok(rows)
}

/// In milliseconds.
fn compare_starts(
    options: &Options,
    work: &str,
    name: &str,
    [bare, confined]: [&mut Command; 2],
) -> anyhow::Result<Row> {
    let millis = |command: &mut Command| anyhow::Ok(median_micros(options, || job::succeed(command))? / 1e3);
    Ok(Row::beside(work, name, options.repeat(work, || Ok([millis(confined)?, millis(bare)?]))?))
}

/// Confined and not, by turns, and of those the pair with the median ratio. A shared machine's speed moves by more
/// within a second than a sandbox costs.
fn median_pair(count: u32, time: impl Fn(bool) -> anyhow::Result<f64>) -> anyhow::Result<[f64; 2]> {
    let mut pairs =
        (0..count).map(|_| Ok([time(true)?, time(false)?])).collect::<anyhow::Result<Vec<_>>>()?;
    pairs.sort_by(|[a, b], [c, d]| (a / b).total_cmp(&(c / d)));
    Ok(pairs[pairs.len() / 2])
}

fn in_work(stage: &Stage, mut command: Command) -> Command {
    command.current_dir(stage.path("work"));
    command
}

fn furnish(stage: &Stage, server: SocketAddr, options: &Options) -> anyhow::Result<()> {
    std::fs::create_dir(stage.path("work"))?;
    for n in 0..options.calls.min(20) {
        let source = format!(
            "#include <stdio.h>\n#include <stdlib.h>\nint f{n}(void) {{ return puts(getenv(\"A\")); }}"
        );
        stage.write(&format!("work/f{n}.c"), source)?;
    }
    let readable = json!(["/usr", "/bin", "/lib", "/etc", "/proc", std::env::current_exe()?]);
    let endpoints = json!([{"host": HOST, "port": PORT, "protocol": "tcp"}]);
    let policy = json!({
        "version": 1,
        "filesystem_policy": {"include_workdir": true, "read_only": readable},
        "network_policies": {"db": {"binaries": [{"path": "/**/reeve-bench"}], "endpoints": endpoints}},
    });
    stage.write("policy.yaml", policy)?;
    stage.write("reeve.yaml", json!({"version": 1, "policy": "policy.yaml", "hosts": {HOST: server}}))
}

/// Answers one byte on each connection, until this process ends.
fn echo_server() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr();
    thread::spawn(move || {
        for mut client in listener.incoming().map_while(Result::ok) {
            client.read_exact(&mut [0]).and_then(|()| client.write_all(b"x")).ok();
        }
    });
    address
}
