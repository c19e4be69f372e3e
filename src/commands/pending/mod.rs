//! `reeve pending`

pub(super) mod item;

use std::process::ExitCode;

use reeve_control::StateDir;

use crate::failure::Outcome;
use crate::output::{self, Output};
use crate::queue::Queue;

/// List what waits for your answer: held calls, proposals, changed tools and changed files
///
/// With an id, it shows all that a yes to that item would allow. Proposals are listed even if their instance has ended.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve pending
  reeve pending 3f9a61c07b2e
  reeve pending --output json | jq -r '.[] | select(.kind == \"call\") | .id'")]
pub(super) struct Args {
    /// The item to show in full. The start of its id will do
    id: Option<String>,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let queue = Queue::open(state)?;
        if let Some(id) = &self.id {
            let item = queue.show(&queue.find(id)?)?;
            if self.output.is_json() {
                output::json(&item)?
            } else {
                output::lines(item::in_full(&item))?
            }
            return Ok(ExitCode::SUCCESS);
        }
        let items: Vec<_> = queue.all()?.into_iter().map(|found| found.item).collect();
        if self.output.is_json() {
            output::json(&items)?;
        } else if items.is_empty() {
            output::line("nothing is waiting")?;
        } else {
            output::lines(items.iter().flat_map(item::in_brief))?;
            output::line(
                "\n`reeve pending ID` shows one in full. Answer with `reeve approve ID` or `reeve reject ID`.",
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
