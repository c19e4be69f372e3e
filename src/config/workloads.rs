//! What runs in a sandbox: the command of `reeve run`, and each server that has a `sandbox`.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use reeve_policies::Diagnostic;
use reeve_policies::text::{Quoted, suggest};
use reeve_policies::yaml::Spanned;
use reeve_proxy::credentials::{Credential, Credentials, Key, Supply};
use reeve_proxy::settings::{self, Confinement};
use reeve_sandbox::container::{self, Engine};
use serde::{Deserialize, Serialize};

use super::schema::{self, File, Server, Text};
use super::timeline::Timeline;
use super::{Config, Errors, Loader, OwnFiles};
use crate::sandboxes::server::{Confined, FromImage};
use crate::sandboxes::{Sandboxes, statics};

/// What the command line of `reeve run` adds to the config.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Run {
    pub name: String,
    /// Absolute. It takes the place of the config's.
    pub policy: Option<PathBuf>,
    pub presets: Vec<String>,
    pub providers: Vec<String>,
    /// For each coding agent's preset, a provider of the login that was found as the run began.
    #[serde(default)]
    pub logins: Vec<(String, serde_json::Value)>,
}

impl Run {
    pub(super) fn written_policy(&self) -> Option<Text> {
        self.policy.as_ref().map(|path| Spanned::unplaced(path.display().to_string()))
    }

    /// `None` if it takes all.
    pub(super) fn chosen_providers(&self, file: &File) -> Result<Option<&[String]>, Diagnostic> {
        let known: Vec<&str> = file.providers.iter().map(|(name, _)| name.as_str()).collect();
        match self.providers.iter().find(|name| !known.contains(&name.as_str()) && !self.is_login(name)) {
            Some(name) => Err(Diagnostic::error(format!("the config has no provider {}", Quoted(name)))
                .help(suggest(name, &known))),
            None => Ok(Some(&self.providers[..]).filter(|chosen| !chosen.is_empty())),
        }
    }
}

pub(super) struct Workload {
    name: String,
    policy: Arc<Timeline>,
    providers: Vec<String>,
}

impl Workload {
    pub(super) fn settings(&self, now: Timestamp) -> settings::Workload {
        settings::Workload {
            name: self.name.clone(),
            policy: self.policy.at(now),
            providers: self.providers.clone(),
        }
    }
}

impl Server {
    pub(super) fn sandbox_policy(&self) -> Option<&Text> {
        self.sandbox.as_ref().filter(|policy| policy.value != "none")
    }

    pub(super) fn is_sandboxed(&self) -> bool {
        self.sandbox_policy().is_some() || self.image.is_some()
    }

    /// What it runs, as written. An image is the first word.
    pub(super) fn words(&self) -> impl Iterator<Item = &Text> {
        self.image.iter().chain(self.command.iter().chain(&self.args).flat_map(|words| words.iter()))
    }

    fn container(&self) -> Option<FromImage> {
        let engine = match self.image.as_ref().map(|_| self.backend.as_deref())? {
            Some(schema::Engine::Docker) => Engine::Docker,
            Some(schema::Engine::Podman) => Engine::Podman,
            None => Engine::installed(),
        };
        let options = container::Options { engine, whole_image: self.sandbox.is_none() };
        Some(FromImage { options, has_command: self.command.is_some(), has_cwd: self.cwd.is_some() })
    }
}

pub(super) fn of_server(name: &str) -> String {
    format!("server:{name}")
}

