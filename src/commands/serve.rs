//! `reeve serve`

use std::path::PathBuf;

use anyhow::Context;
use reeve_control::StateDir;
use reeve_proxy::{Lanes, doors};
use reeve_sandbox::native;
use tokio::net::TcpListener;

use crate::config::{Listen, Location, Role};
use crate::failure::{Failure, Outcome};
use crate::instance::Start;

/// Run the gateway over HTTP: /mcp merges all servers, and /mcp/NAME is one of them
///
/// It reloads when its files change and on SIGHUP, finishes the requests in flight on SIGTERM, and stops at once on SIGINT.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve serve --config reeve.yaml
  reeve serve --config reeve.yaml --listen 127.0.0.1:0")]
pub(super) struct Args {
    /// The config [default: a trusted ./reeve.yaml, else ~/.config/reeve/reeve.yaml]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Where to listen, instead of the config's `listen`; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<Listen>,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let location = Location::find(self.config.as_deref(), state).map_err(Failure::input)?;
        let mut start = Start::load(
            location,
            Role::Http { listen: self.listen.map(|listen| listen.0), bound: None },
            state,
        )?;
        let address = start.config.listen.context("the config has no address to listen on")?;
        native::raise_open_files();
        native::make_room_for_files(u16::MAX);
        let (runtime, lanes) = Lanes::start().context("cannot start")?;
        let listener = runtime.block_on(TcpListener::bind(address)).map_err(|error| {
            Failure::runtime(format_args!(
                "cannot listen on {address}: {error}; choose another address with --listen"
            ))
        })?;
        let monitor = start.config.operating.metrics.map(|address| {
            runtime.block_on(TcpListener::bind(address)).map_err(|error| {
                Failure::runtime(format_args!("cannot listen on {address}: {error}; change `metrics.listen`"))
            })
        });
        let monitor = monitor.transpose()?;
        start.bound_to(listener.local_addr().map_err(Failure::runtime)?);
        start.run(runtime, state, async |instance| {
            // On a worker, so that a new connection need not be handed from one thread to another.
            let mut door = tokio::task::JoinSet::new();
            if let Some(listener) = monitor {
                tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
                door.spawn(instance.monitor(listener));
            }
            tracing::info!("listening on {}", instance.status().url.unwrap_or_default());
            door.spawn(doors::http::serve(instance.gateway.clone(), listener, lanes, instance.identity()));
            door.join_next().await.transpose()?;
            Ok(())
        })
    }
}
