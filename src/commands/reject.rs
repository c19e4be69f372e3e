//! `reeve reject`

use std::process::ExitCode;

use reeve_control::StateDir;

use crate::failure::Outcome;
use crate::output::{self, Output};
use crate::queue::Queue;

/// Say no to an item of `reeve pending`
///
/// A held call never runs, a draft is not made again, and a changed tool or file stays withheld.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve reject 3f9a61c07b2e --reason 'open a pull request instead'")]
pub(super) struct Args {
    /// The item. The start of its id will do
    id: String,

    /// What the agent is told
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let queue = Queue::open(state)?;
        let answered = queue.reject(&queue.find(&self.id)?, &self.reason)?;
        if self.output.is_json() {
            output::json(&answered)?
        } else {
            output::lines([answered.summary])?
        }
        Ok(ExitCode::SUCCESS)
    }
}
