//! What is the same for every backend whose root is an image.

use std::path::{Path, PathBuf};

use reeve_init::limits::INIT_THREADS;
use reeve_init::message::Found;
use reeve_init::plan::{Cover, Grant};

use crate::{Limits, Refusal};

/// A path of the policy in one of these is the image's, whatever the host has there.
const OWN_FOLDERS: [&str; 13] = [
    "/app", "/bin", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/sbin", "/sys", "/usr",
    "/var",
];

/// The paths of a policy that are the image's. Only Landlock governs them.
#[derive(Debug, Default)]
pub(crate) struct InImage {
    /// Each with its rule, unless it is a default.
    pub(crate) grants: Vec<(Grant, Option<String>)>,
    pub(crate) withheld: Vec<(PathBuf, Cover)>,
}

/// For a path that is written in full, and is not in the working folder.
pub(crate) fn owns(path: &Path) -> bool {
    path.parent().is_none() || OWN_FOLDERS.iter().any(|own| path.starts_with(own)) || !path.exists()
}

impl InImage {
    pub(crate) fn warn_of_missing(&self, found: &Found) {
        for (Grant { path, .. }, rule) in
            self.grants.iter().filter(|(it, _)| found.missing.contains(&it.path))
        {
            let warning = rule
                .as_ref()
                .map(|rule| format!("{rule}: {} is skipped: the image has no such path", path.display()));
            warning.inspect(|warning| tracing::warn!("{}", reeve_policies::text::printable(warning)));
        }
    }
}

/// An engine that cannot set a limit may start the container without it.
pub(crate) fn check_limits(wanted: Limits, found: &Found, fix: &str) -> Result<(), Refusal> {
    let limits = [
        ("--memory", wanted.memory_bytes, found.memory_bytes),
        ("--pids", wanted.processes.map(|count| count + INIT_THREADS), found.processes),
    ];
    match limits
        .into_iter()
        .find(|(_, wanted, found)| wanted.is_some_and(|it| found.is_none_or(|found| found > it)))
    {
        Some((flag, ..)) => {
            Err(Refusal::new(format!("this host cannot enforce {flag}: the engine set no such limit"), fix))
        }
        None => Ok(()),
    }
}
