//! What is taken out of the grants: `deny`, `protect` and Reeve's own files.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reeve_init::plan::Cover;
use rustix::fs::{Access, access};

use super::{Layout, Named};
use crate::trail::Trail;
use crate::{Guarded, Refusal};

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

impl Layout {
    pub(super) fn bar(&mut self, Named { path, rule, is_images }: Named<'_>, hides: bool) {
        let exists = path.symlink_metadata().is_ok();
        if is_images && !self.shows(&path) {
            self.in_image.withheld.push((path.clone(), if hides { Cover::Hide } else { Cover::ReadOnly }));
        } else if let Some(rule) = rule.filter(|_| !exists) {
            self.warnings
                .push(format!("{rule}: {} does not exist, so it is not covered yet", path.display()));
        }
        if let Some(rule) = rule.filter(|_| !is_images && self.may_share_a_link_to(&path, !hides)) {
            self.warnings.push(format!("{rule}: {} has a hard link, which is not covered", path.display()));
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

    pub(super) fn guard(&mut self, guarded: &Guarded) -> Result<(), Refusal> {
        if let Some(path) = guarded.secret.iter().find(|path| self.may_share_a_link_to(path, false)) {
            let cause =
                format!("{} holds a secret, and has a hard link that cannot be hidden", path.display());
            return Err(Refusal::new(cause, "replace the file with a copy of itself"));
        }
        // Cargo links the programs that it builds, and the kernel lets nobody write to one that is running.
        let is_plain = |path: &&PathBuf| {
            access(*path, Access::WRITE_OK).is_ok() && access(*path, Access::EXEC_OK).is_err()
        };
        if let Some(path) =
            guarded.fixed.iter().filter(is_plain).find(|path| self.may_share_a_link_to(path, true))
        {
            let cause = format!("{} has a hard link that cannot be kept read-only", path.display());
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
    pub(super) fn may_share_a_link_to(&self, path: &Path, writable_only: bool) -> bool {
        let Some(file) = path.metadata().ok().filter(|file| file.is_file() && file.nlink() > 1) else {
            return false;
        };
        let mut shares = self.shares.iter().filter(|(_, writable)| **writable || !writable_only);
        shares.any(|(share, _)| share.metadata().is_ok_and(|share| share.dev() == file.dev()))
    }

    /// A barrier wins over a grant inside it, too.
    pub(super) fn apply_barriers(&mut self, workdir: &Path) -> Result<(), Refusal> {
        let aliases = self.barriers.iter().flat_map(|Barrier { trail, hides, cause }| {
            let aliases = self.mounts.aliases_of(&trail.real).into_iter();
            aliases.map(|alias| Barrier { trail: Trail::of(&alias), hides: *hides, cause: *cause })
        });
        self.barriers.extend(aliases.collect::<Vec<_>>());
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
