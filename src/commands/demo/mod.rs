//! `reeve demo`: a real client and a real server, with the real gateway between them.

mod agent;
mod api;
mod asking;
mod audience;
pub(super) mod proxy;
mod report;
pub(super) mod server;
mod stage;
mod tour;
mod web;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use reeve_control::StateDir;
use tokio::sync::watch;
use tokio::time::timeout;

use self::agent::Agent;
use self::audience::Audience;
use self::report::{Report, Step};
use self::stage::Stage;
use self::web::Web;
use super::tui;
use crate::failure::Outcome;
use crate::output::{self, Output};

/// For all that does not wait for a person.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const LATE: &str = "the demo did not finish in time";
const THE_END: &str = "That is the story. Look around with 1 to 7; in 7, u rolls an approval back. q quits.";

/// Watch Reeve refuse an agent and hide a secret, and answer when the agent asks for more
///
/// Runs an agent, Reeve, a small MCP server and a web API in a temporary folder. In a terminal it opens the screen of
/// `reeve tui`, and you are the operator. Anywhere else a script answers, and the story is printed. It needs no network
/// or account, and exits 1 if a step does not behave.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  reeve demo\n  reeve demo --no-tui\n  reeve demo --output json")]
pub(super) struct Args {
    /// Print the story even in a terminal
    #[arg(long)]
    no_tui: bool,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> Outcome {
        let is_watched = tui::has_terminal() && !self.no_tui && !self.output.is_json();
        let report = crate::runtime::on_this_thread()?.block_on(async {
            let stage = Stage::set().await.context("cannot prepare the demo's folder")?;
            let steps = perform(&stage, is_watched).await.map_err(|error| stage.with_gateway_log(error))?;
            anyhow::Ok(Report::new(steps, stage.unproved))
        })?;
        if self.output.is_json() {
            output::json(&report)?;
        } else {
            output::line(&report)?;
        }
        Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Returns the steps that were taken, which are not all of them if a person quits early.
async fn perform(stage: &Stage, is_watched: bool) -> anyhow::Result<Vec<Step>> {
    let gateway = ["mcp", "--config", "reeve.yaml", "--server", "notes"];
    let agent = timeout(TIME_LIMIT, Agent::connect(stage, &gateway, stage.gateway_log()?.into()));
    let agent = agent.await.context(LATE)?.context("cannot reach the gateway")?;
    let web = timeout(TIME_LIMIT, Web::start(stage)).await.context(LATE)??;
    let steps = if is_watched {
        on_screen(stage, &agent, &web).await
    } else {
        let mut audience = Audience::default();
        let taken = timeout(TIME_LIMIT, tour::take(stage, &agent, &web, &mut audience)).await;
        taken.context(LATE).flatten().map(|()| audience.steps)
    };
    let left = timeout(TIME_LIMIT, async { tokio::try_join!(agent.leave(), web.stop()) }).await;
    steps.and_then(|steps| left.context(LATE)?.map(|_| steps))
}

async fn on_screen(stage: &Stage, agent: &Agent<'_>, web: &Web) -> anyhow::Result<Vec<Step>> {
    let (caption, captions) = watch::channel(String::new());
    let (mut audience, state) = (Audience::person(caption), StateDir::new(stage.state()));
    let story = async {
        audience.say("A scripted agent works with a notes service, through Reeve. You are the operator.");
        audience.pause().await;
        tour::take(stage, agent, web, &mut audience).await?;
        audience.say(THE_END);
        std::future::pending::<anyhow::Result<()>>().await
    };
    tokio::select! {
        quit = tui::show(&state, Some(captions)) => quit?,
        failed = story => failed?,
    }
    Ok(audience.steps)
}
