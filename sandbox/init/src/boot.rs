//! The first process of a MicroVM: makes of a bare kernel a host that the init can run on, and runs it.

use std::ffi::CString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use reeve_init::guest::{Boot, CGROUP, LAYERED, LIVE, MODULES, STEADY};
use reeve_init::limits::{OUT_OF_MEMORY, has_run_out_of_memory};
use reeve_init::message;
use rustix::mount::{self, MountFlags};
use rustix::process::{self, Resource, Rlimit};
use rustix::system::{self, RebootCommand};
use rustix::time::{self, ClockId};

use crate::Doing;

const PORT_TIMEOUT: Duration = Duration::from_secs(60);
const NINE_P: &str = "trans=virtio,version=9p2000.L,msize=512000";
/// Only a cache that writes back allows a shared mapping. `directio` keeps reads and writes out of it.
const UNCACHED: &str = "cache=mmap,directio";
const CACHED: &str = "cache=loose,noxattr";
/// As systemd sets them.
const OPEN_FILES: Rlimit = Rlimit { current: Some(1024), maximum: Some(524_288) };

/// Returns only if this is no guest. Errors go to the console, which the supervisor reads.
pub(crate) fn run() -> io::Result<()> {
    if !process::getpid().is_init() || !Path::new(MODULES).is_dir() {
        return Err(io::Error::other("only a guest's kernel starts this mode"));
    }
    if let Err(error) = serve() {
        eprintln!("{error}");
    }
    rustix::fs::sync();
    // There is no power switch. QEMU is told to end rather than to start again.
    system::reboot(RebootCommand::Restart).doing("stop the guest")
}

fn serve() -> io::Result<()> {
    load_modules()?;
    leave_initramfs().doing("leave the initramfs")?;
    mount_new("devtmpfs", "dev", "/dev", MountFlags::NOSUID, "")?;
    mount_new("proc", "proc", "/proc", MountFlags::NOSUID, "")?;
    let mut port = open_port().doing("open the port to the supervisor")?;
    // Until the host's end is known to be there a write waits, whereas a read would find the end of the stream.
    message::send_blocking(&mut port, &())?;
    let boot: Boot = message::receive_blocking(&mut port)?;
    time::clock_settime(ClockId::Realtime, boot.time.try_into().map_err(io::Error::other)?)?;
    system::sethostname(boot.hostname.as_bytes())?;
    process::setrlimit(Resource::Nofile, OPEN_FILES)?;
    mount_shares(boot.has_image)?;
    make_cgroup(&boot).doing("set the limits")?;

    Command::new("/proc/self/exe").env_clear().stdin(port.try_clone()?).stdout(port).status()?;
    if fs::read_to_string(format!("{CGROUP}/memory.events")).is_ok_and(|it| has_run_out_of_memory(&it)) {
        eprintln!("{OUT_OF_MEMORY}");
    }
    Ok(())
}

fn load_modules() -> io::Result<()> {
    let mut modules = fs::read_dir(MODULES)?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    modules.sort();
    modules.iter().try_for_each(|module| {
        system::init_module(&fs::read(module)?, c"").doing(format_args!("load {}", module.display()))
    })
}

/// The init changes its root, which the kernel allows from any but the initramfs.
fn leave_initramfs() -> io::Result<()> {
    mount_new("tmpfs", "root", "/root", MountFlags::empty(), "mode=755")?;
    env::set_current_dir("/root")?;
    mount::mount_move(".", "/")?;
    Ok(process::chroot(".")?)
}

/// It appears a moment after its device.
fn open_port() -> io::Result<File> {
    let is_port = |path: &PathBuf| path.to_str().is_some_and(|it| it.starts_with("/dev/vport"));
    let began = Instant::now();
    loop {
        let port = fs::read_dir("/dev")?.flatten().map(|entry| entry.path()).find(is_port);
        match File::options().read(true).write(true).open(port.unwrap_or_default()) {
            Err(_) if began.elapsed() < PORT_TIMEOUT => thread::sleep(Duration::from_millis(5)),
            opened => return opened,
        }
    }
}

/// The host hides a file by putting a device in its place, so these mounts allow none.
fn mount_shares(has_image: bool) -> io::Result<()> {
    let flags = MountFlags::NODEV | MountFlags::NOSUID;
    for (tag, flags, cache) in [(LIVE, flags, UNCACHED), (STEADY, flags | MountFlags::RDONLY, CACHED)] {
        mount_new("9p", tag, &format!("/{tag}"), flags, &format!("{NINE_P},{cache}"))?;
    }
    if has_image {
        ["/upper", "/work"].iter().try_for_each(fs::create_dir)?;
        let layers = format!("lowerdir=/{STEADY},upperdir=/upper,workdir=/work");
        mount_new("overlay", "image", LAYERED, flags, &layers)?;
    }
    Ok(())
}

fn make_cgroup(boot: &Boot) -> io::Result<()> {
    mount_new("cgroup2", "cgroup", "/cgroup", MountFlags::NOSUID, "")?;
    fs::create_dir(CGROUP)?;
    for (controller, limit) in [("memory", boot.memory_bytes), ("pids", boot.processes)] {
        let Some(limit) = limit else { continue };
        fs::write("/cgroup/cgroup.subtree_control", format!("+{controller}"))?;
        fs::write(format!("{CGROUP}/{controller}.max"), limit.to_string())?;
    }
    Ok(())
}

fn mount_new(kind: &str, source: &str, place: &str, flags: MountFlags, options: &str) -> io::Result<()> {
    fs::create_dir_all(place)?;
    mount::mount(source, place, kind, flags, &*CString::new(options)?)
        .doing(format_args!("mount {place} as {kind}"))
}
