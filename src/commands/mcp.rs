//! `reeve mcp`

use std::path::PathBuf;

use anyhow::Context;
use reeve_control::StateDir;
use reeve_proxy::doors;

use super::check_named;
use crate::config::{Location, Role};
use crate::failure::{Failure, Outcome};
use crate::instance::Start;

/// Run the gateway over stdio, for a client that spawns a command
///
/// It reloads as `serve` does, and also stops when stdin ends.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve mcp --config /etc/agents/reeve.yaml
  reeve mcp --server files --client ci-bot")]
pub(super) struct Args {
    /// The config [default: a trusted ./reeve.yaml, else ~/.config/reeve/reeve.yaml]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Refuse that config unless it is as `reeve trust` or `reeve init` recorded it
    #[arg(long, requires = "config")]
    require_trust: bool,

    /// Offer this server alone, with its names unchanged
    #[arg(long, value_name = "NAME")]
    server: Option<String>,

    /// Act as this client of the config, with its policy and rate limit; no token is asked for
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let location = match self.config.as_deref() {
            Some(path) if self.require_trust => Location::trusted(path, state),
            named => Location::find(named, state),
        };
        let start = Start::load(location.map_err(Failure::input)?, Role::Stdio, state)?;
        let settings = start.config.settings(jiff::Timestamp::now());
        check_named(
            "server",
            self.server.as_deref(),
            settings.servers.iter().map(|server| server.name.as_str()),
        )?;
        check_named(
            "client",
            self.client.as_deref(),
            settings.clients.iter().map(|client| client.name.as_str()),
        )?;
        drop(settings);
        let runtime = crate::runtime::on_this_thread()?;
        start.run(runtime, state, async |instance| {
            match doors::stdio::serve(instance.gateway.clone(), self.server, self.client).await {
                Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
                served => served.context("cannot talk to the client"),
            }
        })
    }
}
