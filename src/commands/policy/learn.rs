//! `reeve policy learn`

use std::process::ExitCode;

use jiff::Timestamp;
use reeve_advisor::Learner;
use reeve_control::audit::{Entry, Reader, Record};
use reeve_control::{Event, StateDir, Verdict};
use reeve_policies::text::printable;

use crate::config::Interval;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};

/// Print an enforcing policy that allows what the audit log shows
///
/// Run the agent with `enforcement: audit` first. The log holds names and paths, and never an argument or a query, so
/// the rules limit those alone. Read the policy before you use it: it allows whatever the agent did.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy learn > learned.yaml
  reeve policy learn --caller ci-bot --since 2h --denied")]
pub(in crate::commands) struct Args {
    /// Only this caller's requests: `local`, a client or a sandbox's name (repeatable)
    #[arg(long, value_name = "NAME")]
    caller: Vec<String>,

    /// Only this instance's requests (repeatable)
    #[arg(long, value_name = "ID")]
    instance: Vec<String>,

    /// Only the requests of the last 30min, 2h or the like
    #[arg(long, value_name = "TIME")]
    since: Option<Interval>,

    /// Also allow what was refused for want of a rule
    #[arg(long)]
    denied: bool,

    #[command(flatten)]
    output: Output,
}

/// Of the decisions that were looked at.
#[derive(Default, serde::Serialize)]
struct Counts {
    learned: u64,
    /// Among those, the ones that a deny or ask rule matched.
    against_rules: u64,
    refused: u64,
    /// Their records do not say what a rule would have to name.
    unclear: u64,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let (mut learner, mut counts) = (Learner::default(), Counts::default());
        let mut reader = Reader::open(state).map_err(Failure::runtime)?;
        let start = self.since.and_then(|since| Timestamp::now().checked_sub(since.0).ok());
        while let Some(entry) = reader.read().map_err(Failure::runtime)? {
            match entry {
                Entry::Record(record) => match self.chosen(&record, start) {
                    Some(event) => self.observe(&event, &mut learner, &mut counts)?,
                    None => continue,
                },
                Entry::Unreadable { file, problem } => tracing::warn!("skipped a line of {file}: {problem}"),
            }
        }
        let unread = learner.unread_hosts();
        counts.warn(self.denied);
        for host in &unread {
            tracing::warn!(
                "{} gets no rule: none of the requests on its connections were read",
                printable(host)
            );
        }
        if learner.is_empty() {
            return Err(Failure::runtime(format_args!(
                "the audit log at {} shows nothing to learn from",
                state.audit().display()
            )));
        }
        let policy = learner.policy().map_err(Failure::runtime)?;
        let policy = format!("# Learned from {} decisions in the audit log.\n{policy}", counts.learned);
        if self.output.is_json() {
            output::json(
                &serde_json::json!({ "policy": policy, "decisions": counts, "unread_hosts": unread }),
            )?;
        } else {
            output::line(policy.trim_end())?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn chosen(&self, record: &Record, start: Option<Timestamp>) -> Option<Event> {
        let is_among = |names: &[String], name| names.is_empty() || names.contains(name);
        let is_chosen =
            start.is_none_or(|start| record.time >= start) && is_among(&self.instance, &record.instance);
        is_chosen
            .then(|| record.decision())?
            .filter(|event| self.caller.is_empty() || self.caller.contains(&event.caller))
    }

    fn observe(&self, event: &Event, learner: &mut Learner, counts: &mut Counts) -> Result<(), Failure> {
        let lacks_a_rule =
            event.rule.is_none() && event.error.as_deref().is_none_or(|it| it == "policy_denied");
        match event.verdict {
            // Its outcome has a record of its own.
            Verdict::Ask => {}
            Verdict::Deny if !(self.denied && lacks_a_rule) => counts.refused += 1,
            _ if learner.observe(event).map_err(Failure::runtime)? => {
                counts.learned += 1;
                counts.against_rules +=
                    u64::from(event.audited && event.rule.is_some() || event.approval.is_some());
            }
            _ => counts.unclear += 1,
        }
        Ok(())
    }
}

impl Counts {
    fn warn(&self, takes_denied: bool) {
        let refused = match takes_denied {
            true => "that were refused are left out: no allow rule would have let them pass",
            false => "that were refused are left out: --denied takes in those that only lacked a rule",
        };
        let notes = [
            (
                self.against_rules,
                "that a deny or ask rule matched are allowed too: copy those rules over to keep them",
            ),
            (self.refused, refused),
            (
                self.unclear,
                "are left out: only an endpoint with `enforcement: audit` records the operations in a body",
            ),
        ];
        for (count, note) in notes.into_iter().filter(|(count, _)| *count > 0) {
            tracing::warn!("{count} of the requests {note}");
        }
    }
}
