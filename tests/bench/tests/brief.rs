//! The benchmark runs, and its own checks of each call pass. No time is asserted.
//!
//! It needs nginx, bubblewrap, and the other binaries of the workspace, which `cargo test --workspace` builds.
//! The suites `others` and `backends` are left out, since they install far more.

#![cfg(test)]

use std::process::Command;

use serde_json::Value;

fn run(args: &str) -> Vec<Value> {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_reeve-bench"));
    bench.args(["--runs=1", "--calls=3", "--mebibytes=2", "--rules=100", "--output=json"]);
    let output = bench.args(args.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert!(rows.iter().all(|row| row["reeve"]["median"].is_number()), "{rows:?}");
    rows
}

#[test]
fn the_proxys_suites_fill_their_rows_and_draw_each_target() {
    let chart = tempfile::NamedTempFile::new().unwrap();
    let rows =
        run(&format!("request varied large connections bulk scale --chart={}", chart.path().display()));
    let has_two_cores = std::thread::available_parallelism().unwrap().get() > 1;
    assert_eq!(rows.len(), 33 + 3 * usize::from(has_two_cores));
    let bars = std::fs::read_to_string(chart).unwrap().matches("%</text>").count();
    assert_eq!(bars, rows.iter().filter(|row| !row["target"].is_null()).count());
}

#[test]
fn the_gateways_suites_fill_their_rows_in_both_eras() {
    assert_eq!(run("tool-call idle").len(), 19);
    assert_eq!(run("--revision=2026-07-28 tool-call idle").len(), 19);
}

#[test]
fn a_short_soak_ends_where_it_began() {
    let rows = run("soak --seconds=3 --clients=100 --pause=400");
    assert!(rows[..6].iter().all(|row| row["reeve"]["median"] != 0.0), "{rows:?}");
}

#[test]
fn each_job_is_measured_at_two_sizes() {
    assert_eq!(run("growth").len(), 12);
}

#[test]
fn the_other_suites_fill_their_rows() {
    assert_eq!(run("sandbox decision proof tui").len(), 24);
}
