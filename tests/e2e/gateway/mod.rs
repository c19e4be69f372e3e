//! The MCP gateway, with the fixture server behind it.

mod bad_input;
mod changes;
mod credentials;
mod failures;
mod field;
mod isolation;
mod listener;
mod lists;
mod orphans;
mod questions;
mod requests;
mod revisions;
mod sloppy;
mod streams;
mod tasks;
