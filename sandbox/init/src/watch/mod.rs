//! Answers the system calls that the filter hands over.
//!
//! A call whose arguments matter is never left to go on: the workload could change its memory, or what a descriptor
//! stands for, after the judgement. The init copies the arguments once, and makes the call itself.

mod dns;
mod identity;
mod lines;
mod loopback;
mod metadata;
mod outbound;
mod sockets;
mod task;
mod unix;

use std::collections::HashSet;
use std::net::UdpSocket;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use reeve_init::channel::Channel;
use reeve_init::message::{MAX_CALLS, MAX_CONNECTIONS};
use reeve_init::names::Names;
use reeve_init::plan::{Access, Around, Plan};
use rustix::io::Errno;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

pub(crate) use identity::parent_of;
pub(crate) use lines::Lines;
pub(crate) use task::{can_borrow_descriptors, can_read_callers};
pub(crate) use unix::can_list_sockets;

use self::identity::Identities;
use self::loopback::Loopback;
use self::sockets::Made;
use self::task::Task;
use crate::sys::Listener;

/// What the init opens while it still has the rights to.
pub(crate) struct Held {
    /// Only where there is no network device is UDP real.
    pub(crate) resolver: Option<UdpSocket>,
    /// The workload's `/proc` is read-only, and some answers are written into a caller's memory.
    pub(crate) proc: OwnedFd,
    /// Each listed socket, with the folder that it is in outside.
    pub(crate) socket_folders: Vec<(PathBuf, OwnedFd)>,
}

pub(crate) struct Watch {
    listener: Listener,
    proc: OwnedFd,
    channel: Channel,
    lines: Option<Lines>,
    runtime: Handle,
    loopback: Loopback,
    names: Arc<Names>,
    identities: Identities,
    /// Without namespaces of its own making, the sockets that the init made for the workload.
    made: Option<Made>,
    /// Without namespaces of its own making, the inodes of the Unix sockets that the workload listens on.
    listening: Mutex<HashSet<u32>>,
    unix_sockets: Vec<PathBuf>,
    socket_folders: Vec<(PathBuf, OwnedFd)>,
    writable: Vec<PathBuf>,
    /// One permit for each connection that is relayed over the channel.
    connections: Arc<Semaphore>,
    threads: AtomicUsize,
    idle_threads: AtomicUsize,
}

enum Answer {
    Return(i64),
    /// Only where nothing that the workload can change has been judged.
    Continue,
}

const DONE: Answer = Answer::Return(0);

impl Watch {
    /// Call it inside the runtime.
    pub(crate) fn start(
        plan: &Plan,
        listener: Listener,
        channel: Channel,
        lines: Option<Lines>,
        Held { resolver, proc, socket_folders }: Held,
    ) -> io::Result<Arc<Self>> {
        let names = Arc::new(Names::default());
        if let Some(resolver) = resolver {
            resolver.set_nonblocking(true)?;
            tokio::spawn(dns::serve_udp(names.clone(), resolver.try_into()?));
        }
        let writable = plan.grants.iter().filter(|grant| grant.access == Access::Write);
        let watch = Arc::new(Watch {
            listener,
            proc,
            channel,
            lines,
            runtime: Handle::current(),
            loopback: Loopback::new(plan.around.has_network_device()),
            names,
            identities: Identities::default(),
            made: (!matches!(plan.around, Around::Namespaces(_))).then(Made::default),
            listening: Mutex::default(),
            socket_folders,
            unix_sockets: plan.unix_sockets.clone(),
            // A device that may be written to is still not the workload's to change.
            writable: writable
                .map(|grant| grant.path.clone())
                .filter(|path| path.is_dir() || path.is_file())
                .collect(),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)),
            threads: AtomicUsize::new(0),
            idle_threads: AtomicUsize::new(0),
        });
        watch.add_thread()?;
        Ok(watch)
    }

    fn add_thread(self: &Arc<Self>) -> io::Result<()> {
        let watch = self.clone();
        thread::Builder::new().spawn(move || watch.answer_all())?;
        self.threads.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    fn answer_all(self: Arc<Self>) {
        let _runtime = self.runtime.enter();
        loop {
            self.idle_threads.fetch_add(1, Ordering::Relaxed);
            let received = self.listener.receive();
            let is_last = self.idle_threads.fetch_sub(1, Ordering::Relaxed) == 1;
            let Ok(call) = received else { continue };
            // A connection can take long, so another thread must be there for the next call.
            let may_block = i64::from(call.data.nr) == libc::SYS_connect;
            if may_block && is_last && self.threads.load(Ordering::Relaxed) < MAX_CALLS {
                drop(self.add_thread());
            }
            let task =
                Task { listener: &self.listener, proc: &self.proc, id: call.id, thread: call.pid as i32 };
            let (val, error, flags) = match self.answer(&task, call.data.nr.into(), call.data.args) {
                Ok(Answer::Return(value)) => (value, 0, 0),
                Ok(Answer::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                Err(error) => (0, -error.raw_os_error().unwrap_or(libc::EACCES), 0),
            };
            // The caller may have been killed meanwhile.
            drop(self.listener.respond(libc::seccomp_notif_resp { id: call.id, val, error, flags }));
        }
    }

    fn answer(&self, task: &Task<'_>, call: i64, arguments: [u64; 6]) -> io::Result<Answer> {
        let [first, second, third, ..] = arguments.map(|argument| argument as i32);
        match call {
            libc::SYS_execve | libc::SYS_execveat => {
                self.identities.note_exec(task).map(|()| Answer::Continue)
            }
            libc::SYS_socket => self.socket(task, first, second, third),
            libc::SYS_socketpair => sockets::pair(task, first, second, arguments[3]),
            libc::SYS_connect => self.connect(task, first, &task.read_address(arguments[1], third)?),
            libc::SYS_bind => self.bind(task, first, &task.read_address(arguments[1], third)?),
            libc::SYS_listen => self.listen(task, first, second),
            _ => metadata::change(task, call, arguments, &self.writable),
        }
    }
}

fn fail<T>(errno: Errno) -> io::Result<T> {
    Err(errno.into())
}
