//! Finding what a wider policy permits and a narrower one does not.

mod example;
pub(crate) mod files;
mod requests;
mod search;
mod servers;
mod switches;

use std::time::Instant;

use reeve_policies::Policy;
use reeve_proof::{Changes, Example, Reason, Undecided};

pub(crate) use requests::scenes;

use crate::encode::{Links, Space};

#[derive(Clone, Copy)]
pub(crate) struct Pair<'p> {
    pub(crate) wider: &'p Policy,
    pub(crate) narrower: &'p Policy,
}

/// What a comparison has come to so far.
pub(crate) struct Findings {
    changes: Changes,
    wanted: usize,
}

/// Why a comparison ends early.
pub(crate) enum Halt {
    /// It has all the examples that are wanted.
    Enough,
    Undecided(Undecided),
}

impl<T: Into<Undecided>> From<T> for Halt {
    fn from(why: T) -> Self {
        Halt::Undecided(why.into())
    }
}

impl Findings {
    /// Runs `compare` until it has found `wanted` examples.
    pub(crate) fn collect(wanted: usize, compare: impl FnOnce(&mut Self) -> Result<(), Halt>) -> Changes {
        let mut findings = Findings { changes: Changes::default(), wanted };
        match compare(&mut findings) {
            Ok(()) => {}
            Err(Halt::Undecided(why)) => findings.changes.incomplete = Some(why),
            Err(Halt::Enough) => {
                findings
                    .doubt(Undecided::new(Reason::ResourceLimit, format_args!("only {wanted} are shown")));
            }
        }
        findings.changes
    }

    fn add(&mut self, example: Example) -> Result<(), Halt> {
        self.changes.examples.push(example);
        if self.changes.examples.len() < self.wanted { Ok(()) } else { Err(Halt::Enough) }
    }

    /// There is no proof, and the search goes on: an example from elsewhere would still be an answer.
    pub(crate) fn doubt(&mut self, why: Undecided) {
        self.changes.incomplete.get_or_insert(why);
    }
}

impl Pair<'_> {
    /// All but the file system.
    pub(crate) fn compare_traffic(self, deadline: Instant, findings: &mut Findings) -> Result<(), Halt> {
        let space = Space::new(&[self.wider, self.narrower], Links::Resolved, deadline)?;
        self.compare_requests(&space, scenes(self.wider), findings)?;
        self.compare_switches(&space, findings)?;
        self.compare_servers(&space, findings)
    }

    /// As if each exact path in `binaries` could be a link to any program.
    pub(crate) fn compare_with_links(self, deadline: Instant, findings: &mut Findings) -> Result<(), Halt> {
        let endpoints =
            || [self.wider, self.narrower].into_iter().flat_map(|policy| policy.sections().endpoints);
        let binaries = || endpoints().flat_map(|endpoint| &*endpoint.binaries);
        // A link changes nothing unless some glob might match a path and not its target, or the other way round.
        let has_glob =
            binaries().any(|it| it.as_literal().is_none() && !matches!(it.written(), "/**" | "**"));
        let Some(exact) = binaries().find(|it| has_glob && it.as_literal().is_some()) else { return Ok(()) };
        let space = Space::new(&[self.wider, self.narrower], Links::Unknown, deadline)?;
        if self.could_differ(&space)? {
            let why = format!(
                "the answer depends on whether a program such as {exact} is a symbolic link: pass `--rootfs DIR`"
            );
            findings.doubt(Undecided::new(Reason::UnresolvedBinaryPath, why));
        }
        Ok(())
    }
}
