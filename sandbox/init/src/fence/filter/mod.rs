//! The system call filter: compiles the [`table`] with libseccomp.

mod table;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::OnceLock;

use libseccomp::error::SeccompError;
use libseccomp::{ScmpAction, ScmpArgCompare, ScmpCompareOp, ScmpFilterContext, ScmpSyscall};
use reeve_init::plan::Around;
use rustix::fs::{MemfdFlags, memfd_create};

pub(crate) use table::FCHMODAT2;

use crate::Doing;
use crate::sys::Listener;

struct Rule {
    calls: &'static [libc::c_long],
    /// All must hold.
    when: &'static [Test],
    action: Action,
    why: &'static str,
}

/// A test of an argument, by its position.
#[derive(Clone, Copy)]
enum Test {
    /// As an `int`. The kernel ignores the upper half of the register, so this must too.
    Is(u32, i32),
    /// With a mask, then the value.
    Masked(u32, i32, i32),
    HasBit(u32, i32),
    /// Of the whole register, so it errs toward matching.
    Above(u32, i32),
}

#[derive(Clone, Copy)]
enum Action {
    Fail(i32),
    /// Report success and do nothing.
    Skip,
    /// The init answers.
    Ask,
}

/// Compiles the usual filter, while the init waits for its plan. If that fails, [`install`] says why.
pub(crate) fn prepare() {
    let _ = usual();
}

fn usual() -> io::Result<Vec<u8>> {
    static COMPILED: OnceLock<Vec<u8>> = OnceLock::new();
    match COMPILED.get() {
        Some(program) => Ok(program.clone()),
        None => compile(&[table::IN_NAMESPACES]).map(|program| COMPILED.get_or_init(|| program).clone()),
    }
}

/// Filters the calling thread and all that it starts.
pub(crate) fn install(around: &Around) -> io::Result<Listener> {
    let program = match around {
        Around::Namespaces(_) => usual(),
        Around::Container => compile(&[table::MADE_SOCKETS]),
        Around::Pod => compile(&[table::MADE_SOCKETS, table::WITH_A_DEVICE]),
        Around::Host => compile(&[table::MADE_SOCKETS, table::WITH_A_DEVICE, table::ON_THE_HOST]),
    };
    Listener::install(&program?).doing("install a seccomp filter with notifications")
}

fn compile(tables: &[&[Rule]]) -> io::Result<Vec<u8>> {
    let mut filter = new_filter().map_err(io::Error::other)?;
    for rule in table::ALWAYS.iter().chain(tables.iter().copied().flatten()) {
        rule.add_to(&mut filter).map_err(io::Error::other).doing(format_args!("filter {}", rule.why))?;
    }
    let mut file = File::from(memfd_create("filter", MemfdFlags::CLOEXEC)?);
    filter.export_bpf(&file).map_err(io::Error::other)?;
    let mut program = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut program))?;
    Ok(program)
}

fn new_filter() -> Result<ScmpFilterContext, SeccompError> {
    let mut filter = ScmpFilterContext::new(ScmpAction::Allow)?;
    // Another architecture's calls, x32's included, have other numbers and would pass every rule.
    filter.set_act_badarch(ScmpAction::Errno(libc::ENOSYS))?;
    Ok(filter)
}

impl Rule {
    fn add_to(&self, filter: &mut ScmpFilterContext) -> Result<(), SeccompError> {
        let action = match self.action {
            Action::Fail(errno) => ScmpAction::Errno(errno),
            Action::Skip => ScmpAction::Errno(0),
            Action::Ask => ScmpAction::Notify,
        };
        let tests: Vec<_> = self.when.iter().map(|test| test.compile()).collect();
        for call in self.calls {
            filter.add_rule_conditional(action, ScmpSyscall::from(*call as i32), &tests)?;
        }
        Ok(())
    }
}

impl Test {
    fn compile(self) -> ScmpArgCompare {
        let wide = |value: i32| u64::from(value.cast_unsigned());
        let masked =
            |at, mask, value| ScmpArgCompare::new(at, ScmpCompareOp::MaskedEqual(wide(mask)), wide(value));
        match self {
            Test::Is(at, value) => masked(at, -1, value),
            Test::Masked(at, mask, value) => masked(at, mask, value),
            Test::HasBit(at, bit) => masked(at, bit, bit),
            Test::Above(at, value) => ScmpArgCompare::new(at, ScmpCompareOp::Greater, wide(value)),
        }
    }
}
