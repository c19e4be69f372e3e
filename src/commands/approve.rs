//! `reeve approve`

use std::path::PathBuf;
use std::process::ExitCode;

use reeve_control::{Kind, StateDir, Term};
use reeve_policies::Source;

use super::pending::item::{lines_of, section};
use crate::config::Interval;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::queue::Queue;

/// Say yes to an item of `reeve pending`
///
/// A held call runs once, a proposal's rule is added for good, and a changed tool or file is accepted. A rule is proved
/// again first, and the command ends when it is in force. It exits 1 if the item is gone or cannot be approved.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve approve 3f9a61c07b2e
  reeve approve 3f9a --for 1h
  reeve pending 3f9a --output json | jq -r .rule > rule.yaml; $EDITOR rule.yaml; reeve approve 3f9a --rule rule.yaml")]
pub(super) struct Args {
    /// The item. The start of its id will do
    id: String,

    /// For a held call: also add its rule, so that such a call is not held again
    #[arg(long)]
    always: bool,

    /// Add the rule for this long, such as 30min or 1h
    #[arg(long = "for", value_name = "TIME", conflicts_with = "always")]
    duration: Option<Interval>,

    /// Add the rules in this file instead of the item's own
    #[arg(long, value_name = "FILE")]
    rule: Option<PathBuf>,

    /// Approve only if the item still has this `token`, from `reeve pending --output json`
    #[arg(long, conflicts_with = "rule")]
    token: Option<String>,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let rule = self.rule.as_deref().map(Source::read).transpose().map_err(Failure::input)?;
        let queue = Queue::open(state)?;
        let found = queue.find(&self.id)?;
        let term = match self.duration {
            Some(Interval(time)) if time.subsec_nanos() > 0 => {
                return Err(Failure::input("--for takes whole seconds"));
            }
            Some(Interval(time)) => Term::For { seconds: time.as_secs() },
            None if found.item.kind == Kind::Call && !self.always && rule.is_none() => Term::Once,
            None => Term::Always,
        };
        let item = match rule {
            Some(rule) => queue.amend(&found, rule.text())?,
            // Its rule may still be being proved.
            None if found.item.kind == Kind::Call && term != Term::Once => queue.show(&found)?,
            None => found.item.clone(),
        };
        let answered = queue.approve(&found, self.token.as_ref().unwrap_or(&item.token), term)?;
        if self.output.is_json() {
            output::json(&answered)?;
        } else {
            let added =
                answered.revision.map(|it| section(&format!("Revision {it} adds:"), lines_of(&item.rule)));
            output::lines([answered.summary].into_iter().chain(added.into_iter().flatten()))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
