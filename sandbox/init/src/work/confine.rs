//! From a plan to a confined init, in order.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::PathBuf;
use std::sync::Arc;

use reeve_init::message::Found;
use reeve_init::plan::{Around, GATEWAY_PORT, Plan, RESOLVER, User};
use rustix::process::{Pid, getpid};
use tokio::runtime::Runtime;

use super::launcher::Launcher;
use super::processes::Processes;
use crate::fence::{self, Isolated, mounts};
use crate::watch::{self, Held};
use crate::{Doing, sys};

pub(super) enum Role {
    Init(Box<Confined>),
    Keeper(fence::Keeper),
    /// With no namespace to end with the init, its parent ends what it leaves.
    Heir(Pid),
}

pub(super) struct Confined {
    pub(super) plan: Plan,
    pub(super) launcher: Launcher,
    pub(super) listener: sys::Listener,
    pub(super) held: Held,
    pub(super) found: Found,
    pub(super) runtime: Runtime,
    pub(super) processes: Arc<Processes>,
}

pub(super) enum Refusal {
    Namespaces(io::Error),
    Other(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Refusal::Other(error)
    }
}

/// The steps that need no more of a plan than its user, and so can be taken while the supervisor makes it.
pub(super) fn isolate(user: User) -> io::Result<Isolated> {
    fence::privileges::leave_groups(user)?;
    watch::can_borrow_descriptors()?;
    fence::isolate(user)
}

/// Each step needs rights that a later one gives up. `ahead` is what [`isolate`] has done already, and for whom.
pub(super) fn confine(plan: Plan, ahead: Option<(User, io::Result<Isolated>)>) -> Result<Role, Refusal> {
    if ahead.as_ref().is_some_and(|(user, _)| !plan.fits_ahead(*user)) {
        return Err(io::Error::other("the plan does not fit the namespaces that were made for it").into());
    }
    let landlock_abi = fence::access::check(&plan)?;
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
    let mut found = if plan.around.is_image() { fence::given::check(&plan)? } else { Found::default() };
    let proc = if let Around::Namespaces(view) = &plan.around {
        let isolated = ahead.map_or_else(|| isolate(plan.user), |(_, isolated)| isolated);
        let (building, own) = match isolated.map_err(Refusal::Namespaces)? {
            Isolated::Outside(keeper) => return Ok(Role::Keeper(keeper)),
            Isolated::Inside(building, own) => (building, own),
        };
        let proc = own.enter(view, plan.user)?;
        fence::covers::lay(&view.covers)?;
        building.finish(&view.covers).map_err(Refusal::Namespaces)?;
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
    fence::step_down(&plan)?;
    std::env::set_current_dir(&plan.workdir).doing(format_args!("enter {}", plan.workdir.display()))?;
    let starting = Launcher::start(&plan, cgroups)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let processes = Processes::reaping(matches!(plan.around, Around::Pod))?;
    found.landlock_abi = landlock_abi;
    found.missing =
        plan.grants.iter().map(|grant| grant.path.clone()).filter(|path| !path.exists()).collect();
    let (launcher, listener) = starting.confined()?;
    Ok(Role::Init(Box::new(Confined { plan, launcher, listener, held, found, runtime, processes })))
}
