//! Landlock. It restricts the calling thread, and all that the thread starts.

use std::io;
use std::os::fd::OwnedFd;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use reeve_init::plan::{Access, Plan};

use super::mounts;
use crate::{Doing, sys};

/// The newest rights that are asked for. Later ones govern what the init decides itself.
const TESTED: ABI = ABI::V6;
/// The first that keeps signals and abstract sockets inside.
const NEEDED_ALONE: u32 = 6;

/// Refuses a kernel on which the plan would mean less than it says.
pub(crate) fn check(plan: &Plan) -> io::Result<u32> {
    let abi = sys::landlock_abi();
    let why = "the fence needs Landlock ABI 6 (Linux 6.12)";
    match abi {
        _ if abi >= NEEDED_ALONE || plan.view.is_some() => Ok(abi),
        0 => Err(io::Error::other(format!("{why}, and this kernel has no Landlock"))),
        _ => Err(io::Error::other(format!("{why}, and this kernel has ABI {abi}"))),
    }
}

pub(crate) fn restrict(plan: &Plan) -> io::Result<()> {
    // ABI 1 would refuse every rename between folders. The mounts already hold the workload to its grants.
    if sys::landlock_abi() < 2 {
        return Ok(());
    }
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(TESTED));
    if plan.view.is_none() {
        // With no port allowed, only the init can bind or connect a TCP socket.
        ruleset = ruleset.and_then(|ruleset| ruleset.handle_access(AccessNet::from_all(TESTED)));
    }
    let mut ruleset = ruleset.and_then(Ruleset::create).map_err(refused)?;
    for grant in &plan.grants {
        // A path that cannot be opened gets no rule, which takes nothing from the others.
        let Ok(file) = mounts::open(&grant.path) else { continue };
        let mut rights = match grant.access {
            Access::List => AccessFs::ReadDir.into(),
            Access::Read => AccessFs::from_read(TESTED),
            Access::Write => AccessFs::from_all(TESTED) & !(AccessFs::MakeBlock | AccessFs::MakeChar),
        };
        if !mounts::is_folder(&file)? {
            rights &= AccessFs::from_file(TESTED);
        }
        if !rights.is_empty() {
            ruleset = ruleset.add_rule(PathBeneath::new(file, rights)).map_err(refused)?;
        }
    }
    ruleset.restrict_self().map(drop).map_err(refused)
}

/// The init connects on the workload's behalf, so it must not reach the host's abstract sockets either.
pub(crate) fn scope_init() -> io::Result<()> {
    scoped(Scope::AbstractUnixSocket)?.restrict_self().map(drop).map_err(refused)
}

/// A ruleset whose processes can signal only each other.
pub(crate) fn signal_scope() -> io::Result<OwnedFd> {
    Option::from(scoped(Scope::Signal)?).ok_or(io::ErrorKind::Unsupported).doing("apply Landlock")
}

fn scoped(scope: Scope) -> io::Result<RulesetCreated> {
    // Once any layer governs files, one that does not grant `Refer` refuses every rename between folders.
    let everywhere = PathBeneath::new(mounts::open("/".as_ref())?, AccessFs::Refer);
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let ruleset = ruleset.scope(scope).and_then(|ruleset| ruleset.handle_access(AccessFs::Refer)?.create());
    ruleset.and_then(|ruleset| ruleset.add_rule(everywhere)).map_err(refused)
}

fn refused(error: RulesetError) -> io::Error {
    io::Error::other(format!("cannot apply Landlock: {error}"))
}
