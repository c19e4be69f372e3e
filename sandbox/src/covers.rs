//! Which mounts it takes for a path to stay hidden or read-only, and to stay the same path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reeve_init::plan::Cover;

use crate::trail::Trail;

#[derive(Default)]
pub(crate) struct Covers(BTreeMap<PathBuf, Cover>);

impl Covers {
    pub(crate) fn add(&mut self, path: &Path, cover: Cover) {
        let strongest = self.0.entry(path.into()).or_insert(cover);
        *strongest = cover.max(*strongest);
    }

    /// Holds in place each of `path` and its parents that could otherwise be renamed.
    pub(crate) fn pin(&mut self, path: &Path, is_writable: impl Fn(&Path) -> bool) {
        for step in path.ancestors().filter(|step| step.parent().is_some_and(&is_writable)) {
            self.add(step, Cover::Pin);
        }
    }

    pub(crate) fn pin_trail(&mut self, trail: &Trail, is_writable: impl Fn(&Path) -> bool) {
        trail.places().for_each(|place| self.pin(place, &is_writable));
    }

    pub(crate) fn forget_missing(&mut self) {
        self.0.retain(|path, _| path.symlink_metadata().is_ok());
    }

    /// Parents first, without those that a hidden folder makes needless.
    pub(crate) fn list(&self) -> Vec<(PathBuf, Cover)> {
        let is_hidden =
            |path: &Path| path.ancestors().skip(1).any(|above| self.0.get(above) == Some(&Cover::Hide));
        self.0
            .iter()
            .filter(|(path, _)| !is_hidden(path))
            .map(|(path, cover)| (path.clone(), *cover))
            .collect()
    }
}
