//! What people read: the manual, the schemas, completions, man pages and the files to deploy.

mod deploy;
mod examples;
mod pages;
mod schemas;
mod shell;
mod threats;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use reeve_policies::Source;
use reeve_policies::yaml::{self, RawJson};
use serde_json::Value;

use crate::support::Rig;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The files in a folder of the checkout whose names end so.
fn files(folder: &str, end: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = all.filter(|path| path.to_string_lossy().ends_with(end)).collect();
    assert!(!paths.is_empty(), "{folder} has no {end}");
    paths.sort();
    paths
}

/// The README, and then the manual.
fn pages() -> Vec<PathBuf> {
    [vec![Path::new(ROOT).join("README.md")], files("docs", ".md")].concat()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn as_json(name: &str, yaml: &str) -> Value {
    let RawJson(json) = yaml::parse(&Source::new(name, yaml)).unwrap_or_else(|error| panic!("{error}"));
    json.to_string().parse().unwrap()
}

/// `reeve` with no network, so that nothing that an example names is dialled, and no port is in use.
fn offline(rig: &Rig) -> Command {
    let mut reeve = Command::new("bwrap");
    reeve.args(["--unshare-net", "--die-with-parent", "--dev-bind", "/", "/", env!("CARGO_BIN_EXE_reeve")]);
    reeve.env_clear().env("PATH", format!("{}:/usr/bin:/bin", rig.path("bin").display()));
    reeve.env("HOME", rig.path("home")).env("SSL_CERT_FILE", "/dev/null").current_dir(rig.path(""));
    reeve
}
