//! What `filesystem_policy` means on this machine's disk, with every symlink resolved once.

mod aliases;
mod barriers;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use reeve_init::plan::{Access, Grant};
use reeve_policies::files::Paths;
use reeve_policies::{Origin, Preset};

use self::aliases::Mounts;
pub(crate) use self::barriers::{Barrier, Cause};
use crate::image::{self, InImage};
use crate::trail::Trail;
use crate::{Refusal, Spec};

/// A sandbox has these to itself, whatever is granted.
const OWN_DEVICES: [&str; 14] = [
    "", "fd", "full", "null", "ptmx", "pts", "random", "shm", "stderr", "stdin", "stdout", "tty", "urandom",
    "zero",
];
#[derive(Debug, Default)]
pub struct Layout {
    /// The host's files that are granted, and whether each is writable.
    pub(crate) shares: BTreeMap<PathBuf, bool>,
    pub(crate) in_image: InImage,
    /// The symlinks that lead to the shares.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
    /// What is granted of `/proc`.
    pub(crate) proc: Vec<PathBuf>,
    /// `/tmp` is granted by default only, so it need not be the host's.
    pub(crate) has_own_tmp: bool,
    pub(crate) barriers: Vec<Barrier>,
    pub(crate) unix_sockets: Vec<PathBuf>,
    /// What `protect` names and does not exist.
    pub(crate) absent: Vec<PathBuf>,
    mounts: Mounts,
    pub warnings: Vec<String>,
}

/// A path of the policy, with its symbol replaced.
struct Named<'a> {
    path: PathBuf,
    /// The rule, unless the path is a default or a preset's, and so may well be missing.
    rule: Option<&'a str>,
    is_images: bool,
}

impl Layout {
    pub fn of(spec: &Spec) -> Result<Self, Refusal> {
        let files = spec.policy.files();
        let mut layout = Layout { mounts: Mounts::here(), ..Layout::default() };
        let mut grants = Vec::new();
        for (paths, writable) in [(&files.read_only, false), (&files.read_write, true)] {
            for named in expand(paths, spec)? {
                if spec.image.is_some()
                    && named.path == Path::new("/tmp")
                    && !is_in_workdir(&named.path, spec)
                {
                    layout.has_own_tmp = true;
                } else if named.is_images {
                    layout.in_image.grants.push((grant(named.path, writable), named.rule.map(Into::into)));
                } else {
                    grants.extend(layout.find(named).map(|trail| (trail, writable)));
                }
            }
        }
        let writable: Vec<_> =
            grants.iter().filter(|(_, writable)| *writable).map(|(it, _)| it.real.clone()).collect();
        for (trail, is_writable) in grants {
            if layout.is_sound(&trail, &writable) {
                layout.share(trail, is_writable)?;
            }
        }
        for named in expand(&files.unix_sockets, spec)? {
            if let Some(trail) = layout.find(named).filter(|trail| layout.is_sound(trail, &writable)) {
                layout.unix_sockets.push(trail.real);
                layout.links.extend(trail.links);
            }
        }
        for (paths, hides) in [(&files.deny, true), (&files.protect, false)] {
            expand(paths, spec)?.into_iter().for_each(|named| layout.bar(named, hides));
        }
        layout.guard(&spec.guarded)?;
        layout.apply_barriers(&spec.workdir)?;
        let home = spec.home.as_deref().map(|home| Trail::of(home).real);
        if home.as_ref().is_some_and(|home| home.starts_with(&spec.workdir))
            && layout.is_writable(&spec.workdir)
        {
            let risk = "the working folder holds your whole home, keys and start-up files included";
            layout.warnings.push(format!("{risk}: run it from a project's folder"));
        }
        layout.warn_of_replaceable_programs(spec, home.as_deref());
        Ok(layout)
    }

    /// A program is pinned only at its first connection, and until then its path may be the workload's to fill.
    fn warn_of_replaceable_programs(&mut self, spec: &Spec, home: Option<&Path>) {
        let named = spec.policy.network().endpoints.iter().flat_map(|endpoint| endpoint.binaries.iter());
        for path in named.filter_map(|it| it.as_literal()).map(Path::new).collect::<BTreeSet<_>>() {
            let is_in = |folder: &Path| path.starts_with(folder) && !self.is_shared(path);
            let is_private = home.is_some_and(is_in) || self.has_own_tmp && is_in("/tmp".as_ref());
            if is_private || self.is_writable(&Trail::of(path).real) {
                let path = path.display();
                self.warnings
                    .push(format!("`binaries` names {path}, where the workload can put any program"));
            }
        }
    }

    /// Whether the workload could change what is read at this path, were it not for a cover.
    pub fn exposes(&self, path: &Path) -> bool {
        let trail = Trail::of(path);
        trail.places().any(|place| self.is_writable(place))
            || self.mounts.aliases_of(&trail.real).iter().any(|alias| self.is_writable(alias))
            || self.may_share_a_link_to(path, true)
    }

