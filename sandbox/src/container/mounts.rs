//! A view, as mounts that an engine can make. What is not the host's own is staged in the sandbox's folder.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use reeve_init::plan::{Cover, Entry, User, View};

use crate::program;
use crate::view::OWN;

pub(super) const INIT: &str = "/.reeve/init";

pub(super) struct Mount {
    place: PathBuf,
    source: Source,
}

enum Source {
    Host {
        path: PathBuf,
        writable: bool,
    },
    /// A folder of Reeve's, in which mount points are made. An engine would make them as root.
    Staged {
        path: PathBuf,
        writable: bool,
    },
    Memory,
}

struct Stage<'a> {
    folder: &'a Path,
    user: User,
    mounts: BTreeMap<PathBuf, Source>,
    made: usize,
}

pub(super) fn stage(view: &View, user: User, folder: &Path) -> io::Result<Vec<Mount>> {
    let mut stage = Stage { folder, user, mounts: BTreeMap::new(), made: 0 };
    let own = stage.make(None, 0o755)?;
    write(&own.join("init"), program::BYTES, 0o755)?;
    stage.mounts.insert(OWN.into(), Source::Staged { path: own, writable: false });
    view.entries.iter().try_for_each(|(place, entry)| stage.add(place, entry))?;
    view.covers.iter().try_for_each(|(place, cover)| stage.cover(place, *cover))?;
    Ok(stage.mounts.into_iter().map(|(place, source)| Mount { place, source }).collect())
}

impl Stage<'_> {
    fn add(&mut self, place: &Path, entry: &Entry) -> io::Result<()> {
        let point = self.make_way_to(place)?;
        let source = match (entry, &point) {
            (Entry::File(text), Some(point)) if place.starts_with(OWN) => {
                return write(point, text.as_bytes(), 0o644);
            }
            // What a workload has put in its kept home stays as it is.
            (Entry::Link(target), Some(point)) => return symlink(target, point).or(Ok(())),
            // Nothing is made in the image. The link's target is granted by its real path.
            (Entry::Link(_), None) => return Ok(()),
            (Entry::File(text), _) => Source::Host { path: self.make(Some(text), 0o644)?, writable: false },
            (Entry::Bind { source, writable }, _) if source == place => {
                Source::Host { path: source.clone(), writable: *writable }
            }
            (Entry::Bind { source, writable }, _) => {
                Source::Staged { path: source.clone(), writable: *writable }
            }
            (Entry::Scratch { mode: 0o1777 }, _) => Source::Memory,
            (Entry::Scratch { mode }, _) => Source::Staged { path: self.make(None, *mode)?, writable: true },
            (Entry::Sealed | Entry::Folder, _) => {
                Source::Staged { path: self.make(None, 0o755)?, writable: false }
            }
        };
        if let Some(point) = point {
            self.ensure(&point, !matches!(&source, Source::Host { path, .. } if !path.is_dir()))?;
        }
        self.mounts.insert(place.into(), source);
        Ok(())
    }

    fn cover(&mut self, place: &Path, cover: Cover) -> io::Result<()> {
        // An engine would follow a symlink, and mount what it leads to.
        let Some(file) = place.symlink_metadata().ok().filter(|file| !file.is_symlink()) else {
            return Ok(());
        };
        let below = self
            .mount_of(place)
            .map(|(at, source)| (at == place, matches!(source, Source::Host { writable: true, .. })));
        let source = match (cover, below) {
            (Cover::Pin, Some((false, true))) => Source::Host { path: place.into(), writable: true },
            (Cover::Pin, _) => return Ok(()),
            (Cover::ReadOnly, _) => Source::Host { path: place.into(), writable: false },
            (Cover::Hide, _) => {
                Source::Host { path: self.make((!file.is_dir()).then_some(""), 0)?, writable: false }
            }
        };
        self.mounts.insert(place.into(), source);
        Ok(())
    }

    fn mount_of<'p>(&self, place: &'p Path) -> Option<(&'p Path, &Source)> {
        place.ancestors().find_map(|above| Some((above, self.mounts.get(above)?)))
    }

    /// Where a place is on the host, if that is in a staged folder. Its parents are made.
    fn make_way_to(&self, place: &Path) -> io::Result<Option<PathBuf>> {
        let Some((at, Source::Staged { path, .. })) = self.mount_of(place) else { return Ok(None) };
        let mut point = path.clone();
        for step in place.iter().skip(at.iter().count()) {
            self.ensure(&point, true)?;
            point.push(step);
        }
        Ok(Some(point))
    }

    fn ensure(&self, point: &Path, is_folder: bool) -> io::Result<()> {
        match point.symlink_metadata() {
            Ok(found) if !found.is_symlink() && found.is_dir() == is_folder => Ok(()),
            Ok(_) => Err(io::Error::other(format!(
                "a workload has left {} in the way: remove it",
                point.display()
            ))),
            Err(_) => self.create(point, (!is_folder).then_some(""), if is_folder { 0o755 } else { 0o644 }),
        }
    }

    /// A new file with this text, or else a folder.
    fn make(&mut self, text: Option<&str>, mode: u32) -> io::Result<PathBuf> {
        self.made += 1;
        let path = self.folder.join(self.made.to_string());
        self.create(&path, text, mode).map(|()| path)
    }

    fn create(&self, path: &Path, text: Option<&str>, mode: u32) -> io::Result<()> {
        text.map_or_else(|| fs::create_dir(path), |text| fs::write(path, text))?;
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        lchown(path, Some(self.user.uid), Some(self.user.gid))
    }
}

impl Mount {
    pub(super) fn flag(&self) -> String {
        // Both engines read the value as a line of CSV.
        let field = |key, path: &Path| format!("\"{key}={}\"", path.to_string_lossy().replace('"', "\"\""));
        match &self.source {
            Source::Memory => format!("--tmpfs={}:rw,exec,nosuid,nodev,mode=1777", self.place.display()),
            Source::Host { path, writable } | Source::Staged { path, writable } => {
                let access = if *writable { "" } else { ",readonly" };
                format!(
                    "--mount=type=bind,{},{}{access}",
                    field("source", path),
                    field("target", &self.place)
                )
            }
        }
    }
}

fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    fs::write(path, bytes).and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
}
