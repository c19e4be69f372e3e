//! The policy language: its schema, its matchers and the one function that decides.

pub mod json;
pub mod jsonrpc;
pub mod mcp;
