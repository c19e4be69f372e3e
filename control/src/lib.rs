//! What operators see: events, the audit log and the control API.

mod api;
pub mod audit;
mod event;
pub mod socket;
mod state;
mod status;

pub use api::{ControlClient, ControlServer, RELOAD_REFUSED};
pub use audit::{AuditError, AuditLog};
pub use event::{Event, LiveEvent, Side, Verdict};
pub use state::StateDir;
pub use status::{Coverage, InstanceStatus, Mode, Protection, SandboxStatus, ServerState, ServerStatus};
