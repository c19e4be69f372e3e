//! What the kernel says that processes have used.

use std::fs;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The time that a process's threads have run, in the kernel or out of it.
pub(crate) fn cpu_time(pid: u32) -> anyhow::Result<Duration> {
    let mut total = Duration::ZERO;
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        let counters =
            fs::read_to_string(thread?.path().join("schedstat")).context("no scheduler statistics")?;
        total += Duration::from_nanos(counters.split(' ').next().unwrap_or_default().parse()?);
    }
    Ok(total)
}

pub(crate) fn resident_mib(pid: u32) -> anyhow::Result<f64> {
    mebibytes(pid, "VmRSS")
}

pub(crate) fn anonymous_mib(pid: u32) -> anyhow::Result<f64> {
    mebibytes(pid, "RssAnon")
}

pub(crate) fn peak_resident_mib(pid: u32) -> anyhow::Result<f64> {
    mebibytes(pid, "VmHWM")
}

/// From now on its peak is what it has now.
pub(crate) fn forget_peak(pid: u32) -> anyhow::Result<()> {
    Ok(fs::write(format!("/proc/{pid}/clear_refs"), "5")?)
}

/// What each leads to.
pub(crate) fn descriptors(pid: u32) -> anyhow::Result<Vec<String>> {
    let links =
        fs::read_dir(format!("/proc/{pid}/fd"))?.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    Ok(links.map(|link| link.display().to_string()).collect())
}

/// Of this process, for its clients.
pub(crate) fn raise_open_files() -> anyhow::Result<()> {
    let files = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?)
}

fn mebibytes(pid: u32, name: &str) -> anyhow::Result<f64> {
    let kib = field(&format!("/proc/{pid}/status"), name).with_context(|| format!("no {name} for {pid}"))?;
    Ok(kib.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

/// The children of a process, other than those running this program.
pub(crate) fn children_except(parent: u32, program: &str) -> anyhow::Result<Vec<u32>> {
    let pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let fits = |pid: &u32| {
        let status = format!("/proc/{pid}/status");
        field(&status, "PPid") == Some(parent.to_string())
            && field(&status, "Name").is_some_and(|name| name != program)
    };
    Ok(pids.filter(fits).collect())
}

pub(crate) fn machine() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    format!("{cores} cores of {model}")
}

/// The first value of a file of `name: value` lines.
fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let (_, value) =
        text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name)?;
    Some(value.trim().to_owned())
}
