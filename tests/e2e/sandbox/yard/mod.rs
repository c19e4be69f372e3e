//! A rig in which sandboxes run as some user, behind some fence. Its `work` is the working folder.

mod cases;

use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};

pub(crate) use self::cases::{Fence, User, in_every_yard, on_every_backend};
use crate::support::origin::{Origin, Response, Seen};
use crate::support::{Process, Rig, cap, programs};
pub(crate) use crate::support::{Ran, ran, started};

pub(crate) const SECRET: &str = "ghp_r3al:S3cret+Value";
pub(crate) const PLACEHOLDER: &str = "reeve:resolve:env:TOKEN";
pub(crate) const TOOLS: &str = "localhost/reeve-tools";
const NAMES: [&str; 4] = ["api.test", "other.test", "api.github.com", "registry.test"];
/// Whom root becomes, to be an ordinary user.
const NOBODY: u32 = 65534;

/// The cluster's node is slow, so tests take turns on it, and none waits for another's pods.
static NODE: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
static ATTEMPT: LazyLock<PathBuf> =
    LazyLock::new(|| programs::built("reeve-attempt", "sandbox/attempt", "status"));

pub(crate) struct Yard {
    rig: Rig,
    pub fence: Fence,
    /// The user and group to become.
    pub id: Option<u32>,
    /// What the host is to lack, for `reeve-attempt without`.
    lacking: &'static str,
    image: Option<&'static str>,
    _node: Option<parking_lot::MutexGuard<'static, ()>>,
}

impl Yard {
    /// As whoever runs the tests, with namespaces.
    pub(crate) fn new() -> Self {
        Yard::with(None, Fence::Namespaces)
    }

    pub(crate) fn ordinary() -> Self {
        Yard::with(is_root().then_some(NOBODY), Fence::Namespaces)
    }

    /// `None`, and a word on stderr, where this run of the tests cannot have it.
    pub(crate) fn of(user: User, fence: Fence) -> Option<Self> {
        if user == User::Root && !is_root() {
            return programs::skip("the tests are not run by root");
        }
        let is_up = std::env::var("REEVE_BACKENDS")
            .ok()
            .filter(|_| engines().is_some())
            .map(|up| up.contains(fence.backend()));
        if fence.backend() != "native" && is_up != Some(true) {
            assert!(
                std::env::var("CI").as_deref() != Ok("true"),
                "its engine is not up: use `make test-backends`"
            );
            return programs::skip("its engine is not up: `make test-backends` starts it");
        }
        let yard = Yard::with((user == User::Ordinary && is_root()).then_some(NOBODY), fence);
        if fence == Fence::Alone && yard.landlock_abi() < 6 {
            return programs::skip("a fence with no namespaces needs Landlock ABI 6");
        }
        Some(yard)
    }

    fn with(id: Option<u32>, fence: Fence) -> Self {
        let lacking = if fence == Fence::Alone { "namespaces,pidfd_getfd" } else { "" };
        let image = (fence.backend() != "native" && fence != Fence::MicroVm).then_some(TOOLS);
        let _node = (fence == Fence::Kubernetes).then(|| NODE.lock());
        let yard = Yard { rig: Rig::new(), fence, id, lacking, image, _node };
        std::fs::set_permissions(yard.path(""), PermissionsExt::from_mode(0o755)).unwrap();
        ["bin", "home", "work"].iter().for_each(|folder| std::fs::create_dir(yard.path(folder)).unwrap());
        // Another user may have no way into the checkout.
        yard.install(&ATTEMPT);
        for program in [env!("CARGO_BIN_EXE_reeve"), env!("CARGO_BIN_EXE_reeve-prover")].map(Path::new) {
            match fence {
                // All of `bin` is copied into each pod.
                Fence::Kubernetes => {
                    symlink(program, yard.path("bin").join(program.file_name().unwrap())).unwrap()
                }
                _ => drop(yard.install(program)),
            }
        }
        if let Some(engines) = engines().filter(|_| fence == Fence::MicroVm) {
            for name in ["microvm/kernel.json", "microvm/modules.cpio", "microvm/vmlinuz"] {
                yard.write(
                    &format!("state/{name}"),
                    std::fs::read(format!("{engines}/state/{name}")).unwrap(),
                );
            }
        }
        yard.write("token", SECRET);
        yard.configure(json!({}));
        yard.policy("");
        yard
    }

