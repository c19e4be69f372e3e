//! What a sandbox is asked to be.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reeve_policies::Policy;

#[derive(Debug, Clone)]
pub struct Spec {
    /// Only its static sections count here. Connections are judged outside, by whatever is in force then.
    pub policy: Arc<Policy>,
    /// Its root, if that is not made of the host's grants.
    pub image: Option<String>,
    /// Absolute, with no symlink in it.
    pub workdir: PathBuf,
    /// Otherwise the working folder is an image's own.
    pub shares_workdir: bool,
    /// What `~` stands for.
    pub home: Option<PathBuf>,
    /// Where the private home is kept. Without one, it ends with the sandbox.
    pub kept_home: Option<PathBuf>,
    /// Where a backend keeps what it makes for a sandbox. No workload sees it.
    pub scratch: PathBuf,
    pub guarded: Guarded,
    pub secrets: Secrets,
    /// On top of the minimal environment.
    pub env: Vec<(String, String)>,
    /// The certificate that the workload must trust, as PEM.
    pub authority: String,
    pub limits: Limits,
}

/// Reeve's own files and folders, which no grant opens. Paths are absolute, and need not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Guarded {
    /// Neither read nor changed: credentials, keys and the state folder.
    pub secret: Vec<PathBuf>,
    /// Not changed: whatever says what is allowed.
    pub fixed: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub memory_bytes: Option<u64>,
    /// Processes and threads.
    pub processes: Option<u64>,
    pub time: Option<Duration>,
}

/// Says whether a text holds a credential, so that a file that does is not copied off this machine.
#[derive(Clone)]
pub struct Secrets(pub Arc<dyn Fn(&str) -> bool + Send + Sync>);

impl Secrets {
    pub(crate) fn are_in(&self, bytes: &[u8]) -> bool {
        self.0(&String::from_utf8_lossy(bytes))
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Secrets")
    }
}
