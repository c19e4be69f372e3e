//! The life of a sandbox: confine, say so, carry out the supervisor's orders, and leave nothing running.

mod launcher;
mod processes;
mod session;
mod streams;

use std::fs::File;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reeve_init::channel::{Channel, Side, Stream};
use reeve_init::message::{self, Found, Order, Started};
use reeve_init::plan::{Around, GATEWAY_PORT, Plan, RESOLVER};
use rustix::process::{Pid, WaitOptions, getpid};
use tokio::io::copy_bidirectional;
use tokio::sync::Notify;

use self::launcher::Launcher;
use self::processes::Processes;
use self::streams::Pipe;
use crate::copy::changes::Snapshot;
use crate::fence::{self, Isolated, filter, mounts};
use crate::watch::{self, Held, Lines, Watch};
use crate::{Doing, sys};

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

enum Refusal {
    Namespaces(io::Error),
    Other(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Refusal::Other(error)
    }
}

pub(crate) fn run() -> io::Result<()> {
    sys::close_inherited_descriptors()?;
    // Off the operator's terminal and its signals. Where this fails, the init leads a session already.
    let _ = rustix::process::setsid();
    sys::ignore_hangup();
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    fence::release_streams()?;
    filter::prepare();
    let plan: Plan = message::receive_blocking(&mut input)?;
    match confine(&plan) {
        Ok(Role::Init(confined)) => serve(plan, confined, input, output),
        Ok(Role::Keeper(keeper)) => {
            drop((input, output));
            keeper.stand_by(if let Around::Namespaces(view) = &plan.around { &view.covers } else { &[] })
        }
        Ok(Role::Heir(init)) => {
            drop((input, output));
            rustix::process::waitpid(Some(init), WaitOptions::empty())?;
            Processes::reaping(false).map(|orphans| orphans.end_all())
        }
        Err(Refusal::Namespaces(why)) => {
            message::send_blocking(&mut output, &Started::NoNamespaces(why.to_string()))
        }
        Err(Refusal::Other(why)) => message::send_blocking(&mut output, &Started::Failed(why.to_string())),
    }
}

enum Role {
    Init(Confined),
    Keeper(fence::Keeper),
    /// With no namespace to end with the init, its parent ends what it leaves.
    Heir(Pid),
}

struct Confined {
    launcher: Launcher,
    listener: sys::Listener,
    held: Held,
    found: Found,
}

/// Each step needs rights that a later one gives up.
fn confine(plan: &Plan) -> Result<Role, Refusal> {
    let landlock_abi = fence::access::check(plan)?;
    watch::can_read_callers()?;
    let join = |path: &PathBuf| {
        File::options().write(true).open(path).doing(format_args!("open {}", path.display()))
    };
    let cgroups = plan.limits.cgroups.iter().map(join).collect::<io::Result<_>>()?;
    fence::privileges::leave_groups(plan.user)?;
    if let Around::Host = plan.around {
        rustix::process::set_child_subreaper(Some(getpid())).doing("adopt orphans")?;
        if let Some(init) = sys::fork()? {
            return Ok(Role::Heir(init));
        }
        rustix::process::setsid().doing("lead a session")?;
    }
    // In a view, a socket that its server makes anew can be found only by way of its folder.
    let folders = plan.unix_sockets.iter().filter(|path| !path.is_dir());
    let socket_folders =
        folders.filter_map(|path| Some((path.clone(), mounts::open(path.parent()?).ok()?))).collect();
    let mut found = if plan.around.is_image() { fence::given::check(plan)? } else { Found::default() };
    let proc = if let Around::Namespaces(view) = &plan.around {
        watch::can_borrow_descriptors().map_err(Refusal::Namespaces)?;
        let mut building = match fence::isolate(plan.user).map_err(Refusal::Namespaces)? {
            Isolated::Outside(keeper) => return Ok(Role::Keeper(keeper)),
            Isolated::Inside { building } => building,
        };
        let _ = rustix::process::setsid();
        let proc = mounts::Own::new().map_err(Refusal::Namespaces)?.enter(view, plan.user)?;
        fence::covers::lay(&view.covers)?;
        building.write_all(&[1])?;
        proc
    } else {
        mounts::open("/proc".as_ref())?
    };
    let resolver =
        (!plan.around.has_network_device()).then(|| UdpSocket::bind((Ipv4Addr::from(RESOLVER), 53)));
    // So that no server of the workload's waits in vain on the gateway's port.
    let gateway = resolver.as_ref().and_then(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, GATEWAY_PORT)).ok());
    std::mem::forget(gateway);
    let held = Held { resolver: resolver.transpose().doing("listen for DNS queries")?, proc, socket_folders };
    fence::step_down(plan)?;
    std::env::set_current_dir(&plan.workdir).doing(format_args!("enter {}", plan.workdir.display()))?;
    let (launcher, listener) = Launcher::start(plan, cgroups)?;
    found.landlock_abi = landlock_abi;
    found.missing =
        plan.grants.iter().map(|grant| grant.path.clone()).filter(|path| !path.exists()).collect();
    Ok(Role::Init(Confined { launcher, listener, held, found }))
}

/// Returns when the supervisor has closed the channel, or has died.
fn serve(plan: Plan, confined: Confined, input: File, mut output: File) -> io::Result<()> {
    let Confined { launcher, listener, held, found } = confined;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let processes = Processes::reaping(matches!(plan.around, Around::Pod))?;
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
