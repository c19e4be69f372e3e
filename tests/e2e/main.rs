//! End-to-end tests of the built `reeve` binary: one module a topic, over the harness in `support`.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic as tests do")]

mod support;

mod advisor;
mod audit;
mod backends;
mod config;
mod conformance;
mod control;
mod demo;
mod egress;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(target_os = "linux")]
mod formats;
mod gateway;
mod harness;
#[cfg(target_os = "linux")]
mod limits;
mod manual;
mod oauth;
mod operating;
mod policy;
mod prover;
mod readers;
mod reload;
#[cfg(target_os = "linux")]
mod sandbox;
mod saved;
mod sdks;
mod setup;
mod tui;
