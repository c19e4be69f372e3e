//! The policies that a config names, and whether they fit its servers.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use reeve_advisor::approved_rules;
use reeve_policies::files::Files;
use reeve_policies::text::{Quoted, closest};
use reeve_policies::{Composer, Diagnostic, Loaded, Policy, ServerIdentity, Severity, Source};
use reeve_proxy::settings::{ServerSettings, Transport};

use super::schema::{File, Text};
use super::tampering::check_unchanged;
use super::timeline::{Timeline, name_of_file};
use super::{Errors, Loader, Location, Role};

/// What one policy is composed of.
#[derive(Default, PartialEq)]
pub(super) struct Parts {
    pub file: Option<PathBuf>,
    /// The providers whose profiles are added.
    profiled: Vec<String>,
    /// Only a sandbox's policy has these, and it has the default grants even if there is no file.
    presets: Option<Vec<String>>,
}

impl Parts {
    pub(super) fn of_file(path: PathBuf) -> Self {
        Parts { file: Some(path), ..Parts::default() }
    }

    /// What its approved rules are kept under.
    fn name(&self, config: &Location) -> String {
        match (&self.file, &self.presets) {
            (Some(path), _) => name_of_file(path),
            (None, Some(presets)) => presets
                .iter()
                .fold(format!("{}#run", config.name()), |all, it| all + "+" + &it.replace('/', "%2F")),
            (None, None) => format!("{}#serve", config.name()),
        }
    }
}

