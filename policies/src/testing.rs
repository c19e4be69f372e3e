//! What this crate's tests share.

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::files::Folders;
use crate::{Decision, Policy, RequestData};

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// `yaml` is a policy without its version.
#[track_caller]
pub(crate) fn policy(yaml: &str) -> Policy {
    match Policy::from_yaml(&format!("version: 1\n{yaml}")) {
        Ok(loaded) => loaded.policy,
        Err(error) => panic!("{error}"),
    }
}

#[track_caller]
pub(crate) fn ask<'p>(policy: &'p Policy, request: &Value) -> Decision<'p> {
    let data: RequestData = serde_json::from_str(&request.to_string()).unwrap();
    data.decide(policy, Folders::default()).unwrap()
}
