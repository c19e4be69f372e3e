//! The backend with a kernel of its own: QEMU's `microvm` machine, with no network device.
//!
//! The workload's view is built twice. On the host, the [`jail`] builds it and runs QEMU, which shares it out. The
//! [`guest`]'s init then mounts from that share as it would from a host.

mod guest;
mod image;
mod jail;
mod kernel;
mod prepare;
mod qemu;

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub use kernel::Kernel;
pub use prepare::prepare;
use reeve_init::channel::Stream;
use reeve_init::guest::Boot;
use reeve_init::limits::OUT_OF_MEMORY;
use reeve_init::message::{self, Launch, Started};
use reeve_init::plan::{self, Around, Plan, View};
use reeve_policies::text::printable;

use self::image::Image;
use self::jail::Jail;
use self::qemu::{Accelerator, Machine};
use crate::backend::{Fence, with_progress};
use crate::native::{END_TIMEOUT, Feature};
use crate::user::Account;
use crate::{Layout, Protection, Refusal, Spec, view};

const BOOT_TIMEOUT: Duration = Duration::from_secs(180);
/// How many lines of a program's complaint are shown.
const LAST_LINES: usize = 6;

#[derive(Debug, Clone)]
pub struct Options {
    /// Where the kernel and the images are kept. No workload sees it.
    pub folder: PathBuf,
}

/// What a guest is made of, on the host.
struct Parts {
    qemu: PathBuf,
    kernel: PathBuf,
    initramfs: PathBuf,
    image: Option<Image>,
}

pub(crate) async fn build(options: &Options, spec: &Spec, layout: &Layout) -> Result<Fence, Refusal> {
    check_host()?;
    check_grants(layout)?;
    let (accelerators, qemu) = (Accelerator::choices()?, qemu::find()?);
    let folder = options.folder.canonicalize().unwrap_or(options.folder.clone());
    let kernel = Kernel::kept(&folder)?;
    let image = match &spec.image {
        Some(name) => Some(Image::get(&folder, name).await?),
        None => None,
    };
    let parts = Parts { qemu, kernel: kernel.image(), initramfs: kernel.initramfs()?, image };
    let account = Account::for_policy(spec.policy.files());
    let limits = plan::Limits { time: spec.limits.time, ..plan::Limits::default() };
    let mut native = view::plan(spec, layout, &account, limits, view::Station::Apart)?;
    // The jail and the guest each make a view of their own from it.
    let view = native.take_view(Around::Namespaces(View::default()));
    let inside = guest::plan(&native, &view, parts.image.as_ref());
    // The guest keeps its own time limit. This one is for a guest that does not.
    let time = spec.limits.time.map(|time| time.saturating_add(BOOT_TIMEOUT + END_TIMEOUT));

    let mut failure = Refusal::bare("there is no way to run a guest");
    for (attempt, accelerator) in accelerators.iter().enumerate() {
        if attempt > 0 {
            tracing::warn!("trying {} instead, since {failure}", accelerator.describe());
        }
        let machine = Machine::new(*accelerator, spec.limits.memory_bytes, parts.image.is_some());
        let launch = Launch { command: machine.command(&parts.qemu), ..Launch::default() };
        let outside = jail::plan(&native, &view, layout, &parts, &machine, time);
        let (jail, mut output, mut input) = Jail::start(&outside, &launch).await?;
        let greeting =
            with_progress("the guest to boot", BOOT_TIMEOUT, greet(&mut output, &mut input, spec, &inside));
        let found = match greeting.await {
            Ok(Ok(Started::Ready(found))) => found,
            Ok(Ok(Started::Failed(cause) | Started::NoNamespaces(cause))) => {
                jail.end(Duration::ZERO).await;
                return Err(Refusal::bare(format!("in the guest: {}", printable(&cause))));
            }
            silence => {
                let patience = if silence.is_ok() { END_TIMEOUT } else { Duration::ZERO };
                let cause = silence.err().map_or("the guest did not boot".into(), |timeout| timeout.cause);
                let cause = format!(
                    "{cause} with {}: {}",
                    accelerator.describe(),
                    last_lines(&jail.end(patience).await)
                );
                failure = Refusal::new(cause, "`reeve microvm prepare` makes the kernel anew");
                continue;
            }
        };
        layout.in_image.warn_of_missing(&found);
        let mut protections = describe(&kernel, &machine);
        protections.push(account.protection(true));
        protections.extend(Protection::of_the_init(found.landlock_abi, spec.limits));
        let removal = Box::pin(async move {
            let said = jail.end(END_TIMEOUT).await;
            String::from_utf8_lossy(&said).contains(OUT_OF_MEMORY).then(|| OUT_OF_MEMORY.into())
        });
        return Ok(Fence {
            from_init: Box::new(output),
            to_init: Box::new(input),
            exchange: None,
            protections,
            original: None,
            keeper: None,
            removal,
        });
    }
    Err(failure)
}

