//! A MicroVM's start, beside QEMU booting the same kernel with nothing to run.

use std::path::Path;
use std::{env, fs};

use anyhow::Context;

use crate::Options;
use crate::stage::{Stage, built};
use crate::table::Row;

const MACHINE: &str =
    "-machine microvm -accel tcg -cpu max,la57=off -m 2048 -nodefaults -display none -no-reboot";
/// With no root to mount, the kernel stops where it would have started an init.
const KERNEL: &str = "quiet panic=-1 reboot=t pci=off cryptomgr.notests tsc=reliable";

/// `None` unless `scripts/backends` has put QEMU and a kernel in place.
pub(super) fn start(options: &Options, stage: &Stage) -> anyhow::Result<Option<Row>> {
    let is_up = env::var("REEVE_BACKENDS").is_ok_and(|up| up.contains("microvm"));
    let Some(state) = env::var("REEVE_STATE_DIR").ok().filter(|_| is_up) else { return Ok(None) };
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let bogomips = cpuinfo.lines().find_map(|it| it.strip_prefix("bogomips")?.split_once(':'));
    let khz = bogomips.context("the clock's rate is not known")?.1.trim().parse::<f64>()? * 500.0;

    let mut bare = stage.command(Path::new("qemu-system-x86_64"), &MACHINE.split(' ').collect::<Vec<_>>());
    bare.args(["-kernel", &format!("{state}/microvm/vmlinuz")]);
    bare.args(["-append", &format!("{KERNEL} tsc_early_khz={khz:.0}")]);
    let run = ["run", "--config=../reeve.yaml", "--backend=microvm", "--", "true"];
    let mut confined = super::in_work(stage, stage.command(&built("reeve")?, &run));
    confined.env("REEVE_STATE_DIR", state).env("REEVE_MICROVM_ACCEL", "tcg");

    let work = "`true` in an emulated MicroVM, ms";
    super::compare_starts(options, work, "a bare boot", [&mut bare, &mut confined]).map(Some)
}
