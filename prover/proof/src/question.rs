//! What the prover is asked.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reeve_policies::{Policy, Recipe};
use serde::{Deserialize, Serialize};

/// Both processes must be of one release, or they might read a policy differently.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the prover reads on its standard input.
#[derive(Serialize, Deserialize)]
pub struct Asked {
    pub version: String,
    pub timeout: Duration,
    pub question: Question,
}

#[derive(Serialize, Deserialize)]
pub enum Question {
    Check { candidate: Input, boundary: Input, machine: Machine },
    Diff { old: Input, new: Input },
    IdleRules { policy: Input },
}

/// A policy. Make one from a `&Policy`, which need not be on disk, or from a `&Path`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Input {
    File(PathBuf),
    Composed(Recipe),
}

impl From<&Policy> for Input {
    fn from(policy: &Policy) -> Self {
        Input::Composed(policy.recipe().clone())
    }
}

impl From<&Path> for Input {
    fn from(path: &Path) -> Self {
        Input::File(path.into())
    }
}

/// Where a policy's paths lead. What is left out is not assumed.
#[derive(Debug, Clone, Default, Serialize, Deserialize, clap::Args)]
pub struct Machine {
    /// Resolve symbolic links inside this root, for an answer that holds there
    #[arg(long, value_name = "DIR")]
    pub rootfs: Option<PathBuf>,

    /// What ${workdir} stands for inside --rootfs [default: it stays a symbol]
    #[arg(long, value_name = "FOLDER", requires = "rootfs", value_parser = absolute)]
    pub workdir: Option<String>,

    /// What ~ stands for inside --rootfs [default: it stays a symbol]
    #[arg(long, value_name = "FOLDER", requires = "rootfs", value_parser = absolute)]
    pub home: Option<String>,
}

impl Machine {
    /// The one that this process runs on, with its own folders.
    pub fn here() -> Self {
        let [workdir, home] =
            [env::current_dir().ok(), env::home_dir()].map(|it| absolute(it?.to_str()?).ok());
        Machine { rootfs: Some("/".into()), workdir, home }
    }
}

fn absolute(folder: &str) -> Result<String, &'static str> {
    folder.starts_with('/').then(|| folder.into()).ok_or("it must start with `/`")
}
