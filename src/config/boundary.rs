//! The boundaries that a config's policies must be proved to stay inside: its own, and the system's.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reeve_control::StateDir;
use reeve_policies::text::{Quoted, printable};
use reeve_policies::{Diagnostic, Policy};
use reeve_proof::command::Named;
use reeve_proof::{Machine, Outcome, Place, Prover};

use super::policies::Parts;
use super::schema::{File, Text};
use super::timeline::Timeline;
use super::{Config, Errors, Inputs, Loader, Location, Role, Secrets};

const SYSTEM_BOUNDARY: &str = "/etc/reeve/boundary.yaml";

/// A policy as it would run.
pub(super) struct Effective {
    pub holder: Holder,
    name: String,
    pub timeline: Arc<Timeline>,
}

#[derive(PartialEq)]
pub(super) enum Holder {
    Top,
    Client(String),
    /// A sandboxed server, with its working folder.
    Server(String, PathBuf),
}

impl Holder {
    pub(super) fn machine(&self, here: &Machine) -> Machine {
        match self {
            Holder::Server(_, folder) => Machine { workdir: folder.to_str().map(Into::into), ..here.clone() },
            Holder::Top | Holder::Client(_) => here.clone(),
        }
    }
}

impl Config {
    /// Each policy with each boundary. No secret is read, and no command is run.
    pub(crate) fn proofs(
        config: &Path,
        extra: Option<&Path>,
        approved_in: Option<&StateDir>,
    ) -> Result<Vec<(Named, Named)>, Errors> {
        offline(config, approved_in, |loader, file| {
            let mut boundaries = loader.all_boundaries(file)?;
            boundaries.extend(extra.map(|path| (path.display().to_string(), path.into())));
            if boundaries.is_empty() {
                return Err(Diagnostic::error("the config has no `boundary`")
                    .help("add one, or pass `--boundary FILE`")
                    .into());
            }
            let against = |one: &Effective| {
                let named: Named = (one.name.clone(), (&*one.timeline.as_loaded()).into());
                boundaries.iter().map(move |boundary| (named.clone(), boundary.clone()))
            };
            Ok(loader.distinct(file)?.iter().flat_map(against).collect())
        })
    }

    /// The top-level policy or a client's, with its providers' rules. No secret is read, and no command is run.
    pub(crate) fn policy_of(
        config: &Path,
        client: Option<&str>,
        approved_in: Option<&StateDir>,
    ) -> Result<Arc<Policy>, Errors> {
        let all = offline(config, approved_in, |loader, file| loader.effective(file))?;
        let holder = client.map_or(Holder::Top, |name| Holder::Client(name.into()));
        let found = all.into_iter().find(|it| it.holder == holder).map(|it| it.timeline.as_loaded());
        Ok(found.ok_or_else(|| {
            Diagnostic::error(format!("the config has no client {}", Quoted(client.unwrap_or_default())))
        })?)
    }
}

