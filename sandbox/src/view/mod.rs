//! A file tree that holds the grants and nothing else of the host's. With an image, it is laid over the image's own.

mod own_files;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use reeve_init::plan::{Access, Around, Cover, DEVICES, Entry, Grant, Limits, Plan, View};

use crate::covers::Covers;
use crate::layout::Cause;
use crate::trail::Trail;
use crate::user::Account;
use crate::{Layout, Refusal, Spec, environment};

/// Reeve's folder in the sandbox.
pub(crate) const OWN: &str = "/.reeve";
/// Symlinks that programs are reached through, and that grant nothing themselves.
const SYSTEM_LINKS: [&str; 6] = ["/bin", "/lib", "/lib32", "/lib64", "/libx32", "/sbin"];
const ALTERNATIVES: &str = "/etc/alternatives";
/// Each is a mount, and holds a descriptor while the view is built.
const MAX_BESIDE_A_SECRET: usize = 512;
/// How far below a folder of `unix_sockets` they are looked for, where the folder itself cannot be shown.
const SOCKET_DEPTH: u32 = 3;

#[derive(Default)]
struct Tree {
    entries: BTreeMap<PathBuf, Entry>,
    grants: Vec<Grant>,
    extended: Option<PathBuf>,
}

/// Where the init runs, as the supervisor sees it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Station {
    /// On this kernel and with these files, so it can hand sockets over and read the system's roots itself.
    Beside,
    Apart,
}

/// For an init that builds the view itself. See [`Plan::take_view`] for one that does not.
pub(crate) fn plan(
    spec: &Spec,
    layout: &Layout,
    account: &Account,
    limits: Limits,
    station: Station,
) -> Result<Plan, Refusal> {
    let mut tree = Tree::default();
    // The tree holds only what is granted, and tools list the folders above their own.
    tree.grant("/", Access::List);
    DEVICES.into_iter().chain(["/dev/pts", "/dev/shm"]).for_each(|own| tree.grant(own, Access::Write));
    layout.proc.iter().for_each(|path| tree.grant(path, Access::Read));
    let home = tree.add_private_folders(spec, layout, account)?;
    tree.add_shares(layout, spec.image.is_some());
    tree.grants.extend(layout.in_image.grants.iter().map(|(grant, _)| grant.clone()));
    tree.leave_out_secrets(layout)?;
    if !tree.is_hosts(&spec.workdir) {
        tree.entries.entry(spec.workdir.clone()).or_insert(Entry::Folder);
    }
    let covers = tree.covers(layout);
    let places = tree.add_own_files(spec, layout, account, home, station);
    Ok(Plan {
        around: Around::Namespaces(View {
            entries: tree.entries.into_iter().collect(),
            covers,
            extended: tree.extended,
        }),
        user: account.user,
        grants: tree.grants,
        withheld: layout.in_image.withheld.clone(),
        unix_sockets: layout.unix_sockets.clone(),
        workdir: spec.workdir.clone(),
        env: environment::variables(spec, &account.name, &places),
        limits,
        hands_over: station == Station::Beside,
    })
}

impl Tree {
    fn grant(&mut self, path: impl Into<PathBuf>, access: Access) {
        self.grants.push(Grant { path: path.into(), access });
    }

