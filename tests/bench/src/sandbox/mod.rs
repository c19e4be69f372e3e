//! What the native sandbox adds to a start, to work on files, and to a new connection.

mod containers;
mod job;
mod microvm;
mod pod;
mod turns;

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::thread;

use anyhow::{Context, ensure};
use serde_json::json;

use self::job::median_micros;
pub(crate) use self::job::time_connections;
pub(crate) use self::turns::run_steps;
use self::turns::{Runner, Step};
use crate::Options;
use crate::stage::{Stage, built};
use crate::table::Row;

const BUBBLEWRAP: &str = "--unshare-all --ro-bind / / --proc /proc --dev /dev --die-with-parent true";
/// It leaves private folders out, which root can read outside the sandbox but not inside.
const FIND: &str = "find /usr/share -type d ! -perm -o=rx -prune -o -type f -size +1 -print | grep -c .";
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
    let workload = |words: &[&str], is_confined| match is_confined {
        true => confined(&[&[own_path], words].concat()),
        false => Ok(in_work(&stage, stage.command(&own, words))),
    };
    let (calls, millis) = (format!("--calls={}", options.calls), format!("--millis={}", options.millis));
    let connect = |target: &str, is_confined| {
        let output = workload(&[&calls, &millis, "connect", target], is_confined)?.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        anyhow::Ok(String::from_utf8(output.stdout)?.trim().parse::<f64>()?)
    };
    let (named, direct) = (format!("{HOST}:{PORT}"), server.to_string());
    ensure!(connect(&format!("{HOST}:{}", PORT + 1), true).is_err(), "the sandbox refused nothing");

    let mut bubblewrap = stage.command("bwrap".as_ref(), &BUBBLEWRAP.split(' ').collect::<Vec<_>>());
    let starts = [&mut bubblewrap, &mut confined(&["true"])?];
    let mut rows =
        vec![compare_starts(options, "`reeve run -- true`, ms", "bubblewrap", starts)?.at_most(2.0)];
    let find = vec![["sh", "-c", FIND].map(String::from).into()];
    for (work, steps, rounds) in [("`find` over /usr/share", find, 21), ("A C build", build(options), 5)] {
        let work = format!("{work} in the sandbox, ms");
        let runner = |is_confined| Runner::start(workload(&["steps"], is_confined)?);
        let rounds = options.calls.min(rounds) as usize;
        let runs =
            options.repeat(&work, || turns::median_round([runner(true)?, runner(false)?], &steps, rounds))?;
        rows.push(Row::beside(work, "unconfined", runs).at_most(1.05));
    }
    let work = "New connection from the sandbox: added, µs";
    let runs = options.repeat(work, || Ok(connect(&named, true)? - connect(&direct, false)?))?;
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
    let mut commands = [confined, bare];
    let runs = options.repeat(work, || {
        let micros = median_micros(options, |side| job::succeed(commands[side]).map(drop))?;
        Ok(micros.map(|micros| micros / 1e3))
    })?;
    Ok(Row::beside(work, name, runs))
}

fn sources(options: &Options) -> impl Iterator<Item = String> {
    (0..options.calls.min(20)).map(|n| format!("f{n}"))
}

/// As `make` would run it.
fn build(options: &Options) -> Vec<Step> {
    let compile = sources(options).map(|name| format!("cc -fPIC -c {name}.c"));
    let link = sources(options).fold("cc -shared".to_owned(), |link, name| format!("{link} {name}.o"));
    compile.chain([link]).map(|line| line.split(' ').map(String::from).collect()).collect()
}

fn in_work(stage: &Stage, mut command: Command) -> Command {
    command.current_dir(stage.path("work"));
    command
}

fn furnish(stage: &Stage, server: SocketAddr, options: &Options) -> anyhow::Result<()> {
    std::fs::create_dir(stage.path("work"))?;
    for name in sources(options) {
        let source = format!(
            "#include <stdio.h>\n#include <stdlib.h>\nint {name}(void) {{ return puts(getenv(\"A\")); }}"
        );
        stage.write(&format!("work/{name}.c"), source)?;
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
