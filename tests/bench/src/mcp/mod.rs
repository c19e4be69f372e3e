//! The suites of the gateway: a `client` of the fixture server, directly or through Reeve.

mod client;
pub(crate) mod idle;
mod setup;
pub(crate) mod tool_call;
mod transport;

pub(crate) const MODERN: &str = "2026-07-28";
