//! The life of a sandbox: confine, say so, carry out the supervisor's orders, and leave nothing running.

mod confine;
mod launcher;
mod lookup;
mod processes;
mod session;
mod streams;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reeve_init::WORKLOAD_GONE;
use reeve_init::channel::{Channel, Side, Stream};
use reeve_init::message::{self, Order, Started};
use reeve_init::plan::{Around, User};
use rustix::process::WaitOptions;
use tokio::io::copy_bidirectional;
use tokio::sync::Notify;

use self::confine::{Confined, Refusal, Role, confine, isolate};
use self::launcher::Launcher;
use self::processes::Processes;
use self::streams::Pipe;
use crate::copy::changes::Snapshot;
use crate::fence::{self, Isolated};
use crate::sys;
use crate::watch::{Lines, Watch};

/// How long a workload that is out of time may take over `SIGTERM`.
const TIMEOUT_GRACE: Duration = Duration::from_secs(2);

struct Sandbox {
    launcher: Launcher,
    processes: Arc<Processes>,
    watch: Arc<Watch>,
    /// Asks the main session's processes to end.
    stopping: Notify,
    timed_out: AtomicBool,
    /// Where the working folder is a copy, how it was at the start.
    copy: Option<Arc<Snapshot>>,
}

/// With `ahead`, it makes the namespaces for that user before it has its plan.
pub(crate) fn run(ahead: Option<User>) -> io::Result<()> {
    sys::close_inherited_descriptors()?;
    // Or `ps` would show the number of the descriptor that it was started from.
    rustix::thread::set_name(c"reeve-init")?;
    // Off the operator's terminal and its signals. Where this fails, the init leads a session already.
    let _ = rustix::process::setsid();
    sys::ignore_hangup();
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let errors = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    fence::release_streams()?;
    let role = match ahead.map(|user| (user, isolate(user))) {
        Some((_, Ok(Isolated::Outside(keeper)))) => Ok(Role::Keeper(keeper)),
        ahead => confine(message::receive_blocking(&mut input)?, ahead),
    };
    match role {
        Ok(Role::Init(confined)) => {
            drop(errors);
            serve(*confined, input, output)
        }
        Ok(Role::Keeper(keeper)) => {
            drop((input, output));
            keeper.stand_by().map(|()| say_gone(errors))
        }
        Ok(Role::Heir(init)) => {
            drop((input, output));
            rustix::process::waitpid(Some(init), WaitOptions::empty())?;
            Processes::reaping(false)?.end_all();
            say_gone(errors);
            Ok(())
        }
        Err(Refusal::Namespaces(why)) => {
            message::send_blocking(&mut output, &Started::NoNamespaces(why.to_string()))
        }
        Err(Refusal::Other(why)) => message::send_blocking(&mut output, &Started::Failed(why.to_string())),
    }
}

/// The supervisor can then go on while the kernel takes the namespaces down. It may not be listening.
fn say_gone(mut errors: File) {
    let _ = errors.write_all(&[WORKLOAD_GONE]);
}

/// Returns when the supervisor has closed the channel, or has died.
fn serve(confined: Confined, input: File, mut output: File) -> io::Result<()> {
    let Confined { plan, launcher, listener, held, found, runtime, processes } = confined;
    let copy = matches!(plan.around, Around::Pod).then(|| Snapshot::of(&plan.workdir).into());
    message::send_blocking(&mut output, &Started::Ready(found))?;
    let lines = plan.hands_over.then(|| Lines::offer(&output)).transpose()?;
    let outcome = runtime.block_on(async {
        let (channel, mut orders, driver) = Channel::new(Side::Inside, Pipe::new(input)?, Pipe::new(output)?);
        let watch = Watch::start(&plan, listener, channel, lines, held)?;
        let (stopping, timed_out) = Default::default();
        let sandbox =
            Arc::new(Sandbox { launcher, processes: processes.clone(), watch, stopping, timed_out, copy });
        if let Some(time) = plan.limits.time {
            tokio::spawn(sandbox.clone().time_out(time));
        }
        tokio::spawn(async move {
            while let Some(stream) = orders.recv().await {
                tokio::spawn(sandbox.clone().obey(stream));
            }
        });
        driver.await
    });
    processes.end_all();
    // Whoever waits for the channel to close then knows that the workload is gone.
    std::process::exit(outcome.is_err().into())
}

impl Sandbox {
    async fn obey(self: Arc<Self>, mut stream: Stream) -> io::Result<()> {
        match message::receive(&mut stream).await? {
            Order::Session { is_main } => session::serve(&self, stream, is_main).await?,
            Order::Dial(port) => {
                _ = copy_bidirectional(&mut stream, &mut self.watch.dial(port).await?).await?
            }
            Order::Stop { grace_millis } => self.stop(Duration::from_millis(grace_millis)).await,
            Order::Collect => {
                self.processes.end_all();
                self.copy.clone().ok_or(io::ErrorKind::Unsupported)?.report(&mut stream).await?
            }
        }
        Ok(())
    }

    async fn time_out(self: Arc<Self>, time: Duration) {
        tokio::time::sleep(time).await;
        self.timed_out.store(true, Ordering::Relaxed);
        self.stop(TIMEOUT_GRACE).await;
    }

    async fn stop(&self, grace: Duration) {
        self.stopping.notify_one();
        tokio::time::sleep(grace).await;
        self.processes.end_all();
    }
}
