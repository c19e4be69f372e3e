//! How soon an instance answers, and its memory once it has served one client one call and waits.

use std::time::Instant;

use serde_json::json;

use super::client::Client;
use super::setup::{SERVER_PROGRAM, Wire, configure, through_reeve};
use super::transport::Stdio;
use crate::stage::{Stage, built};
use crate::stats::quantile;
use crate::table::Row;
use crate::{Options, usage};

const STARTS: u32 = 20;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let work = "Start of `reeve mcp`, until `initialize` is answered, ms";
    let mut rows = vec![Row::alone(work, options.repeat(work, || start(options))?).at_most(10.0)];
    for (case, door) in [("mcp", Wire::Stdio), ("serve", Wire::Http)] {
        let work = format!("Idle `reeve {case}`: resident, MiB");
        let runs = options.repeat(&work, || resident(options, door))?;
        rows.push(Row::alone(work, runs.iter().map(|run| run[0])).at_most(15.0));
        rows.push(Row::alone("The same: what no file backs, MiB", runs.iter().map(|run| run[1])));
        rows.push(Row::alone("The same: its helper processes, MiB", runs.iter().map(|run| run[2])));
    }
    Ok(rows)
}

fn start(options: &Options) -> anyhow::Result<f64> {
    let once = |_| {
        let mut stage = Stage::new()?;
        configure(&mut stage, &options.revision, Wire::Stdio)?;
        let (reeve, start) = (built("reeve")?, Instant::now());
        let child = stage.spawn(&reeve, &["mcp", "--config=reeve.yaml"])?;
        Client::greet(Box::new(Stdio::of(child)?), &options.revision, "")?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    };
    Ok(quantile(&mut (0..options.calls.min(STARTS)).map(once).collect::<anyhow::Result<Vec<_>>>()?, 0.5))
}

fn resident(options: &Options, door: Wire) -> anyhow::Result<[f64; 3]> {
    let mut stage = Stage::new()?;
    let (mut client, reeve) = through_reeve(&mut stage, &options.revision, door, Wire::Stdio)?;
    client.call("echo", json!({"text": "hello"}))?;
    let mut helpers = 0.0;
    for helper in usage::children_except(reeve, SERVER_PROGRAM)? {
        helpers += usage::resident_mib(helper)?;
    }
    Ok([usage::resident_mib(reeve)?, usage::anonymous_mib(reeve)?, helpers])
}
