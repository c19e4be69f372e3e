//! The init as a child of this process.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net;
use std::process::Stdio;
use std::sync::mpsc;
use std::{io, thread};

use parking_lot::Mutex;
use reeve_init::message::{self, Started};
use reeve_init::plan::Plan;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::{END_TIMEOUT, START_TIMEOUT, cores};
use crate::Refusal;
use crate::program::Program;
use crate::user::Account;

/// An init that has no plan yet.
type Waiting = (Child, net::UnixStream);

static HELPER: Mutex<Option<Helper>> = Mutex::new(None);

/// The thread that writes the init's program out, and starts it when it is told to.
struct Helper {
    go_on: mpsc::Sender<Handle>,
    thread: thread::JoinHandle<io::Result<Ahead>>,
}

/// An init that makes its namespaces for the usual user, while the config is loaded.
struct Ahead {
    init: Waiting,
    /// Opened before the init took its copy of them.
    mounts: File,
}

pub(crate) struct Init {
    pub(crate) process: Child,
    pub(crate) stream: UnixStream,
}

/// Has another thread write the init's program out, which takes a millisecond.
pub fn load_ahead() {
    *HELPER.lock() = Helper::start().ok();
}

/// Has that thread start the next sandbox's init too. It waits for its plan, and ends if this process does.
pub fn start_ahead(runtime: Handle) {
    let mut helper = HELPER.lock();
    *helper = helper.take().or_else(|| Helper::start().ok()).filter(|it| it.go_on.send(runtime).is_ok());
}

impl Helper {
    fn start() -> io::Result<Self> {
        let (go_on, told) = mpsc::channel::<Handle>();
        let thread = thread::Builder::new().spawn(move || {
            // Once this thread has closed it, the keeper frees it, beside the supervisor's last steps.
            let program = Program::load()?;
            let Ok(runtime) = told.recv() else {
                program.share();
                return Err(io::Error::other("no init was asked for"));
            };
            let _runtime = runtime.enter();
            let mounts = File::open("/proc/self/mountinfo")?;
            let init = spawn(&program, &["ahead", &serde_json::to_string(&Account::usual_user())?])?;
            Ok(Ahead { init, mounts })
        })?;
        cores::move_away(&thread);
        Ok(Helper { go_on, thread })
    }
}

impl Ahead {
    /// One that does not fit the plan ends, as its stream closes.
    fn take(plan: &Plan) -> Option<Waiting> {
        let Helper { go_on, thread } = HELPER.lock().take()?;
        drop(go_on);
        let Ahead { init, mounts } = thread.join().ok()?.ok()?;
        // The plan covers each path to a secret by the mounts of now. See proc_pid_mounts(5).
        let changes = poll(&mut [PollFd::new(&mounts, PollFlags::PRI)], Some(&Timespec::default()));
        (changes == Ok(0) && plan.fits_ahead(Account::usual_user())).then_some(init)
    }
}

impl Init {
    pub(crate) async fn start(plan: &Plan) -> Result<(Self, Started), Refusal> {
        let started = async {
            let (process, mut stream) =
                Ahead::take(plan).map_or_else(|| spawn(Program::shared()?, &[]), Ok)?;
            // A plan fits the socket's buffer as a rule, and the init should have it before any other task runs.
            stream.set_write_timeout(Some(START_TIMEOUT))?;
            message::send_blocking(&mut stream, plan)?;
            stream.set_nonblocking(true)?;
            let mut stream = UnixStream::from_std(stream)?;
            message::receive(&mut stream).await.map(|started| (Init { process, stream }, started))
        };
        let started = timeout(START_TIMEOUT, started).await.map_err(io::Error::from).flatten();
        started.map_err(Refusal::cannot("start the sandbox's init"))
    }

    pub(super) async fn end(mut self) {
        drop(self.stream);
        let _ = timeout(END_TIMEOUT, self.process.wait()).await;
    }
}

fn spawn(program: &Program, arguments: &[&str]) -> io::Result<Waiting> {
    let (ours, theirs) = net::UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs);
    let mut command = Command::from(program.command());
    Ok((
        command.args(arguments).stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::piped()).spawn()?,
        ours,
    ))
}
