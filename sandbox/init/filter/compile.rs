//! From the [`table`]'s rules to a BPF program, with libseccomp.

use std::fs::File;
use std::io;
use std::path::Path;

use libseccomp::error::SeccompError;
use libseccomp::{ScmpAction, ScmpArgCompare, ScmpCompareOp, ScmpFilterContext, ScmpSyscall};

use super::{check, table};

/// The level of libseccomp's API that has notifications.
const WITH_NOTIFICATIONS: u32 = 5;
const BINARY_TREE: u32 = 2;

pub(super) struct Rule {
    pub(super) calls: &'static [libc::c_long],
    /// All must hold.
    pub(super) when: &'static [Test],
    pub(super) action: Action,
    pub(super) why: &'static str,
}

/// A test of an argument, by its position.
#[derive(Clone, Copy)]
pub(super) enum Test {
    /// As an `int`. The kernel ignores the upper half of the register, so this must too.
    Is(u32, i32),
    /// With a mask, then the value.
    Masked(u32, i32, i32),
    HasBit(u32, i32),
    /// Of the whole register, so it errs toward matching.
    Above(u32, i32),
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Fail(i32),
    /// Report success and do nothing.
    Skip,
    /// The init answers.
    Ask,
}

/// The rules that always hold, and these.
pub(super) fn compile(tables: &[&[Rule]], to: &Path) -> io::Result<()> {
    let mut filter = new_filter().map_err(io::Error::other)?;
    let rules: Vec<_> = table::ALWAYS.iter().chain(tables.iter().copied().flatten()).collect();
    for rule in &rules {
        let refused = |error| io::Error::other(format!("cannot filter {}: {error}", rule.why));
        rule.add_to(&mut filter).map_err(refused)?;
    }
    filter.export_bpf(File::create(to)?).map_err(io::Error::other)?;
    check::does_as(&std::fs::read(to)?, &rules).map_err(io::Error::other)
}

fn new_filter() -> Result<ScmpFilterContext, SeccompError> {
    // Or it would ask this kernel, which need not be the one that runs the filter.
    libseccomp::set_api(WITH_NOTIFICATIONS)?;
    let mut filter = ScmpFilterContext::new(ScmpAction::Allow)?;
    // Another architecture's calls, x32's included, have other numbers and would pass every rule.
    filter.set_act_badarch(ScmpAction::Errno(libc::ENOSYS))?;
    // The kernel runs the program once for each number as it installs it, which for a list takes most of a millisecond.
    filter.set_ctl_optimize(BINARY_TREE)?;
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
