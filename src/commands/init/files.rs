//! Where `init` writes, and in which order.

use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::Context;
use reeve_control::StateDir;

use crate::config::location::{self, FILE_NAME, is_same, xdg_folder};
use crate::config::{Location, Role, Trust};
use crate::failure::Failure;
use crate::instance::Start;
use crate::sandboxes::exposure::{Kind, Note};
use crate::setup::disk::{self, shown};
use crate::setup::import::{Launch, Server};
use crate::setup::records::Records;
use crate::setup::starter;
use crate::setup::survey::Listing;

const POLICY_NAME: &str = "policy.yaml";
/// These may ask a registry each time that they start a server.
const SLOW_LAUNCHERS: [&str; 8] = ["bunx", "docker", "npx", "pipx", "pnpm", "podman", "uv", "uvx"];

pub(super) struct Files {
    pub config: PathBuf,
    policy: PathBuf,
    /// The user's own config folder. Secrets go there wherever the config does, so that none lands in a project.
    users: PathBuf,
}

pub(super) struct Written {
    pub config: PathBuf,
    pub policy: PathBuf,
    pub secrets: Vec<PathBuf>,
    pub backups: Vec<PathBuf>,
    /// Whether a command in this folder finds the config with no `--config`.
    pub is_found: bool,
}

impl Files {
    pub(super) fn at(named: Option<&Path>) -> Result<Self, Failure> {
        let users = xdg_folder("XDG_CONFIG_HOME", ".config");
        let users = users.ok_or_else(|| Failure::input("there is no home folder to write to: set HOME"))?;
        let named = path::absolute(named.unwrap_or(&users.join(FILE_NAME))).map_err(Failure::input)?;
        let config = if named.is_dir() { named.join(FILE_NAME) } else { named };
        let policy = config.with_file_name(POLICY_NAME);
        if config == policy {
            return Err(Failure::input(format_args!("{POLICY_NAME} is the policy's name: choose another")));
        }
        Ok(Files { config, policy, users })
    }

    pub(super) fn existing(&self) -> Vec<PathBuf> {
        [&self.config, &self.policy]
            .into_iter()
            .filter(|path| path.symlink_metadata().is_ok())
            .cloned()
            .collect()
    }

    /// The config comes last, so that an instance which watches it finds all that it names.
    pub(super) fn write(
        self,
        servers: &[(Server, Listing)],
        replaced: &[PathBuf],
        state: &StateDir,
    ) -> Result<Written, Failure> {
        if let Some(new) = self.existing().iter().find(|path| !replaced.contains(path)) {
            return Err(Failure::runtime(format_args!(
                "{} has appeared meanwhile, and is left alone",
                shown(new)
            )));
        }
        let folder = self.config.parent().unwrap_or(&self.config);
        let places = (folder, Some(POLICY_NAME), &*self.users.join("secrets"));
        let (config, secrets) =
            starter::config(servers.iter().map(|(server, _)| server), places, limits(servers));
        let cannot_write = |path: &Path| format!("cannot write {}", shown(path));
        for file in &secrets {
            StateDir::replace_file_durably(&file.path, file.secret.as_bytes())
                .with_context(|| cannot_write(&file.path))?;
        }
        let mut backups = Vec::new();
        for (path, text) in [(&self.policy, starter::policy(servers)), (&self.config, config)] {
            if replaced.contains(path) {
                // Moved and not written through, since a link that was planted here could lead anywhere.
                let backup = disk::free_name(&path.with_added_extension("bak"), |_| false);
                fs::rename(path, &backup).with_context(|| cannot_write(&backup))?;
                backups.push(backup);
            }
            disk::write(path, &text).with_context(|| cannot_write(path))?;
        }
        let written = [&self.policy, &self.config].map(|path| (path, Kind::Rules)).into_iter();
        for (path, kind) in written.chain(secrets.iter().map(|file| (&file.path, Kind::Secret))) {
            let vouched = location::real(path).and_then(|path| Note::of(&path, kind).vouch(state));
            vouched.with_context(|| cannot_write(&state.trust()))?;
        }
        if self.config.ends_with(FILE_NAME) && !is_same(folder, &self.users) {
            let path = location::real(&self.config).with_context(|| cannot_write(&self.config))?;
            let (trust, record) = (Trust::of(&path).map_err(Failure::input)?, Trust::record(&path, state));
            trust.store(&record).with_context(|| cannot_write(&record))?;
        }
        let sources = servers.iter().flat_map(|(server, _)| &server.sources);
        Records::new(state)
            .set_imports(&self.config, &sources.map(|(_, it)| it.clone()).collect::<Vec<_>>())?;
        // A boundary of the machine's may not admit the starter policy, and the user should hear of that now.
        Start::load(Location::named(&self.config).map_err(Failure::input)?, Role::Stdio, state)?;
        let is_found = Location::find(None, state).is_ok_and(|found| is_same(&found.path, &self.config));
        let secrets = secrets.into_iter().map(|file| file.path).collect();
        Ok(Written { config: self.config, policy: self.policy, secrets, backups, is_found })
    }
}

/// Some clients list tools only once, so a server that misses that list stays missing. But a dead one delays it.
fn limits(servers: &[(Server, Listing)]) -> &'static str {
    let is_slow = |(server, listing): &(Server, Listing)| match &server.definition.launch {
        Launch::Program { command, .. } => {
            listing.is_ok()
                && SLOW_LAUNCHERS.iter().any(|launcher| Path::new(&command[0]).ends_with(launcher))
        }
        Launch::Remote { .. } => false,
    };
    if servers.iter().any(is_slow) { "list_timeout: 25s" } else { "list_timeout: 10s" }
}
