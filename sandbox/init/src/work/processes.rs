//! The init's children: those that it started, and the orphans that fall to it.
//!
//! A child is reaped only under the lock, so an id that is used under the lock is never another process's.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions, WaitStatus};
use tokio::sync::mpsc;

use crate::lock;

/// Children whose exit signal is not `SIGCHLD` too.
const ALL: u32 = libc::__WALL as u32;

#[derive(Default)]
pub(super) struct Processes {
    state: Mutex<State>,
    spawned: Condvar,
    /// A process that is not the workload's shares the namespace, and must outlive it.
    has_neighbour: bool,
}

#[derive(Default)]
struct State {
    watched: HashMap<Pid, mpsc::UnboundedSender<WaitStatus>>,
    is_ending: bool,
}

impl Processes {
    pub(super) fn reaping(has_neighbour: bool) -> io::Result<Arc<Self>> {
        let processes = Arc::new(Processes { has_neighbour, ..Processes::default() });
        let reaper = processes.clone();
        thread::Builder::new().spawn(move || reaper.reap())?;
        Ok(processes)
    }

    /// The receiver hears each time that the child stops, and when it ends.
    pub(super) fn spawn(
        &self,
        mut command: Command,
    ) -> io::Result<(Pid, mpsc::UnboundedReceiver<WaitStatus>)> {
        let mut state = lock(&self.state);
        if state.is_ending {
            return Err(io::Error::other("the sandbox is ending"));
        }
        let child = Pid::from_child(&command.spawn()?);
        let (sender, statuses) = mpsc::unbounded_channel();
        state.watched.insert(child, sender);
        self.spawned.notify_one();
        Ok((child, statuses))
    }

    /// Signals the process group that a child leads.
    pub(super) fn signal(&self, child: Pid, signal: Signal) {
        let state = lock(&self.state);
        if state.watched.contains_key(&child) && process::kill_process_group(child, signal).is_err() {
            let _ = process::kill_process(child, signal);
        }
    }

    /// Returns when no process of the workload is left.
    pub(super) fn end_all(&self) {
        loop {
            let mut state = lock(&self.state);
            state.is_ending = true;
            if !has_children() {
                return;
            }
            if process::getpid().is_init() && !self.has_neighbour {
                // For the first process of a namespace, this "group" is every other process in it.
                let _ = process::kill_process_group(Pid::INIT, Signal::KILL);
            } else {
                children().for_each(|child| _ = process::kill_process(child, Signal::KILL));
            }
            drop(state);
            thread::sleep(Duration::from_micros(200));
        }
    }

    fn reap(&self) {
        let changes = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::from_bits_retain(ALL);
        loop {
            drop(self.spawned.wait_while(lock(&self.state), |_| !has_children()));
            let _ = process::waitid(WaitId::All, changes | WaitIdOptions::NOWAIT);
            let mut state = lock(&self.state);
            let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::from_bits_retain(ALL);
            while let Ok(Some((child, status))) = process::wait(options) {
                state.watched.get(&child).map(|watcher| watcher.send(status));
                if !status.stopped() {
                    state.watched.remove(&child);
                }
            }
        }
    }
}

fn has_children() -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(process::waitid(WaitId::All, peek | WaitIdOptions::from_bits_retain(ALL)), Err(Errno::CHILD))
}

fn children() -> impl Iterator<Item = Pid> {
    let own = process::getpid().as_raw_pid();
    let ids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(move |id| crate::watch::parent_of(*id) == Some(own)).filter_map(Pid::from_raw)
}
