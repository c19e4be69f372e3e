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
use std::io::{self, Read};
use std::path::PathBuf;

use reeve_init::plan::{Around, Cover, Plan, User};
use rustix::process::{DumpableBehavior, Pid, PidfdFlags, Signal, WaitOptions, getpid, pidfd_open};
use rustix::thread::UnshareFlags;

use crate::{Doing, sys};

/// Makes every namespace, and returns in their first process. The caller stays behind to keep the covers on.
pub(crate) fn isolate(user: User) -> io::Result<Isolated> {
    use UnshareFlags as Flags;
    namespaces::enter(user, Flags::NEWNS | Flags::NEWPID | Flags::NEWNET | Flags::NEWIPC | Flags::NEWUTS)?;
    namespaces::raise_loopback()?;
    let (built, building) = io::pipe()?;
    Ok(match sys::fork().doing("start a process in the namespaces")? {
        Some(init) => Isolated::Outside(Keeper { init, built }),
        None => Isolated::Inside { building },
    })
}

pub(crate) enum Isolated {
    Outside(Keeper),
    /// It writes a byte once the view is in place.
    Inside {
        building: io::PipeWriter,
    },
}

/// The one process that may still mount. It is outside the process namespace, so the workload cannot see it.
pub(crate) struct Keeper {
    init: Pid,
    built: io::PipeReader,
}

impl Keeper {
    /// Keeps the covers on until the init ends.
    pub(crate) fn stand_by(mut self, covers: &[(PathBuf, Cover)]) -> io::Result<()> {
        if self.built.read(&mut [0])? == 1 {
            covers::keep(|| Ok(covers.into()), &pidfd_open(self.init, PidfdFlags::empty())?)?;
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
