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
use crate::table::{Row, Table};

const BUBBLEWRAP: &str = "--unshare-all --ro-bind / / --proc /proc --dev /dev --die-with-parent true";
const COLUMNS: &[&str] = &["without", "in `reeve run`", "added", "added, %"];
const HOST: &str = "db.bench.test";
const PORT: u16 = 5432;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Table> {
    let (stage, server) = (Stage::new()?, echo_server()?);
    furnish(&stage, server, options)?;
    let own = std::env::current_exe()?;
    let confined = |words: &[&str]| {
        let run = ["run", "--config=../reeve.yaml", "--"];
        anyhow::Ok(in_work(&stage, stage.command(&built("reeve")?, &[&run, words].concat())))
    };
    let own_path = own.to_str().context("the benchmark's path is not UTF-8")?;
    let (calls, millis) = (format!("--calls={}", options.calls), format!("--millis={}", options.millis));
    let job = |name, target: &str, is_confined| {
        let words = [own_path, &calls, &millis, "job", name, target];
        let output =
            if is_confined { confined(&words)? } else { in_work(&stage, stage.command(&own, &words[1..])) }
                .output()?;
        ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        anyhow::Ok(String::from_utf8(output.stdout)?.trim().parse::<f64>()?)
    };
    let (named, direct) = (format!("{HOST}:{PORT}"), server.to_string());
    ensure!(job("connect", &format!("{HOST}:{}", PORT + 1), true).is_err(), "the sandbox refused nothing");

    let mut bubblewrap = stage.command("bwrap".as_ref(), &BUBBLEWRAP.split(' ').collect::<Vec<_>>());
    let rows = vec![
        compare_starts(
            options,
            "`true`, against bubblewrap, ms",
            [&mut bubblewrap, &mut confined(&["true"])?],
        )?,
        compare(options, "`find` over /usr/share, ms", |is_confined| {
            Ok(job("find", "/usr/share", is_confined)? / 1e3)
        })?,
        compare(options, "a C build, ms", |is_confined| Ok(job("build", ".", is_confined)? / 1e3))?,
        compare(options, "a new connection, µs", |is_confined| {
            job("connect", if is_confined { &named } else { &direct }, is_confined)
        })?,
    ];
    Ok(Table { title: "The sandbox", columns: COLUMNS, rows })
}

/// A row for each engine that `scripts/backends` has started.
pub(crate) fn measure_backends(options: &Options) -> anyhow::Result<Table> {
    let stage = Stage::new()?;
    furnish(&stage, echo_server()?, options)?;
    let mut rows = containers::start(options, &stage).context("a container")?;
    rows.extend(microvm::start(options, &stage).context("the MicroVM")?);
    rows.extend(pod::start(options, &stage).context("the pod")?);
    ensure!(!rows.is_empty(), "no engine is up: run this suite under scripts/backends");
    Ok(Table { title: "Another backend", columns: COLUMNS, rows })
}

/// `time` takes whether it is to be confined. The two kinds of run alternate.
fn compare(
    options: &Options,
    case: &str,
    mut time: impl FnMut(bool) -> anyhow::Result<f64>,
) -> anyhow::Result<Row> {
    eprintln!("measuring the sandbox: {case}");
    let run = |_| {
        let (without, with) = (time(false)?, time(true)?);
        Ok([without, with, with - without, (with / without - 1.0) * 100.0])
    };
    let runs: anyhow::Result<Vec<_>> = (0..options.runs).map(run).collect();
    Ok(Row::of_runs(case.into(), &runs.with_context(|| case.to_owned())?))
}

/// In milliseconds.
fn compare_starts(options: &Options, case: &str, [bare, confined]: [&mut Command; 2]) -> anyhow::Result<Row> {
    compare(options, case, |is_confined| {
        Ok(median_micros(options, || job::succeed(if is_confined { confined } else { bare }))? / 1e3)
    })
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
