//! The cap on memory and CPU. Every Reeve that a test of a `limits` module starts is under it, with its children.

use std::cell::Cell;
use std::process::Command;

const CPU_SECONDS: u32 = 30;
/// Of data, which counts the whole stack of each thread.
const MEBIBYTES: usize = 192;
const MEBIBYTES_A_CORE: usize = 8;

thread_local! {
    static MORE: Cell<usize> = const { Cell::new(0) };
    static IS_ASKED_FOR: Cell<bool> = const { Cell::new(false) };
}

/// For a test of a limit that stands in another topic's module.
pub(crate) fn apply() {
    IS_ASKED_FOR.set(true);
}

/// For a test whose limit is itself that much memory.
pub(crate) fn raise_by(mebibytes: usize) {
    MORE.set(mebibytes);
}

pub(crate) fn bytes() -> usize {
    (MEBIBYTES + MEBIBYTES_A_CORE * std::thread::available_parallelism().unwrap().get() + MORE.get()) << 20
}

/// Runs the program, under the cap if this is a test of a limit. A test's thread has the test's name.
pub(crate) fn command(program: &str) -> Command {
    if !IS_ASKED_FOR.get() && !std::thread::current().name().is_some_and(|test| test.contains("limits::")) {
        return Command::new(program);
    }
    let script =
        format!("ulimit -d {} && ulimit -t {CPU_SECONDS} && ulimit -c 0 && exec \"$@\"", bytes() >> 10);
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &script, "sh", program]);
    shell
}