/// What a MicroVM needs besides the native sandbox, and the KVM that it would like.
pub fn probe(options: &Options) -> Vec<Feature> {
    let feature = |name, outcome: Result<String, Refusal>| {
        let advice = outcome.as_ref().err().and_then(|refusal| refusal.fix.clone()).unwrap_or_default();
        Feature { name, outcome: outcome.map_err(|refusal| refusal.cause), advice }
    };
    let kvm = Accelerator::choices().and_then(|choices| match choices {
        [Accelerator::Kvm, ..] => Ok(format!("{} may be opened", qemu::KVM)),
        _ => Err(Refusal::new(
            format!("{} is missing, not yours to use, or switched off", qemu::KVM),
            "without it a guest is emulated, which is many times slower",
        )),
    });
    vec![
        feature("qemu", check_host().and_then(|()| qemu::find()).map(|path| path.display().to_string())),
        feature("guest_kernel", Kernel::kept(&options.folder).map(|kernel| kernel.release)),
        feature("kvm", kvm),
    ]
}

async fn greet(output: &mut Stream, input: &mut Stream, spec: &Spec, plan: &Plan) -> io::Result<Started> {
    message::receive::<()>(output).await?;
    let boot = Boot {
        time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        hostname: rustix::system::uname().nodename().to_string_lossy().into(),
        has_image: spec.image.is_some(),
        memory_bytes: spec.limits.memory_bytes,
        processes: spec.limits.processes,
    };
    message::send(input, &boot).await?;
    message::send(input, plan).await?;
    message::receive(output).await
}

fn describe(kernel: &Kernel, Machine { accelerator, memory_mib, cpus, .. }: &Machine) -> Vec<Protection> {
    let (release, accelerator) = (&kernel.release, accelerator.describe());
    let machine =
        format!("Linux {release} by {accelerator}, with {memory_mib} MiB, {cpus} CPU and no network device");
    vec![
        Protection::applied("microvm", machine),
        Protection::applied("namespaces", "in the guest, and on the host around QEMU and what it shares"),
    ]
}

fn check_host() -> Result<(), Refusal> {
    match cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        true => Ok(()),
        false => Err(Refusal::new("a MicroVM needs Linux on x86-64", "choose another --backend")),
    }
}

/// A share carries files. To the guest's kernel, the host's socket or device would be a dead one.
fn check_grants(layout: &Layout) -> Result<(), Refusal> {
    let is_special = |path: &&PathBuf| {
        let kind = path.metadata().map(|it| it.file_type());
        kind.is_ok_and(|it| it.is_char_device() || it.is_block_device() || it.is_fifo())
    };
    match layout.unix_sockets.first().or(layout.shares.keys().find(is_special)) {
        None => Ok(()),
        Some(path) => Err(Refusal::new(
            format!(
                "a MicroVM cannot reach the host's sockets, pipes or devices, and the policy grants {}",
                path.display()
            ),
            "take it out of `filesystem_policy`, or choose another --backend",
        )),
    }
}

/// An absolute path, as it is in a tree whose root is `root`.
fn below(root: impl AsRef<Path>, path: &Path) -> PathBuf {
    root.as_ref().join(path.strip_prefix("/").unwrap_or(path)).components().collect()
}

/// On one line, and safe to print.
fn last_lines(said: &[u8]) -> String {
    let said = String::from_utf8_lossy(said);
    let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    match &lines[lines.len().saturating_sub(LAST_LINES)..] {
        [] => "it said nothing".into(),
        last => printable(&last.join("; ")).to_string(),
    }
}
