//! All that the init is told before it confines anything. The supervisor has made every decision.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Where the workload finds the MCP gateway, on its loopback.
pub const GATEWAY_PORT: u16 = 7411;
/// Where the init answers DNS queries, in a network namespace.
pub const RESOLVER: [u8; 4] = [127, 0, 0, 1];
/// The host's that every workload has. Not `/dev/pts`, which holds the operator's own terminals.
pub const DEVICES: [&str; 6] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub around: Around,
    pub user: User,
    /// For Landlock, by the paths that the workload sees.
    pub grants: Vec<Grant>,
    /// What no mount covers, and Landlock must leave out of the grants.
    pub withheld: Vec<(PathBuf, Cover)>,
    /// Sockets from outside that may be connected to, or folders of them.
    pub unix_sockets: Vec<PathBuf>,
    pub workdir: PathBuf,
    pub env: Vec<(String, String)>,
    pub limits: Limits,
    /// The stream to the supervisor is a Unix socket, which can take descriptors. Once it is ready the init sends one
    /// on it, the exchange, and on that each line for its [`Call`](crate::message::Call)s.
    pub hands_over: bool,
}

/// What stands around the workload, besides seccomp and Landlock.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Around {
    /// Namespaces that the init makes itself.
    Namespaces(View),
    /// An engine's namespaces, with no network device. The image's own variables are kept.
    Container,
    /// The same, but with a network device.
    Pod,
    /// Nothing: the network, the processes and the files in sight are the host's.
    Host,
}

impl Plan {
    /// Whether it can be carried out in namespaces that were made for this user before it was known. Control groups
    /// and the folders of sockets must be opened before any are.
    pub fn fits_ahead(&self, user: User) -> bool {
        matches!(self.around, Around::Namespaces(_))
            && self.user == user
            && self.limits.cgroups.is_empty()
            && self.unix_sockets.is_empty()
    }

    /// For a backend that builds the view by its own means, and puts this around the workload instead.
    pub fn take_view(&mut self, around: Around) -> View {
        match std::mem::replace(&mut self.around, around) {
            Around::Namespaces(view) => view,
            Around::Container | Around::Pod | Around::Host => View::default(),
        }
    }
}

impl Around {
    pub fn has_network_device(&self) -> bool {
        matches!(self, Around::Pod | Around::Host)
    }

    pub fn is_image(&self) -> bool {
        matches!(self, Around::Container | Around::Pod)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    /// The ids are the machine's own. Otherwise a user namespace maps them to the caller's.
    pub is_real: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub path: PathBuf,
    pub access: Access,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    /// The names in a folder, and not what they hold.
    List,
    Read,
    Write,
}

/// A file tree that holds only what is put in it, besides a `/proc` and a `/dev` of its own.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct View {
    /// Parents first. No path passes through a symlink.
    pub entries: Vec<(PathBuf, Entry)>,
    /// Laid over the entries, parents first.
    pub covers: Vec<(PathBuf, Cover)>,
    /// The [`Entry::File`] whose text follows that of the host's own file at its path, which is too long to send.
    pub extended: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    Bind {
        source: PathBuf,
        writable: bool,
    },
    /// An empty folder in memory, which is the workload's own.
    Scratch {
        mode: u32,
    },
    /// A read-only folder that holds only the entries below it.
    Sealed,
    /// A read-only file with this text.
    File(String),
    Link(PathBuf),
    Folder,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cover {
    /// It cannot be renamed or removed, so what is below it keeps its path.
    Pin,
    ReadOnly,
    Hide,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Limits {
    /// The `cgroup.procs` files that the workload joins.
    pub cgroups: Vec<PathBuf>,
    /// `RLIMIT_NPROC`, where there is no cgroup for it.
    pub processes: Option<u64>,
    /// `RLIMIT_NOFILE`, if not the init's own.
    pub open_files: Option<u64>,
    pub time: Option<Duration>,
}
