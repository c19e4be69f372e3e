//! The Node and Python programs that `make node python` installs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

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
pub(crate) async fn run(command: Command) -> (bool, String, String) {
    let mut command = tokio::process::Command::from(command);
    let output = command.env("NO_PROXY", "127.0.0.1").stdin(Stdio::null()).kill_on_drop(true).output();
    let output =
        tokio::time::timeout(std::time::Duration::from_secs(180), output).await.expect("it ends").unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    (output.status.success(), text(&output.stdout), text(&output.stderr))
}
