//! Builds the init as a static program, for `reeve` to carry inside itself.
//!
//! Stable Cargo cannot depend on a binary, nor link one package of a build statically. So this runs Cargo again.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    for input in ["init/filter", "init/src", "init/Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rerun-if-env-changed=LIBSECCOMP_LIB_PATH");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    let (target, out) = (variable("TARGET"), PathBuf::from(variable("OUT_DIR")));
    // OUT_DIR is PROFILE/build/PACKAGE/out. Beside PROFILE, one build serves checks, tests and releases.
    let folder = out.ancestors().nth(4).unwrap_or(&out).join("static");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--manifest-path", "init/Cargo.toml", "--bin", "reeve-init", "--profile", "init"])
        .args(["--target", &target, "--target-dir"])
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("Cargo runs");
    assert!(status.success(), "the sandbox's init did not build: `scripts/install rust` adds what it needs");
    std::fs::copy(folder.join(target).join("init/reeve-init"), out.join("reeve-init")).expect("it was built");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}
