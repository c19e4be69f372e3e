//! Landlock. It restricts the calling thread, and all that the thread starts.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use reeve_init::plan::{Access, Around, Cover, Plan};

use super::mounts;
use crate::{Doing, sys};

/// The newest rights that are asked for. Later ones govern what the init decides itself.
const TESTED: ABI = ABI::V6;
/// The first that keeps signals and abstract sockets inside.
pub(crate) const SCOPES: u32 = 6;

/// Refuses a kernel on which the plan would mean less than it says.
pub(crate) fn check(plan: &Plan) -> io::Result<u32> {
    let (needed, linux) = match plan.around {
        Around::Host => (SCOPES, "6.12"),
        // The first that governs TCP.
        Around::Pod => (4, "6.7"),
        _ if !plan.withheld.is_empty() => (3, "6.2"),
        _ => (0, ""),
    };
    let found = match sys::landlock_abi() {
        abi if abi >= needed => return Ok(abi),
        0 => "no Landlock".into(),
        abi => format!("ABI {abi}"),
    };
    Err(io::Error::other(format!(
        "the fence needs Landlock ABI {needed} (Linux {linux}), and this kernel has {found}"
    )))
}

pub(crate) fn restrict(plan: &Plan) -> io::Result<()> {
    // ABI 1 would refuse every rename between folders. The mounts already hold the workload to its grants.
    if sys::landlock_abi() < 2 {
        return Ok(());
    }
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(TESTED));
    if plan.around.has_network_device() {
        // With no port allowed, only the init can bind or connect a TCP socket.
        ruleset = ruleset.and_then(|ruleset| ruleset.handle_access(AccessNet::from_all(TESTED)));
    }
    let mut ruleset = ruleset.and_then(Ruleset::create).map_err(refused)?;
    // The supervisor has resolved the host's paths, and cannot see an image's.
    let real = |path: &PathBuf| {
        plan.around.is_image().then(|| path.canonicalize().ok()).flatten().unwrap_or(path.clone())
    };
    let withheld: Vec<_> = plan
        .withheld
        .iter()
        .filter(|(path, _)| !plan.around.is_image() || path.exists())
        .map(|(path, cover)| (real(path), *cover))
        .collect();
    for grant in &plan.grants {
        // On the host, the one grant inside what is withheld is the kept home, in the state folder.
        let is_exempt =
            !plan.around.is_image() && withheld.iter().any(|(above, _)| grant.path.starts_with(above));
        allow(&mut ruleset, &real(&grant.path), grant.access, if is_exempt { &[] } else { &withheld })?;
    }
    ruleset.restrict_self().map(drop).map_err(refused)
}

/// Landlock can only add rights, so a path is taken out of a grant by granting all that is beside it.
fn allow(
    ruleset: &mut RulesetCreated,
    path: &Path,
    access: Access,
    withheld: &[(PathBuf, Cover)],
) -> io::Result<()> {
    let applies = |cover: Cover| cover == Cover::Hide || access == Access::Write;
    let mut relevant = withheld.iter().filter(|(_, cover)| applies(*cover));
    if let Some((_, cover)) = relevant.clone().find(|(above, _)| path.starts_with(above)) {
        return if *cover == Cover::Hide { Ok(()) } else { allow(ruleset, path, Access::Read, withheld) };
    }
    match (relevant.find(|(below, _)| below.starts_with(path)), access) {
        (Some((below, _)), Access::Write) => {
            let (below, path) = (below.display(), path.display());
            Err(io::Error::other(format!("{below} cannot be taken out of {path}, which is writable")))
        }
        (Some(_), Access::Read) => {
            add_rule(ruleset, path, Access::List)?;
            let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
            entries.filter(|it| !it.is_symlink()).try_for_each(|it| allow(ruleset, &it, access, withheld))
        }
        _ => add_rule(ruleset, path, access),
    }
}

fn add_rule(ruleset: &mut RulesetCreated, path: &Path, access: Access) -> io::Result<()> {
    // A path that cannot be opened gets no rule, which takes nothing from the others.
    let Ok(file) = mounts::open(path) else { return Ok(()) };
    let mut rights = match access {
        Access::List => AccessFs::ReadDir.into(),
        Access::Read => AccessFs::from_read(TESTED),
        Access::Write => AccessFs::from_all(TESTED) & !(AccessFs::MakeBlock | AccessFs::MakeChar),
    };
    if !mounts::is_folder(&file)? {
        rights &= AccessFs::from_file(TESTED);
    }
    if !rights.is_empty() {
        ruleset.add_rule(PathBeneath::new(file, rights)).map_err(refused)?;
    }
    Ok(())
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
