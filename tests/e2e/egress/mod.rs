//! The egress proxy. Every name that a test uses is mapped by `hosts` to its own origin on loopback.

mod config;
mod connections;
mod credentials;
mod programs;
mod protocols;
mod reloads;
mod replies;
pub(crate) mod socket;
pub(crate) mod stage;
mod verdicts;
