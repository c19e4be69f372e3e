//! Tries each feature of the kernel by using it, in a process of its own.

use std::fs;

use super::cgroups::Cgroups;
use crate::Limits;
use crate::program;

pub struct Feature {
    pub name: &'static str,
    /// Any detail, or why it does not work.
    pub outcome: Result<String, String>,
    /// What goes without it, and how to get it.
    pub advice: String,
}

pub fn probe() -> Vec<Feature> {
    let namespaces = format!(
        "without it the sandbox falls back to seccomp and Landlock alone: {}",
        how_to_allow_namespaces()
    );
    let by_init = [
        ("user_namespaces", namespaces.as_str()),
        ("network_namespaces", &namespaces),
        ("mounts", &namespaces),
        (
            "landlock",
            "it needs Linux 6.2, with `landlock` in the kernel's `lsm=` list; the fallback needs 6.12",
        ),
        (
            "seccomp",
            "no sandbox starts without it: it needs Linux 5.12, and no outer sandbox that holds a listener",
        ),
        ("pidfd_getfd", &namespaces),
        ("unix_diag", "without it a workload cannot connect to its own Unix sockets: `modprobe unix_diag`"),
    ];
    let by_init = by_init.map(|(name, advice)| Feature {
        name,
        outcome: program::ask(&["probe", name]),
        advice: advice.into(),
    });
    let limits = [
        ("memory_limit", "--memory", Limits { memory_bytes: Some(1 << 30), ..Limits::default() }),
        ("pids_limit", "--pids", Limits { processes: Some(64), ..Limits::default() }),
    ];
    let has_namespaces = by_init[..3].iter().all(|feature| feature.outcome.is_ok());
    let limits = limits.map(|(name, flag, limits)| {
        let made = Cgroups::make(limits).and_then(|groups| groups.limits(has_namespaces));
        let how = made
            .map(|limits| if limits.processes.is_some() { "by RLIMIT_NPROC" } else { "by a control group" });
        let outcome = how.map(Into::into).map_err(|refusal| refusal.cause);
        Feature {
            name,
            outcome,
            advice: format!("without it {flag} is refused: try `systemd-run --user --scope reeve …`"),
        }
    });
    by_init.into_iter().chain(limits).collect()
}

fn how_to_allow_namespaces() -> &'static str {
    let is = |setting, value| {
        fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|it| it.trim() == value)
    };
    if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "give reeve an AppArmor profile with `userns,` or set kernel.apparmor_restrict_unprivileged_userns=0"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "set kernel.unprivileged_userns_clone=1"
    } else if is("user/max_user_namespaces", "0") {
        "raise user.max_user_namespaces"
    } else {
        "in a container, pass `--security-opt seccomp=unconfined --security-opt systempaths=unconfined`"
    }
}
