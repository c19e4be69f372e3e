//! What operators see: events, the audit log and the control API. Also what the proxy and the advisor share.

mod answer;
mod api;
pub mod audit;
pub mod counsel;
mod desk;
mod event;
mod history;
pub mod ocsf;
mod operator;
mod pending;
mod repeats;
mod shortage;
pub mod socket;
mod state;
mod status;
mod turns;

pub use answer::{Answer, Outcome};
pub use api::{ControlClient, ControlServer, RELOAD_REFUSED};
pub use audit::{AuditError, AuditLog};
pub use desk::{DeskClient, DeskServer, code};
pub use event::{Event, LiveEvent, Side, Verdict};
pub use history::{Cause, EffectivePolicy, Revision};
pub use operator::{Operator, Peer};
pub use pending::{
    Answered, Author, Boundary, BoundaryResult, Finding, Kind, Pending, Severity, Term, TermKind,
};
pub use repeats::with_ids_as;
pub use shortage::{is_shortage, tells_of_shortage};
pub use state::StateDir;
pub use status::{Coverage, InstanceStatus, Mode, Protection, SandboxStatus, ServerState, ServerStatus};
pub use turns::Turns;
