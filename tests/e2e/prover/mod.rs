//! The prover, and what is built on it.

mod answers;
mod boundary;
mod check;
mod policy;

use serde_json::Value;

use crate::policy::run;
use crate::support::{Ran, Rig};

/// Writes `candidate.yaml` and `boundary.yaml`, each without its version.
fn pair(candidate: &str, boundary: &str) -> Rig {
    let rig = Rig::new();
    rig.write("candidate.yaml", format!("version: 1\n{candidate}\n"));
    rig.write("boundary.yaml", format!("version: 1\n{boundary}\n"));
    rig
}

fn check(rig: &Rig, more: &[&str]) -> Ran {
    run(rig, "check candidate.yaml --boundary boundary.yaml --timeout 2m", more)
}

fn report(rig: &Rig, more: &[&str]) -> Value {
    let ran = check(rig, &[&["--output", "json"], more].concat());
    assert_eq!(ran.json()["exit_code"], ran.code);
    ran.json()
}

/// One endpoint for one program. `keys` is the inside of a YAML map.
fn endpoint(binary: &str, keys: &str) -> String {
    format!(
        "network_policies: {{ n: {{ binaries: [{{ path: '{binary}' }}], endpoints: [{{ port: 443, {keys} }}] }} }}"
    )
}

fn api(keys: &str) -> String {
    endpoint("/**", &format!("host: api.example.com, {keys}"))
}

/// The server `s`.
fn server(keys: &str) -> String {
    format!("tool_policies: {{ s: {{ {keys} }} }}")
}