impl Loader<'_> {
    /// The policy of a server's sandbox, with the providers that name the server.
    pub(super) fn server_policy(
        &mut self,
        file: &File,
        name: &str,
        written: Option<&Text>,
    ) -> Result<(Arc<Timeline>, Vec<String>), Errors> {
        let held =
            file.providers.iter().filter(|(_, provider)| provider.servers.iter().any(|it| it.value == name));
        let providers: Vec<String> = held.map(|(name, _)| name.value.clone()).collect();
        Ok((self.sandbox_policy(written, Some(&providers), &[])?, providers))
    }

    pub(super) fn workloads(&mut self, file: &File, main: &Arc<Timeline>) -> Result<Vec<Workload>, Errors> {
        let mut workloads = Vec::new();
        if let Some(run) = &self.location.run {
            let policy = main.at(Timestamp::now());
            let is_bound = |name: &str| {
                policy
                    .network()
                    .endpoints
                    .iter()
                    .any(|it| it.settings.credential_binding.as_deref() == Some(name))
            };
            let held = file.providers.iter().filter(|(name, provider)| match &run.providers[..] {
                [] => provider.endpoints.is_some() || provider.profile.is_some() || is_bound(name),
                chosen => chosen.contains(name) || run.is_login(name),
            });
            let providers = held.map(|(name, _)| name.value.clone()).collect();
            workloads.push(Workload { name: run.name.clone(), policy: main.clone(), providers });
        }
        for (name, server) in file.servers.iter().filter(|(_, server)| server.is_sandboxed()) {
            let written = server.sandbox_policy();
            let (policy, providers) = self.server_policy(file, name, written)?;
            workloads.push(Workload { name: of_server(name), policy, providers });
        }
        Ok(workloads)
    }

    pub(super) fn confinement(
        &mut self,
        name: &Text,
        server: &Server,
        workloads: &[Workload],
        own_files: &Arc<OwnFiles>,
        sandboxes: &Arc<Sandboxes>,
    ) -> Result<Confinement, Diagnostic> {
        if let Some(workload) = workloads.iter().find(|workload| workload.name == of_server(name)) {
            return Ok(Confinement::Sandbox(Arc::new(Confined {
                workload: workload.name.clone(),
                own_files: own_files.clone(),
                statics: statics::of(&workload.policy.at(Timestamp::now())),
                sandboxes: sandboxes.clone(),
                image: server.container(),
            })));
        }
        if server.command.is_none() {
            return Ok(Confinement::None);
        }
        let (place, why) = match &server.sandbox {
            Some(none) => (none, "give `sandbox` a policy, or leave the key out".into()),
            None => match sandboxes.shield() {
                Err(why) => (name, format!("this host cannot hide them ({why}): see `reeve doctor`")),
                Ok(shield) => {
                    let prefix = shield.cover(&own_files.for_shield());
                    let refuse = |error| {
                        Diagnostic::error(format!("cannot hide Reeve's files from this server: {error}"))
                    };
                    return prefix.map(Confinement::Shield).map_err(|error| refuse(error).at(name));
                }
            },
        };
        let message = format!("the server `{}` can read Reeve's secrets and rewrite its config", name.value);
        self.warnings.push(Diagnostic::warning(message).at(place).help(why));
        Ok(Confinement::None)
    }
}

/// For the `env` of a sandboxed server: each secret is its own placeholder, unless it says `reveal`.
pub(super) fn unrevealed(file: &File, credentials: &Credentials) -> Credentials {
    let masked = credentials.0.iter().map(|credential| {
        let origin =
            file.providers.get(&credential.provider).and_then(|it| it.credentials.get(&credential.key));
        if origin.is_some_and(|origin| origin.reveal.as_ref().is_some_and(|reveal| reveal.value)) {
            return credential.clone();
        }
        let prefix = origin.and_then(|origin| origin.prefix.as_ref()).map(|prefix| prefix.as_str());
        let placeholder = Key::placeholder(&credential.key, prefix);
        Credential { secret: Supply::Fixed(placeholder.as_str().into()), ..credential.clone() }
    });
    Credentials(masked.collect())
}

impl Config {
    /// Refuses a reload that the running command's sandbox cannot follow. A server's is simply built again.
    pub(crate) fn check_sandbox(&self, new: &Config, run: &Run, sandboxes: &Sandboxes) -> Result<(), Errors> {
        let restart = |what: String| {
            Diagnostic::error(format!("{what} takes a restart"))
                .help("undo that change, or run the command again")
        };
        let now = Timestamp::now();
        let fields = statics::changed(&self.policy.at(now), &new.policy.at(now));
        let mut errors: Vec<_> =
            fields.into_iter().map(|field| restart(format!("changing `{field}`"))).collect();
        let unguarded = sandboxes.unguarded(&run.name, &new.own_files);
        errors.extend(
            unguarded
                .map(|path| restart(format!("naming {}, which the workload can reach,", path.display()))),
        );
        if errors.is_empty() { Ok(()) } else { Err(Errors(errors)) }
    }

    pub(crate) fn holds_a_secret(&self, text: &str) -> bool {
        self.scrubber.scrub_text(text) != text
    }
}
