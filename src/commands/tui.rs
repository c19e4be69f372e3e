//! `reeve tui`

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use reeve_advisor::Advisor;
use reeve_control::{Answered, Pending, Revision, StateDir, Term};
use reeve_tui::{Options, Store};
use tokio::sync::watch;

use crate::failure::{Failure, Outcome};
use crate::queue::{self, Queue};

/// Watch every running instance, and answer what its agents ask for
///
/// One screen shows the decisions, the approval queue, the servers, the sandboxes, the policies and their history.
/// Press ? for the keys.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  reeve tui\n  NO_COLOR=1 reeve tui --state-dir /var/lib/reeve")]
pub(super) struct Args {}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        if !has_terminal() {
            return Err(Failure::input(
                "`reeve tui` needs a terminal; without one, use `reeve events`, `pending`, `approve` and `reject`",
            ));
        }
        let runtime = crate::runtime::on_this_thread()?;
        runtime.block_on(show(state, None)).map_err(Failure::runtime)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Whether someone is at a terminal that can show the screen.
pub(super) fn has_terminal() -> bool {
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Until the operator quits.
pub(super) async fn show(state: &StateDir, caption: Option<watch::Receiver<String>>) -> io::Result<()> {
    let store = Arc::new(Stored { state: state.clone(), advisor: queue::stored(state) });
    reeve_tui::run(Options { state: state.clone(), store, caption }).await
}

/// The state folder's queue, answered as `reeve approve` and `reeve reject` answer it.
struct Stored {
    state: StateDir,
    advisor: Arc<Advisor>,
}

impl Stored {
    fn answer<T>(&self, work: impl FnOnce(&Queue) -> Result<T, Failure>) -> Result<T, String> {
        Queue::open(&self.state).and_then(|queue| work(&queue)).map_err(Failure::into_message)
    }
}

impl Store for Stored {
    fn pending(&self) -> Result<Vec<Pending>, String> {
        self.advisor.pending().map_err(|error| error.to_string())
    }

    fn show(&self, id: &str) -> Result<Pending, String> {
        self.advisor.show(id).map_err(|error| error.to_string())
    }

    fn history(&self) -> Result<Vec<Revision>, String> {
        self.advisor.history().map_err(|error| error.to_string())
    }

    fn approve(&self, id: &str, token: &str, term: Term) -> Result<Answered, String> {
        self.answer(|queue| queue.approve(&queue.find(id)?, token, term))
    }

    fn reject(&self, id: &str, reason: &str) -> Result<Answered, String> {
        self.answer(|queue| queue.reject(&queue.find(id)?, reason))
    }

    fn amend(&self, id: &str, rule: &str) -> Result<Pending, String> {
        self.answer(|queue| queue.amend(&queue.find(id)?, rule))
    }

    fn rollback(&self, policy: &str, revision: u64) -> Result<Revision, String> {
        self.answer(|queue| queue.rollback(policy, revision))
    }
}
