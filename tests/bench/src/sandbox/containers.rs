//! A container's start, beside the engine's own.

use std::env;

use super::job::{median_micros, succeed};
use crate::Options;
use crate::stage::{Stage, built};
use crate::table::Row;

const IMAGE: &str = "localhost/reeve-busybox";

/// A row for each engine that `scripts/backends` has started.
pub(super) fn start(options: &Options, stage: &Stage) -> anyhow::Result<Vec<Row>> {
    let (up, mut rows) = (env::var("REEVE_BACKENDS").unwrap_or_default(), Vec::new());
    for engine in ["docker", "podman"].into_iter().filter(|engine| up.contains(engine)) {
        let mut bare = stage
            .command(engine.as_ref(), &["run", "--rm", "--interactive", "--network=none", IMAGE, "true"]);
        let run = ["run", "--config=../reeve.yaml", "--backend", engine, "--image", IMAGE, "--", "true"];
        let mut confined = super::in_work(stage, stage.command(&built("reeve")?, &run));
        let case = format!("`true` on {engine}, against `{engine} run`, ms");
        eprintln!("measuring the sandbox: {case}");
        let run = |_| {
            let without = median_micros(options, || succeed(&mut bare))? / 1e3;
            let with = median_micros(options, || succeed(&mut confined))? / 1e3;
            Ok([without, with, with - without, (with / without - 1.0) * 100.0])
        };
        rows.push(Row::of_runs(case, &(0..options.runs).map(run).collect::<anyhow::Result<Vec<_>>>()?));
    }
    Ok(rows)
}
