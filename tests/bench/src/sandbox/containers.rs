//! A container's start, beside the engine's own.

use std::env;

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
        let (work, name) = (format!("`true` on {engine}, ms"), format!("`{engine} run`"));
        rows.push(super::compare_starts(options, &work, &name, [&mut bare, &mut confined])?);
    }
    Ok(rows)
}
