//! A user's folders at `/srv`, on a fixed day. What Reeve stores is named after absolute paths and holds dates, so a
//! fixture opens only there and then.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::oauth::issuer::{Issuer, NAMES, SERVER};
use crate::support::programs::{self, FAKETIME};
use crate::support::{Client, FIXTURE, Rig};

pub(super) const MADE_AT: &str = "@2026-01-15 12:00:00";
const OPENED_AT: &str = "@2026-01-15 12:30:00";

pub(super) struct Place {
    /// Its folder is `/srv`.
    pub rig: Rig,
    /// The folder of `reeve` and `reeve-prover`.
    pub programs: PathBuf,
    pub time: &'static str,
}

pub(super) fn releases_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/formats/releases")
}

/// A copy of each release's fixture.
pub(super) fn releases() -> Vec<Place> {
    let open = |release: fs::DirEntry| {
        let place = Place::empty();
        for (name, bytes) in files_in(&release.path()) {
            // Git keeps no such mode.
            fs::set_permissions(place.rig.write(&name, bytes), PermissionsExt::from_mode(0o600)).unwrap();
        }
        place
    };
    let all: Vec<_> = fs::read_dir(releases_folder()).unwrap().flatten().map(open).collect();
    assert!(!all.is_empty());
    all
}

/// By their paths within it.
pub(super) fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().flatten() {
        let (path, name) = (entry.path(), entry.file_name().into_string().unwrap());
        if path.is_dir() {
            files
                .extend(files_in(&path).into_iter().map(|(inner, bytes)| (format!("{name}/{inner}"), bytes)));
        } else if path.is_file() {
            files.insert(name, fs::read(path).unwrap());
        }
    }
    files
}

impl Place {
    pub(super) fn empty() -> Self {
        let programs = Path::new(env!("CARGO_BIN_EXE_reeve")).parent().unwrap().into();
        Place { rig: Rig::new(), programs, time: OPENED_AT }
    }

    /// `reeve ARGS`, in `/srv/project`.
    pub(super) fn reeve(&self, args: &[&str]) -> Command {
        let mut command = Command::new("bwrap");
        command
            .args(["--die-with-parent", "--dev-bind", "/", "/", "--bind"])
            .arg(self.rig.path(""))
            .arg("/srv");
        for program in [self.programs.join("reeve"), self.programs.join("reeve-prover"), FIXTURE.clone()] {
            command
                .arg("--ro-bind")
                .arg(&program)
                .arg(Path::new("/srv/bin").join(program.file_name().unwrap()));
        }
        command.args(["--chdir", "/srv/project"]).args(FAKETIME.split(' ')).arg("/srv/bin/reeve").args(args);
        command.env_clear().stdin(Stdio::null()).env("FAKETIME", self.time).env("PATH", "/usr/bin:/bin");
        command
            .env("HOME", "/srv/home")
            .env("REEVE_STATE_DIR", "/srv/state")
            .env("SSL_CERT_FILE", "/dev/null");
        command
    }

    pub(super) async fn says(&self, args: &[&str]) -> String {
        let (succeeded, stdout, stderr) = programs::run(self.reeve(args)).await;
        assert!(succeeded, "{args:?}: {stdout}{stderr}");
        stdout
    }

    pub(super) async fn reports(&self, args: &[&str]) -> Value {
        self.says(&[args, &["--output", "json"]].concat()).await.parse().unwrap()
    }

    /// Returns all that it said.
    pub(super) async fn fails(&self, args: &[&str]) -> String {
        let (succeeded, stdout, stderr) = programs::run(self.reeve(args)).await;
        assert!(!succeeded, "{args:?}: {stdout}{stderr}");
        stdout + &stderr
    }

    /// A client of `reeve mcp ARGS`.
    pub(super) async fn agent(&self, args: &[&str]) -> Client {
        Client::stdio(self.reeve(&["mcp"]).args(args)).connect().await
    }

    pub(super) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.rig.path(name)).unwrap()
    }

    /// Writes `/srv/login/reeve.yaml`, whose server `crm` wants the issuer's tokens. It holds a port, so no fixture has it.
    pub(super) async fn issuer(&self) -> Issuer {
        let issuer = Issuer::start().await;
        let hosts = issuer.origin.hosts(&NAMES);
        let servers = json!({"crm": {"url": SERVER}});
        let config = json!({"version": 1, "policy": "policy.yaml", "servers": servers, "hosts": hosts, "upstream_ca": "ca.pem"});
        self.rig.write("login/reeve.yaml", config.to_string());
        self.rig.write("login/policy.yaml", "{ version: 1, tool_policies: { crm: { access: full } } }");
        self.rig.write("login/ca.pem", &issuer.origin.ca);
        issuer
    }
}
