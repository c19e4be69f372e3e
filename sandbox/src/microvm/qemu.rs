//! Where QEMU is, and the machine that it is asked for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use reeve_init::guest::{LIVE, STEADY};
use rustix::fs::{Access, access};

use super::jail::{IMAGE, INITRAMFS, KERNEL, SHARE};
use crate::Refusal;

pub(super) const KVM: &str = "/dev/kvm";
const PROGRAM: &str = "qemu-system-x86_64";
const SWITCH: &str = "REEVE_MICROVM_ACCEL";
const DEFAULT_MIB: u64 = 2048;
/// What the guest's kernel and the init take. The kernel also takes a 64th of all memory, to describe its pages.
const OVERHEAD_MIB: u64 = 192;
const MAX_CPUS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Accelerator {
    Kvm,
    Emulation,
}

pub(super) struct Machine {
    pub(super) accelerator: Accelerator,
    pub(super) memory_mib: u64,
    pub(super) cpus: usize,
    has_image: bool,
}

/// With no symlink in it.
pub(super) fn find() -> Result<PathBuf, Refusal> {
    let path = crate::search::path();
    let places = env::split_paths(&path).map(|folder| folder.join(PROGRAM));
    let found = places.filter(|it| access(it, Access::EXEC_OK).is_ok()).find_map(|it| it.canonicalize().ok());
    let fix = "install QEMU: the package is qemu-system-x86 on Debian, Ubuntu, Fedora and Arch";
    found.ok_or_else(|| Refusal::new(format!("{PROGRAM} is not on the PATH"), fix))
}

impl Accelerator {
    /// Those to try, in order. The device is not opened here.
    pub(super) fn choices() -> Result<&'static [Self], Refusal> {
        let asked = env::var_os(SWITCH).unwrap_or_default();
        Self::choose(&asked.to_string_lossy(), || access(KVM, Access::READ_OK | Access::WRITE_OK).is_ok())
    }

    fn choose(asked: &str, has_kvm: impl Fn() -> bool) -> Result<&'static [Self], Refusal> {
        match asked {
            "" if has_kvm() => Ok(&[Self::Kvm, Self::Emulation]),
            "" | "tcg" => Ok(&[Self::Emulation]),
            "kvm" if has_kvm() => Ok(&[Self::Kvm]),
            "kvm" => Err(Refusal::new(
                format!("{SWITCH} asks for KVM, and {KVM} is missing or not yours to use"),
                "join the group `kvm`, or unset the variable",
            )),
            _ => Err(Refusal::new(format!("{SWITCH} is {asked:?}"), "set it to `kvm` or `tcg`, or unset it")),
        }
    }

    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Kvm => "KVM",
            Self::Emulation => "software emulation",
        }
    }
}

impl Machine {
    pub(super) fn new(accelerator: Accelerator, memory_bytes: Option<u64>, has_image: bool) -> Self {
        let wanted = memory_bytes.map(|bytes| bytes.div_ceil(1 << 20));
        let cpus = match accelerator {
            Accelerator::Kvm => thread::available_parallelism().map_or(1, usize::from).min(MAX_CPUS),
            Accelerator::Emulation => 1,
        };
        let memory_mib = wanted.map_or(DEFAULT_MIB, |mib| mib + mib / 32 + OVERHEAD_MIB);
        Machine { accelerator, memory_mib, cpus, has_image }
    }

    /// By the jail's paths, none of which holds a space or a comma. The channel is QEMU's standard input and output,
    /// and the guest's console its standard error.
    pub(super) fn command(&self, program: &Path) -> Vec<OsString> {
        let Machine { memory_mib, cpus, .. } = self;
        let (processor, clock) = match self.accelerator {
            Accelerator::Kvm => ("-accel kvm -cpu host", String::new()),
            // Five levels of page tables are slow to emulate.
            Accelerator::Emulation => ("-accel tcg -cpu max,la57=off", emulated_clock()),
        };
        let steady = if self.has_image { IMAGE } else { SHARE };
        let share = |tag: &str, path: &str, more: &str| {
            format!(
                "-fsdev local,id={tag},path={path},security_model=none,multidevs=remap{more} \
                 -device virtio-9p-device,fsdev={tag},mount_tag={tag}"
            )
        };
        let options = format!(
            "-machine microvm {processor} -smp {cpus} -m {memory_mib} \
             -nodefaults -no-user-config -display none -nic none -no-reboot \
             -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny \
             -global virtio-mmio.force-legacy=false \
             -chardev file,id=console,path=/dev/stderr,append=on -serial chardev:console \
             -chardev stdio,id=channel,signal=off -device virtio-serial-device,max_ports=2 \
             -device virtserialport,chardev=channel,name=reeve \
             {} {} -kernel {KERNEL} -initrd {INITRAMFS} -append",
            share(LIVE, SHARE, ""),
            share(STEADY, steady, ",readonly=on"),
        );
        let kernel =
            format!("console=ttyS0 quiet panic=-1 reboot=t pci=off cryptomgr.notests {clock} -- boot");
        [program.into()]
            .into_iter()
            .chain(options.split(' ').map(Into::into))
            .chain([kernel.into()])
            .collect()
    }
}

/// An emulated guest's clock ticks as the host's does. Left to measure that itself, it often hangs.
fn emulated_clock() -> String {
    let khz = tsc_khz(&fs::read_to_string("/proc/cpuinfo").unwrap_or_default());
    khz.map(|khz| format!("tsc_early_khz={khz} tsc=reliable")).unwrap_or_default()
}

/// BogoMIPS are twice the counter's rate, whereas `cpu MHz` follows the load.
fn tsc_khz(cpuinfo: &str) -> Option<u64> {
    let (_, bogomips) = cpuinfo.lines().find(|line| line.starts_with("bogomips"))?.split_once(':')?;
    bogomips.trim().parse::<f64>().ok().map(|bogomips| (bogomips * 500.0).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::Accelerator::{Emulation, Kvm};
    use super::*;

    #[test]
    fn kvm_is_tried_first_and_only_where_it_may_be() {
        let choose = |asked, has_kvm| Accelerator::choose(asked, || has_kvm).ok();
        assert_eq!(choose("", true), Some(&[Kvm, Emulation][..]));
        assert_eq!(choose("", false), Some(&[Emulation][..]));
        assert_eq!(choose("tcg", true), Some(&[Emulation][..]));
        assert_eq!(choose("kvm", true), Some(&[Kvm][..]));
        assert_eq!(choose("kvm", false), None);
        assert_eq!(choose("hvf", true), None);
    }

    #[test]
    fn the_clocks_rate_is_not_that_of_a_resting_processor() {
        assert_eq!(tsc_khz("cpu MHz\t\t: 400.000\nbogomips\t: 5192.24\n"), Some(2_596_120));
        assert_eq!(tsc_khz("cpu MHz\t\t: 400.000\n"), None);
    }
}
