//! Links `reeve` so that it starts sooner and keeps less resident, as far as this machine's linker and loader allow.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/hot.ld");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("PROFILE") != "release" {
        return;
    }
    let script = Path::new(&variable("CARGO_MANIFEST_DIR")).join("src/hot.ld");
    // gold and mold do not take the script, and glibc loads packed relocations only since 2.36.
    for argument in [format!("-T{}", script.display()), "-Wl,-z,pack-relative-relocs".into()] {
        if makes_a_program_that_runs(&argument) {
            println!("cargo::rustc-link-arg-bin=reeve={argument}");
        }
    }
}

fn makes_a_program_that_runs(argument: &str) -> bool {
    let program = PathBuf::from(variable("OUT_DIR")).join("trial");
    let source = program.with_extension("rs");
    std::fs::write(&source, "fn main() {}").expect("OUT_DIR is writable");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("-o").arg(&program).args(["--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}"));
    // In a build that counts its branches, so does this program.
    let mut trial = Command::new(program);
    trial.current_dir(variable("OUT_DIR"));
    [rustc, trial].iter_mut().all(|step| step.output().is_ok_and(|it| it.status.success()))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}
