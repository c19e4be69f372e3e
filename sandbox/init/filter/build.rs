//! Compiles the system call filters as the init is built, so that no sandbox's start waits for that.

#[cfg(target_os = "linux")]
mod check;
#[cfg(target_os = "linux")]
mod compile;
#[cfg(target_os = "linux")]
mod table;

#[cfg(target_os = "linux")]
fn main() -> std::io::Result<()> {
    use std::env::{self, consts};
    use std::path::PathBuf;

    use table::{IN_NAMESPACES, MADE_SOCKETS, ON_THE_HOST, WITH_A_DEVICE};

    println!("cargo::rerun-if-changed=filter");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"));
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return Ok(());
    }
    // The table has this machine's numbers for calls and flags.
    assert!(
        variable("CARGO_CFG_TARGET_ARCH") == consts::ARCH,
        "build Reeve on the architecture that it is for"
    );
    let filters: [(_, &[_]); 4] = [
        ("namespaces.bpf", &[IN_NAMESPACES]),
        ("container.bpf", &[MADE_SOCKETS]),
        ("pod.bpf", &[MADE_SOCKETS, WITH_A_DEVICE]),
        ("host.bpf", &[MADE_SOCKETS, WITH_A_DEVICE, ON_THE_HOST]),
    ];
    let out = PathBuf::from(variable("OUT_DIR"));
    filters.iter().try_for_each(|(name, tables)| compile::compile(tables, &out.join(name)))
}

#[cfg(not(target_os = "linux"))]
fn main() {
    let is_for_linux = std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    assert!(!is_for_linux, "build Reeve for Linux on Linux");
}
