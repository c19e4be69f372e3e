//! A fence that an engine has built. The init checks it, and does not take the engine's word.

use std::{env, fs, io};

use reeve_init::message::Found;
use reeve_init::plan::{Around, Plan};
use rustix::process::{geteuid, getpid};

/// A cgroup of version 1 shows no limit as a number above this.
const UNLIMITED: u64 = 1 << 62;

pub(crate) fn check(plan: &Plan) -> io::Result<Found> {
    let fault = if !getpid().is_init() {
        "the engine has not given the container processes of its own"
    } else if geteuid().as_raw() != plan.user.uid {
        "the engine has started the container as another user than it was asked to"
    } else if matches!(plan.around, Around::Container) && has_route()? {
        "the engine has given the container a network"
    } else {
        return Ok(Found {
            memory_bytes: limit(["memory.max", "memory/memory.limit_in_bytes"]),
            processes: limit(["pids.max", "pids/pids.max"]),
            has_user_namespace: fs::read_to_string("/proc/self/uid_map")
                .is_ok_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"])),
            ..Found::default()
        });
    };
    Err(io::Error::other(fault))
}

/// The image's variables. An engine adds its user's proxies to them, which may hold a password. A cluster
/// adds its API server, which is out of reach.
pub(crate) fn variables() -> impl Iterator<Item = (String, String)> {
    let all =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let is_clusters =
        |name: &str| name.starts_with("KUBERNETES_PORT") || name.starts_with("KUBERNETES_SERVICE_");
    all.filter(move |(name, _)| !name.to_ascii_lowercase().ends_with("_proxy") && !is_clusters(name))
}

fn has_route() -> io::Result<bool> {
    let v6 = fs::read_to_string("/proc/net/ipv6_route").unwrap_or_default();
    Ok(fs::read_to_string("/proc/net/route")?.lines().nth(1).is_some()
        || v6.lines().any(|it| !it.ends_with(" lo")))
}

fn limit(files: [&str; 2]) -> Option<u64> {
    let text = files.iter().find_map(|file| fs::read_to_string(format!("/sys/fs/cgroup/{file}")).ok())?;
    text.trim().parse().ok().filter(|limit| *limit < UNLIMITED)
}
