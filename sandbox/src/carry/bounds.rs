//! What may leave this machine, and where what comes back may be put.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::Stat;

use crate::Layout;
use crate::trail::Trail;

/// Begins the name of the folder in which changes arrive.
pub(super) const INCOMING: &str = ".reeve-incoming-";
const MAX_PATH_BYTES: usize = 4096;
const BARRED: &str = "`deny`, `protect` or a file of Reeve's own is there";

/// Its paths are absolute, with no symlink in them.
pub(super) struct Bounds {
    pub(super) workdir: PathBuf,
    writable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    /// What is hidden or protected, whether or not it exists, and the symlinks that lead there.
    fixed: Vec<PathBuf>,
}

/// Files by device and inode. They catch the other names that a disk may have for a path.
pub(super) struct Files(HashSet<(u64, u64)>);

impl Bounds {
    pub(super) fn of(layout: &Layout, workdir: &Path) -> Self {
        let places = layout.barriers.iter().flat_map(|barrier| barrier.trail.places());
        Bounds {
            workdir: workdir.into(),
            writable: layout.writable().map(Into::into).collect(),
            hidden: layout.barriers.iter().filter(|it| it.hides).map(|it| it.trail.real.clone()).collect(),
            fixed: places.map(Into::into).chain(layout.absent.iter().cloned()).collect(),
        }
    }

    pub(super) fn hides(&self, real: &Path) -> bool {
        self.hidden.iter().any(|hidden| real.starts_with(hidden))
    }

    pub(super) fn hidden_files(&self) -> Files {
        Files::at(&self.hidden)
    }

    pub(super) fn fixed_files(&self) -> Files {
        Files::at(&self.fixed)
    }

    /// The folder, by its relative path, in which changes arrive: the first that the workload may write to.
    pub(super) fn harbour(&self) -> Option<&Path> {
        let grants = self
            .writable
            .iter()
            .filter(|it| it.is_dir())
            .filter_map(|it| it.strip_prefix(&self.workdir).ok());
        [Path::new("")]
            .into_iter()
            .chain(grants)
            .find(|folder| self.admit(&folder.join(INCOMING), true).is_ok())
    }

    /// Whether a relative path may be changed. A folder may be made on the way to what may not.
    pub(super) fn admit(&self, path: &Path, is_folder: bool) -> Result<(), &'static str> {
        let place = self.workdir.join(path);
        // Some disks take one case for the other.
        let (folded, fixed) = (fold(&place), self.fixed.iter().map(|it| fold(it)));
        if fixed.into_iter().any(|it| folded.starts_with(&it) || !is_folder && it.starts_with(&folded)) {
            Err(BARRED)
        } else if !self.writable.iter().any(|grant| place.starts_with(grant)) {
            Err("it is not writable")
        } else {
            Ok(())
        }
    }

    /// Whether a symlink at a relative path may hold `target`, as the disk is now.
    pub(super) fn admit_link(&self, path: &Path, target: &Path) -> Result<(), &'static str> {
        // After a name, `..` would mean something else once that name became a symlink.
        let is_name = |step: &Component<'_>| matches!(step, Component::Normal(_));
        if target.components().skip_while(|step| !is_name(step)).any(|step| step == Component::ParentDir) {
            return Err("it is a symlink that could lead out of the working folder");
        }
        let trail = Trail::of(&self.workdir.join(path).with_file_name(".").join(target));
        if !trail.places().all(|place| place.starts_with(&self.workdir)) {
            Err("it is a symlink that leads out of the working folder")
        } else if self.hides(&trail.real) {
            Err("it is a symlink to a hidden file")
        } else {
            Ok(())
        }
    }
}

impl Files {
    fn at(paths: &[PathBuf]) -> Self {
        Files(
            paths.iter().filter_map(|it| it.symlink_metadata().ok()).map(|it| (it.dev(), it.ino())).collect(),
        )
    }

    pub(super) fn has(&self, file: &Stat) -> bool {
        self.0.contains(&(file.st_dev as _, file.st_ino as _))
    }

    pub(super) fn admit(&self, file: &Stat) -> Result<(), &'static str> {
        if self.has(file) { Err(BARRED) } else { Ok(()) }
    }
}

/// Whether a path that has come from a sandbox is made of plain names alone, and so stays below where it starts.
pub(super) fn is_plain(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.contains(&0);
    bytes.len() <= MAX_PATH_BYTES && bytes.split(|byte| *byte == b'/').all(is_name)
}

pub(super) fn is_incoming(name: &Path) -> bool {
    fold(name).as_os_str().as_encoded_bytes().starts_with(INCOMING.as_bytes())
}

fn fold(path: &Path) -> PathBuf {
    path.to_string_lossy().to_uppercase().to_lowercase().into()
}
