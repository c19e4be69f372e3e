//! `reeve events`

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use reeve_control::audit::{Entry, Reader, Record, ascii};
use reeve_control::{Answer, Event, Side, StateDir, Term, Verdict, ocsf};
use reeve_policies::text::printable;

use crate::failure::{Failure, Outcome};
use crate::output::stdout_failure;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// Show the decisions and answers in the audit log, oldest first, whether or not an instance is running
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve events --follow
  reeve events --denied --output json | jq -r .target
  reeve events --follow --output ocsf")]
pub(super) struct Args {
    /// Keep printing decisions as they are made
    #[arg(long, short)]
    follow: bool,

    /// Only what the policy did not allow: deny, ask, and what audit mode let through
    #[arg(long)]
    denied: bool,

    /// How to print each record
    #[arg(long, short, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    /// The records themselves, one a line
    Json,
    /// Events of the Open Cybersecurity Schema Framework, one a line
    Ocsf,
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
        match self.output {
            Format::Json => writeln!(stdout, "{}", record.line),
            Format::Ocsf => writeln!(stdout, "{}", ascii(&ocsf::event(record).to_string())),
            Format::Text => {
                let what =
                    event.as_ref().map(describe).or_else(|| record.answer().as_ref().map(describe_answer));
                writeln!(stdout, "{:.3}  {}", record.time, printable(what.as_ref().unwrap_or(&record.kind)))
            }
        }
    }
}

fn describe_answer(Answer { answer, by, approval, title, term, reason, .. }: &Answer) -> String {
    let term = match term {
        Some(Term::Once) => " once".into(),
        Some(Term::For { seconds }) => format!(" for {seconds} s"),
        Some(Term::Always) | None => String::new(),
    };
    let by = by.as_ref().map_or("automatically".into(), |by| format!("by {by}"));
    let id = approval.as_ref().map(|id| format!("  [{id}]")).unwrap_or_default();
    let reason = reason.as_ref().map(|reason| format!("  {reason}")).unwrap_or_default();
    format!("{}{term} {by}  {title}{id}{reason}", answer.name().replace('_', " "))
}

fn describe(event: &Event) -> String {
    let verdict = event.outcome();
    let subject = event.subject.as_ref().map(|subject| format!(" ({subject})")).unwrap_or_default();
    let Event { caller, method, reason, .. } = event;
    let arrow = if event.from == Side::Client { "->" } else { "<-" };
    let server = event.counterpart().unwrap_or("reeve".into());
    let target = event.target.as_ref().map(|target| format!(" {target}")).unwrap_or_default();
    let rule = event.rule.as_ref().map(|rule| format!("  [{rule}]")).unwrap_or_default();
    let operations = event.operations.iter().map(|operation| format!(" ({operation})")).collect::<String>();
    let reason =
        if verdict == "allow" && event.approval.is_none() { String::new() } else { format!("  {reason}") };
    format!("{verdict:5}  {caller}{subject} {arrow} {server}  {method}{target}{operations}{rule}{reason}")
}
