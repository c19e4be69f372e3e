//! Measures what Reeve adds to a call. docs/performance.md explains the method.
//!
//! A suite sets a `stage`, drives it, reads `usage` from the kernel, and returns rows of the `table`.

mod chart;
mod decision;
mod growth;
mod http;
mod mcp;
mod proof;
mod sandbox;
mod soak;
mod stage;
mod stats;
mod table;
mod usage;
mod web;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Parser, ValueEnum};

use self::table::Table;

/// Measures what Reeve adds to a call. It runs the `reeve` and `mcp-fixture` that are beside it.
#[derive(Clone, Parser)]
struct Options {
    /// Which suites to run [default: all but `backends` and `soak`]
    #[arg(value_enum)]
    suites: Vec<Suite>,
    /// How many times to repeat each measurement but the soak, with fresh processes
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    runs: u32,
    /// A run ends after this many milliseconds
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..=60_000))]
    millis: u64,
    /// A run ends after this many calls on each connection
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..=50_000))]
    calls: u32,
    /// How many connections ask a proxy at once
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..=64))]
    connections: u32,
    /// The size of a large body, in MiB
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u16).range(1..=8192))]
    mebibytes: u16,
    /// How many rules a large policy has
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(10..=100_000))]
    rules: u32,
    /// How long the soak lasts, in seconds, after its warm-up
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// How many clients the soak has at once. Each fifty have every kind
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(50..=2000))]
    clients: u32,
    /// The milliseconds between two requests of one client of the soak, and between two reloads
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(10..=60_000))]
    pause: u64,
    /// The MCP revision that client and server speak
    #[arg(long, default_value = mcp::LEGACY, value_parser = [mcp::LEGACY, mcp::MODERN])]
    revision: String,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    output: Format,
    /// Also draw the targets, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(subcommand)]
    inside: Option<Inside>,
}

#[derive(Clone, clap::Subcommand)]
enum Inside {
    /// Be the sandbox suite's workload that connects
    #[command(hide = true)]
    Connect { target: String },
    /// Be its workload that runs commands
    #[command(hide = true)]
    Steps,
    /// Be the workload of the bulk suite
    #[command(hide = true)]
    Download,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    Request,
    Varied,
    Large,
    ToolCall,
    /// mitmproxy and supergateway
    Others,
    Connections,
    Bulk,
    Scale,
    Idle,
    Sandbox,
    Decision,
    Proof,
    Tui,
    Growth,
    Backends,
    Soak,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    /// Of the usual connections, enough to fill two of Reeve's threads.
    fn crowded(&self) -> Options {
        Options { connections: self.connections * 4, ..self.clone() }
    }

    fn repeat<T>(&self, work: &str, mut run: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<Vec<T>> {
        eprintln!("measuring: {work}");
        (0..self.runs).map(|_| run()).collect::<anyhow::Result<_>>().with_context(|| work.to_owned())
    }
}

fn main() -> anyhow::Result<()> {
    let (options, mut stdout) = (Options::parse(), std::io::stdout());
    if let Some(inside) = &options.inside {
        let figure = match inside {
            Inside::Connect { target } => sandbox::time_connections(target, &options)?,
            Inside::Steps => return sandbox::run_steps(),
            Inside::Download => web::bulk::download_inside(&options)?,
        };
        return Ok(writeln!(stdout, "{figure}")?);
    }
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so the figures mean nothing. Use `make bench`.");
    }
    // Or each doubling of this process's table would stall a client or the origin.
    drop(rustix::io::fcntl_dupfd_cloexec(&stdout, 1023));
    let usual: Vec<_> = Suite::value_variants()
        .iter()
        .copied()
        .filter(|it| !matches!(it, Suite::Backends | Suite::Soak))
        .collect();
    let mut rows = Vec::new();
    for suite in if options.suites.is_empty() { &usual } else { &options.suites } {
        rows.extend(match suite {
            Suite::Request => web::request::measure(&options)?,
            Suite::Varied => web::varied::measure(&options)?,
            Suite::Large => web::request::measure_large(&options)?,
            Suite::ToolCall => mcp::tool_call::measure(&options)?,
            Suite::Others => {
                vec![
                    mcp::tool_call::beside_supergateway(&options)?,
                    web::request::beside_mitmproxy(&options)?,
                ]
            }
            Suite::Connections => web::connections::measure(&options)?,
            Suite::Bulk => web::bulk::measure(&options)?,
            Suite::Scale => web::scale::measure(&options)?,
            Suite::Idle => mcp::idle::measure(&options)?,
            Suite::Sandbox => sandbox::measure(&options)?,
            Suite::Decision => decision::measure(&options)?,
            Suite::Proof => proof::measure(&options)?,
            Suite::Tui => web::screen::measure(&options)?,
            Suite::Growth => growth::measure(&options)?,
            Suite::Soak => soak::measure(&options)?,
            Suite::Backends => sandbox::measure_backends(&options)?,
        });
    }
    match options.output {
        Format::Json => writeln!(stdout, "{}", serde_json::to_string(&rows)?)?,
        Format::Text => {
            let runs = if let [Suite::Soak] = options.suites[..] { 1 } else { options.runs };
            let (revision, machine) = (&options.revision, usage::machine());
            writeln!(stdout, "\n{}", Table(&rows))?;
            writeln!(stdout, "Median of {runs} runs (lowest to highest). MCP {revision}. {machine}.")?;
        }
    }
    options
        .chart
        .iter()
        .try_for_each(|file| std::fs::write(file, chart::draw(&rows)).context("cannot write the chart"))
}
