//! A cover falls away when its file is replaced from outside, and no engine can mount into a running container.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reeve_init::plan::Cover;
use reeve_policies::text::printable;

use super::Engine;
use crate::Layout;

const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// Each covered path, with the file that was there at the start.
pub(super) struct Lookout(Vec<(PathBuf, Cover, Option<FileId>)>);

/// A device and an inode.
type FileId = (u64, u64);

impl Lookout {
    pub(super) fn over(covers: &[(PathBuf, Cover)]) -> Self {
        let all = covers.iter().map(|(path, cover)| (path.clone(), *cover, file_at(path)));
        Lookout(
            all.filter(|(_, cover, file)| {
                *cover == Cover::Hide || *cover == Cover::ReadOnly && file.is_some()
            })
            .collect(),
        )
    }

    /// Names each hidden path that an editor, or the workload itself, can make anew.
    pub(super) fn warn(&self, layout: &Layout) {
        let hidden =
            self.0.iter().filter(|(path, cover, _)| *cover == Cover::Hide && layout.is_writable(path));
        for (path, _, file) in hidden.filter(|(path, ..)| !path.is_dir()) {
            let path = path.to_string_lossy();
            let event = if file.is_some() { "replaced" } else { "made" };
            tracing::warn!(
                "if {} is {event}, it can be read for a moment, and the run then ends",
                printable(&path)
            );
        }
    }

    /// Warns of what has become writable, and returns if something hidden comes into sight.
    pub(super) async fn keep(mut self, engine: Engine) {
        while !self.0.is_empty() {
            tokio::time::sleep(LOOK_AGAIN).await;
            let is_bare = |(path, _, before): &mut (PathBuf, _, _)| {
                file_at(path).is_some_and(|now| Some(now) != *before)
            };
            for (path, cover, _) in self.0.extract_if(.., is_bare).collect::<Vec<_>>() {
                let news =
                    format!("{} has been written anew, and {engine} cannot cover it again", path.display());
                if cover == Cover::Hide {
                    tracing::error!("{}, so the sandbox is ended", printable(&news));
                    return;
                }
                tracing::warn!("{}: the workload can now change it", printable(&news));
            }
        }
        std::future::pending().await
    }
}

fn file_at(path: &Path) -> Option<FileId> {
    path.symlink_metadata().ok().map(|file| (file.dev(), file.ino()))
}
