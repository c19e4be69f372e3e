//! The plan where there are no namespaces. The workload sees the host's tree, and Landlock alone says what it may
//! open.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use reeve_init::plan::{Access, Around, Cover, DEVICES, Grant, Limits, Plan, User};
use tempfile::TempDir;

use super::ALLOW_NAMESPACES;
use crate::environment::{self, Places};
use crate::layout::{Barrier, Cause};
use crate::trail::Trail;
use crate::user::Account;
use crate::{Layout, Protection, Refusal, Spec};

pub(super) struct Alone {
    pub(super) plan: Plan,
    pub(super) protections: Vec<Protection>,
    /// Holds what a view would: the temporary folder, the certificates, and a home that is not kept.
    pub(super) scratch: TempDir,
}

pub(super) fn plan(
    spec: &Spec,
    layout: &Layout,
    account: &Account,
    limits: Limits,
) -> Result<Alone, Refusal> {
    let mut protections = vec![account.protection(false)];
    let (mut withheld, mut unprotected) = (Vec::new(), Vec::new());
    for Barrier { trail, hides, cause } in &layout.barriers {
        let place = trail.real.display();
        let is_in_reach = trail.places().any(|place| layout.is_writable(place))
            || *hides && layout.unix_sockets.iter().any(|folder| trail.real.starts_with(folder));
        match cause {
            _ if !is_in_reach => withheld.extend(hides.then(|| (trail.real.clone(), Cover::Hide))),
            Cause::Default => unprotected.push(place.to_string()),
            Cause::Written | Cause::Guarded => {
                let what = if *hides { "hidden" } else { "kept read-only" };
                let fix = format!("move it out of the writable grants, or {ALLOW_NAMESPACES}");
                return Err(Refusal::new(
                    format!("{place} cannot be {what} inside a folder that is granted"),
                    fix,
                ));
            }
        }
    }
    if !unprotected.is_empty() {
        protections
            .push(Protection::missing("protect", format!("these stay writable: {}", unprotected.join(", "))));
    }
    let user = account.alone();
    let (scratch, places) =
        furnish(spec, layout, user).map_err(Refusal::cannot("make the sandbox's folders"))?;
    let mut grants: Vec<_> = layout.grants().collect();
    let readable = layout
        .proc
        .iter()
        .chain([&places.authority, &places.bundle])
        .map(|path| (path.clone(), Access::Read));
    let writable = DEVICES.iter().map(PathBuf::from).chain([places.home.clone()]).chain(places.tmp.clone());
    grants.extend(
        readable
            .chain(writable.map(|path| (path, Access::Write)))
            .map(|(path, access)| Grant { path, access }),
    );
    let plan = Plan {
        around: Around::Host,
        user,
        grants,
        withheld,
        unix_sockets: layout.unix_sockets.clone(),
        workdir: spec.workdir.clone(),
        env: environment::variables(spec, &account.name, &places),
        limits,
        hands_over: true,
    };
    Ok(Alone { plan, protections, scratch })
}

fn furnish(spec: &Spec, layout: &Layout, user: User) -> io::Result<(TempDir, Places)> {
    let scratch = TempDir::with_prefix("reeve-sandbox-")?;
    let folder = scratch.path().canonicalize()?;
    fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
    let private = |name| {
        let path = folder.join(name);
        fs::create_dir(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o700))?;
        chown(&path, Some(user.uid), Some(user.gid)).map(|()| path)
    };
    let home = match &spec.kept_home {
        Some(_) if user.uid != rustix::process::geteuid().as_raw() => {
            return Err(io::Error::other("another user cannot reach a kept home: leave out --name"));
        }
        Some(kept) => kept.canonicalize()?,
        None => private("home")?,
    };
    let tmp = layout.has_own_tmp.then(|| private("tmp")).transpose()?;
    let places = Places { home, tmp, authority: folder.join("ca.pem"), bundle: folder.join("ca-bundle.pem") };
    let bundle = environment::bundle(environment::system_roots().as_deref(), spec);
    for (path, text) in [(&places.authority, &spec.authority), (&places.bundle, &bundle)] {
        fs::write(path, text)?;
        fs::set_permissions(path, Permissions::from_mode(0o644))?;
    }
    if let Some(hosts) = spec.home.as_deref().map(Trail::of) {
        show_through(&hosts.real, layout, &places.home);
    }
    Ok((scratch, places))
}

/// Links each granted `~/` path into the private home. What the workload has put there stays as it is.
fn show_through(hosts: &Path, layout: &Layout, home: &Path) {
    for path in layout.shares.keys().chain(layout.links.keys()) {
        let Ok(place) = path.strip_prefix(hosts).map(|rest| home.join(rest)) else { continue };
        // Through a symlink that it left behind, this would write outside the home.
        if let Some(parent) = place.parent().filter(|parent| Trail::of(parent).links.is_empty()) {
            let _ = fs::create_dir_all(parent).and_then(|()| symlink(path, &place));
        }
    }
}
