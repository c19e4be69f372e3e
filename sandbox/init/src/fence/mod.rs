//! Confinement, in the order that it is applied.

pub(crate) mod access;
pub(crate) mod covers;
pub(crate) mod filter;
pub(crate) mod given;
pub(crate) mod mounts;
pub(crate) mod namespaces;
pub(crate) mod privileges;
pub(crate) mod shield;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use reeve_init::plan::{Around, Cover, Plan, User};
use reeve_init::{cores, message};
use rustix::process::{DumpableBehavior, Pid, PidfdFlags, Signal, WaitOptions, getpid, pidfd_open};
use rustix::thread::{
    ThreadNameSpaceType, UnshareFlags, move_into_thread_name_spaces, sched_getaffinity, sched_setaffinity,
};

use crate::{Doing, sys};

/// Makes every namespace, and returns in their first process. The caller stays behind to keep the covers on.
pub(crate) fn isolate(user: User) -> io::Result<Isolated> {
    use UnshareFlags as Flags;
    namespaces::enter(user, Flags::NEWNS | Flags::NEWPID | Flags::NEWIPC | Flags::NEWUTS)?;
    let (keeper, (mut outer, inner)) = (pidfd_open(getpid(), PidfdFlags::empty())?, UnixStream::pair()?);
    let Some(init) = sys::fork().doing("start a process in the namespaces")? else {
        let _ = rustix::process::setsid();
        return Ok(Isolated::Inside(Building { keeper, line: inner }, mounts::Own::new()?));
    };
    // This one takes half as long as all the mounts, so it is made beside them.
    cores::move_away(|cores| Ok(sched_setaffinity(Some(init), cores).and(sched_getaffinity(Some(init)))?));
    let network = sys::unshare(Flags::NEWNET).doing("create a network namespace");
    let network = network.and_then(|()| namespaces::raise_loopback()).map_err(|error| error.to_string());
    // The init may have failed already, and has then said why.
    let _ = message::send_blocking(&mut outer, &network);
    Ok(Isolated::Outside(Keeper { init, line: outer }))
}

pub(crate) enum Isolated {
    Outside(Keeper),
    Inside(Building, mounts::Own),
}

/// An init that is still on the host's network.
#[must_use]
pub(crate) struct Building {
    keeper: OwnedFd,
    line: UnixStream,
}

impl Building {
    /// Call it once the view is in place. Joins the keeper's network, and has it keep the covers from now on.
    pub(crate) fn finish(mut self, covers: &[(PathBuf, Cover)]) -> io::Result<()> {
        message::receive_blocking::<Result<(), String>>(&mut self.line)?.map_err(io::Error::other)?;
        move_into_thread_name_spaces(self.keeper.as_fd(), ThreadNameSpaceType::NETWORK)
            .doing("join a network namespace")?;
        message::send_blocking(&mut self.line, &covers)
    }
}

/// The one process that may still mount. It is outside the process namespace, so the workload cannot see it.
pub(crate) struct Keeper {
    init: Pid,
    line: UnixStream,
}

impl Keeper {
    /// Keeps the covers on until the init ends.
    pub(crate) fn stand_by(mut self) -> io::Result<()> {
        if let Ok(covers) = message::receive_blocking::<Vec<_>>(&mut self.line) {
            covers::keep(|| Ok(covers.clone()), &pidfd_open(self.init, PidfdFlags::empty())?)?;
        }
        rustix::process::waitpid(Some(self.init), WaitOptions::empty())?;
        Ok(())
    }
}

/// Leaves the init no more rights than the workload has, and out of the workload's reach.
pub(crate) fn step_down(plan: &Plan) -> io::Result<()> {
    privileges::drop_all(plan.user)?;
    // These two come after the change of user, which resets them.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    match plan.around {
        Around::Namespaces(_) => rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?,
        Around::Container | Around::Pod => {}
        Around::Host => {
            rustix::process::set_child_subreaper(Some(getpid()))?;
            access::scope_init()?;
        }
    }
    Ok(())
}

/// Points the standard streams at nothing, so that this process keeps no pipe open.
pub(crate) fn release_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}
