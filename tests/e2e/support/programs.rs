//! The programs that the tests run: the workspace's own, and those that `make node python` installs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::SystemTime;

use tempfile::TempDir;

use super::{Ran, ran};

pub(super) static LIBFAKETIME: LazyLock<String> = LazyLock::new(|| {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let places = [&multiarch, "lib64", "lib"].map(|lib| format!("/usr/{lib}/faketime/libfaketimeMT.so.1"));
    places.into_iter().find(|it| Path::new(it).exists()).expect("libfaketime: run `make clients`")
});

/// The last arguments of `bwrap`, for a program whose wall clock is libfaketime's. The library leaves files in
/// `/dev/shm` when its process is killed.
pub(crate) static FAKETIME: LazyLock<String> = LazyLock::new(|| {
    let library = &*LIBFAKETIME;
    format!(
        "--tmpfs /dev/shm --setenv LD_PRELOAD {library} --setenv DONT_FAKE_MONOTONIC 1 --setenv NO_FAKE_STAT 1"
    )
});

/// A program of the workspace. `cargo test --workspace` builds it, for its package's `test`. A narrower command does
/// not, so it is built here when stale.
pub(crate) fn built(name: &str, package: &str, test: &str) -> PathBuf {
    let binary = Path::new(env!("CARGO_BIN_EXE_reeve")).with_file_name(name);
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    if last_change(&binary) < last_change(&root.join(package).join("src")) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["test", "--quiet", "--no-run", "--workspace", "--test", test]).current_dir(root);
        cargo.args((!cfg!(debug_assertions)).then_some("--release"));
        assert!(cargo.status().unwrap().success(), "cannot build {name}");
    }
    binary
}

fn last_change(path: &Path) -> Option<SystemTime> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.filter_map(|entry| last_change(&entry.ok()?.path())).max(),
        Err(_) => path.metadata().and_then(|metadata| metadata.modified()).ok(),
    }
}

/// Says that a test is not run here, past the harness's capture of its output.
pub(crate) fn skip<T>(why: &str) -> Option<T> {
    writeln!(std::io::stderr(), "skipped in {}: {why}", std::thread::current().name().unwrap_or_default())
        .ok();
    None
}

/// A path under `tests/` that must have been installed.
pub(crate) fn installed(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path);
    assert!(path.exists(), "{} is missing: run `make node python` once, or `make test`", path.display());
    path
}

/// The Node that `make` installed, or else the system's.
pub(crate) fn node() -> PathBuf {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/node/bin/node");
    if own.exists() { own } else { "node".into() }
}

/// One of the programs in `tests/node/src`.
pub(crate) fn script(name: &str) -> Command {
    let mut command = Command::new(node());
    command.arg(installed(&format!("node/dist/{name}.js")));
    command
}

/// Runs a program to its end, and returns whether it succeeded, its stdout and its stderr.
pub(crate) async fn run(mut command: Command) -> (bool, String, String) {
    command.env("NO_PROXY", "127.0.0.1").stdin(Stdio::null());
    let Ran { code, stdout, stderr } = ran(command).await;
    (code == 0, stdout, stderr)
}

/// A folder that holds `reeve`, with no prover beside it.
pub(crate) fn reeve_alone() -> TempDir {
    // A hard link must stay on its file system, and `reeve` would see through a symbolic one.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::hard_link(env!("CARGO_BIN_EXE_reeve"), folder.path().join("reeve")).unwrap();
    folder
}
