//! The policy language: its schema, its matchers and the one function that decides.

mod diagnostic;
pub mod json;
pub mod jsonrpc;
pub mod mcp;
mod source;
pub mod text;
pub mod yaml;

pub use diagnostic::{Diagnostic, Severity};
pub use source::{Source, Span};
