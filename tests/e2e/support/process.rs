//! Child processes that a test owns.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};

use super::eventually;

/// A child whose stderr is collected. Dropping it kills it, and shows that stderr if the test is failing.
pub(crate) struct Process {
    name: String,
    child: Mutex<Child>,
    stderr: Arc<Mutex<String>>,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().display().to_string();
        let spawned = command.stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let stderr = Arc::new(Mutex::new(String::new()));
        let (lines, collected) = (BufReader::new(child.stderr.take().unwrap()).split(b'\n'), stderr.clone());
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                collected.lock().unwrap().push_str(&format!("{}\n", String::from_utf8_lossy(&line)));
            }
        });
        Process { name, child: Mutex::new(child), stderr }
    }

    pub(crate) fn take_pipes(&self) -> (ChildStdin, ChildStdout) {
        let mut child = self.child.lock().unwrap();
        (child.stdin.take().unwrap(), child.stdout.take().unwrap())
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub(crate) fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    /// Waits for a line of stderr that holds `needle`, and returns what follows it on that line.
    pub(crate) async fn logged(&self, needle: &str) -> String {
        let rest =
            |stderr: String| stderr.lines().find_map(|line| Some(line.split_once(needle)?.1.to_owned()));
        eventually(&format!("{needle:?} on stderr"), async || rest(self.stderr())).await
    }

    /// Waits for `listening on URL`.
    pub(crate) async fn listening(&self) -> String {
        self.logged("listening on ").await.split_whitespace().next().unwrap().to_owned()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child.lock().unwrap()), signal).unwrap();
    }

    /// With a size, its disk seems to be full from there on.
    #[cfg(target_os = "linux")]
    pub(crate) fn limit_file_size(&self, current: Option<u64>) {
        use rustix::process::{Resource, Rlimit, prlimit};
        prlimit(Pid::from_raw(self.pid().cast_signed()), Resource::Fsize, Rlimit { current, maximum: None })
            .unwrap();
    }

    /// Those that it has started, at any remove, with `word` among their arguments.
    pub(crate) fn descendants_with(&self, word: &str) -> Vec<u32> {
        let parent =
            |pid: &u32| read(*pid, "status").lines().find_map(|it| it.strip_prefix("PPid:\t")?.parse().ok());
        let descends =
            |pid: &u32| std::iter::successors(parent(pid), parent).any(|above| above == self.pid());
        running_with(word).into_iter().filter(descends).collect()
    }

    pub(crate) async fn exited(&self) -> ExitStatus {
        eventually("the process to exit", async || self.child.lock().unwrap().try_wait().unwrap()).await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(child) = self.child.get_mut() {
            child.kill().and_then(|()| child.wait()).ok();
        }
        if std::thread::panicking() {
            eprintln!("--- stderr of {} ---", self.name);
            self.stderr().lines().for_each(|line| eprintln!("{line:.400}"));
        }
    }
}

/// A zombie counts as ended: in a container, nothing may ever reap it.
pub(crate) fn is_running(pid: u32) -> bool {
    read(pid, "stat").rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with(['Z', 'X']))
}

/// Every thread sleeps, so the process has taken in all that it will of what it was sent.
pub(crate) fn is_at_rest(pid: u32) -> bool {
    let stats = threads_of(pid).into_iter().map(|thread| read(thread, "stat"));
    is_running(pid) && stats.filter(|stat| !stat.is_empty()).all(|stat| stat.contains(") S "))
}

pub(crate) fn threads_of(pid: u32) -> Vec<u32> {
    ids_in(&format!("/proc/{pid}/task"))
}

/// The processes on this machine that have `word` among their arguments.
pub(crate) fn running_with(word: &str) -> Vec<u32> {
    let has_it = |pid: &u32| read(*pid, "cmdline").split('\0').any(|it| it == word) && is_running(*pid);
    ids_in("/proc").into_iter().filter(has_it).collect()
}

pub(crate) fn send_signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

/// A command's program and arguments, for another to run.
pub(crate) fn words(command: &Command) -> impl Iterator<Item = &OsStr> {
    [command.get_program()].into_iter().chain(command.get_args())
}

fn ids_in(folder: &str) -> Vec<u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// Empty once the process has gone.
fn read(pid: u32, name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default()
}