    pub(crate) fn lacking(self, lacking: &'static str) -> Self {
        Yard { lacking, ..self }
    }

    pub(crate) fn with_image(self, image: &'static str) -> Self {
        Yard { image: Some(image), ..self }
    }

    /// Puts a program in `bin`, which every policy grants, and returns its path there.
    pub(crate) fn install(&self, program: &Path) -> String {
        let place = self.path("bin").join(program.file_name().unwrap());
        std::fs::hard_link(program, &place).or_else(|_| std::fs::copy(program, &place).map(drop)).unwrap();
        place.display().to_string()
    }

    /// Writes `reeve.yaml`, with these keys beside `policy`.
    pub(crate) fn configure(&self, keys: Value) {
        self.rig.configure(&[], keys);
    }

    /// Writes `policy.yaml`: the usual grants, then `yaml`, which may go on with `filesystem_policy`'s keys.
    pub(crate) fn policy(&self, yaml: &str) {
        self.policy_granting(&[], yaml);
    }

    pub(crate) fn policy_granting(&self, readable: &[&Path], yaml: &str) {
        let (bin, system) = (self.path("bin"), ["/usr", "/bin", "/lib", "/etc", "/proc"].map(Path::new));
        let readable = json!([&system, readable, &[&*bin]].concat());
        self.rig
            .policy(&format!("filesystem_policy:\n  include_workdir: true\n  read_only: {readable}\n{yaml}"));
    }

    /// Starts the server behind every test name. `TOKEN` is bound to `api.test` and `api.github.com`.
    pub(crate) async fn origin(&self, answer: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Origin {
        let origin = Origin::start(&NAMES, true, answer).await;
        self.write("origin-ca.pem", &origin.ca);
        self.configure(Yard::config_for(&origin));
        origin
    }

    pub(crate) fn config_for(origin: &Origin) -> Value {
        let hosts = origin.hosts(&NAMES);
        let endpoints = json!([{"host": "api.test", "port": 443}, {"host": "api.github.com", "port": 443}]);
        let provider = json!({"credentials": {"TOKEN": {"file": "token"}}, "endpoints": endpoints});
        json!({"hosts": hosts, "upstream_ca": "origin-ca.pem", "providers": {"p": provider}})
    }

    /// A program as this yard's user runs it, outside any sandbox.
    pub(crate) fn outside(&self, words: &[&str]) -> Command {
        let mut command = cap::command(words[0]);
        command.args(&words[1..]).current_dir(self.path("work")).stdin(Stdio::null()).env_clear();
        let engines = engines().map_or(String::new(), |folder| format!("{folder}/bin:"));
        command
            .env("PATH", format!("{}:{engines}/usr/bin:/bin", self.text("bin")))
            .env("HOME", self.path("home"));
        command.envs(std::env::vars_os().filter(|(name, _)| name == "DOCKER_HOST" || name == "KUBECONFIG"));
        // The system's roots take long to read in a debug build, and no upstream needs them.
        command.env("REEVE_STATE_DIR", self.path("state")).env("SSL_CERT_FILE", "/dev/null");
        // No test opens /dev/kvm.
        command.env("REEVE_MICROVM_ACCEL", "tcg");
        if let Some(id) = self.id {
            hand_over(&self.path(""), id);
            command.uid(id).gid(id);
        } else if self.image.is_some() {
            // Root's workload in a container is the owner of the working folder.
            let entries = std::fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().path());
            entries.filter(|path| !path.ends_with("state")).for_each(|path| hand_over(&path, NOBODY));
        }
        command
    }

