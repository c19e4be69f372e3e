//! The memory of an instance that has served one client one call, and now waits.

use serde_json::json;

use super::setup::{SERVER_PROGRAM, Wire, through_reeve};
use crate::stage::Stage;
use crate::table::{Row, Table};
use crate::{Options, usage};

pub(crate) fn measure(options: &Options) -> anyhow::Result<Table> {
    let mut rows = Vec::new();
    for (case, door) in [("reeve mcp", Wire::Stdio), ("reeve serve", Wire::Http)] {
        let runs: anyhow::Result<Vec<_>> = (0..options.runs).map(|_| resident(options, door)).collect();
        rows.push(Row::of_runs(case.to_owned(), &runs?));
    }
    Ok(Table { title: "Resident when idle, MiB", columns: &["Reeve", "its helper processes"], rows })
}

fn resident(options: &Options, door: Wire) -> anyhow::Result<[f64; 2]> {
    let mut stage = Stage::new()?;
    let (mut client, reeve) = through_reeve(&mut stage, &options.revision, door, Wire::Stdio)?;
    client.call("echo", json!({"text": "hello"}))?;
    let mut helpers = 0.0;
    for helper in usage::children_except(reeve, SERVER_PROGRAM)? {
        helpers += usage::resident_mib(helper)?;
    }
    Ok([usage::resident_mib(reeve)?, helpers])
}
