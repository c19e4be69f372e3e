//! The files that no agent and no server may read or change.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, bail};
use reeve_policies::yaml::ScalarOr;
use reeve_sandbox::{Guarded, Layout};

use super::Loader;
use super::location::{FILE_NAME, xdg_folder};
use super::oauth;
use super::schema::{File, Text};
use crate::sandboxes::exposure::Kind;

#[derive(Debug, Default)]
pub(crate) struct OwnFiles {
    /// The files of credentials, tokens and private keys.
    pub(super) keys: Vec<PathBuf>,
    /// What else is not to be read: state folders, and a config that may hold a secret.
    private: Vec<PathBuf>,
    /// The config and all that it names, secrets aside.
    rules: Vec<PathBuf>,
    /// Those of `rules` that a server may need too.
    certificates: Vec<PathBuf>,
    /// What Reeve runs outside any sandbox, and the files that those commands name.
    programs: Vec<PathBuf>,
    /// Where `PATH` looks for one of them before it is found.
    shadows: Vec<PathBuf>,
    /// Where a config would be found unasked.
    config_folder: Option<PathBuf>,
    /// Where trust in a config would be found unasked.
    state_folder: Option<PathBuf>,
}

/// A command that runs outside any sandbox.
struct Unconfined<'a> {
    words: &'a [Text],
    folder: PathBuf,
    path: Option<OsString>,
}

impl OwnFiles {
    pub(crate) fn for_sandbox(&self) -> Guarded {
        let fixed = self.rules.iter().chain(&self.programs).chain(&self.config_folder);
        Guarded { secret: self.secret().cloned().collect(), fixed: fixed.cloned().collect() }
    }

    /// For a server with no sandbox, which has no need to read a policy.
    pub(super) fn for_shield(&self) -> Guarded {
        let rules = self.rules.iter().filter(|path| !self.certificates.contains(path));
        let fixed = self.certificates.iter().chain(&self.config_folder);
        Guarded { secret: self.secret().chain(rules).cloned().collect(), fixed: fixed.cloned().collect() }
    }

    /// What Reeve reads, and so must not be replaced.
    pub(crate) fn loaded(&self) -> impl Iterator<Item = (&Path, Kind)> {
        let rules = self.rules.iter().map(|path| (path.as_path(), Kind::Rules));
        rules.chain(self.keys.iter().map(|path| (path.as_path(), Kind::Secret)))
    }

    /// Only what exists can be covered, so this makes what it may and refuses the rest.
    pub(crate) fn prepare(&self, layout: &Layout) -> anyhow::Result<()> {
        if let Some(shadow) = self.shadows.iter().find(|shadow| layout.exposes(shadow)) {
            bail!(
                "the workload could put a program at {}, which Reeve would run outside the sandbox\n  \
                 help: write that program's whole path in the config, or take the folder out of PATH",
                shadow.display()
            );
        }
        for folder in self.config_folder.iter().chain(&self.state_folder).filter(|it| layout.exposes(it)) {
            fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        }
        Ok(())
    }

    fn secret(&self) -> impl Iterator<Item = &PathBuf> {
        self.keys.iter().chain(&self.private).chain(&self.state_folder)
    }
}

impl Loader<'_> {
    /// Call it once every policy has been read.
    pub(super) fn own_files(&self, file: &File) -> OwnFiles {
        let tls = file.tls.as_ref();
        let keys = origins(file).filter_map(|(file, _)| file).chain(tls.map(|tls| &tls.key));
        let certificates = file.upstream_ca.iter().chain(tls.map(|tls| &tls.cert));
        let mut own = OwnFiles {
            keys: keys.filter_map(|text| self.path(text).ok()).collect(),
            private: self.state.iter().map(|state| state.path().into()).collect(),
            certificates: certificates.filter_map(|text| self.path(text).ok()).collect(),
            config_folder: xdg_folder("XDG_CONFIG_HOME", ".config"),
            state_folder: xdg_folder("XDG_STATE_HOME", ".local/state"),
            programs: env::current_exe().into_iter().chain(reeve_proof::program().ok()).collect(),
            ..OwnFiles::default()
        };
        let inputs = self.inputs.paths().filter(|path| !own.secret().any(|secret| path.starts_with(secret)));
        let default_config = own.config_folder.iter().map(|folder| folder.join(FILE_NAME));
        own.rules = inputs.map(Into::into).chain(default_config).chain(own.certificates.clone()).collect();
        own.rules.sort();
        own.rules.dedup();
        if may_hold_a_secret(file) {
            own.private.push(self.location.path.clone());
        }
        for Unconfined { words, folder, path } in self.unconfined(file) {
            let Some((program, arguments)) = words.split_first() else { continue };
            let mut places: Vec<_> = match program.contains('/') {
                true => self.path(program).into_iter().collect(),
                false => env::split_paths(&path.unwrap_or_default())
                    .map(|searched| folder.join(searched).join(&program.value))
                    .collect(),
            };
            let found = places.iter().position(|place| place.is_file()).unwrap_or(places.len());
            own.shadows.extend(places.drain(..found));
            let named = arguments.iter().map(|word| folder.join(&word.value)).filter(|path| path.is_file());
            own.programs.extend(places.into_iter().take(1).chain(named));
        }
        own
    }

    fn unconfined<'f>(&self, file: &'f File) -> impl Iterator<Item = Unconfined<'f>> {
        let helpers = origins(file).filter_map(|(_, command)| {
            Some(Unconfined { words: command?, folder: self.folder.into(), path: env::var_os("PATH") })
        });
        let servers = file.servers.iter().map(|(_, server)| server).filter(|it| !it.is_sandboxed());
        helpers.chain(servers.filter_map(|server| {
            let path = server.env.as_ref().and_then(|env| env.get("PATH")).map(|path| path.as_str().into());
            let (words, folder) = (server.command.as_ref()?, self.folder_of(server).ok()?);
            Some(Unconfined { words, folder, path: path.or_else(|| env::var_os("PATH")) })
        }))
    }
}

/// The `file` and the `command` of each secret.
fn origins(file: &File) -> impl Iterator<Item = (Option<&Text>, Option<&Vec<Text>>)> {
    let clients = file.clients.iter().flat_map(|clients| clients.iter());
    let tokens = clients.filter_map(|(_, client)| match &client.token.as_ref()?.value {
        ScalarOr::Other(origin) => Some(origin),
        ScalarOr::Scalar(_) => None,
    });
    let credentials = file.providers.iter().flat_map(|(_, provider)| provider.credentials.iter());
    let origins = credentials.map(|(_, origin)| &origin.value).chain(tokens);
    let of_oauth = oauth::secrets(file).map(|(_, it)| (it.value.file.as_ref(), it.value.command.as_deref()));
    origins.map(|it| (it.file.as_ref(), it.command.as_deref())).chain(of_oauth)
}

/// These are where people write a secret in by hand.
fn may_hold_a_secret(file: &File) -> bool {
    let mut servers = file.servers.iter().map(|(_, server)| server);
    servers.any(|server| server.env.is_some() || server.url.is_some())
        || file.routes.iter().next().is_some()
        || file.upstream_proxy.is_some()
        || file.traces.is_some()
        || file.approvals.webhook.is_some()
}
