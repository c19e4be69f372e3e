//! The flags that choose a backend, for `run` and `doctor`.

use clap::ValueEnum;
use reeve_control::StateDir;
use reeve_sandbox::container::{self, Engine};
use reeve_sandbox::{Backend, microvm};

use super::pod::PodFlags;
use crate::failure::Failure;

#[derive(clap::Args)]
#[command(next_help_heading = "Backend")]
pub(crate) struct BackendFlags {
    /// What confines it
    #[arg(long, value_enum, default_value = "native")]
    backend: Kind,

    /// The image whose programs it runs, instead of this machine's
    #[arg(long)]
    pub image: Option<String>,

    #[command(flatten)]
    pod: PodFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Native,
    Docker,
    Podman,
    Microvm,
    Kubernetes,
}

impl BackendFlags {
    pub(crate) fn backend(&self, state: &StateDir) -> Result<Backend, Failure> {
        let container = |engine| Ok(Backend::Container(container::Options { engine, whole_image: false }));
        if let Some(flag) = self.pod.given().filter(|_| self.backend != Kind::Kubernetes) {
            return Err(Failure::input(format_args!("{flag} needs `--backend kubernetes`")));
        }
        match (self.backend, &self.image) {
            (Kind::Native, None) => Ok(Backend::Native),
            (Kind::Native, Some(_)) => {
                Err(Failure::input("--image needs another backend, such as `--backend docker`"))
            }
            (Kind::Docker | Kind::Podman | Kind::Kubernetes, None) => {
                Err(Failure::input("this backend needs an image: pass --image").unconfined())
            }
            (Kind::Microvm, _) => Ok(Backend::MicroVm(microvm::Options { folder: state.microvm() })),
            (Kind::Docker, Some(_)) => container(Engine::Docker),
            (Kind::Podman, Some(_)) => container(Engine::Podman),
            (Kind::Kubernetes, Some(_)) => Ok(Backend::Kubernetes(self.pod.options().into())),
        }
    }
}
