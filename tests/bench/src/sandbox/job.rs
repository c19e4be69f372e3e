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
    median_micros(options, || {
        let mut socket = http::dial(address)?;
        Ok(socket.write_all(b"x").and_then(|()| socket.read_exact(&mut [0]))?)
    })
}

/// The first time is not counted.
pub(super) fn median_micros(
    options: &Options,
    mut work: impl FnMut() -> anyhow::Result<()>,
) -> anyhow::Result<f64> {
    work()?;
    let (mut samples, end) = (Vec::new(), Instant::now() + Duration::from_millis(options.millis));
    while samples.is_empty()
        || samples.len() < options.calls.min(MAX_REPEATS) as usize && Instant::now() < end
    {
        let start = Instant::now();
        work()?;
        samples.push(start.elapsed().as_secs_f64() * 1e6);
    }
    Ok(quantile(&mut samples, 0.5))
}

pub(super) fn succeed(command: &mut Command) -> anyhow::Result<()> {
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
