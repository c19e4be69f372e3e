//! The limit on open files. An instance holds two for each connection, and the usual limit is 1,024.

use std::sync::OnceLock;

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

/// The limit from before it was raised, which is a workload's.
pub(super) fn users_limit() -> Option<u64> {
    USERS.get().copied().flatten()
}
