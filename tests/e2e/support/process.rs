//! Child processes that a test owns.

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
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with(['Z', 'X']))
}
