//! Where a path really leads, and the symlinks on the way.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

#[derive(Debug, Clone)]
pub(crate) struct Trail {
    /// With no symlink in it. What does not exist is kept as it was written.
    pub(crate) real: PathBuf,
    /// Each symlink's own real place, and what it holds.
    pub(crate) links: Vec<(PathBuf, PathBuf)>,
}

/// The real places of an absolute path's file and of each symlink on the way there.
pub fn places_of(path: &Path) -> Vec<PathBuf> {
    Trail::of(path).places().map(Into::into).collect()
}

impl Trail {
    /// `path` is absolute.
    pub(crate) fn of(path: &Path) -> Self {
        Trail::within("/".as_ref(), path)
    }

    /// For a process whose root is `root`.
    pub(crate) fn within(root: &Path, path: &Path) -> Self {
        let mut trail = Trail { real: "/".into(), links: Vec::new() };
        trail.follow(root, path);
        trail
    }

    fn follow(&mut self, root: &Path, path: &Path) {
        for step in path.components() {
            match step {
                Component::CurDir | Component::Prefix(_) => {}
                Component::RootDir => self.real = "/".into(),
                Component::ParentDir => drop(self.real.pop()),
                Component::Normal(name) => {
                    self.real.push(name);
                    let mut place = root.as_os_str().to_owned();
                    place.push(&self.real);
                    if let Some(target) = fs::read_link(place).ok().filter(|_| self.links.len() < MAX_LINKS) {
                        self.links.push((self.real.clone(), target.clone()));
                        self.real.pop();
                        self.follow(root, &target);
                    }
                }
            }
        }
    }

    pub(crate) fn link_places(&self) -> impl Iterator<Item = &Path> {
        self.links.iter().map(|(place, _)| place.as_path())
    }

    /// Every place at which a change would make the path lead to other content.
    pub(crate) fn places(&self) -> impl Iterator<Item = &Path> {
        self.link_places().chain([self.real.as_path()])
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_as_the_kernel_follows_them_and_a_loop_ends() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b")).unwrap();
        symlink("a/b", root.join("deep")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        let trail = Trail::of(&root.join("deep/../missing/file"));
        assert_eq!(trail.real, root.join("a/missing/file"));
        assert_eq!(trail.links, [(root.join("deep"), "a/b".into())]);
        assert!(!Trail::of(&root.join("loop")).real.exists());
    }
}
