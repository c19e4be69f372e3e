//! MCP as the evaluator sees it: revisions, and what a call is about.

mod request;
mod revision;

pub use request::{Request, Subject};
pub use revision::Revision;

/// Messages in one batch, in the revision that has them.
pub const MAX_BATCH: usize = 64;
