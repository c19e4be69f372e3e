//! `reeve demo`: a real client and a real server, with the real gateway between them.

mod api;
mod report;
pub(super) mod server;
mod stage;
mod tour;
mod web;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use self::report::Report;
use self::stage::Stage;
use crate::failure::Outcome;
use crate::output::{self, Output};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Watch Reeve filter a list, refuse MCP, REST and GraphQL calls, and hide a secret
///
/// Runs an agent, Reeve, a small MCP server and a web API in a temporary folder, and shows what happens between them.
/// It needs no network or account, and exits 1 if a step does not behave.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  reeve demo\n  reeve demo --output json")]
pub(super) struct Args {
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> Outcome {
        let stage = Stage::set().context("cannot prepare the demo's folder")?;
        let tour = async { tokio::time::timeout(TIME_LIMIT, tour::take(&stage)).await };
        let steps = block_on(tour)?.context("the demo did not finish in time")?;
        let report = Report::new(steps.map_err(|error| stage.with_gateway_log(error))?);
        if self.output.is_json() {
            output::json(&report)?;
        } else {
            output::line(&report)?;
        }
        Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> anyhow::Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future))
}
