//! The benchmark runs, and its own checks of each call pass. No time is asserted.
//!
//! It needs the other binaries of the workspace, which `cargo test --workspace` builds.

use std::process::Command;

use serde_json::Value;

#[test]
fn a_brief_run_fills_every_table() {
    for revision in ["2025-11-25", "2026-07-28"] {
        let mut bench = Command::new(env!("CARGO_BIN_EXE_reeve-bench"));
        let output =
            bench.args(["--runs=1", "--calls=3", "--output=json", "--revision", revision]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

        let tables: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        let rows: Vec<_> = tables.iter().flat_map(|table| table["rows"].as_array().unwrap()).collect();
        assert_eq!(rows.len(), 8);
        assert!(rows.iter().all(|row| row["figures"][0]["median"].as_f64().unwrap() > 0.0), "{rows:?}");
    }
}
