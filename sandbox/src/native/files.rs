//! The limit on open files. An instance holds two for each connection, and the usual limit is 1,024.

use std::sync::OnceLock;

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Enough for every connection that is allowed. Servers inherit it, and some close each descriptor up to it.
const WANTED: u64 = 65_536;

static USERS: OnceLock<Option<u64>> = OnceLock::new();

/// As far as the hard limit allows.
pub fn raise_open_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if USERS.get_or_init(|| current).is_some_and(|current| current < WANTED) {
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: maximum.unwrap_or(WANTED).min(WANTED).into(), maximum },
        );
    }
}

/// Has the kernel size this process's table of descriptors for so many, or for as many as are allowed. Call it before
/// there is a second thread: from then on each doubling waits out an RCU grace period, which stalls the thread that opens a file.
pub fn make_room_for_files(count: u16) {
    let allowed = getrlimit(Resource::Nofile).current.unwrap_or(WANTED).min(count.into());
    let _ = fcntl_dupfd_cloexec(std::io::stderr(), allowed as i32 - 1);
}

/// The limit from before it was raised, which is a workload's.
pub(super) fn users_limit() -> Option<u64> {
    USERS.get().copied().flatten()
}
