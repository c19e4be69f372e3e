//! Measures what Reeve adds to a call. docs/performance.md explains the method.
//!
//! A suite sets a `stage`, drives it, reads `usage` from the kernel, and returns a `table` of `stats`.

mod decision;
mod http;
mod mcp;
mod proof;
mod sandbox;
mod stage;
mod stats;
mod table;
mod usage;
mod web;

use std::io::Write;

use clap::{Parser, ValueEnum};

/// Measures what Reeve adds to a call. It runs the `reeve` and `mcp-fixture` that are beside it.
#[derive(Parser)]
struct Options {
    /// Which suites to run [default: all but `backends`]
    #[arg(value_enum)]
    suites: Vec<Suite>,
    /// How many times to repeat each measurement, with fresh processes
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    runs: u32,
    /// A run ends after this many milliseconds
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..=60_000))]
    millis: u64,
    /// A run ends after this many calls on each connection
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..=50_000))]
    calls: u32,
    /// The size of a large body, in MiB
    #[arg(long, default_value_t = 2048, value_parser = clap::value_parser!(u16).range(1..=8192))]
    mebibytes: u16,
    /// How many rules a large policy has
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(10..=100_000))]
    rules: u32,
    /// The MCP revision that client and server speak
    #[arg(long, default_value = "2025-11-25", value_parser = ["2025-11-25", mcp::MODERN])]
    revision: String,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    output: Format,
    #[command(subcommand)]
    inside: Option<Inside>,
}

#[derive(clap::Subcommand)]
enum Inside {
    /// Be the workload of the sandbox suite
    #[command(hide = true)]
    Job { job: sandbox::Job, target: String },
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    ToolCall,
    Idle,
    Request,
    Bulk,
    Decision,
    Proof,
    Sandbox,
    Backends,
    Tui,
    Flood,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    if let Some(Inside::Job { job, target }) = &options.inside {
        return Ok(writeln!(std::io::stdout(), "{}", job.time(target, &options)?)?);
    }
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so the figures mean nothing. Use `make bench`.");
    }
    let usual: Vec<_> =
        Suite::value_variants().iter().copied().filter(|it| !matches!(it, Suite::Backends)).collect();
    let suites = if options.suites.is_empty() { &usual } else { &options.suites };
    let measure = |suite: &Suite| match suite {
        Suite::ToolCall => mcp::tool_call::measure(&options),
        Suite::Idle => mcp::idle::measure(&options),
        Suite::Request => web::request::measure(&options),
        Suite::Bulk => web::bulk::measure(&options),
        Suite::Proof => proof::measure(&options),
        Suite::Sandbox => sandbox::measure(&options),
        Suite::Tui => web::screen::measure(&options),
        Suite::Flood => web::screen::measure_flood(&options),
        Suite::Backends => sandbox::measure_backends(&options),
        Suite::Decision => decision::measure(&options),
    };
    let tables = suites.iter().map(measure).collect::<Result<Vec<_>, _>>()?;
    let mut stdout = std::io::stdout();
    match options.output {
        Format::Json => writeln!(stdout, "{}", serde_json::to_string(&tables)?)?,
        Format::Text => {
            tables.iter().try_for_each(|table| writeln!(stdout, "\n{table}"))?;
            let (runs, revision, machine) = (options.runs, &options.revision, usage::machine());
            writeln!(stdout, "Median of {runs} runs (lowest to highest). MCP {revision}. {machine}.")?;
        }
    }
    Ok(())
}
