//! The suites of the gateway: a `client` of the fixture server, directly or through Reeve.

pub(crate) mod client;
pub(crate) mod idle;
pub(crate) mod setup;
pub(crate) mod tool_call;
pub(crate) mod transport;

pub(crate) const LEGACY: &str = "2025-11-25";
pub(crate) const MODERN: &str = "2026-07-28";
