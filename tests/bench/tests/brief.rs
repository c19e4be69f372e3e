//! The benchmark runs, and its own checks of each call pass. No time is asserted.
//!
//! It needs nginx, bubblewrap, and the other binaries of the workspace, which `cargo test --workspace` builds.

use std::process::Command;

use serde_json::Value;

#[test]
fn a_brief_run_fills_every_table() {
    for (args, expected) in [(&[][..], 33), (&["--revision=2026-07-28", "tool-call"], 6)] {
        let mut bench = Command::new(env!("CARGO_BIN_EXE_reeve-bench"));
        bench.args(["--runs=1", "--calls=3", "--mebibytes=2", "--rules=100", "--output=json"]);
        let output = bench.args(args).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

        let tables: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        let rows: Vec<_> = tables.iter().flat_map(|table| table["rows"].as_array().unwrap()).collect();
        assert_eq!(rows.len(), expected);
        assert!(rows.iter().all(|row| row["figures"][0]["median"].as_f64().unwrap() > 0.0), "{rows:?}");
    }
}
