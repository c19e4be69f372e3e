//! `reeve run`, `exec`, `stop` and `doctor`, and sandboxed servers.

mod agents;
mod approvals;
mod containment;
mod detached;
mod files;
mod hosts;
mod limits;
mod living;
mod network;
mod programs;
mod servers;
mod starting;
mod terminal;
mod trust;
pub(crate) mod yard;
