//! `reeve events`

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use reeve_control::audit::{Entry, Reader, Record};
use reeve_control::{Event, Side, StateDir, Verdict};
use reeve_policies::text::printable;

use crate::failure::{Failure, Outcome};
use crate::output::{Output, stdout_failure};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// Show the decisions in the audit log, oldest first, whether or not an instance is running
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve events --follow
  reeve events --denied --output json | jq -r .target")]
pub(super) struct Args {
    /// Keep printing decisions as they are made
    #[arg(long, short)]
    follow: bool,

    /// Only what the policy did not allow: deny, ask, and what audit mode let through
    #[arg(long)]
    denied: bool,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        if !state.audit().is_dir() {
            tracing::warn!("there is no audit log at {} yet", state.audit().display());
        }
        let mut reader = Reader::open(state).map_err(Failure::runtime)?;
        let mut stdout = BufWriter::new(io::stdout().lock());
        loop {
            while let Some(entry) = reader.read().map_err(Failure::runtime)? {
                match entry {
                    Entry::Record(record) => self.print(&record, &mut stdout).map_err(stdout_failure)?,
                    Entry::Unreadable { file, problem } => {
                        tracing::warn!("skipped a line of {file}: {problem}")
                    }
                }
            }
            stdout.flush().map_err(stdout_failure)?;
            if !self.follow {
                return Ok(ExitCode::SUCCESS);
            }
            std::thread::sleep(FOLLOW_INTERVAL);
            reader.refresh().map_err(Failure::runtime)?;
        }
    }

    fn print(&self, record: &Record, stdout: &mut impl Write) -> io::Result<()> {
        let event = record.decision();
        if self.denied && event.as_ref().is_none_or(|event| event.verdict == Verdict::Allow && !event.audited)
        {
            return Ok(());
        }
        if self.output.is_json() {
            return writeln!(stdout, "{}", record.line);
        }
        let what = event.as_ref().map_or_else(|| record.kind.clone(), describe);
        writeln!(stdout, "{:.3}  {}", record.time, printable(&what))
    }
}

fn describe(event: &Event) -> String {
    let verdict = match event.verdict {
        Verdict::Allow if event.audited => "audit",
        Verdict::Allow => "allow",
        Verdict::Ask => "ask",
        Verdict::Deny => "deny",
    };
    let Event { caller, method, reason, .. } = event;
    let arrow = if event.from == Side::Client { "->" } else { "<-" };
    let place = event.host.as_ref().zip(event.port).map(|(host, port)| format!("{host}:{port}"));
    let server = event.server.as_deref().or(place.as_deref()).unwrap_or("reeve");
    let target = event.target.as_ref().map(|target| format!(" {target}")).unwrap_or_default();
    let rule = event.rule.as_ref().map(|rule| format!("  [{rule}]")).unwrap_or_default();
    let operations = event.operations.iter().map(|operation| format!(" ({operation})")).collect::<String>();
    let reason =
        if verdict == "allow" && event.approval.is_none() { String::new() } else { format!("  {reason}") };
    format!("{verdict:5}  {caller} {arrow} {server}  {method}{target}{operations}{rule}{reason}")
}
