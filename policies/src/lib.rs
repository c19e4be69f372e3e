//! The policy language: its schema, its matchers and the one function that decides.
//!
//! [`Policy::load`] reads files into the types of [`schema`], composes them, and compiles the result to plain data
//! that keeps its source places. [`decide`] then answers each [`Request`] with no I/O and no clock.

pub mod arguments;
mod data;
mod decision;
mod diagnostic;
pub mod files;
mod host;
pub mod json;
pub mod jsonrpc;
mod links;
mod load;
pub mod mcp;
pub mod network;
pub mod pattern;
mod policy;
mod presets;
pub mod rules;
pub mod saved;
pub mod schema;
mod source;
#[cfg(test)]
mod testing;
pub mod text;
pub mod tools;
pub mod yaml;

pub use data::{RequestData, Sender, WEBSOCKET_BINARY};
pub use decision::{Decision, Enforcement, Origin, Verdict};
pub use diagnostic::{Diagnostic, Severity};
pub use host::Host;
pub use load::{Composer, LoadError, Loaded, Recipe};
pub use policy::{Policy, Request, Sections, decide};
pub use presets::Preset;
pub use source::{Source, Span};
pub use tools::{Listed, ServerIdentity};