fn offline<T>(
    config: &Path,
    approved_in: Option<&StateDir>,
    work: impl FnOnce(&mut Loader<'_>, &File) -> Result<T, Errors>,
) -> Result<T, Errors> {
    let location = Location::named(config)?;
    let (mut inputs, secrets) = (Inputs::default(), Secrets::default());
    let file = location.read(&mut inputs, None)?;
    let mut loader = Loader::new(&location, Role::Stdio, None, &secrets, &mut inputs);
    loader.approved_in = approved_in;
    loader.read_profiles(&file)?;
    work(&mut loader, &file)
}

impl Loader<'_> {
    /// Anything but a proof is an error. Gives the boundaries.
    pub(super) fn prove(&mut self, file: &File) -> Result<Vec<Named>, Errors> {
        let boundaries = self.all_boundaries(file)?;
        let all = self.distinct(file)?;
        let pairs = all.iter().flat_map(|one| boundaries.iter().map(move |boundary| (one, boundary)));
        for (Effective { holder, name, timeline }, (boundary, limit)) in pairs {
            let policy = timeline.as_loaded();
            let outcome = Prover::default().check(&*policy, limit.clone(), &holder.machine(&Machine::here()));
            let error =
                Diagnostic::error(format!("{} against {}: {outcome}", printable(name), printable(boundary)));
            return Err(Errors::from(match outcome {
                Outcome::Within => continue,
                Outcome::Exceeds(example)
                    if example.rule.as_ref().is_some_and(|rule| is_approved(rule, &policy)) =>
                {
                    error.help(
                        "take the approved rule back with `reeve policy rollback`, or widen the boundary",
                    )
                }
                Outcome::Exceeds(example) => {
                    error.help(example.hint.unwrap_or("narrow the policy, or widen the boundary".into()))
                }
                Outcome::Undecided(_) => error.help(
                    "`reeve check --config FILE --rootfs / --workdir $PWD --home ~` gives the same answer",
                ),
            }));
        }
        Ok(boundaries)
    }

    pub(super) fn all_boundaries(&mut self, file: &File) -> Result<Vec<Named>, Errors> {
        self.boundaries(file, Path::new(SYSTEM_BOUNDARY))
    }

    fn boundaries(&mut self, file: &File, system: &Path) -> Result<Vec<Named>, Errors> {
        self.inputs.watch(system);
        // Doubt about whether the file is there counts as its being there.
        let is_absent = system
            .symlink_metadata()
            .is_err_and(|it| matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory));
        let own = file.boundary.as_ref().map(|written| self.path(written)).transpose()?;
        let load = |path: PathBuf| {
            self.inputs.watch(&path);
            Ok((shown(&path), (&self.load_watched(&Parts::of_file(path.clone()), None)?.policy).into()))
        };
        own.into_iter().chain((!is_absent).then(|| system.into())).map(load).collect()
    }

    fn distinct(&mut self, file: &File) -> Result<Vec<Effective>, Errors> {
        let mut distinct: Vec<Effective> = Vec::new();
        for one in self.effective(file)? {
            let is_known = distinct.iter().any(|other| Arc::ptr_eq(&other.timeline, &one.timeline));
            if !is_known || matches!(one.holder, Holder::Server(..)) {
                distinct.push(one);
            }
        }
        Ok(distinct)
    }

    pub(super) fn effective(&mut self, file: &File) -> Result<Vec<Effective>, Errors> {
        let (written, top) = self.top_policy(file)?;
        let mut all = vec![(Holder::Top, self.label(written.as_ref())?, top)];
        for (name, client) in file.clients.iter().flat_map(|clients| clients.iter()) {
            let (written, providers) = client.grants(file);
            let policy = self.policy(written, Some(&providers))?;
            all.push((Holder::Client(name.value.clone()), self.label(written)?, policy));
        }
        for (name, server) in file.servers.iter().filter(|(_, server)| server.is_sandboxed()) {
            let written = server.sandbox_policy();
            let (policy, _) = self.server_policy(file, name, written)?;
            all.push((
                Holder::Server(name.value.clone(), self.folder_of(server)?),
                self.label(written)?,
                policy,
            ));
        }
        let all = all.into_iter();
        Ok(all.map(|(holder, name, timeline)| Effective { holder, name, timeline }).collect())
    }

    fn label(&self, written: Option<&Text>) -> Result<String, Diagnostic> {
        let unwritten =
            if self.location.run.is_some() { "the default policy" } else { "the providers' rules" };
        Ok(written.map(|it| self.path(it)).transpose()?.map_or(unwritten.into(), |it| shown(&it)))
    }
}

/// Whether it has an entry of its own or has joined a written endpoint, its place is among the approved rules.
fn is_approved(rule: &Place, policy: &Policy) -> bool {
    policy.recipe().approved().is_some_and(|source| rule.file.as_deref() == Some(source.name()))
}

/// Relative to the current folder if it is inside that, which is what a CI system's annotations need.
fn shown(path: &Path) -> String {
    let inside = std::env::current_dir().ok().and_then(|folder| path.strip_prefix(folder).ok());
    inside.unwrap_or(path).display().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_systems_boundary_is_added_to_the_configs_and_its_arrival_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let [config, own, system] =
            ["reeve.yaml", "own.yaml", "system.yaml"].map(|name| folder.path().join(name));
        std::fs::write(&config, "{ version: 1, boundary: own.yaml }").unwrap();
        std::fs::write(&own, "version: 1").unwrap();
        let check = |loader: &mut Loader<'_>, file: &File| {
            assert_eq!(loader.boundaries(file, &system)?.len(), 1);
            std::fs::write(&system, "version: 1").unwrap();
            assert!(loader.inputs.changed());
            assert_eq!(loader.boundaries(file, &system)?.len(), 2);
            std::fs::write(&system, "version: [").unwrap();
            assert!(loader.boundaries(file, &system).is_err());
            Ok(())
        };
        offline(&config, None, check).unwrap();
    }
}
