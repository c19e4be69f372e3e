//! What `filesystem_policy` means on this machine's disk, with every symlink resolved once.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reeve_init::plan::{Access, Cover, Grant};
use reeve_policies::files::Paths;

use crate::image::{self, InImage};
use crate::trail::Trail;
use crate::{Guarded, Refusal, Spec};

/// A sandbox has these to itself, whatever is granted.
const OWN_DEVICES: [&str; 14] = [
    "", "fd", "full", "null", "ptmx", "pts", "random", "shm", "stderr", "stdin", "stdout", "tty", "urandom",
    "zero",
];
/// Root's workload owns root's files, and `/etc` is nearly always granted.
const ROOTS_SECRETS: [&str; 9] = [
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/security/opasswd",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssl/private",
];
/// Either would give git settings from elsewhere than a protected `.git/config`.
const GITS_OTHER_CONFIGS: [&str; 2] = ["commondir", "config.worktree"];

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
    absent: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// A path that is taken out of the grants.
#[derive(Debug)]
pub(crate) struct Barrier {
    pub(crate) trail: Trail,
    /// Otherwise it is only read-only.
    pub(crate) hides: bool,
    pub(crate) cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// One of Reeve's own files.
    Guarded,
    /// A `deny` or `protect` that the user wrote.
    Written,
    Default,
}

/// A path of the policy, with its symbol replaced.
struct Named<'a> {
    path: PathBuf,
    /// The rule, unless the path is a default.
    rule: Option<&'a str>,
    is_images: bool,
}

impl Layout {
    pub fn of(spec: &Spec) -> Result<Self, Refusal> {
        let files = spec.policy.files();
        let mut layout = Layout::default();
        let mut grants = Vec::new();
        for (paths, writable) in [(&files.read_only, false), (&files.read_write, true)] {
            for named in expand(paths, spec)? {
                if spec.image.is_some() && named.path == Path::new("/tmp") && named.path != spec.workdir {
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
        if home.is_some_and(|home| home.starts_with(&spec.workdir)) && layout.is_writable(&spec.workdir) {
            let risk = "the working folder holds your whole home, keys and start-up files included";
            layout.warnings.push(format!("{risk}: run it from a project's folder"));
        }
        Ok(layout)
    }

    /// Whether the workload could change what is read at this path, were it not for a cover.
    pub fn exposes(&self, path: &Path) -> bool {
        Trail::of(path).places().any(|place| self.is_writable(place)) || self.may_share_a_link_to(path, true)
    }

    /// Whether a grant holds this path.
    pub fn shows(&self, path: &Path) -> bool {
        self.is_shared(&Trail::of(path).real)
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

    fn bar(&mut self, Named { path, rule, is_images }: Named<'_>, hides: bool) {
        let exists = path.symlink_metadata().is_ok();
        if is_images && !self.shows(&path) {
            self.in_image.withheld.push((path.clone(), if hides { Cover::Hide } else { Cover::ReadOnly }));
        } else if let Some(rule) = rule.filter(|_| !exists) {
            self.warnings
                .push(format!("{rule}: {} does not exist, so it is not covered yet", path.display()));
        }
        let trail = Trail::of(&path);
        if !exists && !hides {
            self.absent.push(trail.real.clone());
        }
        if !hides && path.ends_with(".git/config") {
            let others = GITS_OTHER_CONFIGS.iter().map(|name| trail.real.with_file_name(name));
            self.absent.extend(others.filter(|other| !other.exists()));
        }
        match (rule, path.parent().filter(|parent| parent.is_file())) {
            (Some(_), _) => self.barriers.push(Barrier { trail, hides, cause: Cause::Written }),
            // A `.git` that is a file says where the hooks are.
            (None, Some(file)) => {
                self.barriers.push(Barrier { trail: Trail::of(file), hides, cause: Cause::Default })
            }
            (None, None) if exists => self.barriers.push(Barrier { trail, hides, cause: Cause::Default }),
            (None, None) => {}
        }
    }

    fn guard(&mut self, guarded: &Guarded) -> Result<(), Refusal> {
        if let Some(path) = guarded.secret.iter().find(|path| self.may_share_a_link_to(path, false)) {
            let cause =
                format!("{} holds a secret, and has a hard link that cannot be hidden", path.display());
            return Err(Refusal::new(cause, "replace the file with a copy of itself"));
        }
        let barrier = |path: &Path, hides, cause| Barrier { trail: Trail::of(path), hides, cause };
        self.barriers.extend(guarded.secret.iter().map(|path| barrier(path, true, Cause::Guarded)));
        self.barriers.extend(guarded.fixed.iter().map(|path| barrier(path, false, Cause::Guarded)));
        if rustix::process::geteuid().is_root() {
            let secrets = ROOTS_SECRETS
                .iter()
                .map(Path::new)
                .filter(|it| it.exists() && !self.shares.contains_key(*it));
            self.barriers.extend(secrets.map(|path| barrier(path, true, Cause::Default)));
        }
        Ok(())
    }

    /// A hard link cannot be looked for, so any grant on the same file system may hold it.
    fn may_share_a_link_to(&self, path: &Path, writable_only: bool) -> bool {
        let Some(file) = path.metadata().ok().filter(|file| file.is_file() && file.nlink() > 1) else {
            return false;
        };
        let mut shares = self.shares.iter().filter(|(_, writable)| **writable || !writable_only);
        shares.any(|(share, _)| share.metadata().is_ok_and(|share| share.dev() == file.dev()))
    }

    /// A barrier wins over a grant inside it, too.
    fn apply_barriers(&mut self, workdir: &Path) -> Result<(), Refusal> {
        for Barrier { trail, hides, .. } in &self.barriers {
            let is_inside = |path: &Path| path.starts_with(&trail.real);
            if *hides && is_inside(workdir) {
                let cause =
                    format!("the working folder is inside {}, which must be hidden", trail.real.display());
                return Err(Refusal::new(cause, "run it from another folder"));
            } else if *hides {
                self.shares.retain(|path, _| !is_inside(path));
                self.unix_sockets.retain(|path| !is_inside(path));
            } else {
                self.shares
                    .iter_mut()
                    .filter(|(path, _)| is_inside(path))
                    .for_each(|(_, writable)| *writable = false);
            }
        }
        Ok(())
    }
}

fn grant(path: PathBuf, writable: bool) -> Grant {
    Grant { path, access: if writable { Access::Write } else { Access::Read } }
}

fn is_own_device(path: &Path) -> bool {
    let Ok(rest) = path.strip_prefix("/dev") else { return false };
    let name = rest.iter().next().unwrap_or_default();
    OWN_DEVICES.iter().any(|own| name == *own)
}

fn expand<'a>(paths: &'a Paths, spec: &Spec) -> Result<Vec<Named<'a>>, Refusal> {
    let named = paths.0.iter().map(|(text, origin)| {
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
        let is_images = spec.image.is_some()
            && symbol.is_empty()
            && !path.starts_with(&spec.workdir)
            && image::owns(&path);
        Ok(Named { path, is_images, rule: (!origin.span.is_nowhere()).then_some(origin.id.as_str()) })
    });
    named.collect()
}
