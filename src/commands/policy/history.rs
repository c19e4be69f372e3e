//! `reeve policy history` and `reeve policy rollback`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use reeve_control::{Cause, Revision, StateDir};
use reeve_policies::text::printable;

use crate::config::name_of_file;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::queue::Queue;

/// List the changes to each policy's approved rules, newest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy history
  reeve policy history --policy policy.yaml --diff")]
pub(in crate::commands) struct Args {
    /// Only this policy's
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Show what each revision changed
    #[arg(long)]
    diff: bool,

    #[command(flatten)]
    output: Output,
}

/// Make a policy's approved rules what they were at an earlier revision
///
/// That is a new revision, so it can be undone in turn. Your own policy file is never changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy rollback 3
  reeve policy rollback 0 --policy policy.yaml")]
pub(in crate::commands) struct Rollback {
    /// A number from `reeve policy history`, or 0 for no approved rules
    revision: u64,

    /// The policy [default: the only one that has a history]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    #[command(flatten)]
    output: Output,
}

fn history(queue: &Queue, policy: Option<&Path>) -> Result<Vec<Revision>, Failure> {
    let (mut history, name) = (queue.history()?, policy.map(name_of_file));
    history.retain(|revision| name.as_ref().is_none_or(|name| revision.policy == *name));
    Ok(history)
}

fn policies(history: &[Revision]) -> BTreeSet<&str> {
    history.iter().map(|revision| revision.policy.as_str()).collect()
}

fn describe(
    Revision { revision, time, cause, by, summary, diff, .. }: &Revision,
    with_diff: bool,
) -> Vec<String> {
    let cause = match cause {
        Cause::Approval => "approved",
        Cause::Automatic => "automatic",
        Cause::Rollback => "rollback",
    };
    let diff = diff.split_terminator('\n').filter(|_| with_diff).map(|line| format!("        {line}"));
    let by = by.as_ref().map(|by| format!("  by {by}")).unwrap_or_default();
    [format!("{revision:>4}  {time:.0}  {cause:9}  {summary}{by}")].into_iter().chain(diff).collect()
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let history = history(&Queue::open(state)?, self.policy.as_deref())?;
        if self.output.is_json() {
            output::json(&history)?;
        } else if history.is_empty() {
            output::line("no rule has been approved")?;
        } else {
            for policy in policies(&history) {
                let own = history.iter().filter(|revision| revision.policy == policy);
                output::lines([policy.into()].into_iter().chain(own.flat_map(|it| describe(it, self.diff))))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Rollback {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let queue = Queue::open(state)?;
        let history = history(&queue, self.policy.as_deref())?;
        let revision = match Vec::from_iter(policies(&history)).as_slice() {
            [] => return Err(Failure::input("no rule has been approved, so there is nothing to roll back")),
            [policy] => queue.rollback(policy, self.revision)?,
            several => {
                let names = printable(&several.join(", ")).into_owned();
                return Err(Failure::input(format_args!(
                    "several policies have a history: pass --policy with one of {names}"
                )));
            }
        };
        if self.output.is_json() {
            output::json(&revision)?
        } else {
            output::lines(describe(&revision, true))?
        }
        Ok(ExitCode::SUCCESS)
    }
}
