//! The plan for the init in the guest: the native one, with each of the host's files taken from a share.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use reeve_init::guest::{CGROUP, LAYERED, LIVE, STEADY};
use reeve_init::plan::{Access, Around, Entry, Plan, User, View};

use super::below;
use super::image::Image;
use crate::covers::Covers;
use crate::view::OWN;

/// What is read-only in these is cached, since programs start several times faster for it.
const PROGRAMS: [&str; 8] = ["/bin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/sbin", "/usr"];
/// An image's own are not used.
const THE_INITS: [&str; 4] = [OWN, "/dev", "/proc", "/sys"];
const IMAGES_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The view's covers are the jail's to lay, where no guest can lift them.
pub(super) fn plan(native: &Plan, view: &View, image: Option<&Image>) -> Plan {
    let entries = view.entries.iter().map(|(path, entry)| {
        let Entry::Bind { writable, .. } = *entry else { return (path.clone(), entry.clone()) };
        let is_steady = image.is_none() && !writable && PROGRAMS.iter().any(|it| path.starts_with(it));
        let share = Path::new("/").join(if is_steady { STEADY } else { LIVE });
        (path.clone(), Entry::Bind { source: below(share, path), writable })
    });
    let mut entries: BTreeMap<_, _> = entries.collect();
    // QEMU's namespace shows the caller's files as this user's, so here the ids are simply taken.
    let mut plan = Plan { user: User { is_real: true, ..native.user }, ..native.clone() };
    plan.limits.cgroups = vec![Path::new(CGROUP).join("cgroup.procs")];
    let covers = image.map(|image| lay_over(image, &mut entries, &mut plan)).unwrap_or_default();
    plan.around = Around::Namespaces(View {
        entries: entries.into_iter().collect(),
        covers: covers.list(),
        extended: None,
    });
    plan
}

/// Puts the image's folders beneath the entries. They are writable, so that what is shared has somewhere to be
/// mounted: Landlock holds the workload to its grants, and the host's copy is read-only.
fn lay_over(image: &Image, entries: &mut BTreeMap<PathBuf, Entry>, plan: &mut Plan) -> Covers {
    let is_the_inits = |path: &Path| THE_INITS.iter().any(|own| path.starts_with(own));
    // The init follows no symlink, and an image has some on the way: /lib, and perhaps /home.
    let real = |path: &Path| if is_the_inits(path) { path.into() } else { image.resolve(path) };
    *entries = std::mem::take(entries).into_iter().map(|(path, entry)| (real(&path), entry)).collect();
    plan.grants.iter_mut().for_each(|grant| grant.path = real(&grant.path));
    let mut covers = Covers::default();
    let is_writable =
        |path: &Path| plan.grants.iter().any(|it| it.access == Access::Write && path.starts_with(&it.path));
    for (path, cover) in std::mem::take(&mut plan.withheld) {
        covers.add(&real(&path), cover);
        covers.pin(&real(&path), is_writable);
    }
    for top in fs::read_dir(&image.root).into_iter().flatten().flatten() {
        let path = Path::new("/").join(top.file_name());
        let shown = || Entry::Bind { source: below(LAYERED, &path), writable: true };
        let entry = fs::read_link(top.path()).map_or_else(|_| shown(), Entry::Link);
        if !is_the_inits(&path) {
            entries.entry(path).or_insert(entry);
        }
    }
    let path = [("PATH".to_owned(), IMAGES_PATH.to_owned())];
    let env: BTreeMap<_, _> = path.into_iter().chain(image.env.clone()).chain(plan.env.drain(..)).collect();
    plan.env.extend(env);
    covers
}
