//! The boundaries that a config's policies must be proved to stay inside: its own, and the system's.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use reeve_policies::text::{Quoted, printable};
use reeve_policies::{Diagnostic, Policy};
use reeve_proof::command::Named;
use reeve_proof::{Machine, Outcome, Prover};

use super::schema::File;
use super::{Config, Errors, Inputs, Loader, Location, Role, Secrets};

const SYSTEM_BOUNDARY: &str = "/etc/reeve/boundary.yaml";

/// A policy as it would run.
struct Effective {
    /// None for the top-level one.
    client: Option<String>,
    name: String,
    policy: Arc<Policy>,
}

impl Config {
    /// Each policy with each boundary. No secret is read, and no command is run.
    pub(crate) fn proofs(config: &Path, extra: Option<&Path>) -> Result<Vec<(Named, Named)>, Errors> {
        offline(config, |loader, file| {
            let mut boundaries = loader.boundaries(file, Path::new(SYSTEM_BOUNDARY))?;
            boundaries.extend(extra.map(|path| (path.display().to_string(), path.into())));
            if boundaries.is_empty() {
                return Err(Diagnostic::error("the config has no `boundary`")
                    .help("add one, or pass `--boundary FILE`")
                    .into());
            }
            loader.pairs(file, &boundaries)
        })
    }

    /// The top-level policy or a client's, with its providers' rules. No secret is read, and no command is run.
    pub(crate) fn policy_of(config: &Path, client: Option<&str>) -> Result<Arc<Policy>, Errors> {
        let all = offline(config, |loader, file| loader.effective(file))?;
        let found = all.into_iter().find(|it| it.client.as_deref() == client).map(|it| it.policy);
        Ok(found.ok_or_else(|| {
            Diagnostic::error(format!("the config has no client {}", Quoted(client.unwrap_or_default())))
        })?)
    }
}

fn offline<T>(
    config: &Path,
    work: impl FnOnce(&mut Loader<'_>, &File) -> Result<T, Errors>,
) -> Result<T, Errors> {
    let location = Location::named(config)?;
    let (mut inputs, secrets) = (Inputs::default(), Secrets::default());
    let file = location.read(&mut inputs)?;
    let mut loader = Loader::new(&location, Role::Stdio, &secrets, &mut inputs);
    loader.read_profiles(&file)?;
    work(&mut loader, &file)
}

impl Loader<'_> {
    /// Anything but a proof is an error.
    pub(super) fn prove(&mut self, file: &File) -> Result<(), Errors> {
        let boundaries = self.boundaries(file, Path::new(SYSTEM_BOUNDARY))?;
        if boundaries.is_empty() {
            return Ok(());
        }
        let machine = Machine::here();
        for ((name, policy), (boundary, limit)) in self.pairs(file, &boundaries)? {
            let outcome = Prover::default().check(policy, limit, &machine);
            let error = Diagnostic::error(format!(
                "{} against {}: {outcome}",
                printable(&name),
                printable(&boundary)
            ));
            return Err(Errors::from(match outcome {
                Outcome::Within => continue,
                Outcome::Exceeds(example) => {
                    error.help(example.hint.unwrap_or("narrow the policy, or widen the boundary".into()))
                }
                Outcome::Undecided(_) => error.help(
                    "`reeve check --config FILE --rootfs / --workdir $PWD --home ~` gives the same answer",
                ),
            }));
        }
        Ok(())
    }

    fn boundaries(&mut self, file: &File, system: &Path) -> Result<Vec<Named>, Errors> {
        self.inputs.watch(system);
        // Doubt about whether the file is there counts as its being there.
        let is_absent = system
            .symlink_metadata()
            .is_err_and(|it| matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory));
        let own = file.boundary.as_ref().map(|written| self.path(written)).transpose()?;
        let load = |path: std::path::PathBuf| {
            self.inputs.watch(&path);
            Ok((shown(&path), (&self.load_watched(Some(&path), &[])?.policy).into()))
        };
        own.into_iter().chain((!is_absent).then(|| system.into())).map(load).collect()
    }

    fn pairs(&mut self, file: &File, boundaries: &[Named]) -> Result<Vec<(Named, Named)>, Errors> {
        let mut distinct: Vec<Effective> = Vec::new();
        for one in self.effective(file)? {
            if !distinct.iter().any(|other| Arc::ptr_eq(&other.policy, &one.policy)) {
                distinct.push(one);
            }
        }
        let against = |one: &Effective| {
            let named: Named = (one.name.clone(), (&*one.policy).into());
            boundaries.iter().map(move |boundary| (named.clone(), boundary.clone()))
        };
        Ok(distinct.iter().flat_map(against).collect())
    }

    fn effective(&mut self, file: &File) -> Result<Vec<Effective>, Errors> {
        let clients = file.clients.iter().flat_map(|clients| clients.iter());
        let each = clients.map(|(name, client)| {
            let (written, providers) = client.grants(file);
            (Some(name.value.clone()), written, Some(providers))
        });
        let mut all = Vec::new();
        for (client, written, providers) in [(None, file.policy.as_ref(), None)].into_iter().chain(each) {
            let name = written
                .map(|it| self.path(it))
                .transpose()?
                .map_or("the providers' rules".into(), |it| shown(&it));
            all.push(Effective {
                client,
                name,
                policy: self.policy(written, providers.as_deref())?.as_loaded(),
            });
        }
        Ok(all)
    }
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
        offline(&config, check).unwrap();
    }
}
