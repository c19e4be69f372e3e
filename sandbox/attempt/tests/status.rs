//! The suite counts on status 1 meaning a refusal, and nothing else.

#![cfg(target_os = "linux")]

use std::process::Command;

#[test]
fn a_refusal_is_told_from_a_success_and_from_a_slip() {
    let program = env!("CARGO_BIN_EXE_reeve-attempt");
    for (words, status) in [(["read", program], 0), (["read", "/proc/none"], 1), (["raed", program], 2)] {
        assert_eq!(Command::new(program).args(words).output().unwrap().status.code(), Some(status));
    }
}
