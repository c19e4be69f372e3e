//! Where a command's asynchronous work runs.

use anyhow::Context;
use tokio::runtime::{Builder, Runtime};

/// For all but `serve`: one client or workload needs one thread, and starts sooner on it.
pub(crate) fn on_this_thread() -> anyhow::Result<Runtime> {
    Builder::new_current_thread().enable_all().build().context("cannot start")
}

/// Runs `work` to its end. A lookup or a read of stdin cannot be cancelled, so neither is waited for after that.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> anyhow::Result<T> {
    let runtime = on_this_thread()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(outcome)
}
