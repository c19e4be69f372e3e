//! QEMU is itself the workload of a native sandbox, and shares out a folder that holds the real workload's view.
//!
//! So it is the host's kernel that hides a secret and keeps a grant read-only. Root in the guest reaches no more than
//! the policy grants, and whoever takes over QEMU gains only the system's programs, to read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use parking_lot::Mutex;
use reeve_init::channel::{Channel, Side, Stream};
use reeve_init::message::{End, Launch, Started};
use reeve_init::plan::{Access, Around, Cover, Entry, Grant, Limits, Plan, View};
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::qemu::{Accelerator, KVM, Machine};
use super::{Parts, below};
use crate::covers::Covers;
use crate::native::{ALLOW_NAMESPACES, END_TIMEOUT, Init};
use crate::{Layout, Life, Refusal, Session};

pub(super) const SHARE: &str = "/.reeve/share";
pub(super) const IMAGE: &str = "/.reeve/image";
pub(super) const KERNEL: &str = "/.reeve/vmlinuz";
pub(super) const INITRAMFS: &str = "/.reeve/initramfs";
/// What QEMU needs to start.
const SYSTEM: [&str; 6] = ["/bin", "/etc/ld.so.cache", "/lib", "/lib64", "/nix/store", "/usr"];
/// Only the end of what QEMU and the guest's console say is kept.
const MAX_SAID: usize = 4096;

/// A running QEMU. Dropping it ends it.
pub(super) struct Jail {
    keeper: tokio::process::Child,
    life: Life,
    said: Arc<Mutex<Vec<u8>>>,
    listening: JoinSet<()>,
    driver: JoinSet<io::Result<()>>,
}

/// `workload` is the plan that a native sandbox would have, and `view` its view.
pub(super) fn plan(
    workload: &Plan,
    view: &View,
    layout: &Layout,
    parts: &Parts,
    machine: &Machine,
    time: Option<Duration>,
) -> Plan {
    let mut entries = BTreeMap::from([(PathBuf::from(SHARE), Entry::Sealed)]);
    let mut covers = Covers::default();
    let mut grants = vec![Grant { path: "/dev/urandom".into(), access: Access::Read }];
    let mut bind = |place: &Path, source: &Path, writable| {
        grants
            .push(Grant { path: place.into(), access: if writable { Access::Write } else { Access::Read } });
        (place.to_owned(), Entry::Bind { source: source.into(), writable })
    };
    for own in SYSTEM.iter().map(Path::new).chain(installation(&parts.qemu)).filter(|own| own.exists()) {
        entries.extend([
            fs::read_link(own).map_or_else(|_| bind(own, own, false), |to| (own.into(), Entry::Link(to)))
        ]);
        let hidden = layout.barriers.iter().filter(|it| it.hides && it.trail.real.starts_with(own));
        hidden.for_each(|barrier| covers.add(&barrier.trail.real, Cover::Hide));
    }
    entries.extend([
        bind(KERNEL.as_ref(), &parts.kernel, false),
        bind(INITRAMFS.as_ref(), &parts.initramfs, false),
    ]);
    entries.extend((machine.accelerator == Accelerator::Kvm).then(|| bind(KVM.as_ref(), KVM.as_ref(), true)));
    if let Some(image) = &parts.image {
        entries.extend([bind(IMAGE.as_ref(), &image.root, false)]);
        let hidden = workload.withheld.iter().filter(|(_, cover)| *cover == Cover::Hide);
        hidden.for_each(|(path, _)| covers.add(&below(IMAGE, &image.resolve(path)), Cover::Hide));
    }

    entries.extend(view.entries.iter().map(|(path, entry)| {
        // A scratch folder is in the guest's memory. Here it only hides what the host has at its path.
        let is_scratch = matches!(entry, Entry::Scratch { .. });
        (below(SHARE, path), if is_scratch { Entry::Sealed } else { entry.clone() })
    }));
    view.covers.iter().for_each(|(path, cover)| covers.add(&below(SHARE, path), *cover));
    grants.extend(workload.grants.iter().map(|it| Grant { path: below(SHARE, &it.path), access: it.access }));
    Plan {
        around: Around::Namespaces(View {
            entries: entries.into_iter().collect(),
            covers: covers.list(),
            extended: None,
        }),
        user: workload.user,
        grants,
        withheld: Vec::new(),
        unix_sockets: Vec::new(),
        workdir: "/".into(),
        env: vec![("PATH".into(), "/usr/bin:/bin".into())],
        limits: Limits { time, ..Limits::default() },
        hands_over: false,
    }
}

/// The folder that a QEMU outside the system's own is installed in. A whole home is not that.
fn installation(program: &Path) -> Option<&Path> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or("/".into());
    let folders = program.ancestors().take(3).filter(|folder| !home.starts_with(folder));
    folders.last().filter(|folder| !SYSTEM.iter().any(|system| folder.starts_with(system)))
}

impl Jail {
    /// Also returns QEMU's standard output and input.
    pub(super) async fn start(plan: &Plan, launch: &Launch) -> Result<(Self, Stream, Stream), Refusal> {
        let (Init { process: keeper, stream }, started) = Init::start(plan).await?;
        match started {
            Started::Ready(_) => {}
            Started::NoNamespaces(why) => {
                let cause = format!(
                    "QEMU must be confined to what is granted, and this host refuses namespaces ({why})"
                );
                return Err(Refusal::new(cause, ALLOW_NAMESPACES));
            }
            Started::Failed(why) => {
                return Err(Refusal::new(format!("cannot confine QEMU: {why}"), "run `reeve doctor`"));
            }
        }
        let (reading, writing) = stream.into_split();
        // Nobody takes the calls, so any connection that QEMU tries is refused.
        let (channel, _, driver) = Channel::new(Side::Outside, reading, writing);
        let driver = JoinSet::from_iter([driver]);
        let Session { input, output, errors, life } =
            Session::start(channel.open(), launch, true).await.map_err(Refusal::cannot("start QEMU"))?;
        let said = Arc::<Mutex<_>>::default();
        let listening = JoinSet::from_iter([listen(errors, said.clone())]);
        Ok((Jail { keeper, life, said, listening, driver }, output, input))
    }

    /// Gives QEMU `patience` to end by itself. Returns, once it is gone, the last that it said.
    pub(super) async fn end(mut self, patience: Duration) -> Vec<u8> {
        let ending = async { tokio::join!(self.life.ended(), self.listening.join_next()).0 };
        let end = timeout(patience, ending).await;
        self.driver.shutdown().await;
        let _ = timeout(END_TIMEOUT, self.keeper.wait()).await;
        let mut said = std::mem::take(&mut *self.said.lock());
        match end {
            Ok(Ok(End::NotFound(why) | End::NotStarted(why))) => said.extend(format!("QEMU: {why}").bytes()),
            Ok(Ok(End::Killed(signal))) => said.extend(format!("\nQEMU got signal {signal}").bytes()),
            _ => {}
        }
        said
    }
}

async fn listen(mut errors: Stream, said: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = [0; MAX_SAID];
    while let Ok(count @ 1..) = errors.read(&mut buffer).await {
        tracing::debug!("guest: {}", super::last_lines(&buffer[..count]));
        let mut said = said.lock();
        said.extend(&buffer[..count]);
        let excess = said.len().saturating_sub(MAX_SAID);
        said.drain(..excess);
    }
}
