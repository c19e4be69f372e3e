//! Which file is the config, and whether the user has vouched for one that was merely found.

use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use reeve_control::StateDir;
use reeve_policies::text::hex;
use reeve_policies::{Diagnostic, Source};
use reeve_proof::Machine;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::schema::File;
use super::tampering::check_unchanged;
use super::{Inputs, Run, Trust};

pub(crate) const FILE_NAME: &str = "reeve.yaml";

#[derive(Debug, Clone)]
pub(crate) struct Location {
    /// Absolute, with symlinks left as they are: they may be swapped.
    pub path: PathBuf,
    /// For a config that was found in the current folder, the file that must vouch for it at every load.
    trust_record: Option<PathBuf>,
    /// There is no config, which `reeve run` can do without. `path` is then where one would be.
    pub is_absent: bool,
    pub run: Option<Arc<Run>>,
    /// For a draft, the config that it is to become.
    stands_for: Option<PathBuf>,
}

/// What is kept of a [`Location`] beside a proposal, in the advisor's database and under its version.
#[derive(Serialize, Deserialize)]
struct Origin {
    path: PathBuf,
    trust_record: Option<PathBuf>,
    is_absent: bool,
    run: Option<Run>,
    machine: Machine,
}

impl Location {
    /// The file named; else a trusted one in the current folder; else the user's own.
    pub(crate) fn find(named: Option<&Path>, state: &StateDir) -> Result<Self, Diagnostic> {
        if let Some(path) = named {
            return Self::named(path);
        }
        let users = xdg_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join(FILE_NAME));
        let is_users =
            |path: &Path| users.as_ref().is_some_and(|users| real(users).is_ok_and(|users| users == path));
        let mut distrust = None;
        if let Some(path) = real(Path::new(FILE_NAME)).ok().filter(|path| !is_users(path)) {
            let record = Trust::record(&path, state);
            // One that was trusted once is what the user means, so its change or loss is an error and not a detour.
            let was_trusted = record.exists();
            let local = Location { trust_record: Some(record), ..Location::at(path) };
            if was_trusted {
                return Ok(local);
            }
            distrust = local.path.exists().then(|| local.untrusted("has not been trusted"));
        }
        // To take a broken link for no config would have `reeve run` go without its boundary.
        let is_linked = |path: &Path| path.ancestors().take(2).any(|it| it.is_symlink() && !it.exists());
        match users {
            Some(path) if path.exists() || is_linked(&path) => {
                distrust
                    .inspect(|distrust| tracing::warn!("using {}: {}", path.display(), distrust.one_line()));
                Ok(Location::at(path))
            }
            users => Err(distrust.unwrap_or_else(|| {
                let or_users = users
                    .map(|path| format!(", or have `reeve init` create {}", path.display()))
                    .unwrap_or_default();
                Diagnostic::error("there is no config").help(format!("pass `--config FILE`{or_users}"))
            })),
        }
    }

    pub(crate) fn named(path: &Path) -> Result<Self, Diagnostic> {
        Ok(Location::at(path::absolute(path).map_err(unreadable(path))?))
    }

    /// As [`Self::named`], and it loads only while it is as it was trusted.
    pub(crate) fn trusted(path: &Path, state: &StateDir) -> Result<Self, Diagnostic> {
        let path = real(path).map_err(unreadable(path))?;
        Ok(Location { trust_record: Some(Trust::record(&path, state)), ..Location::at(path) })
    }

    /// Whether the user has trusted it as a folder's config, however it was found this time.
    pub(crate) fn rests_on_trust(&self, state: &StateDir) -> bool {
        real(&self.path).is_ok_and(|path| Trust::record(&path, state).exists())
    }

    /// As [`Self::find`], except that there need be no config.
    pub(crate) fn for_run(named: Option<&Path>, run: Run, state: &StateDir) -> Result<Self, Diagnostic> {
        let found = Location::find(named, state).or_else(|why| {
            if named.is_some() {
                return Err(why);
            }
            if Path::new(FILE_NAME).exists() {
                tracing::warn!("using no config: {}", why.one_line());
            }
            Ok(Location { is_absent: true, ..Location::named(FILE_NAME.as_ref())? })
        });
        Ok(Location { run: Some(run.into()), ..found? })
    }

    pub(crate) fn standing_for(self, config: &Path) -> Self {
        Location { stands_for: Some(config.into()), ..self }
    }

    /// What a command that the user is told to run should name.
    pub(super) fn lasting_path(&self) -> &Path {
        self.stands_for.as_ref().unwrap_or(&self.path)
    }

    /// The same however the path was spelled.
    pub(super) fn name(&self) -> String {
        super::name_of_file(&self.path)
    }

    pub(super) fn origin(&self, machine: &Machine) -> String {
        let Location { path, trust_record, is_absent, run, .. } = self.clone();
        let origin =
            Origin { path, trust_record, is_absent, run: run.as_deref().cloned(), machine: machine.clone() };
        serde_json::to_string(&origin).unwrap_or_default()
    }

    pub(super) fn of_origin(origin: &str) -> Result<(Self, Machine), Diagnostic> {
        let unknown =
            |_| Diagnostic::error("its config cannot be found again").help("answer while its instance runs");
        let Origin { path, trust_record, is_absent, run, machine } =
            serde_json::from_str(origin).map_err(unknown)?;
        Ok((Location { trust_record, is_absent, run: run.map(Arc::new), ..Location::at(path) }, machine))
    }

    fn at(path: PathBuf) -> Self {
        Location { path, trust_record: None, is_absent: false, run: None, stands_for: None }
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// With a state folder, a config that awaits `reeve trust` is refused.
    pub(super) fn read(&self, inputs: &mut Inputs, state: Option<&StateDir>) -> Result<File, Diagnostic> {
        if self.is_absent {
            return parse(&self.path, b"version: 1");
        }
        let bytes = inputs.read(&self.path).map_err(unreadable(&self.path)).map_err(|error| {
            match self.trust_record.is_some() && !self.path.exists() {
                true => error.help("if it is gone for good, run `reeve trust --revoke` in its folder"),
                false => error,
            }
        })?;
        state.map_or(Ok(()), |state| check_unchanged(state, inputs, &[], &[]))?;
        if let Some(record) = &self.trust_record {
            match Trust::decode(&inputs.read(record).unwrap_or_default()).map_err(unreadable(record))? {
                Some(trust) if trust.sha256 == sha256(&bytes) => {}
                Some(_) => return Err(self.untrusted("has changed since it was trusted")),
                None => return Err(self.untrusted("has not been trusted")),
            }
        }
        parse(&self.path, &bytes)
    }

    fn untrusted(&self, how: &str) -> Diagnostic {
        Diagnostic::error(format!("{} {how}", self.path.display()))
            .help("a config can run commands and read secrets: read it, then run `reeve trust` in its folder")
    }
}

/// The file in `folder` that is about `path`.
pub(crate) fn record_in(folder: &Path, path: &Path) -> PathBuf {
    folder.join(sha256(path.as_os_str().as_bytes())).with_extension("json")
}

/// The path with its folder resolved. The file's own name stays: a link to a trusted config is another config,
/// since the paths in it would mean other files.
pub(crate) fn real(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    Ok(fs::canonicalize(path.parent().unwrap_or(&path))?.join(path.file_name().unwrap_or_default()))
}

/// Reeve's folder under an XDG base folder. As the specification says, a relative one does not count.
pub(crate) fn xdg_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let base = env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute());
    Some(
        base.or_else(|| Some(env::home_dir().filter(|home| home.is_absolute())?.join(under_home)))?
            .join("reeve"),
    )
}

pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<File, Diagnostic> {
    File::parse(&Source::decode(path.display().to_string(), bytes)?.masked())
}

pub(super) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Diagnostic {
    move |error| Diagnostic::error(format!("cannot read {}: {error}", path.display()))
}

/// Whether both lead to one file now, however they are spelled.
pub(crate) fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex(digest(&SHA256, bytes).as_ref())
}
