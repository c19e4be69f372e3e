//! `reeve init`

mod files;
mod report;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;

use reeve_control::StateDir;
use reeve_policies::text::Quoted;

use crate::ask;
use crate::config::Interval;
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::setup::client::Client;
use crate::setup::connection::is_taken_out;
use crate::setup::disk::{self, shown};
use crate::setup::import::{self, Found, Launch, Left, Scan, Server};
use crate::setup::records::{Imported, Records};
use crate::setup::survey::Listing;
use files::Files;

/// Write a config and a starter policy from the MCP servers that your clients already have
///
/// Each server is started once, to list its tools. Those that say they only read are allowed, and the rest ask.
/// Secrets go to files that only you can read. No client's file is changed: `reeve connect` does that.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve init
  reeve init --from cursor --from codex
  reeve init --config ./reeve.yaml --yes")]
pub(super) struct Args {
    /// Where to write the config; policy.yaml goes beside it [default: ~/.config/reeve/reeve.yaml]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Import from this client only; repeatable
    #[arg(long, value_enum, value_name = "CLIENT")]
    from: Vec<Client>,

    /// Start and import the servers in this folder's own files, such as .mcp.json, without being asked
    #[arg(long, short)]
    yes: bool,

    /// Replace a config or policy that is there, keeping it as NAME.bak
    #[arg(long)]
    force: bool,

    /// How long a server may take to list its tools
    #[arg(long, default_value = "60s", value_name = "TIME")]
    timeout: Interval,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let (files, records) = (Files::at(self.config.as_deref())?, Records::new(state));
        let replaced = files.existing();
        self.agree_to_replace(&replaced)?;
        let clients: Vec<_> =
            Client::all().filter(|it| self.from.is_empty() || self.from.contains(it)).collect();
        let earlier = records.imports(&files.config)?;
        let mut scan = Scan::of(&clients, &disk::home()?, &earlier, &records)?;
        self.agree_to_projects(&mut scan)?;
        let Scan { found, mut left } = scan;
        let servers =
            trial::try_out(import::merge(found), &mut left, (&files.config, self.timeout.0), state)?;
        let written = files.write(&servers, &replaced, state)?;
        warn_of_losses(&earlier, &servers, &records)?;
        report::print(&written, &servers, &left, self.output)?;
        Ok(ExitCode::SUCCESS)
    }

    fn agree_to_replace(&self, existing: &[PathBuf]) -> Result<(), Failure> {
        let names = existing.iter().map(|path| shown(path)).collect::<Vec<_>>().join(" and ");
        if existing.is_empty() || self.force || ask::confirm(&format!("Replace {names}?"))? == Some(true) {
            return Ok(());
        }
        Err(Failure::input(format_args!(
            "this would replace {names}, so nothing was written\n  \
             help: pass --force to replace what is there and keep it as NAME.bak, or --config to write elsewhere"
        )))
    }

    /// An agent or a cloned repository could have planted a project's file, and to import a server is to run it.
    fn agree_to_projects(&self, scan: &mut Scan) -> Result<(), Failure> {
        let is_new = |found: &Found| found.needs_consent;
        if self.yes || !scan.found.iter().any(is_new) {
            return Ok(());
        }
        ask::note("This folder's own files name servers, which would run with all that you have.");
        ask::note("What looks like a secret is shown as a placeholder, so read the file if in doubt:");
        for Found { file, record, definition, .. } in scan.found.iter().filter(|found| is_new(found)) {
            let what = match &definition.launch {
                Launch::Program { command, env, .. } => format!("{command:?} with {env:?}"),
                Launch::Remote { url, headers, .. } => format!("{url} with {headers:?}"),
            };
            ask::note(format_args!(
                "  {} in {}: {}",
                record.name,
                shown(&file.path),
                what.trim_end_matches(" with {}")
            ));
        }
        if ask::confirm("Start and import them?")? != Some(true) {
            let why = "anyone could have written this folder's files: read it, then pass --yes";
            let refused = scan.found.extract_if(.., |found| is_new(found));
            scan.left.extend(refused.map(|found| Left::of(&found.file, Some(&found.record.name), why)));
        }
        Ok(())
    }
}

/// An entry that `connect` took out and the new config lacks is now nowhere that its client looks.
fn warn_of_losses(
    earlier: &[Imported],
    servers: &[(Server, Listing)],
    records: &Records,
) -> Result<(), Failure> {
    for entry in earlier {
        let stands_for_it = |server: &Server| {
            server.name == entry.server || server.sources.iter().any(|(_, source)| source.has_place_of(entry))
        };
        if !servers.iter().any(|(server, _)| stands_for_it(server)) && is_taken_out(entry, records)? {
            let (client, name) = (entry.client, Quoted(&entry.name));
            ask::note(format_args!(
                "warning: {} is connected, and has now lost {name}: `reeve disconnect {client}` gives it back",
                client.title()
            ));
        }
    }
    Ok(())
}
