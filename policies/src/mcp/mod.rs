//! MCP as the evaluator sees it: revisions, and what a call is about.

mod request;
mod revision;

pub use request::{Request, Subject};
pub use revision::Revision;
