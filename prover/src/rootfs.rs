//! Following symbolic links inside a root, as a process whose `/` it is would.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use reeve_policies::Policy;
use reeve_policies::text::Quoted;
use reeve_proof::{Machine, Reason, Undecided};

/// As in Linux.
const MAX_LINKS: usize = 40;

pub(crate) struct Root<'m> {
    folder: &'m Path,
    machine: &'m Machine,
}

impl<'m> Root<'m> {
    pub(crate) fn of(machine: &'m Machine) -> Result<Option<Self>, Undecided> {
        match machine.rootfs.as_deref() {
            Some(folder) if !folder.is_dir() => {
                let why =
                    format!("`--rootfs` must be a folder, and {} is not", Quoted(&folder.to_string_lossy()));
                Err(Undecided::new(Reason::InvalidInput, why))
            }
            folder => Ok(folder.map(|folder| Root { folder, machine })),
        }
    }

    /// Puts each file path's target in its place. Returns the paths that changed, by their targets.
    pub(crate) fn follow_files(&self, policy: &mut Policy) -> Result<BTreeMap<String, String>, Undecided> {
        let mut moved = BTreeMap::new();
        policy.follow_file_links(|path| {
            let (first, rest) = path.split_once('/').unwrap_or((path, ""));
            let folder = match first {
                "" => Some(""),
                "~" => self.machine.home.as_deref(),
                _ => self.machine.workdir.as_deref(),
            };
            let follow = |folder| self.follow(&format!("{folder}/{rest}"), Reason::UnresolvedFilesystemPath);
            let target = folder.map_or(Ok(path.into()), follow)?;
            moved.extend((target != path).then(|| (target.clone(), path.to_owned())));
            Ok::<_, Undecided>(target)
        })?;
        Ok(moved)
    }

    /// Lets each exact program match its target too. Returns whether any is a link.
    pub(crate) fn follow_binaries(&self, policy: &mut Policy) -> Result<bool, Undecided> {
        let mut has_links = false;
        policy.follow_binary_links(|path| {
            self.follow(path, Reason::UnresolvedBinaryPath).inspect(|target| has_links |= target != path)
        })?;
        Ok(has_links)
    }

    fn follow(&self, path: &str, code: Reason) -> Result<String, Undecided> {
        resolve(self.folder, path)
            .map_err(|error| Undecided::new(code, format_args!("cannot follow {}: {error}", Quoted(path))))
    }
}

/// What does not exist is taken as it is written.
fn resolve(root: &Path, path: &str) -> io::Result<String> {
    let mut pending: Vec<String> = path.rsplit('/').map(String::from).collect();
    let (mut resolved, mut links) = (Vec::new(), 0);
    while let Some(segment) = pending.pop() {
        match segment.as_str() {
            "" | "." => continue,
            ".." => {
                resolved.pop();
                continue;
            }
            _ => resolved.push(segment),
        }
        let target = match root.join(resolved.join("/")).read_link() {
            Ok(target) => {
                target.into_os_string().into_string().map_err(|_| io::Error::other("a link is not UTF-8"))?
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::InvalidInput | ErrorKind::NotFound | ErrorKind::NotADirectory
                ) =>
            {
                continue;
            }
            Err(error) => return Err(error),
        };
        links += 1;
        if links > MAX_LINKS {
            return Err(io::Error::other("its links go round in a circle"));
        }
        resolved.truncate(if target.starts_with('/') { 0 } else { resolved.len() - 1 });
        pending.extend(target.rsplit('/').map(String::from));
    }
    Ok(format!("/{}", resolved.join("/")))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_leads_out_of_the_root() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("tmp")).unwrap();
        for (link, target) in
            [("tmp/absolute", "/etc"), ("tmp/up", "../../../../etc"), ("tmp/near", "b"), ("loop", "loop")]
        {
            symlink(target, root.path().join(link)).unwrap();
        }
        let resolve = |path| resolve(root.path(), path).ok();
        for (path, real) in
            [("/tmp/absolute/a", "/etc/a"), ("/tmp/up", "/etc"), ("/tmp/near", "/tmp/b"), ("/", "/")]
        {
            assert_eq!(resolve(path).as_deref(), Some(real));
        }
        (1..=41).for_each(|n| symlink((n - 1).to_string(), root.path().join(n.to_string())).unwrap());
        assert_eq!(["/40", "/41", "/loop"].map(resolve), [Some("/0".into()), None, None]);
    }
}
