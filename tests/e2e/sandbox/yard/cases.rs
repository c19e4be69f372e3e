//! The users and fences that a test is run with.

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum User {
    Root,
    Ordinary,
}

/// A backend, in one of its modes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fence {
    Namespaces,
    /// On a host that refuses what a container's default profile does.
    Alone,
    Docker,
    /// Rootless, for an ordinary user.
    Podman,
    /// Emulated, with the host's grants for a root.
    MicroVm,
    /// On an emulated node.
    Kubernetes,
}

impl Fence {
    pub(crate) fn backend(self) -> &'static str {
        match self {
            Fence::Namespaces | Fence::Alone => "native",
            Fence::Docker => "docker",
            Fence::Podman => "podman",
            Fence::MicroVm => "microvm",
            Fence::Kubernetes => "kubernetes",
        }
    }
}

/// Runs `async fn NAME(yard: Yard)` as each user, behind each native fence.
macro_rules! in_every_yard {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            $crate::sandbox::yard::in_every_yard!(@native $name);
        }
    )+};
    (@native $name:ident) => {
        use super::$name;

        $crate::sandbox::yard::in_every_yard!(@ $name: root Root Namespaces, ordinary Ordinary Namespaces,
            root_alone Root Alone, ordinary_alone Ordinary Alone);
    };
    (@ $name:ident: $($case:ident $user:ident $fence:ident),+) => {$(
        #[tokio::test]
        async fn $case() {
            use $crate::sandbox::yard::{Fence, User, Yard};

            if let Some(yard) = Yard::of(User::$user, Fence::$fence) {
                $name(yard).await;
            }
        }
    )+};
}
pub(crate) use in_every_yard;

/// The same, and on each other backend too.
macro_rules! on_every_backend {
    ($($name:ident),+ $(,)?) => {$(
        $crate::sandbox::yard::on_every_backend!(@ $name, microvm Ordinary MicroVm, kubernetes Root Kubernetes);
    )+};
    (@on_this_machine $($name:ident),+) => {$(
        $crate::sandbox::yard::on_every_backend!(@ $name, microvm Ordinary MicroVm);
    )+};
    (@sharing_the_kernel $($name:ident),+) => {$(
        $crate::sandbox::yard::on_every_backend!(@ $name);
    )+};
    (@ $name:ident $(, $case:ident $user:ident $fence:ident)*) => {
        mod $name {
            $crate::sandbox::yard::in_every_yard!(@native $name);

            mod backends {
                use super::$name;

                $crate::sandbox::yard::in_every_yard!(@ $name:
                    docker Ordinary Docker,
                    podman Root Podman,
                    rootless_podman Ordinary Podman
                    $(, $case $user $fence)*
                );
            }
        }
    };
}
pub(crate) use on_every_backend;
