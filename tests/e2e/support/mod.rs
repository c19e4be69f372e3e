//! The harness. A test makes a [`Rig`], gives it servers and a policy, starts Reeve and talks to it:
//!
//! ```ignore
//! let rig = Rig::new();
//! let files = rig.fixture("files").stdio();
//! rig.configure(&[&files], json!({}));
//! rig.policy("tool_policies: { files: { rules: [{ allow: { tool: echo } }] } }");
//! let reeve = rig.serve().await;
//! let client = reeve.client("/mcp").connect().await;
//! assert_eq!(client.call("files__echo", json!({"text": "hi"})).await.text(), "hi");
//! client.call("files__sum", json!({})).await.assert_denied();
//! assert!(files.calls_of("sum").is_empty());
//! ```
//!
//! Every wait has a deadline, and every process ends when its handle is dropped.

pub(crate) mod cap;
mod client;
#[cfg(target_os = "linux")]
mod clock;
mod commands;
mod fixture;
pub(crate) mod http;
mod identity;
mod message;
pub(crate) mod origin;
mod process;
pub(crate) mod programs;
mod ran;
mod rig;
mod scene;
mod wait;

pub(crate) use client::{Client, ClientBuilder};
#[cfg(target_os = "linux")]
pub(crate) use clock::Clock;
pub(crate) use fixture::{BINARY as FIXTURE, Upstream, Wire};
pub(crate) use identity::Identity;
pub(crate) use message::Message;
pub(crate) use process::{Process, is_at_rest, is_running, running_with, send_signal, threads_of, words};
pub(crate) use ran::{Ran, ran, started};
pub(crate) use rig::{Reeve, Rig};
pub(crate) use scene::{Door, EVERYTHING, Extras, Route, Scene, Setup, in_every_setup};
pub(crate) use wait::{eventually, in_time, until};

/// The last revision with a handshake and sessions.
pub(crate) const LEGACY: &str = "2025-11-25";
pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const ERAS: [&str; 2] = [LEGACY, MODERN];
pub(crate) const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN];

/// The error code of a request that the policy refuses.
pub(crate) const DENIED: i64 = -31403;
/// The error code of a request whose server is down.
pub(crate) const UNAVAILABLE: i64 = -31502;