    /// The same command, under this soft limit.
    pub(crate) fn with_open_files(&self, limit: u32, command: &Command) -> Command {
        let mut limited = self.outside(&["sh", "-c", &format!("ulimit -Sn {limit}; exec \"$@\""), "sh"]);
        limited.args(crate::support::words(command));
        limited
    }

    pub(crate) fn reeve(&self, arguments: &[&str]) -> Command {
        let host = ["reeve-attempt", "without", self.lacking];
        let host = if self.lacking.is_empty() { &[][..] } else { &host };
        self.outside(&[host, &["reeve"], arguments].concat())
    }

    /// `reeve run FLAGS -- COMMAND` on this yard's config.
    pub(crate) fn run(&self, flags: &[&str], command: &[&str]) -> Command {
        let (config, path) = (self.text("reeve.yaml"), format!("PATH={}:/usr/bin", self.text("bin")));
        let backend = match (self.fence.backend(), self.image) {
            ("native", _) => Vec::new(),
            (backend, None) => vec!["--backend", backend],
            (backend, Some(image)) => vec!["--backend", backend, "--image", image, "--env", &path],
        };
        self.reeve(&[&["run", "--config", &config], &backend[..], flags, &["--"], command].concat())
    }

    pub(crate) async fn sh(&self, script: &str) -> Ran {
        ran(self.run(&[], &["sh", "-c", script])).await
    }

    /// Starts a sandbox named `box`, whose command only waits.
    pub(crate) async fn start(&self, flags: &[&str]) -> Process {
        let flags = [&["--name", "box"], flags].concat();
        started(&mut self.run(&flags, &["reeve-attempt", "serve", "127.0.0.1:3000"])).await
    }

    pub(crate) async fn exec(&self, command: &[&str]) -> Ran {
        ran(self.reeve(&[&["exec", "box", "--"], command].concat())).await
    }

    pub(crate) async fn status(&self) -> Value {
        let listed: Value = ran(self.reeve(&["ps", "--output", "json"])).await.ok().parse().unwrap();
        listed[0].clone()
    }

    pub(crate) fn text(&self, name: &str) -> String {
        self.path(name).components().as_path().display().to_string()
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn landlock_abi(&self) -> u32 {
        static ABI: std::sync::OnceLock<u32> = std::sync::OnceLock::new();
        *ABI.get_or_init(|| {
            let report = self.outside(&["reeve", "doctor"]).output().unwrap().stdout;
            let report = String::from_utf8(report).unwrap();
            report.lines().find_map(|line| line.split_once("ABI ")?.1.parse().ok()).unwrap_or(0)
        })
    }
}

impl std::ops::Deref for Yard {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

/// A network rule. `endpoint` is the inside of a YAML map.
pub(crate) fn rule(binary: &str, endpoint: &str) -> String {
    format!(
        "network_policies: {{ test: {{ binaries: [{{ path: '{binary}' }}], endpoints: [{{ {endpoint} }}] }} }}"
    )
}

pub(crate) fn rest(host: &str, access: &str) -> String {
    format!("host: {host}, port: 443, protocol: rest, enforcement: enforce, access: {access}")
}

/// The folder of `scripts/backends`, if the tests run under it.
fn engines() -> Option<String> {
    std::env::var("REEVE_BACKENDS_DIR").ok()
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The programs in `bin` are links to the checkout's own, and stay as they are.
fn hand_over(path: &Path, id: u32) {
    let Ok(file) = path.symlink_metadata() else { return };
    if file.uid() != id {
        lchown(path, Some(id), Some(id)).ok();
    }
    if file.is_dir() && !path.ends_with("bin") {
        std::fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|entry| hand_over(&entry.path(), id));
    }
}