    /// The mount that a path is on, and where that is.
    fn mount_of<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Entry)> {
        let mut entries = path.ancestors().filter_map(|above| Some((above, self.entries.get(above)?)));
        entries.find(|(_, entry)| matches!(entry, Entry::Bind { .. } | Entry::Scratch { .. } | Entry::Sealed))
    }

    /// Whether the workload sees the host's own file at this path.
    fn is_hosts(&self, path: &Path) -> bool {
        matches!(self.mount_of(path), Some((at, Entry::Bind { source, .. })) if source == at)
    }

    fn is_writable(&self, path: &Path) -> bool {
        matches!(self.mount_of(path), Some((_, Entry::Bind { writable: true, .. } | Entry::Scratch { .. })))
    }

    /// Returns the home's path. It is the caller's own, so that granted `~/` paths show through.
    fn add_private_folders(
        &mut self,
        spec: &Spec,
        layout: &Layout,
        account: &Account,
    ) -> Result<PathBuf, Refusal> {
        let tmp = Trail::of("/tmp".as_ref());
        if layout.has_own_tmp && !layout.is_writable(&tmp.real) {
            self.entries.extend(tmp.links.into_iter().map(|(place, target)| (place, Entry::Link(target))));
            self.entries.insert(tmp.real.clone(), Entry::Scratch { mode: 0o1777 });
            self.grant(tmp.real, Access::Write);
        }
        let hosts = spec.home.as_deref().map(Trail::of).map(|trail| trail.real);
        let hosts =
            hosts.filter(|home| home.is_dir() && home.parent().is_some() && !self.entries.contains_key(home));
        if let Some(home) = hosts.clone().filter(|home| layout.shares.contains_key(home)) {
            return Ok(home);
        }
        let home = hosts.unwrap_or_else(|| Path::new(OWN).join("home"));
        let entry = match &spec.kept_home {
            None => Entry::Scratch { mode: 0o700 },
            Some(kept) => {
                if account.user.is_real {
                    std::os::unix::fs::chown(kept, Some(account.user.uid), Some(account.user.gid))
                        .map_err(Refusal::cannot("hand the private home to its user"))?;
                }
                Entry::Bind { source: Trail::of(kept).real, writable: true }
            }
        };
        self.entries.insert(home.clone(), entry);
        self.grant(&home, Access::Write);
        Ok(home)
    }

    fn add_shares(&mut self, layout: &Layout, has_image: bool) {
        for path in layout.shares.keys() {
            // Grants add up, so what is below a writable one is writable.
            let writable = layout.is_writable(path);
            if !self.is_hosts(path) || writable != self.is_writable(path) {
                self.entries.insert(path.clone(), Entry::Bind { source: path.clone(), writable });
            }
            self.grant(path, if writable { Access::Write } else { Access::Read });
        }
        let alternatives = (!has_image).then(|| Trail::of(ALTERNATIVES.as_ref()).real);
        for path in layout.unix_sockets.iter().chain(&alternatives) {
            if self.is_hosts(path) || !path.exists() {
                continue;
            }
            // Below the private home or `/tmp`, Landlock would let a folder's other files be read.
            let shown =
                if self.is_writable(path) { sockets_in(path, SOCKET_DEPTH) } else { vec![path.clone()] };
            self.entries.extend(shown.into_iter().map(read_only));
        }
        let system = SYSTEM_LINKS
            .iter()
            .filter(|_| !has_image)
            .filter_map(|path| Some((PathBuf::from(path), fs::read_link(path).ok()?)));
        for (place, target) in system.chain(layout.links.clone()) {
            if !self.is_hosts(&place) {
                self.entries.entry(place).or_insert(Entry::Link(target));
            }
        }
    }

    /// A cover over a secret file would fall away when the file is replaced, and hide no new file beside it. So a
    /// read-only folder that holds one is made anew, from what else it holds now.
    fn leave_out_secrets(&mut self, layout: &Layout) -> Result<(), Refusal> {
        let secrets = || layout.barriers.iter().filter(|it| it.hides && it.cause == Cause::Guarded);
        let files = secrets().filter(|secret| secret.trail.real.is_file());
        let folders: BTreeSet<_> = files.flat_map(|it| it.trail.places()).filter_map(Path::parent).collect();
        for folder in folders {
            if !self.is_hosts(folder) || self.is_writable(folder) {
                continue;
            }
            // What cannot be listed is left out.
            let held = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
            let held: Vec<_> = held.take(MAX_BESIDE_A_SECRET + 1).collect();
            if held.len() > MAX_BESIDE_A_SECRET {
                let cause =
                    format!("{} holds a secret among over {MAX_BESIDE_A_SECRET} files", folder.display());
                return Err(Refusal::new(cause, "move the secret to a folder of its own"));
            }
            self.entries.insert(folder.into(), Entry::Sealed);
            for path in held.into_iter().filter(|path| secrets().all(|secret| secret.trail.real != *path)) {
                let (path, entry) = match fs::read_link(&path) {
                    Ok(target) => (path, Entry::Link(target)),
                    Err(_) => read_only(path),
                };
                self.entries.entry(path).or_insert(entry);
            }
        }
        Ok(())
    }

    fn covers(&self, layout: &Layout) -> Vec<(PathBuf, Cover)> {
        let mut covers = Covers::default();
        for barrier in &layout.barriers {
            let real = &barrier.trail.real;
            if self.is_hosts(real) && (barrier.hides || self.is_writable(real)) {
                covers.add(real, if barrier.hides { Cover::Hide } else { Cover::ReadOnly });
            }
            covers.pin_trail(&barrier.trail, |folder| self.is_hosts(folder) && self.is_writable(folder));
        }
        // Moved aside, a grant would lose its covers, and another program could take the path of one in it.
        for (path, _) in self.entries.iter().filter(|(_, entry)| matches!(entry, Entry::Bind { .. })) {
            covers.pin(path, |folder| self.is_writable(folder));
        }
        covers.list()
    }
}

fn read_only(path: PathBuf) -> (PathBuf, Entry) {
    (path.clone(), Entry::Bind { source: path, writable: false })
}

fn sockets_in(path: &Path, depth: u32) -> Vec<PathBuf> {
    match path.symlink_metadata().map(|it| it.file_type()) {
        Ok(kind) if kind.is_socket() => vec![path.into()],
        Ok(kind) if kind.is_dir() && depth > 0 => {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.flat_map(|entry| sockets_in(&entry.path(), depth - 1)).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sockets_are_looked_for_three_levels_down() {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir_all(top.path().join("a/b/c")).unwrap();
        let paths = ["a/b/near", "a/b/c/far"].map(|name| top.path().join(name));
        let _sockets = paths.each_ref().map(|path| std::os::unix::net::UnixListener::bind(path).unwrap());
        assert_eq!(sockets_in(top.path(), SOCKET_DEPTH), paths[..1]);
    }
}