    /// Whether a grant holds this path.
    pub fn shows(&self, path: &Path) -> bool {
        let real = Trail::of(path).real;
        self.is_shared(&real) || self.mounts.aliases_of(&real).iter().any(|alias| self.is_shared(alias))
    }

    /// What `protect` names, did not exist at the start, and does now.
    pub fn created(&self) -> impl Iterator<Item = &Path> {
        let created =
            self.absent.iter().filter(|path| self.is_writable(path) && path.symlink_metadata().is_ok());
        created.map(PathBuf::as_path)
    }

    /// The shares, for Landlock.
    pub(crate) fn grants(&self) -> impl Iterator<Item = Grant> {
        self.shares.iter().map(|(path, writable)| grant(path.clone(), *writable))
    }

    /// The host's files and folders that the workload can write to.
    pub fn writable(&self) -> impl Iterator<Item = &Path> {
        self.shares.iter().filter(|(_, writable)| **writable).map(|(path, _)| path.as_path())
    }

    pub(crate) fn is_shared(&self, real: &Path) -> bool {
        real.ancestors().any(|above| self.shares.contains_key(above))
    }

    pub(crate) fn is_writable(&self, real: &Path) -> bool {
        real.ancestors().any(|above| self.shares.get(above) == Some(&true))
    }

    fn find(&mut self, Named { path, rule, .. }: Named<'_>) -> Option<Trail> {
        if path == Path::new("/tmp") && rule.is_none() {
            self.has_own_tmp = true;
        } else if path.starts_with("/proc") {
            self.proc.push(path);
        } else if !is_own_device(&path) {
            match (path.metadata(), rule) {
                (Ok(_), _) => return Some(Trail::of(&path)),
                (Err(error), Some(rule)) => {
                    self.warnings.push(format!("{rule}: {} is skipped: {error}", path.display()))
                }
                (Err(_), None) => {}
            }
        }
        None
    }

    /// A workload can leave a symlink behind, so one that it could have made must not lead out of its folder.
    fn is_sound(&mut self, trail: &Trail, writable: &[PathBuf]) -> bool {
        let leaves =
            |link: &Path| writable.iter().any(|it| link.starts_with(it) && !trail.real.starts_with(it));
        let Some(link) = trail.link_places().find(|link| leaves(link)) else { return true };
        let (link, real) = (link.display(), trail.real.display());
        self.warnings.push(format!(
            "{real} is not granted: the way there is the symlink {link}, which a workload can change"
        ));
        false
    }

    fn share(&mut self, trail: Trail, writable: bool) -> Result<(), Refusal> {
        if trail.real.parent().is_some() {
            if !trail.real.starts_with("/proc") && !is_own_device(&trail.real) {
                *self.shares.entry(trail.real).or_default() |= writable;
                self.links.extend(trail.links);
            }
            return Ok(());
        }
        if writable {
            return Err(Refusal::new("`/` cannot be writable", "run it from another folder, or grant less"));
        }
        // The root itself is never the host's, so that there is room for what is the sandbox's own.
        for entry in fs::read_dir("/").map_err(Refusal::cannot("list /"))?.flatten() {
            let trail = self.find(Named { path: entry.path(), rule: None, is_images: false });
            trail
                .filter(|trail| trail.real.parent().is_some())
                .map_or(Ok(()), |trail| self.share(trail, false))?;
        }
        Ok(())
    }
}

fn grant(path: PathBuf, writable: bool) -> Grant {
    Grant { path, access: if writable { Access::Write } else { Access::Read } }
}

fn is_in_workdir(path: &Path, spec: &Spec) -> bool {
    spec.shares_workdir && path.starts_with(&spec.workdir)
}

fn is_own_device(path: &Path) -> bool {
    let Ok(rest) = path.strip_prefix("/dev") else { return false };
    let name = rest.iter().next().unwrap_or_default();
    OWN_DEVICES.iter().any(|own| name == *own)
}

fn expand<'a>(paths: &'a Paths, spec: &Spec) -> Result<Vec<Named<'a>>, Refusal> {
    // A preset lists where its program may be in the user's home, and an image brings its own.
    let is_needless = |text: &str, origin: &Origin| {
        text.starts_with('~') && Preset::holds(&origin.span) && (spec.image.is_some() || spec.home.is_none())
    };
    let named = paths.0.iter().filter(|(text, origin)| !is_needless(text, origin)).map(|(text, origin)| {
        let (symbol, rest) = text.split_once('/').unwrap_or((text, ""));
        let base = match symbol {
            "" => Path::new("/"),
            "~" => spec
                .home
                .as_deref()
                .ok_or_else(|| Refusal::new(format!("{text} means nothing here"), "set HOME"))?,
            _ => &spec.workdir,
        };
        let path: PathBuf = base.join(rest).components().collect();
        let is_hosts =
            symbol == "~" || is_in_workdir(&path, spec) || symbol.is_empty() && !image::owns(&path);
        let is_images = spec.image.is_some() && !is_hosts;
        let is_written = !origin.span.is_nowhere() && !Preset::holds(&origin.span);
        Ok(Named { path, is_images, rule: is_written.then_some(origin.id.as_str()) })
    });
    named.collect()
}
