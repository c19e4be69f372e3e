//! Jobs that are short enough to be timed again and again.

use std::io::{Read, Write};
use std::net::ToSocketAddrs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use crate::stats::quantile;
use crate::{Options, http};

/// Each closed connection holds a port for a minute.
const MAX_REPEATS: u32 = 2000;

/// The median time of a connection, in microseconds. It is the workload, so the sandbox's start is no part of it.
pub(crate) fn time_connections(target: &str, options: &Options) -> anyhow::Result<f64> {
    let address = target.to_socket_addrs()?.next().context("the name has no address")?;
    let [micros] = median_micros(options, |_| {
        let mut socket = http::dial(address)?;
        Ok(socket.write_all(b"x").and_then(|()| socket.read_exact(&mut [0]))?)
    })?;
    Ok(micros)
}

/// Does each of `N` jobs by turns. The first turn is not counted.
pub(super) fn median_micros<const N: usize>(
    options: &Options,
    mut work: impl FnMut(usize) -> anyhow::Result<()>,
) -> anyhow::Result<[f64; N]> {
    (0..N).try_for_each(&mut work)?;
    let end = Instant::now() + Duration::from_millis(options.millis);
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..options.calls.clamp(1, MAX_REPEATS) {
        for (job, samples) in samples.iter_mut().enumerate() {
            let start = Instant::now();
            work(job)?;
            samples.push(start.elapsed().as_secs_f64() * 1e6);
        }
        if Instant::now() >= end {
            break;
        }
    }
    Ok(samples.map(|mut samples| quantile(&mut samples, 0.5)))
}

/// What it printed.
pub(super) fn succeed(command: &mut Command) -> anyhow::Result<String> {
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
