//! Limits on memory and processes, by control groups of either version.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fs, io, process};

use reeve_init::limits::{INIT_THREADS, has_run_out_of_memory};
use reeve_init::plan;
use rustix::process::{Pid, geteuid, test_kill_process};

use crate::{Limits, Refusal};

const ROOT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "reeve-";
const FIX: &str = "run it as `systemd-run --user --scope reeve run …`, or leave the limit out";

/// Dropping it removes the groups, once they are empty.
pub(super) struct Cgroups {
    folders: Vec<PathBuf>,
    wanted: Limits,
    /// Why there is no group to count processes.
    no_pids: Option<io::Error>,
}

impl Cgroups {
    pub(super) fn make(wanted: Limits) -> Result<Self, Refusal> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("{PREFIX}{}-{}", process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let mut groups = Cgroups { folders: Vec::new(), wanted, no_pids: None };
        if let Some(bytes) = wanted.memory_bytes {
            let limited = groups.join("memory", &name).and_then(|folder| limit_memory(&folder, bytes));
            limited
                .map_err(|error| Refusal::new(format!("this host cannot enforce --memory: {error}"), FIX))?;
        }
        if let Some(count) = wanted.processes {
            let limited = groups
                .join("pids", &name)
                .and_then(|folder| fs::write(folder.join("pids.max"), count.to_string()));
            groups.no_pids = limited.err();
        }
        Ok(groups)
    }

    pub(super) fn limits(&self, has_namespaces: bool) -> Result<plan::Limits, Refusal> {
        let processes = match &self.no_pids {
            None => None,
            // In a user namespace this limit counts only what is inside. It never binds root.
            Some(_) if has_namespaces && !geteuid().is_root() => {
                self.wanted.processes.map(|count| count + INIT_THREADS)
            }
            Some(error) => {
                return Err(Refusal::new(format!("this host cannot enforce --pids: {error}"), FIX));
            }
        };
        let cgroups = self.folders.iter().map(|folder| folder.join("cgroup.procs")).collect();
        Ok(plan::Limits {
            cgroups,
            processes,
            open_files: super::files::users_limit(),
            time: self.wanted.time,
        })
    }

    pub(super) fn ran_out_of_memory(&self) -> bool {
        let files =
            self.folders.iter().flat_map(|it| [it.join("memory.events"), it.join("memory.oom_control")]);
        files.filter_map(|file| fs::read_to_string(file).ok()).any(|it| has_run_out_of_memory(&it))
    }

    fn join(&mut self, controller: &str, name: &str) -> io::Result<PathBuf> {
        let parent = parent_for(controller)?;
        let folder = parent.join(name);
        if !self.folders.contains(&folder) {
            remove_abandoned(&parent);
            fs::create_dir(&folder).map_err(|error| {
                io::Error::other(format!("cannot make a control group in {}: {error}", parent.display()))
            })?;
            self.folders.push(folder.clone());
        }
        Ok(folder)
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        self.folders.iter().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}

/// Version 1 takes a group below this process's own. In version 2 a group with processes hands no controller down,
/// so there the new one goes beside it.
fn parent_for(controller: &str) -> io::Result<PathBuf> {
    let own = fs::read_to_string("/proc/self/cgroup")?;
    let groups = || own.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    if let Some((_, path)) =
        groups().find(|(controllers, _)| controllers.split(',').any(|one| one == controller))
    {
        return Ok(Path::new(ROOT).join(controller).join(path));
    }
    let hands_down = |group: &&Path| {
        let controllers = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
        controllers.split_whitespace().any(|one| one == controller)
    };
    let unified =
        groups().find(|(controllers, _)| controllers.is_empty()).map(|(_, path)| Path::new(ROOT).join(path));
    let found = unified.as_deref().and_then(|own| own.ancestors().take(2).find(hands_down));
    found
        .map(Into::into)
        .ok_or_else(|| io::Error::other(format!("no control group here has the `{controller}` controller")))
}

/// Swap is limited too, where the kernel counts it.
fn limit_memory(folder: &Path, bytes: u64) -> io::Result<()> {
    let (memory, swap, swap_bytes) = match folder.join("memory.max").exists() {
        true => ("memory.max", "memory.swap.max", 0),
        false => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes),
    };
    fs::write(folder.join(memory), bytes.to_string())?;
    if folder.join(swap).exists() { fs::write(folder.join(swap), swap_bytes.to_string()) } else { Ok(()) }
}

/// Those of a Reeve that was killed. The kernel refuses to remove one that is in use.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split_once('-')?.0.parse().ok());
        if owner
            .and_then(Pid::from_raw)
            .is_some_and(|owner| test_kill_process(owner) == Err(rustix::io::Errno::SRCH))
        {
            let _ = fs::remove_dir(entry.path());
        }
    }
}
