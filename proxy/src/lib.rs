//! The data path: doors, the request pipeline, the MCP gateway and credentials.
//!
//! A request enters at one of the [`doors`] and is routed by its session in `mcp::session`. `pipeline` judges it
//! and writes the audit record. Only then does `mcp::upstream` send it, and scrub what comes back.

pub mod credentials;
mod dial;
pub mod doors;
mod framing;
mod gateway;
mod mcp;
mod pipeline;
pub mod settings;
mod text;

pub use dial::crypto;
pub use gateway::Gateway;
