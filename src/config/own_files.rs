//! The files that no agent and no server may read or change, and whether those that were loaded can be believed.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use reeve_control::StateDir;
use reeve_policies::yaml::ScalarOr;
use reeve_policies::{Diagnostic, Source};
use reeve_sandbox::{Guarded, Layout};

use super::location::{FILE_NAME, xdg_folder};
use super::schema::{File, Origin, Text};
use super::{Inputs, Loader};
use crate::sandboxes::exposure;

#[derive(Debug, Default)]
pub(crate) struct OwnFiles {
    /// Credentials, keys and state folders.
    secret: Vec<PathBuf>,
    /// The config and all that it names, secrets aside.
    pub rules: Vec<PathBuf>,
    /// Those of `rules` that a server may need too.
    certificates: Vec<PathBuf>,
    /// What Reeve runs outside any sandbox.
    programs: Vec<PathBuf>,
    /// Where a config would be found unasked.
    config_folder: Option<PathBuf>,
}

impl OwnFiles {
    pub(crate) fn for_sandbox(&self) -> Guarded {
        let fixed = self.rules.iter().chain(&self.programs).chain(&self.config_folder);
        Guarded { secret: self.secret.clone(), fixed: fixed.cloned().collect() }
    }

    /// For a server with no sandbox, which has no need to read a policy.
    pub(super) fn for_shield(&self) -> Guarded {
        let rules = self.rules.iter().filter(|path| !self.certificates.contains(path));
        let fixed = self.certificates.iter().chain(&self.config_folder);
        Guarded {
            secret: self.secret.iter().chain(rules).cloned().collect(),
            fixed: fixed.cloned().collect(),
        }
    }

    /// Only what exists can be covered.
    pub(crate) fn prepare(&self, layout: &Layout) -> io::Result<()> {
        self.config_folder.iter().filter(|folder| layout.exposes(folder)).try_for_each(fs::create_dir_all)
    }
}

impl Loader<'_> {
    /// Call it once every policy has been read.
    pub(super) fn own_files(&self, file: &File) -> OwnFiles {
        let paths = |written: Vec<&Text>| {
            written.into_iter().filter_map(|text| self.path(text).ok()).collect::<Vec<_>>()
        };
        let tokens = file.clients.iter().flat_map(|clients| clients.iter()).filter_map(|(_, client)| {
            match &client.token.value {
                ScalarOr::Other(origin) => Some(origin),
                ScalarOr::Scalar(_) => None,
            }
        });
        let credentials = file.providers.iter().flat_map(|(_, provider)| provider.credentials.iter());
        let origins: Vec<&Origin> = credentials.map(|(_, origin)| &origin.value).chain(tokens).collect();
        let keys = origins
            .iter()
            .filter_map(|origin| origin.file.as_ref())
            .chain(file.tls.as_ref().map(|tls| &tls.key));
        let mut secret = paths(keys.collect());
        secret.extend(self.state.map(|state| state.path().into()));
        secret.extend(xdg_folder("XDG_STATE_HOME", ".local/state"));
        let certificates =
            paths(file.upstream_ca.iter().chain(file.tls.as_ref().map(|tls| &tls.cert)).collect());
        let config_folder = xdg_folder("XDG_CONFIG_HOME", ".config");
        let inputs = self.inputs.paths().filter(|path| !secret.iter().any(|secret| path.starts_with(secret)));
        let default_config = config_folder.iter().map(|folder| folder.join(FILE_NAME));
        let mut rules: Vec<_> =
            inputs.map(Into::into).chain(default_config).chain(certificates.clone()).collect();
        rules.sort();
        rules.dedup();
        if may_hold_a_secret(file) {
            secret.push(self.location.path.clone());
        }

        let helpers =
            origins.iter().filter_map(|origin| Some((origin.command.as_ref()?, self.folder.to_owned())));
        let servers =
            file.servers.iter().map(|(_, server)| server).filter(|server| server.sandbox_policy().is_none());
        let servers =
            servers.filter_map(|server| Some((server.command.as_ref()?, self.folder_of(server).ok()?)));
        let words = helpers.chain(servers).flat_map(|(command, cwd)| {
            let program = command.first().and_then(|program| self.path(program).ok());
            command.iter().skip(1).map(move |word| cwd.join(&word.value)).chain(program)
        });
        let programs = words.filter(|path| path.is_file()).chain(env::current_exe().ok()).collect();
        OwnFiles { secret, rules, certificates, programs, config_folder }
    }
}

/// These are where people write a secret in by hand.
fn may_hold_a_secret(file: &File) -> bool {
    let mut servers = file.servers.iter().map(|(_, server)| server);
    servers.any(|server| server.env.is_some() || server.url.is_some())
        || file.routes.iter().next().is_some()
        || file.upstream_proxy.is_some()
}

/// Refuses a file that changed while a workload could write there, until the operator has accepted it.
///
/// A workload that can write a file can also change it back. So what counts is what was read: `inputs`' own
/// reading, and each of `sources`.
pub(super) fn check_unchanged(
    state: &StateDir,
    inputs: &mut Inputs,
    sources: &[&Source],
) -> Result<(), Diagnostic> {
    let notes = exposure::notes(state).map_err(|error| {
        Diagnostic::error(format!("cannot tell which files a workload could reach: {error}"))
    })?;
    for note in notes {
        let hash = note.content.as_ref().map(|content| content.sha256.as_str());
        let text = note.content.as_ref().map(|content| content.text.as_str());
        let mut composed = sources.iter().filter(|source| note.is_about(Path::new(source.name())));
        let was_read_otherwise = inputs.hashes().any(|(path, read)| note.is_about(path) && read != hash)
            || composed.any(|source| text != Some(source.text()));
        if was_read_otherwise {
            // Accepting it then sets off a reload.
            inputs.watch(&note.stored_at);
            let path = note.path.display();
            return Err(Diagnostic::error(format!("{path} was changed while a workload could write there"))
                .help(format!("see the change, and accept it if it is yours: `reeve trust {path}`")));
        }
    }
    Ok(())
}