impl Loader<'_> {
    pub(super) fn main_policy(&mut self, file: &File) -> Result<Arc<Timeline>, Errors> {
        let is_needed = file
            .clients
            .as_ref()
            .is_none_or(|clients| clients.iter().any(|(_, client)| client.policy.is_none()));
        if file.policy.is_none() && is_needed && self.profiles.is_empty() && self.location.run.is_none() {
            let warning = Diagnostic::warning("the config names no `policy`, so every call is denied");
            self.warnings.push(warning.help("add `policy: policy.yaml`"));
        }
        self.top_policy(file).map(|(_, timeline)| timeline)
    }

    /// The policy of `reeve run`'s command, or else of the callers that have none of their own, and its file.
    pub(super) fn top_policy(&mut self, file: &File) -> Result<(Option<Text>, Arc<Timeline>), Errors> {
        let Some(run) = &self.location.run else {
            return Ok((file.policy.clone(), self.policy(file.policy.as_ref(), None)?));
        };
        let written = run.written_policy().or(file.policy.clone());
        let timeline = self.sandbox_policy(written.as_ref(), run.chosen_providers(file)?, &run.presets)?;
        Ok((written, timeline))
    }

    /// A file composed with the profiles of `providers`, or of all providers.
    pub(super) fn policy(
        &mut self,
        written: Option<&Text>,
        providers: Option<&[String]>,
    ) -> Result<Arc<Timeline>, Errors> {
        self.compose(written, providers, None)
    }

    /// As [`Self::policy`], for a sandbox.
    pub(super) fn sandbox_policy(
        &mut self,
        written: Option<&Text>,
        providers: Option<&[String]>,
        presets: &[String],
    ) -> Result<Arc<Timeline>, Errors> {
        self.compose(written, providers, Some(presets.into()))
    }

    fn compose(
        &mut self,
        written: Option<&Text>,
        providers: Option<&[String]>,
        presets: Option<Vec<String>>,
    ) -> Result<Arc<Timeline>, Errors> {
        let with_profiles = self.profiles.iter().map(|(name, _)| name.clone());
        let profiled = with_profiles.filter(|it| providers.is_none_or(|all| all.contains(it))).collect();
        let parts = Parts { file: written.map(|it| self.path(it)).transpose()?, profiled, presets };
        if let Some((_, timeline)) = self.policies.iter().find(|(known, _)| *known == parts) {
            return Ok(timeline.clone());
        }
        if let Some((path, written)) = parts.file.as_ref().zip(written) {
            self.inputs.read(path).map_err(|error| {
                Diagnostic::error(format!("cannot read the policy {}: {error}", path.display())).at(written)
            })?;
        }
        let name = parts.name(self.location);
        let approved =
            self.approved_in.map(|state| approved_rules(state, &name, &self.location.name())).transpose();
        let approved = approved.map_err(|error| Diagnostic::error(error.to_string()))?.flatten();
        let Loaded { policy, warnings, .. } = self.load_watched(&parts, approved.as_ref())?;
        if !policy.unenforceable().is_empty() {
            return Err(Errors(
                policy.unenforceable().iter().map(|why| why.clone().with_severity(Severity::Error)).collect(),
            ));
        }
        if parts.file.is_some() {
            let is_confined = parts.presets.is_some() || self.location.run.is_some();
            let unenforced = out_of_reach(&policy, self.role).filter(|_| !is_confined);
            self.warnings.extend(warnings.into_iter().chain(unenforced));
        }
        let timeline = Arc::new(Timeline::new(name, policy)?);
        self.policies.push((parts, timeline.clone()));
        Ok(timeline)
    }

    /// Only loading tells which files a policy includes, and a file must be watched before it is read, or a
    /// change in between would be missed. So a policy that includes others is loaded twice.
    pub(super) fn load_watched(
        &mut self,
        parts: &Parts,
        approved: Option<&Source>,
    ) -> Result<Loaded, Errors> {
        let now = Timestamp::now();
        loop {
            let composer = Composer::new(Some(now)).approved(approved);
            let composer = match (&parts.file, &parts.presets) {
                (Some(path), _) => composer.file(path),
                (None, Some(_)) => composer.source(&Source::new("the default policy", "version: 1")),
                (None, None) => composer,
            };
            let composer = parts.presets.iter().flatten().fold(composer, |all, preset| all.preset(preset));
            let profiles = self.profiles.iter().filter(|(name, _)| parts.profiled.contains(name));
            let loaded = profiles.fold(composer, |all, (name, profile)| all.profile(name, profile)).finish();
            let files = loaded.as_ref().map_or_else(|error| &error.files, |loaded| &loaded.files);
            if files.iter().filter(|file| self.inputs.watch(file)).count() == 0 {
                let sources: Vec<_> =
                    loaded.iter().flat_map(|loaded| loaded.policy.recipe().sources()).collect();
                self.state.map_or(Ok(()), |state| check_unchanged(state, self.inputs, &sources, &[]))?;
                return loaded.map_err(|error| Errors(error.errors));
            }
        }
    }

    /// Refuses a server that is not the one a policy pins, and warns of names that are on one side only.
    pub(super) fn check_fit(&mut self, file: &File, servers: &[ServerSettings]) -> Result<(), Diagnostic> {
        let policies = self.policies.iter();
        let policies: Vec<_> = policies
            .filter_map(|(parts, timeline)| Some((parts.file.as_ref()?, timeline.as_loaded())))
            .collect();
        for ((name, written), server) in file.servers.iter().zip(servers) {
            // As written: a pin is the same on every machine, wherever the config's folder is.
            let command: Vec<String> = written.words().map(|word| word.value.clone()).collect();
            let identity = match &server.transport {
                Transport::Stdio(_) => ServerIdentity::Command(&command),
                Transport::Http(remote) => ServerIdentity::Url(remote.url.expose()),
            };
            for (_, policy) in &policies {
                policy
                    .check_pin(name, identity, written.is_sandboxed())
                    .map_err(|error| error.label(name, "configured here"))?;
            }
            if !policies.is_empty() && !policies.iter().any(|(_, policy)| policy.knows_server(name)) {
                let message = format!(
                    "no policy has an entry for the server `{}`, so all its tools are hidden",
                    name.value
                );
                self.warnings
                    .push(Diagnostic::warning(message).at(name).help("add one under `tool_policies`"));
            }
        }
        for (path, policy) in policies {
            for entry in policy.servers().keys().filter(|entry| file.servers.get(entry).is_none()) {
                let message = format!(
                    "{} has an entry for {}, and the config has no such server",
                    path.display(),
                    Quoted(entry)
                );
                self.warnings.push(match closest(entry, servers.iter().map(|server| server.name.as_str())) {
                    Some(meant) => Diagnostic::warning(message).help(format!("did you mean `{meant}`?")),
                    None => Diagnostic::warning(message),
                });
            }
        }
        Ok(())
    }
}

/// Warnings for the sections that govern what never passes through the gateway.
fn out_of_reach(policy: &Policy, role: Role) -> impl Iterator<Item = Diagnostic> {
    let Files { read_only, read_write, deny, protect, unix_sockets, .. } = policy.files();
    let mut paths =
        [read_only, read_write, deny, protect, unix_sockets].into_iter().flat_map(|paths| paths.0.values());
    let network = match role {
        Role::Http { .. } => ("`binaries`", "outside a sandbox, the calling program cannot be verified"),
        Role::Stdio | Role::Sandbox => {
            ("`network_policies`", "it judges MCP messages alone; `reeve serve` is also a proxy")
        }
    };
    let files = ("`filesystem_policy`", "only `reeve run` and a server's `sandbox` confine a program");
    let sections = [
        (network, policy.network().endpoints.first().map(|endpoint| &endpoint.origin)),
        (files, paths.find(|origin| !origin.span.is_nowhere())),
    ];
    sections.into_iter().filter_map(|((what, why), first)| {
        Some(Diagnostic::warning(format!("this command does not enforce {what}")).at(first?).help(why))
    })
}
